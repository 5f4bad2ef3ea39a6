"""Spread cases over the nodes of a Dask cluster, and move them when a node is lost."""

import asyncio
import contextlib
import functools
import importlib
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from importlib.metadata import version
from typing import Any, Self

from contexteval.errors import UserError
from contexteval.fingerprint import changed_files
from contexteval.project import Project
from contexteval.spend import Meter
from contexteval.supervisor.cluster import link, node
from contexteval.supervisor.cluster.link import Link
from contexteval.supervisor.cluster.remote import News, Remote
from contexteval.supervisor.job import Attempt, Job
from contexteval.supervisor.launch import PoolSpec
from contexteval.supervisor.queueing import ImportFailed, Queueing
from contexteval_protocol.messages import RawReply
from contexteval_protocol.trace import Failure, Trace

_CONNECT_S = 10
_NO_NODE_S = 60
_POLL_S = 0.5
_MOST_LOSSES = 3


class ClusterPool(Queueing):
    def __init__(self, spec: PoolSpec, meter: Meter, notify: Callable[[str], None]) -> None:
        super().__init__(spec, meter, notify)
        try:
            self._dask = importlib.import_module("distributed")
        except ImportError:
            raise UserError(
                "--scheduler needs Dask. Run `pip install distributed`, or `pip install '.[dask]'` "
                "in a checkout."
            ) from None
        self._nodes: dict[str, Remote] = {}
        self._tried: dict[str, asyncio.Task[None]] = {}
        self._losses: Counter[Job] = Counter()
        self._tape: tuple[RawReply, ...] = ()
        self._alone = False

    async def __aenter__(self) -> Self:
        address = self._limits.scheduler
        self._client: Any = None
        try:
            self._client = self._dask.Client(
                address, asynchronous=True, timeout=_CONNECT_S, set_as_default=False
            )
            await self._client
        except (OSError, ValueError, TypeError, RuntimeError) as error:
            if self._client is not None:
                with contextlib.suppress(Exception):
                    await self._client.close()
            raise UserError(
                f"Could not reach a Dask scheduler at {address}: {error}. Check the address, or "
                "work on this machine with --scheduler none."
            ) from error
        self._watching = asyncio.create_task(self._watch())
        return self

    async def __aexit__(self, *error: object) -> None:
        self.stop(UserError("The pool is closed."))
        tasks = [self._watching, *self._tried.values()]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        await self._client.close()

    def _attempts(self) -> list[Attempt]:
        return [it for remote in self._nodes.values() for it in remote.attempts.values()]

    async def _watch(self) -> None:
        """Nodes may join at any time. One imports the app before the others, as locally."""
        last_seen = time.monotonic()
        while not self._error:
            with contextlib.suppress(OSError):  # Nodes go on working while the scheduler is away.
                async with asyncio.timeout(_CONNECT_S):
                    threads = await self._client.nthreads()
                slots = sum(self._limits.workers or count for count in threads.values())
                # Twice over, so that there are cases for nodes that join later.
                self.capacity = 2 * max(1, slots) * self._limits.per_worker
                for address in self._nodes.keys() - threads.keys():
                    self._nodes[address].link.abort()
                for address in sorted(threads.keys() - self._tried.keys()):
                    if not self._is_served() or (self._loaded.is_set() and not self._alone):
                        self._tried[address] = asyncio.create_task(self._serve(address))
            if self._is_served():
                last_seen = time.monotonic()
            elif time.monotonic() - last_seen > _NO_NODE_S:
                self.stop(UserError(f"The cluster has had no usable worker for {_NO_NODE_S} s."))
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_POLL_S):  # The others start as soon as one has loaded.
                    await (asyncio.Event() if self._loaded.is_set() else self._loaded).wait()

    def _is_served(self) -> bool:
        return not all(task.done() for task in self._tried.values())

    async def _serve(self, address: str) -> None:
        try:
            remote = self._nodes[address] = Remote(
                address, await self._connect(address), self._meter
            )
        except Exception as error:  # Whatever a node raises arrives here as it is.
            self._on_broken(
                address, f"{error}. Every Dask worker needs this version of contexteval."
            )
            return
        try:
            await remote.listen(functools.partial(self._on_news, remote), self._on_done)
        except Exception as error:
            self.stop(error)
        finally:
            remote.link.abort()
            del self._nodes[address]
            self._take_back(remote)

    async def _connect(self, address: str) -> Link:
        theirs = (await self._client.run(node.install, workers=[address]))[address]
        if theirs != version("contexteval"):
            raise UserError(f"it has contexteval {theirs}, not {version('contexteval')}")
        comm: Any = await self._dask.comm.connect(
            address, _CONNECT_S, **self._client.connection_args
        )
        await comm.write({"op": link.HANDLER, "reply": False, "close": True})
        spec, connection = self._spec, Link(comm)
        root, env = str(spec.root), dict(spec.env)
        connection.send(
            link.Open(root, spec.app, spec.limits, env, spec.chunking, spec.rerankers, self._tape)
        )
        return connection

    def _on_news(self, remote: Remote, news: News) -> None:
        if isinstance(news, link.Notice):
            self._notify(news.text)
        elif isinstance(news, link.Broken):
            self._on_broken(remote.address, news.text)
        elif changed := changed_files(Project(self._spec.root), news.fingerprint):
            self._on_broken(
                remote.address, f"its {changed[0]} differs from the one here. Update it."
            )
        else:
            files = tuple(str(self._spec.root / name) for name in news.facts.files)
            self.facts, self._tape = replace(news.facts, files=files), self._tape or news.tape
            self._alone |= news.alone
            remote.capacity = news.capacity
            self._loaded.set()
            self._dispatch()

    def _on_broken(self, address: str, problem: str) -> None:
        if not self._loaded.is_set():
            self.stop(ImportFailed(f"On the Dask worker {address}: {problem}"))
        self._notify(f"Leaving out the Dask worker {address}: {problem.splitlines()[0]}")
        if remote := self._nodes.get(address):
            remote.capacity = 0
            remote.link.abort()

    def _on_done(self) -> None:
        asyncio.get_running_loop().call_soon(self._dispatch)

    def _take_back(self, remote: Remote) -> None:
        """A case is blamed only after nodes have died with nothing else on them."""
        if remote.attempts and not self._error:
            self._notify(f"Lost the Dask worker {remote.address}. Its cases will run again.")
        for attempt in reversed(remote.attempts.values()):
            self._losses[job := attempt.job] += 1
            if self._losses[job] < _MOST_LOSSES:
                self._queue.appendleft(job)
            elif not job.result.done():
                message = f"the Dask worker that ran it was lost, {_MOST_LOSSES} times"
                job.result.set_result(Trace(failure=Failure("exit", message)))
        self.stop(self._error) if self._error else self._dispatch()

    def _dispatch(self) -> None:
        while self._queue:
            if (job := self._queue[0]).result.done():
                self._queue.popleft()
            elif free := [it for it in self._nodes.values() if self._has_room(it, job)]:
                min(free, key=lambda it: len(it.attempts) / it.capacity).begin(
                    self._queue.popleft()
                )
            else:
                return

    def _has_room(self, remote: Remote, job: Job) -> bool:
        if not remote.attempts:
            return remote.capacity > 0
        held = next(iter(remote.attempts.values())).job
        suspect = job in self._losses or held in self._losses
        return not suspect and len(remote.attempts) < remote.capacity
