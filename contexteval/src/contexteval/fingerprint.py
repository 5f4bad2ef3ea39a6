"""Tell whether an app has changed, from digests of the files that it loaded."""

import hashlib
from collections.abc import Iterable, Mapping
from pathlib import Path

from contexteval.project import Project

_LARGEST_HASHED = 16 * 2**20


def fingerprint(project: Project, files: Iterable[str]) -> dict[str, str]:
    return {project.relative(file): _digest(Path(file)) for file in files}


def changed_files(project: Project, earlier: Mapping[str, str]) -> list[str]:
    return [name for name, digest in earlier.items() if _digest(project.root / name) != digest]


def _digest(path: Path) -> str:
    try:
        status = path.stat()
        if status.st_size > _LARGEST_HASHED:
            return f"{status.st_size}@{status.st_mtime_ns}"
        return hashlib.sha256(path.read_bytes()).hexdigest()[:16]
    except OSError:
        return "absent"
