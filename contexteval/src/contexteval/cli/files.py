"""The files that commands write for the user."""

import os
import sys
from collections.abc import Iterable
from pathlib import Path

from contexteval.errors import UserError
from contexteval.project import Project
from contexteval.report.terminal import safe
from contexteval.store import Store


def prepare_output(project: Project, store: Store, file: Path) -> None:
    """Make its folder, and refuse a name whose loss would hurt. Call before any paid work."""
    target = file.resolve()
    if target.is_relative_to(project.folder) and target.name.startswith(
        ("config.", "contexteval.db")
    ):
        raise UserError(f"{file} is one of the project's own files. Choose another name.")
    for found in store.sets.all():
        if target == (project.root / found.source).resolve() and target.exists():
            raise UserError(f"{file} holds the test set {found.name!r}. Choose another name.")
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise _unwritable(file, error) from error


def write_text(file: Path | None, pieces: Iterable[str]) -> None:
    """With no file, or `-`, to stdout."""
    if file and str(file) != "-":
        write_file(file, (piece.encode(errors="replace") for piece in pieces))
    else:
        pieces = map(safe, pieces) if sys.stdout.isatty() else pieces
        sys.stdout.buffer.writelines(piece.encode(errors="replace") for piece in pieces)


def write_file(file: Path, pieces: Iterable[bytes]) -> None:
    """A full disk or an interruption must not cost the old file."""
    is_device = file.exists() and not file.is_file()
    target = file if is_device else file.resolve()
    draft = target if is_device else target.with_name(f".{target.name}.{os.getpid()}")
    try:
        with draft.open("wb") as opened:
            opened.writelines(pieces)
        if not is_device:
            draft.replace(target)
    except OSError as error:
        raise _unwritable(file, error) from error
    finally:
        if not is_device and os.path.exists(draft):
            draft.unlink()


def _unwritable(file: Path, error: OSError) -> UserError:
    return UserError(f"Cannot write {file}: {error.strerror}. Check its folder.")
