"""A project is the folder that holds `.contexteval/`."""

import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

from contexteval.config import TEMPLATE, Config, read_config
from contexteval.errors import UserError

FOLDER = ".contexteval"


@dataclass(frozen=True, slots=True)
class Project:
    root: Path

    @staticmethod
    def nearest(start: Path | None = None) -> "Project | None":
        here = (start or Path.cwd()).resolve()
        return next((Project(up) for up in (here, *here.parents) if (up / FOLDER).is_dir()), None)

    @staticmethod
    def find(start: Path | None = None) -> "Project":
        if project := Project.nearest(start):
            return project
        raise UserError(
            f"No {FOLDER} folder here or above. Start with `contexteval init`, or with "
            "`contexteval run app:answer --cases FILE`."
        )

    @staticmethod
    def find_or_create() -> "Project":
        return Project.nearest() or Project.create(Path.cwd())

    @staticmethod
    def create(root: Path) -> "Project":
        """Keeps whatever is already there."""
        project = Project(root.resolve())
        project.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        for path, text in ((project.folder / ".gitignore", "*\n"), (project.config_path, TEMPLATE)):
            if not path.exists():
                path.write_text(text, encoding="utf-8")
        return project

    @property
    def folder(self) -> Path:
        return self.root / FOLDER

    @property
    def config_path(self) -> Path:
        return self.folder / "config.toml"

    @property
    def database_path(self) -> Path:
        return self.folder / "contexteval.db"

    def config(self) -> Config:
        return read_config(self.config_path)

    def env_files(self, directory: str = ".") -> list[Path]:
        """`.env` in the app's folder, then in the project's."""
        paths = dict.fromkeys((self.root / directory / ".env", self.root / ".env"))
        return [path for path in paths if path.is_file()]

    def load_env(self, directory: str = ".") -> None:
        """What is already set stays."""
        for path in self.env_files(directory):
            import dotenv

            try:
                dotenv.load_dotenv(path, override=False, encoding="utf-8-sig")
            except ValueError as error:
                raise UserError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error

    def relative(self, path: str | Path) -> str:
        """A path that still holds when the project moves, where there is one."""
        try:
            return Path(os.path.relpath(path, self.root)).as_posix()
        except ValueError:  # On another Windows drive.
            return str(path)

    def git_commit(self) -> str | None:
        try:
            done = subprocess.run(
                ["git", "rev-parse", "HEAD"],
                cwd=self.root,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                timeout=5,
            )
        except (OSError, subprocess.TimeoutExpired):
            return None
        return done.stdout.strip() if done.returncode == 0 else None
