"""Runs in a Dask worker: an ordinary pool, whose decisions are left to the orchestrator."""

import asyncio
import itertools
import os
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Any, Literal

from contexteval.fingerprint import fingerprint
from contexteval.project import Project
from contexteval.records.interventions import Intervention
from contexteval.spend import Meter
from contexteval.supervisor.cluster import link
from contexteval.supervisor.cluster.link import Link
from contexteval.supervisor.launch import PoolSpec
from contexteval.supervisor.pool import Pool
from contexteval_protocol.messages import AppFacts, Context, Directive, Plan, RawReply
from contexteval_protocol.trace import ModelCall, Retrieval, Span


def install(dask_worker: Any) -> str:
    """Called on each Dask worker. Returns the version of contexteval there."""

    async def serve(comm: Any) -> None:
        connection = Link(comm)
        try:
            await _Node(connection, dask_worker.state.nthreads).serve()
        except Exception as error:
            connection.send(link.Broken(str(error)))
        finally:
            await connection.close()

    dask_worker.handlers[link.HANDLER] = serve
    return version("contexteval")


class _Node:
    def __init__(self, connection: Link, threads: int) -> None:
        self.link, self._threads = connection, threads
        self._asks = itertools.count(1)
        self._awaited: dict[int, asyncio.Future[Any]] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self._told: AppFacts | None = None

    async def serve(self) -> None:
        """When the connection ends, even because the orchestrator was killed, so does the pool."""
        orders = self.link.received()
        opening, _, _ = await anext(orders, (None, 0, 0))
        if not isinstance(opening, link.Open):
            return
        self._project = Project(Path(os.environ.get("CONTEXTEVAL_PROJECT") or opening.root))
        meter = _Reporting(self.link)
        self._pool = Pool(self._spec(opening), meter, lambda it: self.link.send(link.Notice(it)))
        async with self._pool:
            self._pool.gate.tape.inherit(opening.tape)
            self._start(self._load())
            try:
                async for body, job, ask in orders:
                    if isinstance(body, link.Begin):
                        self._start(self._run(job, body))
                    elif not (reply := self._awaited.pop(ask)).done():
                        reply.set_result(body)
            finally:
                for task in self._tasks:
                    task.cancel()

    def ask(self, job: int, question: Retrieval | ModelCall) -> "asyncio.Future[Any]":
        number = next(self._asks)
        self._awaited[number] = reply = asyncio.get_running_loop().create_future()
        self.link.send(question, job, number)
        return reply

    def _spec(self, opening: link.Open) -> PoolSpec:
        import dask.config
        import dotenv

        # Dask holds its own workers to one thread and one hash seed. The app did not ask for that.
        imposed = {"PYTHONHASHSEED": 6640, **dask.config.get("distributed.nanny.pre-spawn-environ")}
        unset = tuple(name for name, value in imposed.items() if os.environ.get(name) == str(value))
        env: dict[str, str] = {}
        for path in self._project.env_files(opening.app.directory):
            values = dotenv.dotenv_values(path, encoding="utf-8-sig").items()
            env = {k: v for k, v in values if v and (k not in os.environ or k in unset)} | env
        limits = replace(opening.limits, workers=opening.limits.workers or self._threads)
        return PoolSpec(
            opening.app,
            self._project.root,
            limits,
            env | opening.env,
            opening.chunking,
            opening.rerankers,
            unset,
        )

    def _start(self, work: Any) -> None:
        async def reported() -> None:
            try:
                await work
            except Exception as error:
                self.link.send(link.Broken(str(error)))

        self._tasks.add(task := asyncio.create_task(reported()))
        task.add_done_callback(self._tasks.discard)

    async def _load(self) -> None:
        await self._pool.ready()
        self._tell_facts()

    async def _run(self, job: int, order: link.Begin) -> None:
        intervention = _Relayed(self, job, order.plan)
        trace = await self._pool.run(
            order.question, intervention, fresh=order.fresh, script=order.script
        )
        self._tell_facts()
        self.link.send(trace, job)

    def _tell_facts(self) -> None:
        if (facts := self._pool.facts) and facts is not self._told:
            self._told, pool = facts, self._pool
            digests = fingerprint(self._project, facts.files)
            public = replace(facts, files=tuple(digests), secrets=())  # Keys stay on this machine.
            tape = tuple(it for it in pool.gate.tape.all() if not pool.secrets.occur_in(it.body))
            self.link.send(link.Loaded(public, digests, pool.capacity, pool.must_be_alone, tape))


class _Reporting(Meter):
    def __init__(self, connection: Link) -> None:
        super().__init__()
        self._link = connection

    def record(self, account: Literal["app", "judge"], call: ModelCall) -> ModelCall:
        reply = call.reply and replace(call.reply, text="", tool_calls=())
        self._link.send(link.Spent(replace(call, messages=(), tools=(), params={}, reply=reply)))
        return call


class _Relayed(Intervention):
    def __init__(self, node: _Node, job: int, plan: Plan) -> None:
        self._node, self._job, self.plan = node, job, plan

    def begin(self) -> None:
        self._node.link.send(link.Begun(), self._job)

    async def on_retrieval(self, retrieval: Retrieval) -> Context:
        context: Context = await self._node.ask(self._job, retrieval)
        return context

    async def on_call(self, call: ModelCall) -> Directive:
        directive: Directive = await self._node.ask(self._job, call)
        return directive

    def on_reply(self, reply: RawReply) -> None:
        if self.plan.ask_calls:
            self._node.link.send(reply, self._job)

    def on_span(self, span: Span) -> None:
        if self.plan.ask_calls:
            self._node.link.send(span, self._job)
