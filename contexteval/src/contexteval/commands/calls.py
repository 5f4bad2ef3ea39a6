"""Choose one case of a run, and one of its model calls."""

from contexteval.context.sections import Layout, Layouts
from contexteval.diagnosis.prompts import answering_call
from contexteval.errors import UserError
from contexteval.records.runs import Result
from contexteval.store import Store
from contexteval.words import count_of


def repeats_of(store: Store, run_id: int, case_id: str) -> list[Result]:
    if results := store.results.of_case(run_id, case_id):
        return results
    raise UserError(
        f"Run {run_id} has no case {case_id!r}. `contexteval show {run_id} --all` lists them."
    )


def one_repeat(results: list[Result], number: int) -> Result:
    if not 1 <= number <= len(results):
        raise UserError(f"The case has {count_of(len(results), 'repeat')}, counted from 1.")
    return results[number - 1]


def chosen_call(result: Result, number: int | None) -> tuple[Layouts, Layout]:
    """By default, the call that gave the answer."""
    trace = result.outcome and result.outcome.trace
    if not trace or not (layouts := Layouts(result.case.question, trace)).all:
        raise UserError(f"No model call was recorded for the case {result.case.id!r}.")
    if number is None:
        answering = answering_call(trace)
        return layouts, next(it for it in layouts.all if it.call is answering)
    if not 1 <= number <= len(layouts.all):
        raise UserError(f"The case made {count_of(len(layouts.all), 'call')}, counted from 1.")
    return layouts, layouts.all[number - 1]
