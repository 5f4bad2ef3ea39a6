"""A threaded, keep-alive HTTP server on 127.0.0.1 that logs what it is sent."""

import contextlib
import json
import socket
import sys
import threading
from collections.abc import Iterable
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Received:
    method: str
    path: str
    headers: dict
    """Names in lower case."""
    body: dict


@dataclass
class Response:
    body: dict | bytes | Iterable[bytes]
    """A dict goes as JSON. An iterable goes chunked, each piece as soon as it is made."""
    status: int = 200
    headers: dict = field(default_factory=dict)


class Loopback:
    """A context manager. Subclasses define `respond`, which runs on the connection's thread."""

    request_type = Received

    def __init__(self):
        self.requests = []
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.owner, self._server.connections = self, set()
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def respond(self, request) -> Response:
        raise NotImplementedError

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *error):
        self._server.shutdown()
        self._server.server_close()
        for connection in list(self._server.connections):
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)


class _Server(ThreadingHTTPServer):
    request_queue_size = 512

    def handle_error(self, request, client_address):
        if not isinstance(sys.exception(), ConnectionError):  # Tests kill their clients.
            super().handle_error(request, client_address)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    wbufsize = 1 << 16

    def handle(self):
        self.server.connections.add(self.connection)
        try:
            super().handle()
        finally:
            self.server.connections.discard(self.connection)

    def do_POST(self):
        owner = self.server.owner
        content = self.rfile.read(int(self.headers.get("content-length", 0)))
        headers = {name.lower(): value for name, value in self.headers.items()}
        request = owner.request_type(self.command, self.path, headers, json.loads(content or "{}"))
        owner.requests.append(request)
        self._send(owner.respond(request))

    do_GET = do_DELETE = do_PATCH = do_POST

    def _send(self, response):
        body = response.body
        body = json.dumps(body).encode() if isinstance(body, dict) else body
        whole = isinstance(body, bytes)
        framing = {"content-length": len(body)} if whole else {"transfer-encoding": "chunked"}
        self.send_response(response.status)
        for name, value in {
            "content-type": "application/json",
            **framing,
            **response.headers,
        }.items():
            self.send_header(name, str(value))
        self.end_headers()
        if whole:
            self.wfile.write(body)
            return
        for piece in body:
            self.wfile.write(b"%x\r\n%s\r\n" % (len(piece), piece))
            self.wfile.flush()
        self.wfile.write(b"0\r\n\r\n")

    def log_message(self, *args):
        pass
