"""A worker's life: import the app, answer cases, leave."""

import atexit
import contextlib
import gc
import inspect
import io
import os
import sys
from queue import SimpleQueue
from typing import Any, NoReturn

from contexteval_protocol.messages import (
    NO_CASE,
    VERSION,
    AppFacts,
    Envelope,
    Finished,
    Load,
    Plan,
    Ready,
    RunCase,
)
from contexteval_protocol.secrets import secrets_in
from contexteval_protocol.trace import Failure, Note
from contexteval_worker import answers, hooks, loader, ownership
from contexteval_worker.answers import LONGEST_ANSWER
from contexteval_worker.channel import Channel
from contexteval_worker.dialogue import Dialogue, Entry
from contexteval_worker.faults import Faults
from contexteval_worker.files import FileWatch
from contexteval_worker.lanes import Lanes
from contexteval_worker.recorder import Recorder, Settings
from contexteval_worker.stores import StoreGuard


def main() -> NoReturn:
    channel = Channel()
    inbox: SimpleQueue[Envelope | None] = SimpleQueue()
    channel.listen(inbox.put)
    first = inbox.get()
    if first is None or not isinstance(first.body, Load) or first.body.version != VERSION:
        sys.exit(f"This worker speaks protocol {VERSION}. Reinstall contexteval.")
    worker = _Worker(channel, first.body)
    if worker.load():
        worker.serve(inbox)
    _finish_up()
    worker.faults.leave(0)


class _Worker:
    def __init__(self, channel: Channel, load: Load) -> None:
        self._channel, self._load = channel, load
        self._lanes = Lanes(load.per_worker)
        self.faults = Faults(load.scratch, self._lanes.interrupt)
        self._outside = Recorder(channel, NO_CASE, Plan(ask_calls=True))
        self._entry: Entry
        self._has_build = self._separates = False
        self._cold = True
        hooks.install(Settings(load.text_field), self._outside)
        self._stores = StoreGuard(load.stores, load.scratch)
        self._files = FileWatch()

    def load(self) -> bool:
        target = self._load.app.rpartition(":")[0]
        sys.argv = [target]
        failure = None
        try:
            function = loader.resolve(self._load.app)
            self._has_build = callable(getattr(loader.load_module(target), "build", None))
            for reranker in self._load.rerankers:
                loader.resolve(reranker)
            if self._load.chunking is not None:
                chunking = loader.resolve("contexteval:Chunking")(**self._load.chunking)
                function = loader.resolve(f"{target}:build")(chunking)
            self._entry = Entry(self._load.app, function)
            self._separates = self._entry.separates_conversations
            self._settle(NO_CASE)
        except loader.BadEntry as error:
            failure = Failure("exception", str(error))
        except BaseException as error:
            failure = self.faults.describe(error)
        self._outside.plan = Plan()
        self._send_facts()
        self._channel.send(NO_CASE, Finished(failure=failure) if failure else Ready(VERSION))
        return failure is None

    def serve(self, inbox: "SimpleQueue[Envelope | None]") -> None:
        self._lanes.serve(inbox, self._answer_case, self._answer_case_async, self._entry.is_async)

    def _answer_case(self, order: Envelope) -> None:
        dialogue, recorder = self._begin(order)
        try:
            with ownership.running(recorder):
                for call in dialogue.calls():
                    with dialogue.turn():
                        dialogue.answer = self._read(dialogue, recorder, call())
        except BaseException as error:
            self._end(recorder, error)
        else:
            self._end(recorder, dialogue.answer)

    async def _answer_case_async(self, order: Envelope) -> None:
        dialogue, recorder = self._begin(order)
        try:
            with ownership.running(recorder):
                for call in dialogue.calls():
                    with dialogue.turn():
                        dialogue.answer = await self._read_async(dialogue, call())
        except BaseException as error:
            self._end(recorder, error)
        else:
            self._end(recorder, dialogue.answer)

    def _read(self, dialogue: Dialogue, recorder: Recorder, result: Any) -> str:
        async def on_the_loop() -> str:
            with ownership.running(recorder):
                return await self._read_async(dialogue, result)

        if answers.needs_loop(result):
            return self._lanes.wait_for(on_the_loop())
        return answers.read(dialogue.keep(result), dialogue.field or self._load.answer_field)

    async def _read_async(self, dialogue: Dialogue, result: Any) -> str:
        while inspect.isawaitable(result):
            result = await result
        field = dialogue.field or self._load.answer_field
        return await answers.read_async(dialogue.keep(result), field)

    def _begin(self, order: Envelope) -> tuple[Dialogue, Recorder]:
        case = order.body
        assert isinstance(case, RunCase)
        self.faults.expect_end_within(case.timeout_s)
        recorder = Recorder(self._channel, order.job, case.plan, case.question)
        return Dialogue(self._entry, case, recorder), recorder

    def _end(self, recorder: Recorder, result: str | BaseException | None) -> None:
        if self._channel.forked:
            self.faults.leave(0 if isinstance(result, str | SystemExit | None) else 1)
        latency = recorder.now_ms()
        answer, failure = None, None
        if isinstance(result, BaseException):
            failure = self.faults.describe(result)
        elif result and len(result) > LONGEST_ANSWER:
            text = f"The answer has {len(result):,} characters; the limit is {LONGEST_ANSWER:,}."
            recorder.emit(Note("answer", text))
        else:
            answer = result
        recorder.close()
        self._settle(recorder.job)
        if self._cold:
            self._cold = False
            self._files.stop()
            self._send_facts()
        if recorder.halted:
            answer, failure = None, None
        self._channel.send(recorder.job, Finished(answer, failure, latency, recorder.halted))

    def _settle(self, job: int) -> None:
        if state := self._stores.settle(job, starting=self._cold):
            self._channel.send(job, state)

    def _send_facts(self) -> None:
        facts = AppFacts(
            hooks.hooked(),
            self._files.files(),
            secrets_in(os.environ),
            self._has_build,
            self._separates,
        )
        self._channel.send(NO_CASE, facts)


def _finish_up() -> None:
    """Save what the app would at exit, without waiting for its threads or unloading libraries."""
    atexit._run_exitfuncs()
    for found in gc.get_objects():
        if type(found) in (io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom):
            with contextlib.suppress(OSError, ValueError):
                found.flush()
