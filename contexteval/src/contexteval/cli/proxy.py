import asyncio
from typing import Any

import click

from contexteval.cli import options
from contexteval.commands.traffic import redaction_named
from contexteval.prices import load_price_list
from contexteval.production.keeping import Keeping, checked_name
from contexteval.production.writer import Writer
from contexteval.project import Project
from contexteval.report.terminal import note, out
from contexteval.store import Store
from contexteval.words import count_of

UPSTREAMS = {
    "openai": "https://api.openai.com",
    "anthropic": "https://api.anthropic.com",
    "ollama": "http://127.0.0.1:11434",
}
_SETTINGS = {
    "openai": "OPENAI_BASE_URL={}/v1",
    "anthropic": "ANTHROPIC_BASE_URL={}",
    "ollama": "OLLAMA_HOST={}",
}


@click.command("proxy")
@click.option("--provider", type=click.Choice(UPSTREAMS), required=True)
@click.option("--upstream", metavar="URL", help="Where requests go. Default: the provider's API.")
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=8787,
    show_default=True,
    metavar="N",
    help="0 takes any free port.",
)
@options.app_name
@options.redact
@click.option(
    "--sample", type=options.Number(0, 1), default=1.0, metavar="F", help="The share to keep."
)
@click.option("--max-traces", type=options.COUNT, metavar="N", help="Keep only the newest N.")
@click.option("--max-age-days", type=options.POSITIVE, metavar="D", help="Delete older traces.")
def command(
    provider: str, upstream: str | None, host: str, port: int, app_name: str | None, **flags: Any
) -> None:
    """Record an app in any language. Set its base URL to this proxy, and stop it with Ctrl-C.

    Each model call becomes a trace in a production run. Headers and keys are relayed, not stored.
    """
    from contexteval.production import proxy

    target = proxy.checked_upstream(upstream or UPSTREAMS[provider])
    keeping = options.take(Keeping, flags | {"redact": redaction_named(flags["redact"])})
    project = Project.find_or_create()
    app = checked_name(app_name, project)
    with Store(project.database_path):  # A store that cannot be used is refused now.
        writer = Writer(project, app, f"{provider} proxy", keeping, project.config().prices)
    load_price_list()
    writer.start()

    async def serve() -> None:
        async with proxy.serving(target, host, port, writer.put) as bound:
            address = f"http://{f'[{host}]' if ':' in host else host}:{bound}"
            if not proxy.is_loopback(host):
                note(f"Anyone who can reach {address} can reach {target}, and is recorded.")
            note(f"Relaying {address} to {target}. Give the app this setting:")
            out(_SETTINGS[provider].format(address))
            await asyncio.Event().wait()

    try:
        asyncio.run(serve())
    except KeyboardInterrupt:
        writer.finish()
        dropped = f", dropped {writer.absent.dropped:,}" * bool(writer.absent.dropped)
        note(f"Stored {count_of(writer.stored, 'trace')}{dropped}. See `contexteval runs`.")
        raise
