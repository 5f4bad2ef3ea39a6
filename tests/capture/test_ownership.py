"""Each app searches for its own question, so a trace shows whose calls it holds."""

import asyncio
import collections
import queue
import threading
from concurrent.futures import Future, ThreadPoolExecutor
from multiprocessing.pool import ThreadPool

import pytest

import contexteval
from support.hooked import case

pytestmark = pytest.mark.usefixtures("outside")


@contexteval.retriever
def search(query):
    return [query]


def queries(events):
    return [retrieval.query for retrieval in events.retrievals]


def background(target, *args):
    thread = threading.Thread(target=target, args=args, daemon=True)
    thread.start()
    return thread


def new_thread():
    return lambda question: background(search, question).join()


def timer():
    def answer(question):
        (timer := threading.Timer(0, search, [question])).start()
        timer.join()

    return answer


def shared_executor():
    pool = ThreadPoolExecutor(2)
    return lambda question: pool.submit(search, question).result()


def shared_thread_pool():
    pool = ThreadPool(2)
    return lambda question: pool.map(search, [question])


def tasks():
    async def answer(question):
        await asyncio.create_task(asyncio.to_thread(search, question))

    return lambda question: asyncio.run(answer(question))


def background_loop():
    async def answer(question):
        return search(question)

    loop = asyncio.new_event_loop()
    background(loop.run_forever)
    return lambda question: asyncio.run_coroutine_threadsafe(answer(question), loop).result()


def shared_runner():
    async def find(question):
        return search(question)

    runner, lock = asyncio.Runner(), threading.Lock()

    def answer(question):
        with lock:
            runner.run(find(question))

    return answer


def service(kind=queue.Queue):
    jobs = kind()

    def serve():
        while True:
            question, result = jobs.get()
            result.set_result(search(question))

    def answer(question):
        jobs.put((question, result := Future()))
        result.result()

    background(serve)
    return answer


def simple_service():
    return service(queue.SimpleQueue)


def async_service():
    loop, jobs = asyncio.new_event_loop(), asyncio.Queue()

    async def serve():
        while True:
            question, result = await asyncio.wait_for(jobs.get(), 3600)
            result.set_result(search(question))

    async def answer(question):
        await jobs.put((question, result := loop.create_future()))
        await result

    background(loop.run_until_complete, serve())
    return lambda question: asyncio.run_coroutine_threadsafe(answer(question), loop).result()


def borrowed_client():
    clients, pool = queue.Queue(), ThreadPoolExecutor(4)
    clients.put(object())

    def use(question):
        client = clients.get()
        search(question)
        clients.put(client)

    return lambda question: pool.submit(use, question).result()


APPS = [new_thread, timer, shared_executor, shared_thread_pool, tasks, background_loop]
APPS += [shared_runner, service, simple_service, async_service, borrowed_client]


def trace_of(answer, question, notes=False):
    with case(notes=notes) as events:
        answer(question)
    return events


@pytest.mark.parametrize("make", APPS)
@pytest.mark.parametrize("made_in", ["import", "an earlier case"])
@pytest.mark.parametrize("at_once", [1, 8])
def test_a_call_belongs_to_the_case_that_caused_it(make, made_in, at_once):
    if made_in == "import":
        answer = make()
    else:
        with case():
            (answer := make())("first")
    questions = [f"q{number}" for number in range(24)]
    with ThreadPoolExecutor(at_once) as lanes:
        traces = list(lanes.map(lambda question: trace_of(answer, question), questions))
    assert [queries(events) for events in traces] == [[question] for question in questions]


@pytest.mark.parametrize("make", [new_thread, shared_executor, service])
def test_a_straggler_never_lands_in_a_later_trace(make):
    answer, go = make(), threading.Event()
    with case():
        straggler = background(lambda: (go.wait(30), answer("late")))
    with case(on_retrieval=lambda retrieval: None) as later:
        go.set()
        straggler.join()
        answer("mine")
    assert queries(later) == [asked.query for asked in later.asked] == ["mine"]


def test_a_batch_of_several_cases_is_given_to_none_and_each_is_told(outside):
    jobs, done = queue.Queue(), threading.Event()
    background(lambda: (search(jobs.get() + jobs.get()), done.set()))

    def answer(question):
        jobs.put(question)
        done.wait(30)

    with ThreadPoolExecutor(2) as lanes:
        traces = list(lanes.map(lambda question: trace_of(answer, question, notes=True), "qq"))
    assert queries(outside) == ["qq"]
    for events in traces:
        assert queries(events) == []
        assert "could not be tied to it" in events.notes[0]


def test_work_passed_by_an_unknown_route_is_not_guessed_at(outside):
    jobs, ready = collections.deque(), threading.Event()
    thread = background(lambda: (ready.wait(30), search(jobs.pop())))
    with case(notes=True) as events:
        jobs.append("q")
        ready.set()
        thread.join()
    assert (queries(events), queries(outside), len(events.notes)) == ([], ["q"], 1)


@pytest.mark.parametrize("kind", ["Queue", "SimpleQueue", "PriorityQueue"])
def test_queues_behave_as_before(kind):
    items = getattr(queue, kind)()
    items.put(1), items.put_nowait(2)
    assert (items.qsize(), items.get(), items.get_nowait(), items.empty()) == (2, 1, 2, True)
    with pytest.raises(queue.Empty):
        items.get(timeout=0.001)
