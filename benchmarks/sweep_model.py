"""The sweep's decisions on the benchmark's cases, with no process, socket or database.

The candidates, the screening rule, the search and the final test are the product's own. The app is
a list lookup, and the diagnoses come from one replay of each change.
"""

from contexteval.experiments import advice, candidates
from contexteval.experiments.screening import Glimpse
from contexteval.experiments.search import Found, Search
from contexteval.experiments.shaping import shape
from contexteval.records.cases import Case, Grade, Outcome
from contexteval.records.diagnosis import Diagnosis
from contexteval.records.experiments import Reading, Sample, SweepOptions
from contexteval.records.runs import Result
from contexteval_protocol.trace import Chunk, Retrieval, Stage, Trace
from support.depot import TOP_K


class Model:
    def __init__(self, rankings, cases, reply):
        self._rankings, self._reply = rankings, reply
        self._cases = {case["id"]: case for case in cases}
        self.paid = {}

    async def sweep(self, seed):
        questions = {name: case["question"] for name, case in self._cases.items()}
        options = SweepOptions(seed=seed)
        halves = candidates.split(questions, options.holdout, seed)
        findings = candidates.gather([await self._diagnosed(name) for name in halves[0]])
        found = Found((), None)
        if proposed := candidates.propose(findings, ["lexical"]):
            found = await Search(self, options, *halves, findings).find(proposed)
        return advice.conclude(found, findings, options.holdout), found, halves[1]

    async def run(self, phase, work, times=1):
        return [
            [await self._sample(knobs, name, repeat) for name in names for repeat in range(times)]
            for knobs, names in work
        ]

    async def screen(self, settings, cases):
        return [{name: await self._glimpse(knobs, name) for name in cases} for knobs in settings]

    async def _texts(self, knobs, name):
        question = self._cases[name]["question"]
        found = self._rankings[question][: knobs.get("top_k", TOP_K)]
        chunks = await shape(knobs, question, [Chunk(None, text) for text in found], None)
        return tuple(chunk.text for chunk in chunks)

    async def _sample(self, knobs, name, repeat):
        texts = await self._texts(knobs, name)
        if (key := (name, repeat, texts)) not in self.paid:
            self.paid[key] = "passed" if self._passes(name, texts) else "failed"
        return Sample(name, repeat, self.paid[key], Reading(len(texts), calls=1))

    async def _glimpse(self, knobs, name):
        texts = await self._texts(knobs, name)
        evidence = self._cases[name]["evidence"] in texts
        return Glimpse(repr(texts), 1, evidence, sum(map(len, texts)), True)

    def _passes(self, name, texts):
        case = self._cases[name]
        prompt = "".join(f"- {text}\n" for text in texts) + f"Question: {case['question']}"
        return self._reply(prompt) == case["expected_answer"]

    async def _diagnosed(self, name):
        texts = await self._texts({}, name)
        stage = Stage("search", "retriever", tuple(Chunk(None, text) for text in texts), TOP_K)
        passed = self._passes(name, texts)
        grade = Grade("passed" if passed else "failed", "match")
        outcome = Outcome(Trace("", retrievals=(Retrieval(1, None, (stage,)),)), grade)
        diagnosis = None if passed else self._diagnosis(name, texts)
        return Result(0, Case(name, ""), 0, outcome, diagnosis)

    def _diagnosis(self, name, texts):
        case = self._cases[name]
        evidence, ranking = case["evidence"], self._rankings[case["question"]]
        rank = ranking.index(evidence) + 1 if evidence in ranking else None
        if evidence not in texts:
            return Diagnosis("missing", "", "not_retrieved", rank)
        on_top = (evidence, *(text for text in texts if text != evidence))
        for label, changed in (("flaky", texts), ("ignored", on_top), ("irrelevant", (evidence,))):
            if self._passes(name, changed):
                return Diagnosis(label, "", rank=rank, position=rank)
        return Diagnosis("not_context", "", rank=rank)
