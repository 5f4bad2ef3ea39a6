"""Keep workers from damaging a chroma store that the app fills as it starts.

Several processes on one folder get wrong results silently. So the first worker alone works in
place, and leaves snapshots from before and after its writes. Every other worker gets a private copy
of one. Each reports what its stores hold, and the orchestrator checks that they agree.
"""

import contextlib
import functools
import hashlib
import os
import shutil
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any

import wrapt

from contexteval_protocol.messages import StorePolicy, StoreState, StoreUse
from contexteval_worker import ownership

_WRITES = (
    *("_add", "_upsert", "_update", "_delete", "_modify"),
    *("create_collection", "delete_collection", "reset"),
)
_EMBEDDED = ("chromadb.api.rust", "RustBindingsAPI")
_REMOTE = (("chromadb.api.fastapi", "FastAPI"), ("chromadb.api.async_fastapi", "AsyncFastAPI"))
_remove_tree = shutil.rmtree


class _Lock:
    """An advisory lock on a folder. It also holds against a second command's workers."""

    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._descriptor: int | None = None

    def acquire(self, wait: bool = True) -> bool:
        if sys.platform != "win32" and self._descriptor is None:
            import fcntl

            with contextlib.suppress(OSError):  # No such folder, or a file system without locks.
                self._descriptor = os.open(self._folder, os.O_RDONLY)
                try:
                    fcntl.flock(self._descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
                except BlockingIOError:
                    self.release()
                    return False
        return True

    def release(self) -> None:
        if self._descriptor is not None:
            os.close(self._descriptor)
            self._descriptor = None


_owner_of = functools.cache(_Lock)


class _Store:
    def __init__(self, path: str, policy: StorePolicy, scratch: str) -> None:
        name = hashlib.sha256(os.fsencode(path)).hexdigest()[:16]
        self.path = self.folder = path
        self.api: Any = None
        self.unsaved = False
        self._snapshots = os.path.join(policy.snapshots, name)
        self._busy = _Lock(path)
        self._first = policy.seed == "in_place"
        if self._first:
            os.makedirs(path, exist_ok=True)
        if not (self._first and _owner_of(os.path.dirname(path)).acquire(wait=False)):
            self.folder = os.path.join(scratch, name)
            seed = os.path.join(self._snapshots, policy.seed)
            with self._locked():
                _copy(seed if os.path.isdir(seed) else path, self.folder)

    def before_use(self, writing: bool) -> None:
        if self.folder == self.path:
            self._busy.acquire()  # Until `settle`, so that nobody copies a half-built store.
        if writing and self._first:
            self.unsaved = True
            if not os.path.isdir(unbuilt := os.path.join(self._snapshots, "unbuilt")):
                _copy(self.folder, unbuilt)

    def settle(self, starting: bool) -> None:
        built = os.path.join(self._snapshots, "built")
        with self._locked():
            if self.unsaved and (starting or not os.path.isdir(built)):
                _copy(self.folder, built)
            elif os.path.isdir(built) and not os.path.exists(f"{self.path}/chroma.sqlite3"):
                # The app removed it by a means that is not redirected, such as `rm -r`.
                shutil.copytree(built, self.path, dirs_exist_ok=True)
        self.unsaved = False

    def sizes(self) -> list[int]:
        with contextlib.suppress(Exception):  # The app has closed its client.
            return [self.api._count(found.id) for found in self.api.list_collections()]
        return []

    def size_on_disk(self) -> int:
        """Roughly: the vector indexes are of the same order as the database."""
        with contextlib.suppress(OSError):
            return 2 * os.path.getsize(f"{self.folder}/chroma.sqlite3")
        return 0

    @contextlib.contextmanager
    def _locked(self) -> Iterator[None]:
        self._busy.acquire()
        try:
            yield
        finally:
            self._busy.release()


class StoreGuard:
    def __init__(self, policy: StorePolicy, scratch: str) -> None:
        self._policy, self._scratch = policy, scratch
        self._lock = threading.RLock()
        self._stores: dict[str, _Store] = {}
        self._used_by: set[int] = set()
        self._reported: set[StoreUse] = set()
        if policy.seed != "in_place" and policy.paths:
            for path in policy.paths:
                self._store(path)
            self._redirect_file_calls()
        wrapt.register_post_import_hook(self._hook_embedded, _EMBEDDED[0])
        for module, name in _REMOTE:
            wrapt.register_post_import_hook(functools.partial(self._hook_remote, name), module)

    def settle(self, job: int, starting: bool) -> StoreState | None:
        """Call when an import or a case ends. None if it left the stores alone."""
        if job not in self._used_by:
            return None
        with self._lock:
            self._used_by.discard(job)
            for store in self._stores.values():
                store.settle(starting)
            sizes = sorted(size for store in self._stores.values() for size in store.sizes())
            return StoreState(tuple(sizes), sum(it.size_on_disk() for it in self._stores.values()))

    def _store(self, path: str) -> _Store:
        if path not in self._stores:
            self._stores[path] = _Store(path, self._policy, self._scratch)
        return self._stores[path]

    def _hook_embedded(self, module: Any) -> None:
        _wrap(getattr(module, _EMBEDDED[1], None), ("start",), self._on_start)
        _wrap(getattr(module, _EMBEDDED[1], None), _WRITES, self._on_write)

    def _hook_remote(self, name: str, module: Any) -> None:
        _wrap(getattr(module, name, None), _WRITES, self._on_remote_write)

    def _on_start(self, start: Any, api: Any, args: Any, kwargs: Any) -> Any:
        settings = api._system.settings
        if not settings.is_persistent:
            return start(*args, **kwargs)
        given = settings.persist_directory
        with self._lock:
            store = self._store(os.path.realpath(given))
            store.api = api
            self._use(store, StoreUse("open", store.path))
            settings.persist_directory = store.folder
            try:
                return start(*args, **kwargs)
            finally:
                settings.persist_directory = given

    def _on_write(self, write: Any, api: Any, args: Any, kwargs: Any) -> Any:
        if not kwargs.get("get_or_create"):
            with self._lock:
                for store in self._stores.values():
                    if store.api is api:
                        self._use(store, StoreUse("write", store.path))
        return write(*args, **kwargs)

    def _on_remote_write(self, write: Any, api: Any, args: Any, kwargs: Any) -> Any:
        if not kwargs.get("get_or_create"):
            self._report(StoreUse("remote_write", f"chroma {write.__name__.lstrip('_')}"))
        return write(*args, **kwargs)

    def _use(self, store: _Store, use: StoreUse) -> None:
        self._used_by.add(ownership.current().job)
        self._report(use)
        store.before_use(writing=use.action == "write")

    def _report(self, use: StoreUse) -> None:
        if use not in self._reported:
            self._reported.add(use)
            ownership.current().emit(use)

    def _redirect_file_calls(self) -> None:
        """An app that deletes its store and makes it again must do that to its own copy."""
        _wrap(shutil, ("rmtree",), self._on_remove_tree)
        _wrap(os, ("mkdir", "remove", "rmdir", "unlink"), self._on_file_call)

    def _on_remove_tree(self, remove: Any, _: Any, args: Any, kwargs: Any) -> Any:
        above = os.path.realpath(args[0]) + os.sep if args else None
        inside = [it for it in self._stores.values() if above and it.path.startswith(above)]
        for store in inside:
            _remove_tree(store.folder, ignore_errors=True)
        return None if inside else self._on_file_call(remove, None, args, kwargs)

    def _on_file_call(self, call: Any, _: Any, args: Any, kwargs: Any) -> Any:
        if args and kwargs.get("dir_fd") is None:
            path = os.path.realpath(os.fsdecode(args[0]))
            for store in list(self._stores.values()):
                if (path + os.sep).startswith(store.path + os.sep):
                    return call(store.folder + path[len(store.path) :], *args[1:], **kwargs)
        return call(*args, **kwargs)


def _wrap(owner: Any, names: tuple[str, ...], wrapper: Callable[..., Any]) -> None:
    for name in names:
        if hasattr(owner, name):
            wrapt.wrap_function_wrapper(owner, name, wrapper)


def _copy(source: str, target: str) -> None:
    """The target appears whole or not at all, even if this worker is killed meanwhile."""
    draft = f"{target}.{os.getpid()}"
    os.makedirs(draft)
    if os.path.isdir(source):
        shutil.copytree(source, draft, ignore=_not_chromas, dirs_exist_ok=True)
    _remove_tree(target, ignore_errors=True)
    os.rename(draft, target)


def is_store_file(path: str) -> bool:
    folder, name = os.path.split(path)
    return not _not_chromas(folder, [name])


def _not_chromas(folder: str, names: list[str]) -> list[str]:
    """A store may share its folder with the whole project. Its segments are named by UUID."""
    if _is_segment(os.path.basename(folder)):
        return []
    return [it for it in names if not it.startswith("chroma.sqlite3") and not _is_segment(it)]


def _is_segment(name: str) -> bool:
    return len(name) == 36 and name.count("-") == 4
