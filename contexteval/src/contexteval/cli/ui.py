import threading
import webbrowser

import click

from contexteval.project import Project
from contexteval.report.terminal import note, out
from contexteval.store import Store


@click.command("ui")
@click.option(
    "--port", type=click.IntRange(0, 65535), default=8765, help="Default: 8765. 0 takes a free one."
)
@click.option("--no-open", is_flag=True, help="Do not open a browser.")
def command(port: int, no_open: bool) -> None:
    """Serve the dashboard, to this machine only."""
    from contexteval.dashboard.server import serve

    def ready(address: str) -> None:
        out(address)
        note("The dashboard is running. Press Ctrl-C to stop it.")
        if not no_open:  # A browser in the terminal would not return until it is closed.
            threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()

    project = Project.find()
    with Store(project.database_path):  # Held open, so that no request has to set the file up.
        serve(project, port, ready)
