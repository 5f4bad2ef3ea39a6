"""One worker process as the orchestrator sees it: its messages, its cases and its end."""

import asyncio
import itertools
import shutil
import time
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, Protocol

import msgpack

from contexteval.errors import LimitReached
from contexteval.supervisor.gate import Gate
from contexteval.supervisor.job import Attempt, Job
from contexteval.supervisor.launch import Launcher
from contexteval.supervisor.output import Output
from contexteval.supervisor.postmortem import describe_exit, read_dump
from contexteval.supervisor.usage import Tree
from contexteval_protocol.framing import Decoder, ProtocolError, encode
from contexteval_protocol.messages import (
    NO_CASE,
    VERSION,
    AppFacts,
    Directive,
    Envelope,
    Finished,
    Load,
    Part,
    Question,
    RawReply,
    Ready,
    RunCase,
    StoreState,
    StoreUse,
    Throttled,
)
from contexteval_protocol.secrets import Secrets
from contexteval_protocol.stacks import STACK_FILE
from contexteval_protocol.trace import (
    Failure,
    ModelCall,
    ModelReply,
    Retrieval,
    Trace,
)

_UNWIND_S = 1.0
_EXIT_S = 2.0


class Owner(Protocol):
    gate: Gate
    secrets: Secrets
    directory: str

    def on_news(self, worker: "Worker", news: Ready | AppFacts | StoreUse | StoreState) -> None: ...

    def on_done(self, attempt: Attempt, trace: Trace) -> None: ...

    def on_rerun(self, job: Job) -> None: ...

    def on_gone(self, worker: "Worker") -> None: ...

    def stop(self, error: Exception) -> None: ...


class Worker:
    def __init__(self, owner: Owner, launcher: Launcher, load: Load) -> None:
        self.load = load
        self.state: Literal["starting", "ready", "stopping"] = "starting"
        self.attempts: dict[int, Attempt] = {}
        self.draining = False
        """Takes no more cases."""
        self.begun = 0
        self.finished = 0
        self.started_at = time.monotonic()
        self.import_failure: Failure | None = None
        self.paid_at_import = False
        self.tree: Tree | None = None
        self.baseline = 0
        """Its memory after import."""
        self.gone: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._owner = owner
        self._imported = False
        self._verdict: Failure | None = None
        self._innocent = False
        self._numbers = itertools.count(1)
        self._open_calls: dict[tuple[int, int], ModelCall] = {}
        self._answering: set[asyncio.Task[None]] = set()
        self._decoder = Decoder(self._unpack)
        self._frame_size = 0
        self._garbled = False
        Path(load.scratch).mkdir()
        self.output = Output(Path(load.scratch).parent)
        self.process = launcher.start(self.output.file, self._on_data, self._on_exit)
        self.process.send(encode(Envelope(load)))

    @property
    def first(self) -> bool:
        return self.load.stores.seed == "in_place"

    @property
    def idle(self) -> bool:
        return self.state == "ready" and not self.attempts

    def suits(self, job: Job) -> bool:
        return not (job.fresh and self.begun) and not (job.alone and self.load.per_worker > 1)

    def begin(self, job: Job, timeout_s: float) -> None:
        if not self.attempts:
            self.output.mark()
        job.intervention.begin()
        number = next(self._numbers)
        self.attempts[number] = attempt = Attempt(job, cold=not self.finished)
        self.begun += 1
        order = RunCase(job.question, timeout_s, self._owner.gate.plan_for(attempt), job.script)
        self.process.send(encode(Envelope(order, number)))

    def condemn(self, verdict: Failure) -> None:
        """Dump the stack, let `finally` blocks run, then kill the tree."""
        if self._verdict is None:
            self._verdict, self.state = verdict, "stopping"
            self.process.interrupt()
            # A runaway keeps allocating while we wait.
            self._kill_in(_UNWIND_S if verdict.kind == "timeout" else _UNWIND_S / 10)

    def dismiss(self) -> None:
        """Kill it for no fault of its cases, which run again."""
        self._innocent, self.state = True, "stopping"
        self.process.kill()

    def retire(self) -> None:
        """Let an idle worker run the app's exit handlers and leave."""
        self.state = "stopping"
        self.process.close_input()
        self._kill_in(_EXIT_S)

    def _kill_in(self, seconds: float) -> None:
        timer = asyncio.get_running_loop().call_later(seconds, self.process.kill)
        self.gone.add_done_callback(lambda _: timer.cancel())

    def _unpack(self, payload: bytes) -> Any:
        self._frame_size = len(payload)
        data, secrets = msgpack.unpackb(payload), self._owner.secrets
        return secrets.mask_data(data) if secrets.occur_in(payload) else data

    def _on_data(self, data: bytes) -> None:
        if self._garbled:
            return
        try:
            for envelope in self._decoder.feed(data):
                self._receive(envelope)
        except ProtocolError as error:
            self._garbled = True
            self.condemn(Failure("exit", f"the app wrote to the worker's own pipe ({error})"))

    def _receive(self, envelope: Envelope) -> None:
        body, attempt = envelope.body, self.attempts.get(envelope.job)
        if isinstance(body, Finished):
            self._on_finished(envelope.job, body)
        elif isinstance(body, ModelReply):
            if call := self._open_calls.pop((envelope.job, body.seq), None):
                self._on_reply(replace(call, reply=body), attempt)
        elif isinstance(body, RawReply):
            if self.first and (attempt is None or attempt.cold):
                self._owner.gate.tape.keep(body)
            if attempt:
                attempt.job.intervention.on_reply(body)
        elif isinstance(body, Ready) and body.version != VERSION:
            raise ProtocolError(f"the worker speaks protocol {body.version}, not {VERSION}")
        elif isinstance(body, Ready | AppFacts | StoreUse | StoreState):
            if isinstance(body, Ready) and self.state == "starting":
                self.state, self._imported = "ready", True
            self._owner.on_news(self, body)
        elif isinstance(body, Part):
            if isinstance(body, ModelCall):
                self._open_calls[envelope.job, body.seq] = body
            if attempt:
                attempt.add(body, self._frame_size)
        if envelope.ask and isinstance(body, Retrieval | ModelCall | Throttled):
            task = asyncio.create_task(self._answer(envelope, body, attempt))
            self._answering.add(task)
            task.add_done_callback(self._answering.discard)

    def _on_reply(self, call: ModelCall, attempt: Attempt | None) -> None:
        call = self._owner.gate.meter.record("app", call)
        if call.reply and not call.reply.error and not call.reply.reused:
            self._owner.gate.throttle.succeeded()
            self.paid_at_import |= not self._imported
        if attempt:
            attempt.add(call, self._frame_size)

    async def _answer(self, asked: Envelope, question: Question, attempt: Attempt | None) -> None:
        try:
            reply = await self._owner.gate.answer(question, attempt, first=self.first)
        except LimitReached as error:
            self._owner.stop(error)
            reply = Directive(halt=True)
        if isinstance(question, ModelCall) and reply.halt:
            self._open_calls.pop((asked.job, question.seq), None)  # Never sent, so never paid.
        self.process.send(encode(Envelope(reply, asked.job, asked.ask)))

    def _on_finished(self, number: int, end: Finished) -> None:
        if self._innocent:
            return
        if self._verdict is not None and self.load.per_worker == 1:
            if end.failure:  # The interrupt's own traceback is fuller than the dump.
                stack = (end.failure.stack or "").rstrip().rpartition("\n")[0]
                self._verdict = replace(self._verdict, stack=stack, where=end.failure.where)
            self.process.kill()
        elif number == NO_CASE:
            self._verdict, self.state = end.failure, "stopping"
            self.process.kill()
        elif attempt := self.attempts.pop(number, None):
            self.finished += 1
            failure = end.failure and replace(end.failure, output=self._output_tail())
            self._owner.on_done(
                attempt, attempt.trace(end.answer, failure, end.latency_ms, end.halted)
            )

    def _output_tail(self) -> str:
        return self.output.tail(self._owner.secrets)

    def _on_exit(self, status: int | None) -> None:
        self.state = "stopping"
        for task in self._answering:
            task.cancel()
        if self.tree:
            self.tree.kill_stragglers()
        for call in self._open_calls.values():
            self._owner.gate.meter.record("app", call)
        if self.attempts or not self._imported:
            self._assign_blame(status)
        self.output.file.close()
        shutil.rmtree(self.load.scratch, ignore_errors=True)
        self.gone.set_result(None)
        self._owner.on_gone(self)

    def _assign_blame(self, status: int | None) -> None:
        stack_file = Path(self.load.scratch, STACK_FILE)
        text = stack_file.read_text("utf-8", "replace") if stack_file.exists() else ""
        dump = read_dump(text, self._owner.directory, faulted=self._verdict is None)
        failure = self._verdict or describe_exit(status)
        if not failure.where and failure.kind != "exception":
            failure = replace(failure, stack=dump.stack or failure.stack, where=dump.where)
        failure = replace(failure, output=self._output_tail())
        if not self._imported and not self._innocent:
            self.import_failure = failure
        attempts, self.attempts = list(self.attempts.values()), {}
        # Among neighbours, a hang or a leak may be anyone's; so may a fault in a stray thread.
        shared = self.load.per_worker > 1 and (len(attempts) > 1 or self._verdict is not None)
        stray = dump.elsewhere and self.begun > 1
        for attempt in reversed(attempts):
            job = attempt.job
            if self._innocent or shared or stray:
                job.alone |= not self._innocent
                job.fresh |= stray and not shared
                self._owner.on_rerun(job)
            else:
                latency_ms = (time.monotonic() - attempt.began) * 1000
                self._owner.on_done(attempt, attempt.trace(None, failure, latency_ms))
