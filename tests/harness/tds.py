"""SQL Server's values and tokens as it sends them. The numbered sections are those of Microsoft's [MS-TDS]."""

import re
import struct
from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from fractions import Fraction
from typing import Any
from uuid import UUID

# SQL_Latin1_General_CP1_CI_AS
COLLATION = bytes.fromhex("0904d00034")
Encode = Callable[[Any], bytes]


def little(number: int, size: int) -> bytes:
    return number.to_bytes(size, "little", signed=number < 0)


def wide(text: str) -> bytes:
    return text.encode("utf-16-le")


def counted(text: str, size: int = 1) -> bytes:
    """B_VARCHAR, or with a size of 2 US_VARCHAR."""
    return little(len(wide(text)) // 2, size) + wide(text)


def sized(data: bytes, size: int) -> bytes:
    return little(len(data), size) + data


def scaled(text: str, scale: int) -> int:
    return int(Fraction(Decimal(text)) * 10**scale)


def days(text: str, since: int = 1) -> int:
    return (date.fromisoformat(text[:10]) - date(since, 1, 1)).days


def ticks(text: str, scale: int) -> int:
    hours, minutes, seconds = text.split(":")
    return (int(hours) * 3600 + int(minutes) * 60) * int(10**scale) + scaled(seconds, scale)


def time_of_day(text: str, scale: int) -> bytes:
    return little(ticks(text, scale), 3 if scale < 3 else 4 if scale < 5 else 5)


def with_offset(text: str, scale: int) -> bytes:
    """The time and date are in UTC (2.2.5.5.1.8)."""
    local = datetime.fromisoformat(text[:19] + text[-6:])
    utc = local.astimezone(UTC).isoformat()[:19] + text[19:-6]
    minutes = (local.utcoffset() or timedelta()) // timedelta(minutes=1)
    return time_of_day(utc[11:], scale) + little(days(utc), 3) + little(minutes, 2)


def money(text: str) -> bytes:
    data = little(scaled(text, 4), 8)
    return data[4:] + data[:4]


# The token of a type that cannot be null, and of one that can; its size; and its value.
FIXED: dict[str, tuple[int, int, int, Encode]] = {
    "bit": (0x32, 0x68, 1, lambda it: little(it, 1)),
    "tinyint": (0x30, 0x26, 1, lambda it: little(it, 1)),
    "smallint": (0x34, 0x26, 2, lambda it: little(it, 2)),
    "int": (0x38, 0x26, 4, lambda it: little(it, 4)),
    "bigint": (0x7F, 0x26, 8, lambda it: little(it, 8)),
    "real": (0x3B, 0x6D, 4, lambda it: struct.pack("<f", it)),
    "float": (0x3E, 0x6D, 8, lambda it: struct.pack("<d", it)),
    "smallmoney": (0x7A, 0x6E, 4, lambda it: little(scaled(it, 4), 4)),
    "money": (0x3C, 0x6E, 8, money),
    "smalldatetime": (0x3A, 0x6F, 4, lambda it: struct.pack("<HH", days(it, 1900), ticks(it[11:], 0) // 60)),
    "datetime": (0x3D, 0x6F, 8, lambda it: struct.pack("<iI", days(it, 1900), (ticks(it[11:], 3) * 3 + 5) // 10)),
    "uniqueidentifier": (0, 0x24, 16, lambda it: UUID(it).bytes_le),
}
TIMES: dict[str, tuple[int, Callable[[str, int], bytes]]] = {
    "time": (0x29, time_of_day),
    "datetime2": (0x2A, lambda it, scale: time_of_day(it[11:], scale) + little(days(it), 3)),
    "datetimeoffset": (0x2B, with_offset),
}
STRINGS = {"char": 0xAF, "varchar": 0xA7, "nchar": 0xEF, "nvarchar": 0xE7, "binary": 0xAD, "varbinary": 0xA5}
LARGE = {"text": 0x23, "ntext": 0x63, "image": 0x22}


def prefixed(encode: Encode, size: int = 1, null: bytes = b"\0") -> Encode:
    return lambda it: null if it is None else sized(encode(it), size)


def in_chunks(encode: Encode) -> Encode:
    """PLP_BODY (2.2.5.2.3). A chunk may end within a character."""

    def body(data: bytes) -> bytes:
        chunks = (sized(data[start : start + 1001], 4) for start in range(0, len(data), 1001))
        return little(len(data), 8) + b"".join(chunks) + bytes(4)

    return lambda it: b"\xff" * 8 if it is None else body(encode(it))


def column_type(declared: str) -> tuple[bytes, Encode]:
    """The TYPE_INFO (2.2.5.6) of a type as T-SQL declares it, and how its values are sent."""
    name, *sizes = re.findall(r"\w+", declared.removesuffix(" not null"))
    is_binary = name in ("binary", "varbinary", "image")
    text: Encode = bytes if is_binary else wide if name[0] == "n" else lambda it: it.encode("cp1252")
    collation = b"" if is_binary else COLLATION
    if name in FIXED:
        fixed, nullable, size, encode = FIXED[name]
        return (bytes([fixed]), encode) if "not null" in declared else (bytes([nullable, size]), prefixed(encode))
    if name in TIMES:
        token, encode_time = TIMES[name]
        return bytes([token, int(sizes[0])]), prefixed(lambda it: encode_time(it, int(sizes[0])))
    if name in ("decimal", "numeric"):
        precision, scale = map(int, sizes)
        size = 4 if precision < 10 else 8 if precision < 20 else 12 if precision < 29 else 16
        info = bytes([0x6A if name == "decimal" else 0x6C, size + 1, precision, scale])
        return info, prefixed(lambda it: bytes([it[0] != "-"]) + little(abs(scaled(it, scale)), size))
    if name in STRINGS and sizes == ["max"]:
        return bytes([STRINGS[name]]) + b"\xff\xff" + collation, in_chunks(text)
    if name in STRINGS:
        size = int(sizes[0]) * (2 if name[0] == "n" else 1)
        return bytes([STRINGS[name]]) + little(size, 2) + collation, prefixed(text, 2, b"\xff\xff")
    if name in LARGE:
        # A table's name follows the type, and each value has a pointer and a timestamp.
        info = bytes([LARGE[name]]) + little(2**31 - 1, 4) + collation + b"\1" + counted("t", 2)
        return info, lambda it: b"\0" if it is None else sized(bytes(16), 1) + bytes(8) + sized(text(it), 4)
    names = counted("master") + counted("sys") + counted(name) + counted("Microsoft.SqlServer.Types", 2)
    others: dict[str, tuple[bytes, Encode]] = {
        "date": (b"\x28", prefixed(lambda it: little(days(it), 3))),
        "xml": (b"\xf1\0", in_chunks(wide)),
        "geography": (b"\xf0\xff\xff" + names, in_chunks(bytes)),
        # One that holds an int.
        "sql_variant": (b"\x62" + little(8016, 4), prefixed(lambda it: b"\x38\0" + little(it, 4), 4, bytes(4))),
    }
    return others[name]


def done(status: int = 0, rows: int = 0) -> bytes:
    return struct.pack("<BHHQ", 0xFD, status, 0xC1, rows)


def error(number: int, message: str) -> bytes:
    about = little(number, 4) + bytes([1, 16]) + counted(message, 2) + counted("stand-in") + counted("") + little(1, 4)
    return b"\xaa" + sized(about, 2)


def change(kind: int, new: bytes, old: bytes = b"\0") -> bytes:
    return b"\xe3" + sized(bytes([kind]) + new + old, 2)


def result(columns: Mapping[str, str], rows: Sequence[Sequence[Any]]) -> bytes:
    """COLMETADATA, then the rows. Of those that have nulls, every other one is an NBCROW."""
    types = [column_type(declared) for declared in columns.values()]
    tokens = [b"\x81", little(len(types), 2)]
    for (name, declared), (info, _) in zip(columns.items(), types, strict=True):
        tokens += [bytes(4), little("not null" not in declared, 2), info, counted(name)]
    for number, row in enumerate(rows):
        nulls = sum(1 << place for place, value in enumerate(row) if value is None) if number % 2 else 0
        tokens.append(b"\xd2" + little(nulls, (len(row) + 7) // 8) if nulls else b"\xd1")
        tokens += [encode(it) for (_, encode), it in zip(types, row, strict=True) if not (nulls and it is None)]
    return b"".join(tokens)
