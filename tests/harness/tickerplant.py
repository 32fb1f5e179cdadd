"""Stand-ins for a kdb+ process and for kdb+tick. They run no q, and know only the calls that Weir makes."""

import datetime
import socket
import ssl
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

from harness.kdb import RESPONSE, SYNC, Atom, Signal, Table, Vector, encode, items, message, parse, receive, take
from harness.served import Served

EPOCH = datetime.date(2000, 1, 1)
LOG_HEADER = b"\xff\x01" + bytes(6)


class Process(Served):
    """Records each call, or signals `error` while that is set. `login` is the `user:password` that it insists on."""

    def __init__(self, login: str | None = None, tls: ssl.SSLContext | None = None) -> None:
        self.login, self.tls, self.port = login, tls, 0
        self.error: str | None = None
        # Each as it came, header and all.
        self.messages: list[bytes] = []
        self.connections: set[socket.socket] = set()
        # q does one thing at a time, and nothing while this is held.
        self.lock = threading.RLock()

    @property
    def address(self) -> str:
        return f"127.0.0.1:{self.port}"

    @property
    def calls(self) -> list[Any]:
        return [parse(whole) for whole in self.messages]

    def start(self) -> Self:
        self.listener = socket.create_server(("127.0.0.1", self.port))
        self.port = self.listener.getsockname()[1]
        self.acceptor = threading.Thread(target=self.accept, daemon=True)
        self.acceptor.start()
        return self

    def stop(self) -> None:
        with suppress(OSError):
            self.listener.shutdown(socket.SHUT_RDWR)
        self.acceptor.join()
        self.listener.close()
        self.drop()

    def drop(self) -> None:
        """Hangs up on every client."""
        with self.lock:
            for connection in list(self.connections):
                self.forget(connection)
                with suppress(OSError):
                    connection.shutdown(socket.SHUT_RDWR)

    def forget(self, connection: socket.socket) -> None:
        self.connections.discard(connection)

    def accept(self) -> None:
        with suppress(OSError):
            while True:
                connection = self.listener.accept()[0]
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                if self.tls:
                    connection = self.tls.wrap_socket(connection, server_side=True, do_handshake_on_connect=False)
                self.connections.add(connection)
                threading.Thread(target=self.attend, args=[connection], daemon=True).start()

    def attend(self, connection: socket.socket) -> None:
        with connection:
            with suppress(OSError):
                self.converse(connection)
            with self.lock:
                self.forget(connection)

    def converse(self, connection: socket.socket) -> None:
        greeting = b"".join(iter(lambda: take(connection, 1), b"\0"))
        if self.login not in (None, greeting[:-1].decode()):
            return
        connection.sendall(bytes([min(greeting[-1], 3)]))
        while whole := receive(connection):
            with self.lock:
                answer = Signal(self.error) if self.error else self.answer(whole, connection)
                if whole[1] == SYNC:
                    connection.sendall(message(answer, RESPONSE))

    def answer(self, whole: bytes, connection: socket.socket) -> Any:
        self.messages.append(whole)
        return None


class Tickerplant(Process):
    """Behaves as tick.q and u.q do, with its logs in `folder`, or with none.

    `tables` has each table's columns, each with its type's letter. With `batch`, rows wait for `tick`.
    """

    def __init__(
        self, folder: Path | None, tables: dict[str, dict[str, str]], batch: bool = False, **options: Any
    ) -> None:
        super().__init__(**options)
        self.folder, self.tables, self.batch = folder, tables, batch
        self.day = datetime.date(2026, 3, 2)
        # Whether it compresses what it publishes, as it would for a distant subscriber.
        self.compressed = False
        self.subscribers: dict[socket.socket, dict[str, list[str] | None]] = {}
        self.waiting: dict[str, list[tuple[Any, ...]]] = {}
        self.logged: dict[datetime.date, int] = {}
        self.published = 0

    @property
    def log(self) -> Path:
        assert self.folder
        return self.folder / f"sym{self.day:%Y.%m.%d}"

    def start(self) -> Self:
        self.open_log()
        return super().start()

    def open_log(self) -> None:
        self.waiting, self.published = {}, self.logged.setdefault(self.day, 0)
        if self.folder and not self.log.exists():
            self.folder.mkdir(exist_ok=True)
            self.log.write_bytes(LOG_HEADER)

    def forget(self, connection: socket.socket) -> None:
        super().forget(connection)
        self.subscribers.pop(connection, None)

    def table(self, name: str, rows: list[tuple[Any, ...]]) -> Table:
        columns = enumerate(self.tables[name].items())
        return Table({column: Vector(letter, [row[place] for row in rows]) for place, (column, letter) in columns})

    def answer(self, whole: bytes, connection: socket.socket) -> Any:
        state = [Atom("j", self.published), f":/tick/{self.log.name}"] if self.folder else [None, None]
        match parse(whole):
            case b"`.u `i`L":
                return state
            case [b"{(.u.sub[;y]each x;`.u `i`L)}", tables, symbols]:
                names = sorted(self.tables) if tables == "" else items(tables)
                if unknown := [name for name in names if name not in self.tables]:
                    return Signal(unknown[0])
                self.subscribers[connection] = dict.fromkeys(names, None if symbols == "" else items(symbols))
                return [[[name, self.table(name, [])] for name in names], state]
        return Signal("nyi")

    def update(self, name: str, *rows: tuple[Any, ...]) -> None:
        """`.u.upd`. One row is logged as atoms, and more as columns."""
        with self.lock:
            self.waiting.setdefault(name, []).extend(rows)
            columns = list(self.table(name, list(rows)).columns.values())
            data = [Atom(column.letter, column.values[0]) for column in columns] if len(rows) == 1 else columns
            if self.folder:
                with self.log.open("ab") as log:
                    log.write(encode(["upd", name, data]))
            self.logged[self.day] += 1
            if not self.batch:
                self.tick()

    def tick(self) -> None:
        """The timer, which publishes each table's waiting rows as one message."""
        with self.lock:
            for name, rows in sorted(self.waiting.items()):
                for connection, filters in self.subscribers.items():
                    symbols = filters.get(name, [])
                    if chosen := [row for row in rows if symbols is None or row[1] in symbols]:
                        self.send(connection, ["upd", name, self.table(name, chosen)])
            self.waiting, self.published = {}, self.logged[self.day]

    def end_day(self) -> None:
        with self.lock:
            self.tick()
            for connection in self.subscribers:
                self.send(connection, [".u.end", Atom("d", (self.day - EPOCH).days)])
            self.day += datetime.timedelta(days=1)
            self.open_log()

    def send(self, connection: socket.socket, value: Any) -> None:
        with suppress(OSError):
            connection.sendall(message(value, compressed=self.compressed))
