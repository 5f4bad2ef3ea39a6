"""Experiments, the runs that are their rows, and the replies that the rows share."""

import json
from collections.abc import Iterable, Sequence

from contexteval.errors import UserError
from contexteval.records.cases import Case, Outcome
from contexteval.records.experiments import Conclusion, Design, Experiment, Phase, Reading, Sample
from contexteval.records.runs import Run, RunSettings, RunStatus
from contexteval.store.database import Database, dump, load, now
from contexteval.store.results import Results
from contexteval.store.runs import Runs
from contexteval_protocol.messages import RawReply


class Experiments:
    def __init__(self, database: Database) -> None:
        self._db = database
        self._runs, self._results = Runs(database), Results(database)

    def create(self, design: Design) -> Experiment:
        with self._db.transaction() as db:
            sql = "INSERT INTO experiments (design, started_at) VALUES (?, ?)"
            return self.get(db.execute(sql, (dump(design), now())).lastrowid or 0)

    def get(self, experiment_id: int) -> Experiment:
        if abs(experiment_id) < 2**63:
            for experiment in self._select("id = ?", experiment_id):
                return experiment
        raise UserError(f"There is no experiment {experiment_id}.")

    def all(self) -> list[Experiment]:
        """Newest first."""
        return self._select("1")

    def finish(self, experiment_id: int, conclusion: Conclusion | None = None) -> None:
        """The shared replies were kept only for its other rows, and for resuming."""
        with self._db.transaction() as db:
            db.execute(
                "UPDATE experiments SET ended_at = ?, conclusion = ? WHERE id = ?",
                (now(), conclusion and dump(conclusion), experiment_id),
            )
            db.execute("DELETE FROM shared_replies WHERE experiment_id = ?", (experiment_id,))

    def add_row(
        self, experiment: Experiment, phase: Phase, settings: RunSettings, git_commit: str | None
    ) -> Run:
        """A run with no cases yet. It belongs to this process."""
        with self._db.transaction() as db:
            run = self._runs.create(
                settings, experiment.design.test_set, (), git_commit, "experiment"
            )
            db.execute(
                "INSERT INTO experiment_rows VALUES (?, ?, ?)", (run.id, experiment.id, phase)
            )
            return run

    def rows(self, experiment_id: int) -> list[tuple[Phase, Run]]:
        sql = "SELECT phase, run_id FROM experiment_rows WHERE experiment_id = ? ORDER BY run_id"
        return [(phase, self._runs.get(run)) for phase, run in self._db.rows(sql, experiment_id)]

    def owners(self) -> dict[int, int]:
        """For each run that is a row, its experiment."""
        return dict(self._db.rows("SELECT run_id, experiment_id FROM experiment_rows"))

    def enlist(self, run_id: int, cases: Sequence[int], repeats: int) -> None:
        """Give a row those of these executions that it does not have yet."""
        with self._db.transaction() as db:
            had = set(db.execute("SELECT case_id, repeat FROM results WHERE run_id = ?", (run_id,)))
            wanted = ((case, repeat) for repeat in range(repeats) for case in cases)
            db.executemany(
                "INSERT INTO results (run_id, case_id, repeat) VALUES (?, ?, ?)",
                ((run_id, *it) for it in wanted if it not in had),
            )

    def cases_of(self, run_id: int) -> list[int]:
        """The row ids of a run's cases."""
        sql = "SELECT DISTINCT case_id FROM results WHERE run_id = ? ORDER BY 1"
        return [case for (case,) in self._db.rows(sql, run_id)]

    def cases(self, rows: Iterable[int]) -> dict[str, tuple[int, Case]]:
        """By case id, each with its row id."""
        sql = "SELECT cases.id, data FROM json_each(?) JOIN cases ON cases.id = value ORDER BY 1"
        found = ((row, load(Case, data)) for row, data in self._db.rows(sql, json.dumps([*rows])))
        return {case.id: (row, case) for row, case in found}

    def save(self, result_id: int, outcome: Outcome, reading: Reading) -> None:
        with self._db.transaction() as db:
            self._results.save(result_id, outcome)
            db.execute("REPLACE INTO readings VALUES (?, ?)", (result_id, dump(reading)))

    def samples(self, run_id: int) -> list[Sample]:
        rows = self._db.rows(
            "SELECT name, repeat, status, readings.data FROM results"
            " JOIN cases ON cases.id = case_id JOIN readings ON result_id = results.id"
            " WHERE run_id = ? ORDER BY case_id, repeat",
            run_id,
        )
        return [Sample(name, repeat, it, load(Reading, data)) for name, repeat, it, data in rows]

    def keep_reply(
        self, experiment_id: int, result_id: int, key: str, reply: RawReply, ended: float
    ) -> None:
        fields = (reply.key, reply.content_type, reply.body, reply.latency_ms)
        with self._db.transaction() as db:
            db.execute(
                "INSERT OR IGNORE INTO shared_replies VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
                (experiment_id, key, result_id, ended, *fields),
            )

    def find_reply(self, experiment_id: int, key: str) -> tuple[RawReply, float] | None:
        """With the time at which it ended."""
        rows = self._db.rows(
            "SELECT request, content_type, body, latency_ms, ended FROM shared_replies"
            " WHERE experiment_id = ? AND key = ?",
            experiment_id,
            key,
        )
        return (RawReply(*rows[0][:4]), rows[0][4]) if rows else None

    def _select(self, condition: str, *parameters: object) -> list[Experiment]:
        rows = self._db.rows(
            "SELECT id, design, started_at, ended_at, conclusion FROM experiments"
            f" WHERE {condition} ORDER BY id DESC",
            *parameters,
        )
        return [
            Experiment(
                number,
                load(Design, design),
                "complete" if ended else self._unfinished_status(number),
                started,
                ended,
                conclusion and load(Conclusion, conclusion),
            )
            for number, design, started, ended, conclusion in rows
        ]

    def _unfinished_status(self, experiment_id: int) -> RunStatus:
        statuses = {run.status for _, run in self.rows(experiment_id)}
        if "running" in statuses:
            return "running"
        return "stopped" if "stopped" in statuses else "interrupted"
