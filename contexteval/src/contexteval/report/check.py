"""What `check` saw, and what `init` found in the source."""

from contexteval.discovery import Discovery
from contexteval.records.checks import Check
from contexteval.report.case import print_trace
from contexteval.report.document import trace_document
from contexteval.report.terminal import out, styled
from contexteval_protocol.trace import JsonObject


def print_check(check: Check) -> None:
    out(styled("App", bold=True), f"       {check.app}")
    out(styled("Question", bold=True), f"  {check.question}")
    out(styled("Hooked", bold=True), f"    {', '.join(check.hooked) or 'nothing'}")
    print_trace(check.question, check.trace)
    if check.findings:
        out()
    for finding in check.findings:
        mark = styled("ok   ", "green") if finding.ok else styled("gap  ", "yellow")
        out(mark, finding.text)
        if finding.advice:
            out("     ", finding.advice)
    if check.ok:
        out("\nThe app can be diagnosed. Next: contexteval run --cases FILE")


def check_document(check: Check) -> JsonObject:
    return {
        "app": check.app,
        "ok": check.ok,
        "hooked": check.hooked,
        "findings": check.findings,
        "question": check.question,
        **trace_document(check.trace),
    }


def print_discovery(found: Discovery) -> None:
    if found.hooked:
        out(f"Captured as they are: {', '.join(found.hooked)}.")
    if found.other_stores:
        names = ", ".join(found.other_stores)
        out(f"No hook for {names}: put @contexteval.retriever on the function that searches.")
    if found.other_models:
        out(f"No hook for {', '.join(found.other_models)}: its model calls will not be seen.")


def likely_entries(found: Discovery) -> str:
    return ", ".join(entry.name for entry in found.entries[:3])
