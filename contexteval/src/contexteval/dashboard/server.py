"""The web app, and the guards that keep other sites from reading or changing it."""

import logging
import socket
from collections.abc import Callable

import flask
from waitress.server import create_server
from werkzeug.exceptions import HTTPException, SecurityError

from contexteval.dashboard import anatomy, comparing
from contexteval.dashboard.pages import close_store, pages
from contexteval.dashboard.rendering import POLICY, environment, render
from contexteval.errors import UserError
from contexteval.project import Project

HOST = "127.0.0.1"

_HEADERS = {
    "Content-Security-Policy": f"{POLICY}; script-src 'self'; style-src 'self';"
    " connect-src 'self'; form-action 'self'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
}


def create_app(project: Project) -> flask.Flask:
    app = flask.Flask(__package__)
    # Another name that resolves to this machine would make its site our origin.
    app.config.update(TRUSTED_HOSTS=[HOST, "localhost"], MAX_CONTENT_LENGTH=2**20, PROJECT=project)
    app.before_request(_refuse_other_sites)
    app.after_request(_add_headers)
    app.teardown_request(close_store)
    app.register_error_handler(HTTPException, _explain)
    app.register_error_handler(UserError, _explain)
    app.register_blueprint(pages)
    app.register_blueprint(comparing.pages)
    app.register_blueprint(anatomy.pages)
    for name in environment().list_templates():
        environment().get_template(name)
    return app


def serve(project: Project, port: int, ready: Callable[[str], None]) -> None:
    """Until interrupted. `ready` is given the address."""
    try:
        listener = socket.create_server((HOST, port))
    except OSError as error:
        raise UserError(
            f"Cannot listen on port {port}: {str(error.strerror).partition(' (')[0]}. "
            "Choose another with --port, or any free one with --port 0."
        ) from error
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)
    with listener:
        server = create_server(create_app(project), sockets=[listener])
        ready(f"http://{HOST}:{listener.getsockname()[1]}/")
        server.run()


def _refuse_other_sites() -> None:
    request = flask.request
    own = f"http://{request.host}"
    if request.method not in ("GET", "HEAD") and request.origin != own:
        flask.abort(403, "Only the dashboard's own pages may change anything.")


def _add_headers(response: flask.Response) -> flask.Response:
    response.headers.update(_HEADERS)
    # The browser's cache would outlive `contexteval rm`.
    response.headers.setdefault("Cache-Control", "no-store")
    return response


def _explain(error: Exception) -> tuple[str, int]:
    if isinstance(error, SecurityError):
        return f"Open the dashboard at {HOST} or localhost.", 400
    if isinstance(error, HTTPException):
        return render("error.html", message=error.description), error.code or 500
    return render("error.html", message=str(error)), 404 if flask.request.method == "GET" else 409
