"""Lay out the demo app as a project of its own."""

import importlib.util
import os
import shutil
from pathlib import Path

from contexteval.config import update_config
from contexteval.errors import UserError
from contexteval.project import Project

_SOURCE = Path(__file__).parents[1] / "demo_app"


def create_demo(folder: Path) -> Project:
    if missing := [name for name in ("chromadb", "openai") if not importlib.util.find_spec(name)]:
        raise UserError(
            f"The demo needs {' and '.join(missing)}. Run `pip install {' '.join(missing)}`, "
            "or `make demo` in a checkout."
        )
    if folder.exists() and any(folder.iterdir()):
        raise UserError(f"{folder} is not empty. Name a new folder.")
    shutil.copytree(_SOURCE, folder, ignore=shutil.ignore_patterns("__*", ".*"), dirs_exist_ok=True)
    project = Project.create(folder)
    update_config(project.config_path, app={"entry": "app:answer"}, run={"timeout": 3})
    os.environ["DEMO_MODEL"] = "scripted"  # The demo asks for no consent, so it must be free.
    return project
