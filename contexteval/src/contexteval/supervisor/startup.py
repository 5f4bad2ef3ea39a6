"""Watch how the app sets itself up, and decide whether and how more workers may do the same."""

import hashlib
import shutil
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Literal

import msgpack

from contexteval_protocol.codec import decode, fields_of
from contexteval_protocol.messages import RawReply, StorePolicy, StoreState, StoreUse


class Tape:
    """The replies that the first worker paid for as it set up. On disk: a corpus can be large."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.inherited = False
        """It holds what an earlier first worker, or another machine's, paid for."""
        folder.mkdir()

    def inherit(self, replies: Iterable[RawReply]) -> None:
        for reply in replies:
            self.inherited = True
            self.keep(reply)

    def all(self) -> list[RawReply]:
        return [_read(path) for path in self._folder.iterdir()]

    def keep(self, reply: RawReply) -> None:
        self._path(reply.key).write_bytes(msgpack.packb(reply, default=fields_of))

    def find(self, key: str) -> RawReply | None:
        path = self._path(key)
        return _read(path) if path.exists() else None

    def _path(self, key: str) -> Path:
        return self._folder / hashlib.sha256(key.encode()).hexdigest()


def _read(path: Path) -> RawReply:
    return decode(RawReply, msgpack.unpackb(path.read_bytes()))


class Startup:
    def __init__(self, scratch: Path, notify: Callable[[str], None]) -> None:
        self.tape = Tape(scratch / "tape")
        self.cap: int | None = None
        """No more workers than this."""
        self.building = False
        """The first worker has a store open, and has not yet said what it holds."""
        self.writes_remotely = False
        self.paths: tuple[str, ...] = ()
        self._snapshots = scratch / "snapshots"
        self._snapshots.mkdir()
        self._notify = notify
        self._seed: Literal["in_place", "built", "unbuilt"] = "built"
        self._state: StoreState | None = None
        self._store_bytes = 0

    @property
    def in_place_only(self) -> bool:
        return self._seed == "in_place"

    def policy(self, *, alone: bool) -> StorePolicy:
        """`alone`: no other worker exists, so until a store has been built this one is first."""
        seed = "in_place" if alone and self._state is None else self._seed
        return StorePolicy(seed, self.paths, str(self._snapshots))

    def room_for_copies(self) -> int:
        """How many more workers' copies of the stores half the free disk can hold."""
        free = shutil.disk_usage(self._snapshots).free
        return free // 2 // max(1, self._store_bytes)

    def hold_at(self, workers: int, reason: str) -> None:
        if self.cap is None or workers < self.cap:
            self.cap = workers
            self._notify(f"Staying at {workers} worker{'s' * (workers != 1)}: {reason}")

    def on_use(self, use: StoreUse, policy: StorePolicy) -> None:
        if use.action == "remote_write":
            self.writes_remotely = True
            self.hold_at(
                1,
                f"the app writes to a remote store ({use.where}), and several copies of it would "
                "disturb each other. Index in a separate script, or use --per-worker.",
            )
            return
        if use.where not in self.paths:
            self.paths += (use.where,)
        if policy.seed == "in_place":
            self.building = True

    def on_state(self, state: StoreState, policy: StorePolicy, *, starting: bool) -> bool:
        """Whether the worker that reports this may go on."""
        if policy.seed == "in_place":
            self.building = False
            if not starting and self._state not in (None, state):
                self._use_one_worker("the app adds to its chroma store as it answers")
            self._state, self._store_bytes = state, state.size_on_disk
        elif self._state not in (None, state):
            self.on_bad_copy(policy)
            return False
        return True

    def on_bad_copy(self, policy: StorePolicy) -> None:
        """A worker could not import the app on its copy, or ended up with other contents."""
        if policy.seed == self._seed == "built":
            self._seed = "unbuilt"
        elif policy.seed == "unbuilt":
            self._use_one_worker("a second copy of the app does not get the same chroma store")

    def _use_one_worker(self, reason: str) -> None:
        self._seed = "in_place"
        self.hold_at(1, f"{reason}. Build the store in a separate script, or use --per-worker.")
