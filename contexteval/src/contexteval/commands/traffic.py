"""Bring traces in from OpenTelemetry."""

import os
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import cast

from contexteval.errors import UserError
from contexteval.production.keeping import Cleaner, checked_name
from contexteval.production.redaction import POLICIES, Choice
from contexteval.project import Project
from contexteval.records.runs import Absent
from contexteval.store import Store
from contexteval.store.traffic import Traffic
from contexteval.words import count_of


def redaction_named(name: str | None) -> Choice:
    """The value of `--redact`."""
    if name is None or name in ("none", *POLICIES):
        return cast(Choice, name)
    if ":" not in name:
        raise UserError(
            f"--redact knows no policy {name!r}. Use {', '.join(POLICIES)}, or module:function."
        )
    from contexteval_worker import loader

    sys.path.insert(0, os.getcwd())
    try:
        return cast(Choice, loader.resolve(name))
    except Exception as error:
        raise UserError(f"Cannot load --redact {name}: {error}") from error


def import_traces(
    project: Project,
    store: Store,
    files: Sequence[Path],
    app_name: str | None,
    redact: Choice,
    notify: Callable[[str], None],
) -> int:
    """All or nothing. Returns the id of the new run."""
    from contexteval.production.otlp.files import read_spans
    from contexteval.production.otlp.importing import traces_in

    spans = [span for file in files for span in read_spans(file)]
    names = ", ".join(file.name for file in files[:3]) + ", …" * (len(files) > 3)
    project.load_env()
    cleaner, batch, others = Cleaner(redact, project.config().prices), [], 0
    for found in traces_in(spans):
        others += found is None
        try:
            batch += [cleaner.clean(*found)] if found else []
        except Exception as error:
            raise UserError(
                f"The redact function failed ({type(error).__name__}: {error}), so nothing was "
                "imported. It must take text and return text."
            ) from error
    if not batch:
        raise UserError(
            f"{names}: none of {count_of(len(spans), 'span')} is a model call, a search or an "
            "agent. Spans need GenAI (gen_ai.*) or OpenInference attributes."
        )
    if others:
        notify(f"Left out {count_of(others, 'trace')} with no model call, search or agent.")
    service = next(
        (it.service for it in spans if it.service.strip() and it.service.isprintable()), None
    )
    traffic, prepared = Traffic(store.database), Traffic.prepare(batch)
    with store.database.transaction():
        run_id = traffic.create(checked_name(app_name or service, project), names)
        traffic.add(run_id, prepared, Absent())
    return run_id
