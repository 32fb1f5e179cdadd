"""kdb+'s IPC format, written from KX's description of it, and a client.

A `str` is a symbol, `bytes` a string, a `list` a mixed list and `None` is `::`. Times are kdb+'s own counts.
"""

import socket
import struct
from dataclasses import dataclass
from io import BytesIO
from typing import Any

ASYNC, SYNC, RESPONSE = range(3)
# Each type's letter is at the place of its number.
LETTERS = " bg xhijefcspmdznuvt"
PACKING = dict(zip("bxhijefpmdznuvt", "?Bhiqfdqiidqiii", strict=True)) | {"g": "16s", "c": "c"}


@dataclass
class Atom:
    letter: str
    value: Any


@dataclass
class Vector:
    letter: str
    values: list[Any]


@dataclass
class Dictionary:
    keys: Any
    values: Any


@dataclass
class Table:
    columns: dict[str, Any]


class Signal(Exception):
    """An error, as q signals it."""


def items(column: Any) -> list[Any]:
    return column.values if isinstance(column, Vector) else list(column)


def encode(value: Any, order: str = "<") -> bytes:
    def head(letter: str, count: int) -> bytes:
        return struct.pack(f"{order}BBI", LETTERS.index(letter), 0, count)

    def bare(letter: str, item: Any) -> bytes:
        return str(item).encode() + b"\0" if letter == "s" else struct.pack(order + PACKING[letter], item)

    match value:
        case None:
            return b"\x65\0"
        case Signal():
            return b"\x80" + bare("s", value)
        case str():
            return encode(Atom("s", value))
        case bytes():
            return head("c", len(value)) + value
        case Atom(letter, item):
            return bytes([256 - LETTERS.index(letter)]) + bare(letter, item)
        case Vector(letter, values):
            return head(letter, len(values)) + b"".join(bare(letter, item) for item in values)
        case Dictionary(keys, values):
            return b"\x63" + encode(keys, order) + encode(values, order)
        case Table(columns):
            return b"\x62\0" + encode(Dictionary(Vector("s", list(columns)), list(columns.values())), order)
    return head(" ", len(value)) + b"".join(encode(item, order) for item in value)


def decode(source: BytesIO, order: str = "<") -> Any:
    def bare(letter: str) -> Any:
        if letter == "s":
            return b"".join(iter(lambda: source.read(1) or b"\0", b"\0")).decode()
        return struct.unpack(order + PACKING[letter], source.read(struct.calcsize(PACKING[letter])))[0]

    code = struct.unpack("b", source.read(1))[0]
    if code == -128:
        return Signal(bare("s"))
    if code < 0:
        return bare("s") if code == -11 else Atom(LETTERS[-code], bare(LETTERS[-code]))
    if code == 99:
        return Dictionary(decode(source, order), decode(source, order))
    source.read(1)
    if code == 101:
        return None
    if code == 98:
        flipped = decode(source, order)
        return Table(dict(zip(flipped.keys.values, flipped.values, strict=True)))
    count, letter = bare("i"), LETTERS[code]
    if letter == " ":
        return [decode(source, order) for _ in range(count)]
    return source.read(count) if letter == "c" else Vector(letter, [bare(letter) for _ in range(count)])


class Pairs:
    """Where the latest pair of bytes with each exclusive or starts. A repeat can only name one of those."""

    def __init__(self) -> None:
        self.latest: dict[int, int] = {}
        self.lone: int | None = None

    def note(self, plain: bytes | bytearray, at: int, is_repeat: bool) -> None:
        for start in (self.lone, at if is_repeat else None):
            if start is not None:
                self.latest[plain[start] ^ plain[start + 1]] = start
        self.lone = None if is_repeat else at


def compress(plain: bytes) -> bytes:
    tokens: list[bytes] = []
    pairs, at = Pairs(), 0
    while at < len(plain):
        key = plain[at] ^ plain[at + 1] if at + 2 < len(plain) else -1
        source, length = pairs.latest.get(key), 0
        while (
            source is not None and length < min(257, len(plain) - at) and plain[source + length] == plain[at + length]
        ):
            length += 1
        tokens.append(bytes([key, length - 2]) if length else plain[at : at + 1])
        pairs.note(plain, at, length > 0)
        at += length or 1
    groups = (tokens[start : start + 8] for start in range(0, len(tokens), 8))
    return b"".join(bytes([sum((len(it) - 1) << bit for bit, it in enumerate(g))]) + b"".join(g) for g in groups)


def expand(packed: bytes) -> bytes:
    plain, pairs, source = bytearray(), Pairs(), BytesIO(packed)
    while flags := source.read(1):
        for bit in range(8):
            at, is_repeat = len(plain), bool(flags[0] >> bit & 1)
            if not (token := source.read(1 + is_repeat)):
                break
            if is_repeat:
                for offset in range(token[1] + 2):
                    plain.append(plain[pairs.latest[token[0]] + offset])
            else:
                plain += token
            pairs.note(plain, at, is_repeat)
    return bytes(plain)


def frame(body: bytes, kind: int = ASYNC, order: str = "<", compressed: bool = False) -> bytes:
    if compressed:
        body = struct.pack(f"{order}I", len(body) + 8) + compress(body)
    return struct.pack(f"{order}?B?xI", order == "<", kind, compressed, len(body) + 8) + body


def message(value: Any, kind: int = ASYNC, order: str = "<", compressed: bool = False) -> bytes:
    return frame(encode(value, order), kind, order, compressed)


def parse(whole: bytes) -> Any:
    return decode(BytesIO(expand(whole[12:]) if whole[2] else whole[8:]), "<" if whole[0] else ">")


def take(connection: socket.socket, count: int) -> bytes:
    taken = bytearray()
    while len(taken) < count:
        if not (more := connection.recv(count - len(taken))):
            raise ConnectionError("the other side has hung up")
        taken += more
    return bytes(taken)


def receive(connection: socket.socket) -> bytes:
    header = take(connection, 8)
    return header + take(connection, int.from_bytes(header[4:], "little" if header[0] else "big") - 8)


class Client:
    """A handle to a port on loopback. A refused login is a `ConnectionError`."""

    def __init__(self, port: int, login: str = "") -> None:
        self.socket = socket.create_connection(("127.0.0.1", port), timeout=60)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.socket.sendall(login.encode() + b"\3\0")
        assert take(self.socket, 1) == b"\3"

    def send(self, value: Any, **form: Any) -> None:
        self.socket.sendall(message(value, ASYNC, **form))

    def call(self, value: Any, **form: Any) -> Any:
        return self.exchange(message(value, SYNC, **form))

    def exchange(self, whole: bytes) -> Any:
        self.socket.sendall(whole)
        if isinstance(answer := parse(receive(self.socket)), Signal):
            raise answer
        return answer
