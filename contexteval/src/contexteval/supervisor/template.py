"""The process that POSIX workers are forked from. It imports little, so that it can start early."""

import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

from contexteval.supervisor.launch import PoolSpec, has_template, new_scratch


class Template:
    def __init__(self, spec: PoolSpec, scratch: Path) -> None:
        self.scratch, self._identity = scratch, _identity(spec)
        self.log = tempfile.TemporaryFile()  # noqa: SIM115 - closed by `end`.
        self.requests, theirs = socket.socketpair()
        with theirs:
            self.process = subprocess.Popen(
                spec.command("template", str(theirs.fileno()), str(scratch), spec.app.entry),
                cwd=spec.directory,
                env=spec.environment(),
                stdin=subprocess.DEVNULL,
                stdout=self.log,
                stderr=self.log,
                pass_fds=[theirs.fileno()],
                start_new_session=True,  # Ctrl-C is for the orchestrator, which stops the rest.
            )

    def suits(self, spec: PoolSpec) -> bool:
        return self._identity == _identity(spec)

    def end(self) -> None:
        self.process.kill()
        self.process.wait()
        self.requests.close()
        self.log.close()


class HeadStart:
    """A template that loads the app's libraries while the command loads its own and its cases."""

    def __init__(self, spec: PoolSpec | None) -> None:
        self._template = None
        if spec and spec.directory.is_dir() and has_template():
            self._template = Template(spec, new_scratch())

    def __enter__(self) -> "HeadStart":
        return self

    def __exit__(self, *error: object) -> None:
        if template := self._template:
            template.end()
            shutil.rmtree(template.scratch, ignore_errors=True)

    def take(self, spec: PoolSpec) -> Template | None:
        """The caller then owns it, and its scratch folder."""
        if (template := self._template) and template.suits(spec):
            self._template = None
            return template
        return None


def _identity(spec: PoolSpec) -> object:
    return spec.command(spec.app.entry), spec.directory, spec.environment()
