"""Loaded by every pytest run, so it imports nothing until a suite is asked for."""

import re
from pathlib import Path

import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addini("contexteval_suites", "Suites to collect without being named.", "args")
    group = parser.getgroup("contexteval")
    group.addoption("--contexteval-max-cost", type=float, metavar="USD", help="For all suites.")
    group.addoption("--contexteval-max-calls", type=int, metavar="N", help="For all suites.")
    for flag, text in {
        "no-diagnose": "Do not replay failures to label them.",
        "replay-tools": "Diagnose agents too, which repeats their tool calls.",
    }.items():
        group.addoption(f"--contexteval-{flag}", action="store_true", help=text)


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    """Suites cost money, so one runs only if it is named or listed."""
    if file_path.suffix not in (".yaml", ".yml"):
        return None
    listed = any(map(file_path.match, parent.config.getini("contexteval_suites")))
    if listed or (parent.session.isinitpath(file_path) and _has_cases(file_path)):
        from contexteval.api.pytest_items import SuiteFile

        return SuiteFile.from_parent(parent, path=file_path)
    return None


def _has_cases(path: Path) -> bool:
    """Other plugins collect YAML too."""
    return (
        re.search(rb"(?m)^\W{0,3}(cases|scenarios):", path.read_bytes().replace(b"\0", b""))
        is not None
    )
