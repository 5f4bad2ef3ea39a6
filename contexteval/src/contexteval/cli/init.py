import typing
from dataclasses import replace
from pathlib import Path
from urllib.parse import urlsplit

import click

from contexteval.commands.settings import check_entry
from contexteval.config import update_config
from contexteval.discovery import discover
from contexteval.project import Project
from contexteval.records.judging import JudgeSettings, Provider
from contexteval.report.check import likely_entries, print_discovery
from contexteval.report.terminal import out
from contexteval.store import Store


def _url(_: click.Context, __: click.Parameter, value: str | None) -> str | None:
    if value is not None:
        parts = urlsplit(value)
        if parts.scheme not in ("http", "https") or not parts.netloc:
            raise click.BadParameter("Give a whole URL, as in http://localhost:11434/v1.")
        if "@" in parts.netloc or parts.query:
            raise click.BadParameter("Leave credentials out of it: keys go in the environment.")
    return value


@click.command("init")
@click.option(
    "--provider",
    type=click.Choice(typing.get_args(Provider)),
    help="Whose model judges answers. The default, fake, means no judge.",
)
@click.option("--model", metavar="NAME", help="The judge. Default: a cheap one.")
@click.option("--base-url", metavar="URL", callback=_url, help="A compatible server, or Azure's.")
@click.option("--app", "entry", metavar="APP", help="module:function or file.py:function.")
@click.option("--suite", is_flag=True, help="Also write a starter suite, suite.yaml.")
def command(
    provider: Provider | None,
    model: str | None,
    base_url: str | None,
    entry: str | None,
    suite: bool,
) -> None:
    """Create .contexteval/ here. Run again, it changes only the settings that you give."""
    if entry:
        check_entry(entry)
    config = Project(Path.cwd()).config()
    judge = _chosen_judge(config.judge, provider, model, base_url)
    found = discover(Path.cwd())
    guessing = not (entry or config.app.entry)
    entry = found.evident_entry if guessing else entry
    project = Project.create(Path.cwd())
    chosen = judge.provider if provider or judge != config.judge or config.judge_is_chosen else None
    with Store(project.database_path):
        update_config(
            project.config_path,
            judge={"provider": chosen, "model": judge.model, "base_url": judge.base_url},
            app={"entry": entry, "directory": None} if entry else {},
        )
    out(f"Settings are in {project.relative(project.config_path)}.")
    if judge.provider == "fake":
        out("Judge: none. An answer that is not plainly right fails. --provider adds a judge.")
    else:
        from contexteval.judge.models import default_model

        out(f"Judge: {judge.model or default_model(judge.provider)} ({judge.provider}).")
    if guessing and entry:
        out(f"App: {entry}, going by the source. --app names another.")
    elif guessing and found.entries:
        out(f"Likely entry points: {likely_entries(found)}.")
    print_discovery(found)
    if suite:
        _write_starter(entry or config.app.entry, judge)
        return
    likely = found.entries[0].name if found.entries else "app:answer"
    entry = entry or config.app.entry or likely
    out(f"Next: contexteval check {entry}")
    out(f"Then: contexteval run {entry} --cases FILE")


def _write_starter(entry: str, judge: JudgeSettings) -> None:
    from contexteval.cases.suites.starter import starter_suite
    from contexteval.judge.models import default_model, model_of

    if (path := Path("suite.yaml")).exists():
        out(f"{path} exists, and was left as it is.")
    else:
        model = model_of(judge) or default_model("openai")
        path.write_text(starter_suite(entry, model or ""), encoding="utf-8")
    out(f"Next: contexteval run {path}")


def _chosen_judge(
    judge: JudgeSettings, provider: Provider | None, model: str | None, base_url: str | None
) -> JudgeSettings:
    if provider is None and judge.provider == "fake" and (model or base_url):
        provider = "anthropic" if (model or "").startswith("claude") else "openai"
    if provider not in (None, judge.provider):
        judge = JudgeSettings(provider)  # Another provider's model and address would not fit.
    return replace(judge, model=model or judge.model, base_url=base_url or judge.base_url)
