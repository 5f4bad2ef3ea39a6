"""A folder with an app and cases, in which the real command runs."""

import json
import os
import subprocess
import sys
import textwrap
import time
from dataclasses import dataclass

COMMAND = [os.path.join(os.path.dirname(sys.executable), "contexteval")]
_PROVIDER_VARIABLES = ("OPENAI_", "ANTHROPIC_", "AZURE_", "PINECONE_")


@dataclass
class Done:
    status: int
    stdout: str
    stderr: str

    @property
    def json(self):
        return json.loads(self.stdout)

    @property
    def cases(self):
        """The cases of a run's JSON, by id."""
        return {case["id"]: case for case in self.json["cases"]}


class ProjectFolder:
    def __init__(self, root):
        self.root = root
        self.env = {k: v for k, v in os.environ.items() if not k.startswith(_PROVIDER_VARIABLES)}
        self.env["ANONYMIZED_TELEMETRY"] = "False"

    def write(self, name, text):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text).lstrip("\n"), encoding="utf-8")
        return path

    def write_cases(self, cases, name="cases.jsonl"):
        """A string stands for a case whose id, question and expected answer it is."""
        rows = (
            {"id": it, "question": it, "expected_answer": it} if isinstance(it, str) else it
            for it in cases
        )
        return self.write(name, "".join(json.dumps(row) + "\n" for row in rows))

    def start(self, *arguments, cwd=".", **options):
        return subprocess.Popen(
            [*COMMAND, *map(str, arguments)],
            cwd=self.root / cwd,
            env=self.env,
            encoding="utf-8",
            **{"stdin": subprocess.DEVNULL, "stdout": -1, "stderr": -1, **options},
        )

    def cli(self, *arguments, status=None, cwd="."):
        """`status`, if given, is the exit status that the command must have."""
        with self.start(*arguments, cwd=cwd) as process:
            try:
                stdout, stderr = process.communicate(timeout=240)
            finally:
                process.kill()
        assert "fault in contexteval" not in stderr, stderr
        assert status in (None, process.returncode), f"{process.returncode}\n{stdout}\n{stderr}"
        return Done(process.returncode, stdout, stderr)

    def run(self, *flags, status=None):
        """Run app.py's `answer` on cases.jsonl, with JSON output."""
        arguments = ("run", "app:answer", "--cases", "cases.jsonl", "--yes", "--json")
        return self.cli(*arguments, *flags, status=status)


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)
    return result
