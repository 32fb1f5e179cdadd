"""What the servers that run within the test's own process have in common."""

import contextlib
import socket
import ssl
import tempfile
import threading
from collections.abc import Mapping
from pathlib import Path
from typing import Self

from harness.served import Served


def server_context(tls: Mapping[str, str], clients: ssl.VerifyMode = ssl.CERT_NONE) -> ssl.SSLContext:
    """`tls` is the server's Secret, as `Authority.issue` gives it."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    with tempfile.TemporaryDirectory() as folder:
        (chain := Path(folder) / "chain.pem").write_text(tls["tls.crt"] + tls["tls.key"])
        context.load_cert_chain(chain)
    context.load_verify_locations(cadata=tls["ca.crt"])
    context.verify_mode = clients
    return context


class Listener(Served):
    """Gives each connection a thread. Stopping breaks them all, and starting again takes the same port."""

    port = 0

    @property
    def address(self) -> str:
        return f"127.0.0.1:{self.port}"

    def converse(self, connection: socket.socket) -> None:
        raise NotImplementedError

    def start(self) -> Self:
        self.socket = socket.create_server(("127.0.0.1", self.port))
        self.port = self.socket.getsockname()[1]
        self.connections: set[socket.socket] = set()
        self.thread = threading.Thread(target=self.accept, daemon=True)
        self.thread.start()
        return self

    def accept(self) -> None:
        with self.socket, contextlib.suppress(OSError):
            while True:
                connection = self.socket.accept()[0]
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                self.connections.add(connection)
                threading.Thread(target=self.attend, args=[connection], daemon=True).start()

    def attend(self, connection: socket.socket) -> None:
        # TLS takes over the socket that it is given, so it is given a copy.
        with connection, connection.dup() as copy, contextlib.suppress(OSError):
            self.converse(copy)
        self.connections.discard(connection)

    def stop(self) -> None:
        with contextlib.suppress(OSError):
            self.socket.shutdown(socket.SHUT_RDWR)
        self.thread.join()
        for connection in list(self.connections):
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
