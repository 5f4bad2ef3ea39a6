"""A run as JUnit XML, which CI systems show as tests."""

import re
from collections.abc import Iterator
from xml.etree.ElementTree import Element, SubElement, tostring

from contexteval.records.runs import Result, Run
from contexteval.report.runs import brief_lines
from contexteval.report.terminal import one_line, safe
from contexteval.store import Store

_NOT_XML = re.compile("[\ufffe\uffff]")


def junit(store: Store, run: Run) -> Iterator[str]:
    """A wrong answer is a failure. A crash, a timeout or no grade is an error."""
    tally = store.runs.tally(run.id)
    counts = {
        "tests": tally.cases,
        "failures": tally.failed,
        "errors": tally.crashed + tally.timed_out + tally.ungraded,
        "skipped": tally.cases - tally.finished,
        "time": f"{store.browsing.total_ms(run.id) / 1000:.3f}",
    }
    totals = {name: str(count) for name, count in counts.items()}
    root = Element("testsuites", totals, name="contexteval")
    name = f"{run.settings.subject} on {run.test_set}"
    SubElement(root, "testsuite", totals, name=name, timestamp=run.started_at[:19]).text = "\n"
    head, end, tail = _written(root).rpartition("</testsuite>")
    yield f'<?xml version="1.0" encoding="utf-8"?>\n{head}'
    for result in store.results.of_run(run.id):
        yield _written(_case(run, result)) + "\n"
    for result in store.results.unfinished(run.id):
        if result.outcome is None:
            yield _written(_case(run, result)) + "\n"
    yield f"{end}{tail}\n"


def _case(run: Run, result: Result) -> Element:
    name = result.case.id + f" (repeat {result.repeat + 1})" * (run.settings.repeat > 1)
    element = Element("testcase", name=name, classname=run.test_set)
    if (outcome := result.outcome) is None:
        SubElement(element, "skipped", message=f"not run: the run is {run.status}")
        return element
    element.set("time", f"{outcome.trace.latency_ms / 1000:.3f}")
    if outcome.status != "passed":
        failure = outcome.trace.failure
        reason = failure.message if failure else outcome.grade.reason if outcome.grade else ""
        tag = "failure" if outcome.status == "failed" else "error"
        lines = [f"{name}: {text}" for name, text in brief_lines(result, 4000)]
        lines += filter(None, [failure.stack, failure.output]) if failure else []
        problem = SubElement(element, tag, type=outcome.status, message=one_line(reason, 400))
        problem.text = "\n".join([f"question: {result.case.question}", *lines])
    return element


def _written(element: Element) -> str:
    """XML cannot hold most control characters, even escaped."""
    return _NOT_XML.sub("\ufffd", safe(tostring(element, "unicode")))
