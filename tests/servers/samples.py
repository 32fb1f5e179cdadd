"""Tables for other engines to read, and what they must find in them.

`stored` and `queried` bring both sides to one form: a time or a span is a count of nanoseconds.
"""

import csv
import io
import operator
import re
import struct
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

from harness.weir import csv_unit, database, pipeline, table
from servers.ticks import ticks, ticks_table

SECOND = 10**9
DAY = 86_400 * SECOND
MARCH_2 = 20_514 * DAY
NULL = ("", None)

# For each column: its type, then three texts with the values that they mean. A row of nulls follows.
COLUMNS = {
    "event time": (
        "timestamp",
        ("2026.03.02D00:00:01.123456789", MARCH_2 + 1_123_456_789),
        ("1969-12-31T23:59:59.999999999Z", -1),
        ("1700-01-01 01:00:00.000000001+01:00", -98_615 * DAY + 1),
    ),
    "seen": (
        "timestamp",
        ("1970-01-01T00:00:00", 0),
        ("1969-12-31T23:59:59.999998001", -1999),
        ("2261-01-01T00:00:00.000000999", 106_286 * DAY + 999),
    ),
    "Flag": ("boolean", ("true", True), ("0", False), NULL),
    "guid": (
        "guid",
        ("8c680a01-5a49-5aab-5a65-d4bfddb6a661", "8c680a01-5a49-5aab-5a65-d4bfddb6a661"),
        NULL,
        ("ffffffff-ffff-ffff-ffff-ffffffffffff", "ffffffff-ffff-ffff-ffff-ffffffffffff"),
    ),
    "byte": ("byte", ("2a", 42), ("0xff", 255), ("00", 0)),
    "short": ("short", ("1", 1), ("-32768", -(2**15)), ("32767", 2**15 - 1)),
    "int": ("int", ("2", 2), ("-2147483648", -(2**31)), ("2147483647", 2**31 - 1)),
    "long": ("long", ("3", 3), ("-9223372036854775808", -(2**63)), ("9223372036854775807", 2**63 - 1)),
    "real": ("real", ("1.5", 1.5), ("-0.1", -0.10000000149011612), ("16777216", 2.0**24)),
    "bid price": ("float", ("0.1", 0.1), ("-1.7976931348623157e308", -1.7976931348623157e308), ("5e-324", 5e-324)),
    "char": ("char", ("B", "B"), ("é", "é"), NULL),
    "symbol": ("symbol", ("AAPL", "AAPL"), ("BRK B", "BRK B"), ("AAPL", "AAPL")),
    "größe": ("string", ('a, "b"\nc', 'a, "b"\nc'), ("日本 🌊", "日本 🌊"), ("null", "null")),
    "binary": ("binary", ("abc", b"abc"), ("é", b"\xc3\xa9"), NULL),
    "month": ("month", ("2026.03", date(2026, 3, 1)), ("1969-12", date(1969, 12, 1)), NULL),
    "date": ("date", ("2026.03.02", date(2026, 3, 2)), ("1500-01-01", date(1500, 1, 1)), ("9999-12-31", date.max)),
    "datetime": (
        "datetime",
        ("2026-03-02T00:00:00.123456", MARCH_2 + 123_456_000),
        ("1969-12-31T23:59:59.999999", -1000),
        ("1500-01-01T00:00:00", -171_664 * DAY),
    ),
    "timespan": ("timespan", ("1D00:00:02.000000003", DAY + 2 * SECOND + 3), ("-00:00:00.000000001", -1), NULL),
    "minute": ("minute", ("01:02", 3720 * SECOND), ("00:00", 0), ("23:59", DAY - 60 * SECOND)),
    "second": ("second", ("01:02:03", 3723 * SECOND), ("00:00:00", 0), ("23:59:59", DAY - SECOND)),
    "time": ("time", ("01:02:03.004", 3_723_004 * 10**6), ("00:00:00.000", 0), ("23:59:59.999", DAY - 10**6)),
    "cents": ("decimal(9,2)", ("12.3", Decimal("12.3")), ("-9999999.99", Decimal("-9999999.99")), ("0", Decimal(0))),
    "units": ("decimal(18,0)", ("1", Decimal(1)), ("-" + "9" * 18, Decimal("-" + "9" * 18)), NULL),
    "wide": ("decimal(38,10)", ("1e-10", Decimal("1e-10")), ("-" + "9" * 28, Decimal("-" + "9" * 28)), NULL),
    "depth": ("list(float)", ("[1,2.5]", [1.0, 2.5]), ("3 4", [3.0, 4.0]), ("[]", [])),
    "tags": ("list(symbol)", ('["a b",null]', ["a b", None]), ("x y", ["x", "y"]), NULL),
    "fills": (
        "list(timestamp)",
        ("[1969-12-31T23:59:59.999999999,null]", [-1, None]),
        ("[]", []),
        ("2026.03.02D00:00:00.000000007", [MARCH_2 + 7]),
    ),
}
TYPES = {"id": "long"} | {name: kind for name, (kind, *_) in COLUMNS.items()}
CELLS = [{name: [*cells, NULL][n] for name, (_, *cells) in COLUMNS.items()} for n in range(4)]
ROWS = [{"id": n} | {name: value for name, (_, value) in cells.items()} for n, cells in enumerate(CELLS)]
# The partition of each row.
PARTITIONS = {
    "hour": ["2026-03-02T00", "1969-12-31T23", "1700-01-01T00", None],
    "day": [date(2026, 3, 2), date(1969, 12, 31), date(1700, 1, 1), None],
    "month": [date(2026, 3, 1), date(1969, 12, 1), date(1700, 1, 1), None],
    "year": [date(2026, 1, 1), date(1969, 1, 1), date(1700, 1, 1), None],
}
# Times at the edges of one file, whose statistics are only in milliseconds.
EDGES = ["2026-03-02T00:00:00.000123", "2026-03-02T00:00:00.000124", "2026-03-02T00:00:09.999999"]
EDGES += ["1969-12-31T00:00:00.000001", "1969-12-31T23:59:59.999999", "2026-03-03T00:00:00.000000"]
COMPARISONS = {"=": operator.eq, "<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
VERSIONS = 55


def load(weir, text, *tables, storage=None):
    weir.land("in.csv", text)
    units = [csv_unit(one["name"], readFiles={"paths": ["in.csv"]}) for one in tables]
    weir.declare(database(*tables, storage=storage), pipeline(*units, storage=storage))
    weir.run()


def load_types(weir, storage=None):
    """Makes a table of ROWS for each period, named after it, and the unpartitioned `flat`."""
    text = io.StringIO()
    rows = [[n, *(text for text, _ in cells.values())] for n, cells in enumerate(CELLS)]
    csv.writer(text).writerows([list(TYPES), *rows])
    tables = [table(f"by-{period}", TYPES, timeColumn="event time", partitionBy=period) for period in PARTITIONS]
    load(weir, text.getvalue(), table("flat", TYPES), *tables, storage=storage)


def load_edges(weir, storage=None):
    """Makes `edges`. Row n is at EDGES[n], and 500 nanoseconds."""
    text = "time,id,price\n" + "".join(f"{time}500,{n},1\n" for n, time in enumerate(EDGES))
    load(weir, text, ticks_table("edges"), storage=storage)


def load_versions(weir, storage=None):
    """Makes `ticks`, in which each version n adds the id n; enough of them for a Delta checkpoint."""
    unit = csv_unit("ticks", readFiles={"paths": ["in/*.csv"], "watch": True})
    weir.declare(database(ticks_table(), storage=storage), pipeline(unit, storage=storage))
    server = weir.serve()
    for version in range(1, VERSIONS + 1):
        weir.land(f"in/{version}.csv", ticks([version]))
        assert server.unit("ticks").finish(fromTermId=version - 1)["tables"][0]["version"] == version
    server.stop()


def micros(moment):
    return (moment.astimezone(UTC) - datetime(1970, 1, 1, tzinfo=UTC)) // timedelta(microseconds=1)


def from_delta(kind, value, nanos):
    if value is None:
        return None
    if kind.startswith("list("):
        return [from_delta(kind[5:-1], *pair) for pair in zip(value, nanos or value, strict=True)]
    if kind == "timestamp":
        assert 0 <= nanos <= 999
        return micros(value) * 1000 + nanos
    if kind == "datetime":
        return micros(value) * 1000
    unit = {"minute": 60 * SECOND, "second": SECOND, "time": 10**6}.get(kind)
    return value * unit if unit else value


def from_json(kind, value):
    if value is None:
        return None
    match kind.partition("(")[0]:
        case "list":
            return [from_json(kind[5:-1], item) for item in value]
        case "timestamp" | "datetime":
            whole, fraction = re.fullmatch(r"(.{19})(\.\d+)?Z", value).groups("0")
            return micros(datetime.fromisoformat(whole + "Z")) * 1000 + int(Decimal(fraction) * SECOND)
        case "minute" | "second" | "time":
            hours, minutes, seconds = map(Decimal, value.split(":"))
            return int(((hours * 60 + minutes) * 60 + seconds) * SECOND)
        case "timespan":
            sign, days, seconds = re.fullmatch(r"(-?)P(?:(\d+)D)?(?:T([\d.]+)S)?", value).groups("0")
            return int(f"{sign}1") * (int(days) * DAY + int(Decimal(seconds) * SECOND))
        case "month" | "date":
            return date.fromisoformat(value)
        case "real":
            return struct.unpack("f", struct.pack("f", value))[0]
        case "float":
            return float(value)
        case "binary":
            return bytes.fromhex(value)
    return value


def stored(rows, types=TYPES):
    """Another engine's rows, by id."""
    rows = [{name: from_delta(kind, row[name], row.get(f"{name}__ns")) for name, kind in types.items()} for row in rows]
    return sorted(rows, key=lambda row: row["id"])


def queried(weir, name, types=TYPES):
    """Weir's rows, by id."""
    rows = weir.query(f'SELECT * FROM "{name}" ORDER BY id', parse_float=Decimal)
    assert all(list(row) == list(types) for row in rows)
    return [{name: from_json(kind, row[name]) for name, kind in types.items()} for row in rows]
