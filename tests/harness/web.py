"""An HTTP or HTTPS server that answers as it is told, and records what it is asked."""

import socket
import ssl
import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler
from urllib.parse import parse_qsl, unquote

from harness.listener import Listener, server_context


@dataclass
class Request:
    method: str
    # With its query.
    path: str
    # The names are in lower case.
    headers: dict[str, str]
    body: bytes
    has_certificate: bool

    @property
    def route(self) -> str:
        return unquote(self.path.partition("?")[0])

    @property
    def query(self) -> dict[str, str]:
        return dict(parse_qsl(self.path.partition("?")[2]))


@dataclass
class Reply:
    body: bytes = b""
    status: int = 200
    headers: Mapping[str, str] = field(default_factory=dict)
    is_chunked: bool = False
    # Sends only so many bytes of the body, or with -1 not even the headers, and hangs up.
    cut: int | None = None
    # Waits there for the client to hang up.
    stalls: bool = False


Script = Reply | Callable[[Request], Reply]
# A status, headers and a body.
Answer = tuple[int, dict[str, str], bytes]


class Web(Listener):
    """`tls` is the server's Secret, as `Authority.issue` gives it. `clients` says whether they need certificates."""

    def __init__(self, tls: Mapping[str, str] | None = None, clients: ssl.VerifyMode = ssl.CERT_OPTIONAL) -> None:
        self.context = server_context(tls, clients) if tls else None
        self.scripts: dict[str, list[Script]] = {}
        self.requests: list[Request] = []

    @property
    def endpoint(self) -> str:
        return f"{'https' if self.context else 'http'}://{self.address}"

    def url(self, path: str) -> str:
        return self.endpoint + path

    def on(self, path: str, *replies: Script) -> str:
        """Gives the URL of a path that has these replies in turn, and the last from then on."""
        self.scripts[path] = list(replies)
        return self.url(path)

    def asked(self, path: str) -> list[Request]:
        return [request for request in self.requests if request.path.partition("?")[0] == path]

    def reply(self, request: Request) -> Reply:
        self.requests.append(request)
        scripts = self.scripts.get(request.path.partition("?")[0], [Reply(status=404)])
        script = scripts.pop(0) if len(scripts) > 1 else scripts[0]
        return script(request) if callable(script) else script

    def converse(self, connection: socket.socket) -> None:
        with self.context.wrap_socket(connection, server_side=True) if self.context else connection as stream:
            Handler(stream, ("127.0.0.1", 0), self)  # type: ignore[arg-type]


class Service(Web):
    """A stand-in for a cloud's API. It has no scripts, and works out one answer at a time."""

    def __init__(self, tls: Mapping[str, str] | None = None) -> None:
        super().__init__(tls, ssl.CERT_NONE)
        self.lock = threading.Lock()

    def answer(self, request: Request) -> Answer:
        raise NotImplementedError

    def reply(self, request: Request) -> Reply:
        with self.lock:
            self.requests.append(request)
            status, headers, body = self.answer(request)
        return Reply(body, status, headers)


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def answer(self) -> None:
        assert isinstance(self.server, Web)
        headers = {name.lower(): value for name, value in self.headers.items()}
        body = self.rfile.read(length := int(headers.get("content-length", 0)))
        if len(body) < length:
            raise ConnectionResetError
        is_certified = isinstance(self.connection, ssl.SSLSocket) and bool(self.connection.getpeercert())
        reply = self.server.reply(Request(self.command, self.path, headers, body, is_certified))
        if reply.cut != -1:
            self.send(reply)
        if reply.stalls:
            self.rfile.read()
        self.close_connection |= reply.cut is not None

    def send(self, reply: Reply) -> None:
        self.send_response_only(reply.status)
        framing = {"Transfer-Encoding": "chunked"} if reply.is_chunked else {"Content-Length": str(len(reply.body))}
        for name, value in {**framing, **reply.headers}.items():
            self.send_header(name, value)
        self.end_headers()
        body = reply.body[: reply.cut]
        if reply.is_chunked:
            body = (b"%x\r\n%s\r\n" % (len(body), body) if body else b"") + b"0\r\n\r\n" * (reply.cut is None)
        if self.command != "HEAD":
            self.wfile.write(body)

    do_GET = do_POST = do_PUT = do_PATCH = do_HEAD = do_DELETE = answer
