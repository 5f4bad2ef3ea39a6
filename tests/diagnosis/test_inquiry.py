"""The decision procedure, with a function in place of a worker."""

import asyncio
from dataclasses import dataclass, replace

import pytest

from contexteval.diagnosis.inquiry import Inquiry, Method
from contexteval.diagnosis.limits import is_near_miss
from contexteval.diagnosis.opinion import NoOpinion, opinion
from contexteval.diagnosis.sampling import Majority
from contexteval.grading.matcher import match
from contexteval.records.cases import Case, Grade, Outcome
from contexteval.records.interventions import Intervention
from contexteval_protocol.trace import (
    Chunk,
    Failure,
    Message,
    ModelCall,
    ModelReply,
    Note,
    Retrieval,
    Stage,
    Trace,
)

FACT = "The Pro plan includes 50 GB of storage."
CASE = Case("c", "How much storage does the Pro plan include?", ("50 GB",), (FACT,))
OTHERS = ["Invoices go out monthly.", "Support answers on weekdays.", "Offices close at six."]


def reads_the_top(prompt):
    return "50 GB" if "50 GB" in prompt.partition("\n")[0] else "No idea"


@dataclass
class App:
    """Speaks to an intervention as a worker does."""

    ranking: list
    model: object = reads_the_top
    top_k: int = 3
    rerank: object = None
    arrange: object = list
    editable: bool = True
    name: str = "m"

    async def execute(self, intervention, fresh=False):
        top_k = intervention.plan.top_k or self.top_k
        chunks = tuple(Chunk(f"#{at}", text) for at, text in enumerate(self.ranking[:top_k], 1))
        search = Retrieval(1, "q", (Stage("store", "store", chunks, top_k),))
        for last in (False, True) if self.rerank else (True,):
            context = await intervention.on_retrieval(search)
            if context.halt:
                return Outcome(Trace(retrievals=(search,), halted=True))
            if context.chunks is not None:
                search = staged(search, "intervention", context.chunks)
            if not last:
                search = staged(search, "reranker", self.rerank(search.chunks))
        prompt = "\n".join([*self.arrange([chunk.text for chunk in search.chunks]), CASE.question])
        while True:
            call = ModelCall(2, "openai", "chat", self.name, (Message("user", prompt),))
            directive = await intervention.on_call(call)
            if directive.halt:
                return Outcome(Trace(retrievals=(search,), calls=(call,), halted=True))
            if not (directive.texts and self.editable):
                break
            [prompt] = directive.texts
        answer = self.model(prompt)
        calls = (replace(call, reply=ModelReply(2, answer)),)
        return Outcome(Trace(answer, None, (search,), calls), match(CASE, answer))

    def record(self):
        return asyncio.run(self.execute(Intervention())).trace


def staged(search, kind, chunks):
    return replace(search, stages=(*search.stages, Stage(kind.title(), kind, tuple(chunks))))


def diagnose(app, trace=None, case=CASE, execute=None, saved=None):
    save = [].append if saved is None else saved.append
    inquiry = Inquiry(
        case, trace or app.record(), Method(Majority(1)), execute or app.execute, save
    )
    return asyncio.run(inquiry.diagnose())


def test_a_reranker_that_drops_the_evidence_is_named():
    found = diagnose(App([*OTHERS[:2], FACT], rerank=lambda chunks: chunks[:2]))
    assert (found.cause, found.stage, found.rank) == ("dropped", "Reranker", 3)
    assert found.injection_fixes


def test_a_reranker_that_shortens_the_evidence_truncates_it():
    found = diagnose(App([FACT], rerank=lambda it: [replace(it[0], text=FACT[:21])]))
    assert (found.cause, found.stage) == ("truncated", "Reranker")


def test_a_change_that_the_app_undoes_is_made_to_the_request():
    saved = []
    assert diagnose(App([FACT, *OTHERS], arrange=sorted), saved=saved).label == "ignored"
    assert [replay.via for replay in saved] == ["retrieval", "request"]


def test_a_change_that_cannot_reach_the_prompt_gives_no_label():
    found = diagnose(App([FACT, *OTHERS], arrange=sorted, editable=False))
    assert (found.label, found.cause) == ("inconclusive", "not_applied")


def test_retrieval_is_held_as_it_was_recorded():
    trace = App(OTHERS).record()
    found = diagnose(App([FACT, *OTHERS]), trace)
    assert (found.label, found.rank) == ("missing", 1)
    assert "index has changed" in found.next_step


def test_a_rerun_that_passes_is_flaky_unless_the_request_differs():
    trace = App([FACT], model=lambda _: "5 GB").record()
    assert diagnose(App([FACT]), trace).label == "flaky"
    assert diagnose(App([FACT], name="newer"), trace).cause == "app_changed"


@pytest.mark.parametrize(
    "spoil",
    [
        lambda it: Outcome(replace(it.trace, answer=None, failure=Failure("signal", "SIGSEGV"))),
        lambda it: Outcome(replace(it.trace, answer=None, failure=Failure("timeout", "120 s"))),
        lambda it: Outcome(it.trace, Grade("ungraded", "judge", "the judge timed out")),
    ],
)
@pytest.mark.parametrize(("times", "label"), [(1, "ignored"), (99, "inconclusive")])
def test_a_spoilt_replay_is_not_a_wrong_answer(spoil, times, label):
    app, made = App([OTHERS[0], FACT]), []

    async def execute(intervention, fresh):
        made.append(outcome := await app.execute(intervention))
        return spoil(outcome) if 1 < len(made) <= 1 + times else outcome

    assert diagnose(app, execute=execute).label == label
    assert len(made) <= 4


def test_a_passage_that_works_only_uncut_is_split():
    passage = "Our best offer is called Pro. It includes 50 GB of storage."
    app = App(passage.split(". ")[1:], model=lambda it: "50 GB" if "called" in it else "Unsure")
    assert diagnose(app, case=replace(CASE, evidence=(passage,))).cause == "split"


@pytest.mark.parametrize(("model", "label"), [(reads_the_top, "ignored"), (len, "missing")])
def test_a_paraphrase_counts_if_a_replay_shows_that_it_is_enough(model, label):
    app = App([OTHERS[0], "Pro gives you storage of 50 GB."], model=lambda it: str(model(it)))
    assert diagnose(app).label == label


def test_evidence_is_not_called_missing_from_a_trace_with_holes():
    app = App(OTHERS)
    holed = replace(app.record(), notes=(Note("ownership", "A retrieval ran elsewhere."),))
    for trace in (holed, replace(app.record(), retrievals=())):
        assert diagnose(app, trace).cause == "not_captured"


@pytest.mark.parametrize(
    ("answer", "near"), [("palm trees", True), ("oak trees", False), ("", False)]
)
def test_near_misses(answer, near):
    case = Case("c", "What lines the road?", ("tall palm trees",))
    assert is_near_miss(case, Outcome(Trace(answer), match(case, answer))) is near


def judged(reply):
    trace, asked = App([*OTHERS[:2], FACT], arrange=lambda texts: texts[:2]).record(), []

    async def ask(instructions, data, schema, *, max_tokens):
        asked.append(data)
        if reply is None:
            raise NoOpinion("it timed out")
        return {"reason": "Because.", "evidence": [], "misleading": [], **reply}

    return asyncio.run(opinion(Case("live", CASE.question), trace, ask)), asked[0]


def test_the_judge_sees_what_the_model_read_apart_from_what_it_did_not():
    found, data = judged({"label": "missing", "evidence": [3]})
    assert (found.cause, found.opinion) == ("dropped", True)
    assert [chunk["text"] for chunk in data["left_out"]] == [FACT]


def test_the_judge_can_blame_only_chunks_that_were_sent():
    assert judged({"label": "irrelevant", "misleading": [0, 2, 3, 9]})[0].culprits == ("#2",)


def test_a_failed_judge_gives_no_label():
    found = judged(None)[0]
    assert (found.label, found.worth_retrying) == ("inconclusive", True)
