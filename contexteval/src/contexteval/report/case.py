"""One case in the terminal, in full: what was retrieved, sent and answered."""

import itertools
import textwrap

from contexteval.context.sections import Layouts
from contexteval.context.tokens import calls_text
from contexteval.records.cases import CheckResult
from contexteval.records.runs import Result, Spend
from contexteval.records.trajectory import delegator_of, part_of, turns_of
from contexteval.report.context import context_lines, describe_total
from contexteval.report.document import to_json
from contexteval.report.runs import describe_spend
from contexteval.report.terminal import one_line, out, status, styled
from contexteval.words import count_of, describe_file, duration, money, without_data_urls
from contexteval_protocol.trace import Failure, Message, ModelCall, Retrieval, Span, Trace


def print_case(result: Result) -> None:
    case, outcome = result.case, result.outcome
    out(styled(case.id, bold=True), "  ", status(outcome.status) if outcome else "not run")
    _section("Question", case.question)
    _section("Expected", "\n".join(case.expected) or "(to decline)" * case.unanswerable)
    _section("Evidence", "\n".join(case.evidence))
    if outcome is None:
        return
    print_trace(case.question, outcome.trace)
    if grade := outcome.grade:
        _section(f"Grade ({grade.by})", f"{grade.verdict}: {grade.reason}")
        _section("Checks", "\n".join(map(_describe_check, grade.checks)))
        _section("The judge's reply", grade.raw)
    if found := result.diagnosis:
        steps = [
            f"{step.description}: {step.passed}/{step.passed + step.failed} passed"
            + (f", {step.void} void" if step.void else "")
            for step in found.steps
        ]
        lines = filter(None, [found.summary, *steps, found.next_step])
        _section(f"Label: {found.label} {found.cause or ''}".strip(), "\n".join(lines))


def print_trace(question: str, trace: Trace) -> None:
    layouts = Layouts(question, trace)
    by_seq, printed = {it.call.seq: it for it in layouts.all}, set[Message]()
    events: list[Retrieval | ModelCall | Span] = [*trace.retrievals, *trace.calls, *trace.spans]
    for event in sorted(events, key=lambda it: it.seq):
        if isinstance(event, Span):
            _print_span(trace, event)
        elif isinstance(event, Retrieval):
            _print_retrieval(event)
        elif layout := by_seq.get(event.seq):
            _print_call(event, f"Call {layout.number}" if len(by_seq) > 1 else "Call", printed)
            lines = context_lines(layouts, layout)
            _section(f"Its context: {describe_total(layout)}", "\n".join(lines))
        else:
            _print_call(event, "Call", printed)
    files = (f"{it.name} ({it.media_type}, {it.size:,} bytes)" for it in trace.attachments)
    _section("Attachments", "\n".join(files))
    _section(f"Answer, after {duration(trace.latency_ms / 1000)}", trace.answer)
    _section("Redaction", trace.redaction if trace.redaction != "none" else None)
    _section("Notes", "\n".join(note.text for note in trace.notes))
    if trace.failure:
        _print_failure(trace.failure)


def _section(heading: str, text: str | None) -> None:
    if text:
        out(
            "\n",
            styled(heading, bold=True),
            "\n",
            textwrap.indent(without_data_urls(text).rstrip(), "  "),
        )


def _describe_check(check: CheckResult) -> str:
    score = "" if check.score is None else f" ({check.score:.3g})"
    return f"{check.verdict}{score}  {check.label}: {check.reason}"


def _print_span(trace: Trace, span: Span) -> None:
    part = part_of(trace, span)
    value = None if span.value is None else to_json(span.value)
    fields = {"in": span.input, "out": value if part.answer is None else part.answer}
    lines = [f"{name}: {text}" for name, text in (fields | {"error": span.error}).items() if text]
    if part.calls:
        lines.append(describe_spend(sum(map(Spend.of, part.calls), Spend())))
    name = turns_of(trace).index(span) + 1 if span.kind == "turn" else span.name
    if span.kind == "agent" and (caller := delegator_of(trace, span)):
        name = f"{name}, called by {caller.name}"
    _section(f"{span.kind.capitalize()} {name}", "\n".join(lines) or "(no output)")


def _print_retrieval(retrieval: Retrieval) -> None:
    lines = [f"query: {one_line(retrieval.query)}"] if retrieval.query else []
    lines += [f"{stage.name} gave {len(stage.chunks)}" for stage in retrieval.stages]
    lines += [
        one_line(f"{rank}. [{chunk.id or '-'}] {chunk.text or '(no text recorded)'}")
        for rank, chunk in enumerate(retrieval.chunks, 1)
    ]
    if not retrieval.stages:
        lines.append(retrieval.error or "(did not end)")
    _section("Retrieval", "\n".join(lines))


def _print_call(call: ModelCall, name: str, printed: set[Message]) -> None:
    """An agent repeats its history in each call. That is printed once."""
    reply, facts, lines = call.reply, [f"{name} to {call.model}"], []
    for known, group in itertools.groupby(call.messages, printed.__contains__):
        if known:
            lines.append(f"({count_of(len(list(group)), 'message')} as above)")
        else:
            lines += map(_describe_message, group)
    printed.update(call.messages)
    if reply is None:
        lines.append("(no reply)")
    else:
        if usage := reply.usage:
            about = "about " * usage.estimated
            facts.append(f"{about}{usage.input_tokens:,} tokens in, {usage.output_tokens:,} out")
        facts += [duration(reply.latency_ms / 1000), f"cost {money(reply.cost)}"]
        lines += [f"[error] {reply.error}"] if reply.error else []
        lines += [f"[reply] {reply.text}"] if reply.text else []
        lines += [f"[tool call] {tool.name} {tool.arguments}" for tool in reply.tool_calls]
    _section(", ".join(facts), "\n".join(lines) or call.api)


def _describe_message(message: Message) -> str:
    files = (describe_file(it.media_type, it.size) for it in message.media)
    return " ".join(filter(None, [f"[{message.role}]", message.text, calls_text(message), *files]))


def _print_failure(failure: Failure) -> None:
    place = f" at {failure.where}" if failure.where else ""
    _section(f"Error ({failure.kind}){place}", failure.message)
    _section("Stack", failure.stack)
    _section("End of its output", failure.output)
