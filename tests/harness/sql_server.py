"""A stand-in for SQL Server, which speaks TDS 7.4 and answers each query from a script."""

import socket
import ssl
import struct
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from harness import tds
from harness.listener import Listener, server_context

USER = "sa"
PASSWORD = "tds-tëst-secret"
BATCH, REPLY, LOGIN, PRELOGIN = 0x01, 0x04, 0x10, 0x12
ENCRYPT_ON, ENCRYPT_NOT_SUP = 1, 2
PACKET = 4096


@dataclass
class Result:
    # Each column's type as T-SQL declares it. Decimals and times are given as text.
    columns: Mapping[str, str] = field(default_factory=dict)
    rows: Sequence[Sequence[Any]] = ()
    # A number and a message, which follow the rows.
    error: tuple[int, str] | None = None
    then: "Result | None" = None
    # Hangs up after so many packets.
    cut: int | None = None

    def tokens(self) -> bytes:
        table = tds.result(self.columns, self.rows) if self.columns else b""
        table += tds.error(*self.error) if self.error else b""
        status = (0x02 if self.error else 0x10) | bool(self.then)
        return table + tds.done(status, len(self.rows)) + (self.then.tokens() if self.then else b"")


@dataclass
class Login:
    user: str
    password: str
    application: str
    database: str
    is_encrypted: bool


class Wire:
    """Packets (2.2.3), within TLS once that has begun."""

    def __init__(self, connection: socket.socket) -> None:
        self.connection = connection
        self.tls: ssl.SSLObject | None = None
        self.incoming, self.outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()

    def some(self, most: int) -> bytes:
        while self.tls:
            try:
                return self.tls.read(most)
            except ssl.SSLWantReadError:
                if not self.incoming.write(self.connection.recv(65536)):
                    return b""
        return self.connection.recv(most)

    def exactly(self, size: int) -> bytes:
        data = b""
        while len(data) < size:
            if not (more := self.some(size - len(data))):
                raise ConnectionResetError
            data += more
        return data

    def receive(self, expected: int) -> bytes:
        kind, status, length = struct.unpack(">BBH4x", self.exactly(8))
        if kind != expected:
            raise ConnectionAbortedError
        return self.exactly(length - 8) + (b"" if status & 1 else self.receive(expected))

    def send(self, message: bytes, kind: int = REPLY, cut: int | None = None) -> None:
        starts = range(0, len(message), PACKET - 8)
        for number, start in enumerate(starts[:cut], 1):
            part = message[start : start + PACKET - 8]
            packet = struct.pack(">BBHHBx", kind, number == len(starts), len(part) + 8, 51, number % 256) + part
            if self.tls:
                self.tls.write(packet)
            self.connection.sendall(self.outgoing.read() if self.tls else packet)

    def encrypt(self, context: ssl.SSLContext) -> None:
        """The handshake travels within PRELOGIN packets."""
        tls = context.wrap_bio(self.incoming, self.outgoing, server_side=True)
        while not self.tls:
            self.incoming.write(self.receive(PRELOGIN))
            try:
                tls.do_handshake()
            except ssl.SSLWantReadError:
                self.send(self.outgoing.read(), PRELOGIN)
            else:
                self.send(self.outgoing.read(), PRELOGIN)
                self.tls = tls


class SqlServer(Listener):
    """`tls` is the server's Secret, as `Authority.issue` gives it. Without one, it offers no encryption."""

    def __init__(self, tls: Mapping[str, str] | None = None) -> None:
        self.context = server_context(tls) if tls else None
        if self.context:
            self.context.maximum_version = ssl.TLSVersion.TLSv1_2
        self.password = PASSWORD
        # The port on this host that clients are sent on to, as by Azure's gateway.
        self.route: int | None = None
        self.scripts: dict[str, list[Result]] = {}
        self.logins: list[Login] = []
        self.queries: list[str] = []

    def on(self, query: str, *results: Result) -> str:
        """The query has these results in turn, and the last from then on."""
        self.scripts[query] = list(results)
        return query

    def access(self, secret: str = "sql-server") -> dict[str, object]:
        """A node's options. The Secret is to hold `PASSWORD` as `password`."""
        where = {"server": "127.0.0.1", "port": self.port, "database": "market"}
        return {**where, "username": USER, "secretRef": {"name": secret}}

    def converse(self, connection: socket.socket) -> None:
        wire = Wire(connection)
        self.greet(wire)
        if not self.admit(wire):
            return
        while True:
            batch = wire.receive(BATCH)
            self.queries.append(query := batch[int.from_bytes(batch[:4], "little") :].decode("utf-16-le"))
            results = self.scripts.get(query, [Result(error=(208, "Invalid object name."))])
            result = results.pop(0) if len(results) > 1 else results[0]
            wire.send(result.tokens(), cut=result.cut)
            if result.cut is not None:
                return

    def greet(self, wire: Wire) -> None:
        """PRELOGIN (2.2.6.5): a table of options, then their values."""
        message = wire.receive(PRELOGIN)
        table = struct.iter_unpack(">BHH", message[: int.from_bytes(message[1:3]) - 1])
        wish = next(message[offset] for option, offset, _ in table if option == 1)
        context = self.context if wish != ENCRYPT_NOT_SUP else None
        values = bytes([16, 0, 0, 0, 0, 0, ENCRYPT_ON if context else ENCRYPT_NOT_SUP])
        wire.send(struct.pack(">BHHBHHB", 0, 11, 6, 1, 17, 1, 0xFF) + values)
        if context:
            wire.encrypt(context)

    def admit(self, wire: Wire) -> bool:
        """LOGIN7 (2.2.6.4): each text is found by an offset and a length, and the password is scrambled."""
        message = wire.receive(LOGIN)
        places = (struct.unpack_from("<HH", message, at) for at in (40, 44, 48, 68))
        texts = [message[offset : offset + 2 * length] for offset, length in places]
        texts[1] = bytes((byte ^ 0xA5) >> 4 | (byte ^ 0xA5) << 4 & 0xF0 for byte in texts[1])
        user, password, application, database = (text.decode("utf-16-le") for text in texts)
        self.logins.append(Login(user, password, application, database, wire.tls is not None))
        if (user, password) != (USER, self.password):
            wire.send(Result(error=(18456, f"Login failed for user '{user}'.")).tokens())
            return False
        tokens = tds.change(1, tds.counted(database)) + tds.change(7, tds.sized(tds.COLLATION, 1))
        tokens += b"\xad" + tds.sized(b"\1\x74\0\0\4" + tds.counted("Microsoft SQL Server") + bytes([16, 0, 0, 0]), 2)
        tokens += tds.change(4, tds.counted(str(PACKET)), tds.counted(str(PACKET)))
        if self.route:
            there = b"\0" + tds.little(self.route, 2) + tds.counted("127.0.0.1", 2)
            tokens += tds.change(20, tds.sized(there, 2), bytes(2))
        wire.send(tokens + tds.done())
        return not self.route
