"""Store the cases of a file or folder as a test set."""

from collections.abc import Callable, Mapping
from pathlib import Path

from contexteval.cases.importing import read_cases
from contexteval.project import Project
from contexteval.store import Store
from contexteval.store.sets import CaseSet


def import_set(
    project: Project,
    store: Store,
    path: Path,
    name: str | None,
    mapping: Mapping[str, str],
    encoding: str | None,
    notify: Callable[[str], None],
) -> CaseSet:
    """A set is named after its file, and importing that file again replaces it."""
    imported = read_cases(path, mapping=mapping, encoding=encoding)
    for notice in imported.notices:
        notify(notice)
    source = project.relative(path.resolve())
    return store.sets.save(name or free_name(store, path, source), source, imported.cases)


def free_name(store: Store, path: Path, source: str, wish: object = None) -> str:
    """Never that of a set from another file, which would be replaced."""
    sources = {found.name: found.source for found in store.sets.all()}
    path = path.resolve()
    names = (
        str(wish or path.stem),
        path.name,
        source,
        *(f"{source}-{n}" for n in range(2, len(sources) + 3)),
    )
    return next(name for name in names if sources.get(name, source) == source)
