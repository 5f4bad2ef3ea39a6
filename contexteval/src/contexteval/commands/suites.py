"""Turn a suite into what every run has: settings, and a stored test set."""

import importlib.util
import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from contexteval.cases.suites.loading import Suite, load_suite
from contexteval.commands.importing import free_name
from contexteval.commands.prompting import PROMPTED_ENTRY, provider_and_name, request_for
from contexteval.commands.settings import Overrides, new_settings
from contexteval.errors import UserError
from contexteval.project import Project
from contexteval.records.judging import JudgeSettings
from contexteval.records.runs import App, Prompted, RunSettings
from contexteval.store import Store

LARGEST_ARTIFACT = 20 * 2**20
_PROMPTS_AT_ONCE = 16


def open_suite(
    project: Project,
    store: Store,
    path: Path,
    overrides: Overrides,
    notify: Callable[[str], None],
    encoding: str | None = None,
) -> tuple[RunSettings, str]:
    """The settings, and the name of the set. Whatever can be refused is refused here."""
    suite = load_suite(path, encoding)
    for notice in suite.notices:
        notify(notice)
    settings = suite_settings(project, suite, overrides, notify)
    source = project.relative(path.resolve())
    name = free_name(store, path, source, suite.settings.get("name"))
    store.sets.save(name, source, suite.cases, default=False)
    return settings, name


def suite_settings(
    project: Project, suite: Suite, overrides: Overrides, notify: Callable[[str], None]
) -> RunSettings:
    given, folder = suite.settings, project.relative(suite.path.resolve().parent)
    config, model = project.config(), overrides.model or given.get("model")
    app, prompted = config.app, None
    if entry := given.get("entry"):
        app = App(entry, folder, app.python, None, app.text_field)
    elif not overrides.entry and ("model" in given or (model and not app.entry)):
        app = App(PROMPTED_ENTRY, folder)
        prompted = Prompted(model or "", given.get("temperature"), given.get("max_tokens"))
    elif not (app.entry or overrides.entry):
        raise UserError(f"{suite.path} names nothing to test. Give it a `model` or an `entry`.")
    app = replace(app, answer_field=given.get("answer_field", app.answer_field))
    settings = new_settings(project, replace(overrides, model=None if prompted else model), app)
    project.load_env(settings.app.directory)
    if prompted:
        _check_provider(prompted, notify)
        if overrides.per_worker is None and overrides.workers is None:
            settings = replace(
                settings, limits=replace(settings.limits, per_worker=_PROMPTS_AT_ONCE, workers=1)
            )
    elif "temperature" in given:
        settings = replace(settings, knobs=settings.knobs | {"temperature": given["temperature"]})
    kinds = {check.kind for case in suite.cases for check in case.checks}
    if "embed" in kinds:
        from contexteval.judge.similarity import require

        require()
    judge = _judge(config.judge, config.judge_is_chosen, suite, notify)
    if not kinds & {"llm_judge", "rubric", "answer"} and all(it.checks for it in suite.cases):
        judge = JudgeSettings()  # Nothing would be asked of it, so its trial would be wasted.
    return replace(
        settings,
        judge=judge,
        prompted=prompted,
        variants=given.get("variants", {}),
        artifacts=tuple(map(project.relative, _artifacts(suite))),
    )


def _judge(
    projects: JudgeSettings, chosen: bool, suite: Suite, notify: Callable[[str], None]
) -> JudgeSettings:
    """The suite's model, on the project's server where the provider is the same."""
    named = suite.settings.get("judge_model") or suite.settings.get("judge", {}).get("model")
    if not named or (chosen and projects.provider == "fake"):
        return projects
    provider, name = provider_and_name(named)
    if projects.provider == provider or (projects.provider, provider) == ("azure", "openai"):
        return replace(projects, model=name)
    if not chosen and not _is_reachable(provider):
        notify(f"{provider.upper()}_API_KEY is not set, so checks that need {named} stay pending.")
        return projects
    return JudgeSettings(provider, name, concurrency=projects.concurrency, timeout=projects.timeout)


def _is_reachable(provider: str) -> bool:
    return any(os.environ.get(f"{provider.upper()}_{it}") for it in ("API_KEY", "BASE_URL"))


def _check_provider(prompted: Prompted, notify: Callable[[str], None]) -> None:
    request = request_for(prompted)
    provider = request["provider"]
    if importlib.util.find_spec(provider) is None:
        raise UserError(f"{prompted.model} needs its SDK. Run `pip install {provider}`.")
    if not _is_reachable(provider):
        raise UserError(
            f"{prompted.model} needs a key. Set {provider.upper()}_API_KEY in the environment or "
            f"in .env, or {provider.upper()}_BASE_URL for a local server."
        )
    if prompted.temperature is not None and "temperature" not in request["parameters"]:
        notify(f"{prompted.model} does not take a temperature, so the suite's is not sent.")


def _artifacts(suite: Suite) -> list[Path]:
    listed = suite.settings.get("artifacts", [])
    files = []
    for name in map(str, listed if isinstance(listed, list) else [listed]):
        exact = suite.path.parent / name
        matches = [exact] if exact.is_file() or Path(name).is_absolute() else []
        matches = [it for it in matches or sorted(suite.path.parent.glob(name)) if it.is_file()]
        if not matches:
            raise UserError(f"{suite.path} lists the artifact {name}, and there is no such file.")
        files += [file.resolve() for file in matches if not file.name.startswith(".env")]
    for file in files:
        if file.stat().st_size > LARGEST_ARTIFACT:
            raise UserError(
                f"The artifact {file} is over {LARGEST_ARTIFACT >> 20} MiB. Take it off the list."
            )
    return list(dict.fromkeys(files))
