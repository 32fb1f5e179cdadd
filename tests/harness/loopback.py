"""What the stand-ins for the clouds' HTTP services share."""

import contextlib
import socket
import ssl
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self
from urllib.parse import parse_qsl, unquote, urlsplit

from harness.minio import free_port

Answer = tuple[int, dict[str, str], bytes]


@dataclass
class Request:
    method: str
    path: str
    query: dict[str, str]
    headers: Message
    body: bytes


class Listener(ThreadingHTTPServer):
    request_queue_size = 128
    service: "Service"


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Listener

    def handle(self) -> None:
        self.server.service.connections.add(self.connection)
        # Clients are killed at any point.
        with contextlib.suppress(OSError):
            super().handle()
        self.server.service.connections.discard(self.connection)

    def do_GET(self) -> None:
        url, length = urlsplit(self.path), int(self.headers.get("Content-Length", 0))
        request = Request(
            self.command, unquote(url.path), dict(parse_qsl(url.query)), self.headers, self.rfile.read(length)
        )
        if len(request.body) < length:
            raise ConnectionAbortedError
        with self.server.service.lock:
            self.server.service.requests.append(request)
            status, headers, body = self.server.service.answer(request)
        self.send_response(status)
        for name, value in (headers | {"Content-Length": str(len(body))}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else body)

    do_HEAD = do_PUT = do_POST = do_DELETE = do_GET

    def log_message(self, *_: Any, **__: Any) -> None:
        pass


class Service:
    """Answers one request at a time, and keeps them all in `requests`."""

    def __init__(self, tls: ssl.SSLContext | None = None) -> None:
        self.tls, self.port, self.lock = tls, free_port(), threading.Lock()
        self.address = f"127.0.0.1:{self.port}"
        self.endpoint = f"{'https' if tls else 'http'}://{self.address}"
        self.requests: list[Request] = []
        self.connections: set[socket.socket] = set()

    def answer(self, request: Request) -> Answer:
        raise NotImplementedError

    def start(self) -> Self:
        self.listener = Listener(("127.0.0.1", self.port), Handler)
        self.listener.service = self
        if self.tls:
            self.listener.socket = self.tls.wrap_socket(self.listener.socket, server_side=True)
        threading.Thread(target=self.listener.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def serving(self) -> Iterator[Self]:
        """The body of a fixture."""
        try:
            yield self.start()
        finally:
            self.stop()

    def stop(self) -> None:
        self.listener.shutdown()
        self.listener.server_close()
        for connection in list(self.connections):
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
