"""Seeded rows of several shapes, in files of several formats."""

import gzip
import shutil
import struct
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import reduce
from ipaddress import IPv4Address
from pathlib import Path
from typing import Any, Literal

import duckdb
import numpy as np
import polars as pl

START_NS = 1_772_461_800 * 10**9  # 2026-03-02T14:30:00Z
DAY_NS = 86_400 * 10**9
FILES = 8

# Also the files' extension.
Format = Literal["csv", "jsonl", "csv.gz", "parquet", "arrow", "avro", "pcap"]
TITLES = {"csv": "CSV", "jsonl": "JSON Lines", "csv.gz": "gzip CSV", "parquet": "Parquet", "pcap": "pcap"}


@dataclass(frozen=True)
class Dataset:
    name: str
    rows: int
    # Weir's type for each column. The first is the time column.
    columns: dict[str, str]
    time_format: str
    make: Callable[[np.random.Generator, int], pl.DataFrame]
    sort_by: tuple[str, ...] = ()
    # Where a column lies within a JSON object, if it is nested.
    paths: Mapping[str, str] = field(default_factory=dict)
    # See `write_loosely`.
    has_loose_json: bool = False
    # Without it, the rows are shared among FILES files.
    rows_a_file: int | None = None

    def tree(self) -> dict[str, Any]:
        """The keys of a JSON object. Each has a column's name, or a tree of its own."""
        root: dict[str, Any] = {}
        for name in self.columns:
            *parents, key = self.paths.get(name, name).split(".")
            reduce(lambda branch, parent: branch.setdefault(parent, {}), parents, root)[key] = name
        return root

    def frame(self, rows: int) -> pl.DataFrame:
        return self.make(np.random.default_rng(1), rows).with_columns(pl.col("time").cast(pl.Datetime("ns")))

    def with_text_times(self, frame: pl.DataFrame) -> pl.DataFrame:
        return frame.with_columns(pl.col("time").dt.strftime(self.time_format))

    def files(self, work: Path, scale: float, form: Format = "csv") -> Path:
        """The folder of the files, which are written if they are not there yet."""
        rows = int(self.rows * scale)
        folder = work / (f"{self.name}-{rows}" if form == "csv" else f"{self.name}-{rows}-{form}")
        if not folder.exists():
            draft = work / "draft"
            shutil.rmtree(draft, ignore_errors=True)
            draft.mkdir(parents=True)
            for index, part in enumerate(self.frame(rows).iter_slices(self.rows_a_file or -(-rows // FILES))):
                self.write(part, draft / f"{index:03}.{form}", form)
            draft.rename(folder)
        return folder

    def write(self, part: pl.DataFrame, file: Path, form: Format) -> None:
        match form:
            case "csv":
                part.write_csv(file, datetime_format=self.time_format)
            case "jsonl" if self.has_loose_json:
                write_loosely(self.with_text_times(part), self.tree(), file)
            case "jsonl":
                self.with_text_times(part).write_ndjson(file)
            case "csv.gz":
                # The level that the gzip command uses.
                file.write_bytes(gzip.compress(part.write_csv(datetime_format=self.time_format).encode(), 6))
            case "parquet":
                with duckdb.connect(config={"autoinstall_known_extensions": False}) as connection:
                    connection.from_arrow(part.to_arrow()).write_parquet(str(file))
            case "arrow":
                part.write_ipc(file, compat_level=pl.CompatLevel.oldest(), record_batch_size=65_536)
            case "avro":
                # In blocks of a few hundred KB, as most writers make them.
                blocks = pl.concat(part.cast({"time": pl.Datetime("us")}).iter_slices(8_192), rechunk=False)
                blocks.write_avro(file, name="Row")
            case "pcap":
                file.write_bytes(capture(part))


def write_loosely(frame: pl.DataFrame, tree: Mapping[str, Any], file: Path) -> None:
    """As several producers would: nulls and empty objects are left out, and one row in five has its keys reversed."""

    def text(branch: Mapping[str, Any] | str, step: int) -> pl.Expr:
        if isinstance(branch, str):
            encoded = pl.struct(v=branch).struct.json_encode().str.strip_prefix('{"v":').str.strip_suffix("}")
            return pl.when(pl.col(branch).is_not_null()).then(encoded)
        members = [f'"{key}":' + text(inner, step) for key, inner in branch.items()][::step]
        return "{" + pl.concat_str(members, separator=",", ignore_nulls=True).replace("", None) + "}"

    is_reversed = pl.Series(np.random.default_rng(1).random(len(frame)) < 0.2)
    lines = frame.select(pl.when(is_reversed).then(text(tree, -1)).otherwise(text(tree, 1)))
    lines.write_csv(file, include_header=False, quote_style="never")


def sorted_times(rng: np.random.Generator, rows: int, days: int, unit_ns: int) -> pl.Series:
    return pl.Series(START_NS + np.sort(rng.integers(0, days * DAY_NS // unit_ns, rows)) * unit_ns)


def words(rng: np.random.Generator, count: int, letters: str, lengths: range) -> pl.Series:
    return pl.Series(["".join(rng.choice(list(letters), rng.choice(lengths))) for _ in range(count)])


def popular(rng: np.random.Generator, count: int, rows: int) -> pl.Series:
    """Numbers below `count`, by Zipf's law."""
    weights = 1 / np.arange(1, count + 1)
    return pl.Series(rng.choice(count, rows, p=weights / weights.sum()))


def pick(rng: np.random.Generator, choices: list[str], rows: int) -> pl.Series:
    return pl.Series(choices).gather(rng.integers(0, len(choices), rows))


def with_nulls(rng: np.random.Generator, values: pl.Series, share: float) -> pl.Series:
    return values.scatter(np.flatnonzero(rng.random(len(values)) < share), None)


def trades(rng: np.random.Generator, rows: int, listed: int = 2_000) -> pl.DataFrame:
    symbols = words(rng, listed, "ABCDEFGHIJKLMNOPQRSTUVWXYZ", range(2, 6))
    symbol = popular(rng, len(symbols), rows)
    base_price = rng.uniform(5, 900, len(symbols))
    return pl.DataFrame(
        {
            "time": sorted_times(rng, rows, days=2, unit_ns=1),
            "sym": symbols.gather(symbol),
            "exchange": pick(rng, ["XNYS", "XNAS", "ARCX", "BATS", "IEXG"], rows),
            "side": pick(rng, ["buy", "sell"], rows),
            "price": np.round(base_price[symbol.to_numpy()] * rng.normal(1, 0.01, rows), 4),
            "size": rng.geometric(0.004, rows),
            "trade_id": np.arange(rows) + 7_000_000_000,
        }
    )


def scattered(rng: np.random.Generator, rows: int, days: int = 3_000) -> pl.DataFrame:
    """Trades in no order, over many days."""
    first_day = START_NS // DAY_NS * DAY_NS
    return trades(rng, rows).with_columns(time=pl.Series(first_day + rng.integers(0, days * DAY_NS, rows)))


FEED_SYMBOLS = 500
FEED_ROWS_A_MINUTE = 50_000


def feed_times(rng: np.random.Generator, rows: int) -> pl.Series:
    """Whole microseconds, since Spark keeps no more, of which no two are equal.

    The last comes after ten minutes of silence, so that a watermark passes the windows of all the others.
    """
    gaps = rng.geometric(FEED_ROWS_A_MINUTE / 60e6, rows)
    gaps[-1] = 600 * 10**6
    return pl.Series(START_NS + np.cumsum(gaps) * 1000)


def feed_trades(rng: np.random.Generator, rows: int) -> pl.DataFrame:
    return trades(rng, rows, FEED_SYMBOLS).with_columns(time=feed_times(rng, rows))


def feed_quotes(rng: np.random.Generator, rows: int) -> pl.DataFrame:
    """Quotes of the symbols of `feed_trades`, around their prices, at times of their own."""
    shuffled = trades(rng, rows, FEED_SYMBOLS)[rng.permutation(rows)]
    return shuffled.select(
        feed_times(rng, rows).alias("time"),
        "sym",
        "exchange",
        bid=pl.col("price").round(2),
        ask=(pl.col("price") + pl.Series(rng.integers(1, 10, rows) / 100)).round(2),
        bid_size="size",
        ask_size=pl.Series(rng.geometric(0.004, rows)),
    )


ROWS_A_METER = 24


def meters(rng: np.random.Generator, rows: int) -> pl.DataFrame:
    """Meters that report in turn, a millisecond apart. Every tenth row repeats the one before it."""
    names = "meter-" + pl.Series(rng.permutation(rows // ROWS_A_METER)).cast(pl.String)
    report = np.arange(rows) - np.arange(1, rows + 1) // 10
    return pl.DataFrame(
        {
            "time": START_NS + report * 10**6,
            "meter": names.gather(report % len(names)),
            "watts": np.round(rng.uniform(0, 900, rows), 1)[report],
        }
    )


def requests(rng: np.random.Generator, rows: int) -> pl.DataFrame:
    """A web log: quoted text with commas, quotes, line breaks and accents in it, and nulls."""
    vocabulary = words(rng, 5_000, "aaeeiioouéstnrlcdmpgbfkv", range(2, 10))

    def word() -> pl.Series:
        return vocabulary.gather(popular(rng, len(vocabulary), rows))

    def gap() -> pl.Series:
        return pick(rng, [" "] * 40 + [", "] * 8 + [' "', "\n"], rows)

    agents = [f"Mozilla/5.0 (X11; Linux) Engine/{build}.36 (KHTML, like Gecko)" for build in range(400, 600)]
    comment = word()
    for _ in range(6):
        comment = comment + gap() + word()
    return pl.DataFrame(
        {
            "time": sorted_times(rng, rows, days=7, unit_ns=10**6),
            "user_id": with_nulls(rng, pl.Series(rng.integers(0, 5_000_000, rows)), 0.3),
            "method": pick(rng, ["GET", "GET", "GET", "POST", "PUT", "DELETE"], rows),
            "path": "/" + word() + "/" + word() + "?id=" + pl.Series(rng.integers(0, 10**6, rows)).cast(pl.String),
            "status": pick(rng, ["200"] * 8 + ["301", "404", "500"], rows).cast(pl.Int32),
            "latency": with_nulls(rng, pl.Series(np.round(rng.lognormal(3, 1, rows), 3)), 0.05),
            "cached": rng.random(rows) < 0.4,
            "agent": pl.Series(agents).gather(popular(rng, len(agents), rows)),
            "comment": with_nulls(rng, comment, 0.4),
        }
    )


READINGS = [f"reading_{number}" for number in range(24)]


def sensors(rng: np.random.Generator, rows: int) -> pl.DataFrame:
    """Wide rows of short numbers, some of which repeat a lot."""
    stations = words(rng, 500, "abcdefghijklmnopqrstuvwxyz", range(6, 12))
    frame = pl.DataFrame(
        {
            "time": sorted_times(rng, rows, days=30, unit_ns=10**9),
            "station": stations.gather(rng.integers(0, len(stations), rows)),
            "serviced": pl.Series(rng.integers(19_000, 20_000, rows)).cast(pl.Date),
            "battery": rng.integers(0, 101, rows),
        }
    )
    readings = (np.round(rng.normal(10 * n, 5 + n, rows), 1 + n % 3) for n in range(len(READINGS)))
    return frame.with_columns(pl.Series(name, values) for name, values in zip(READINGS, readings, strict=True))


# The length of Ethernet's, IPv4's and the protocol's own headers.
HEADERS = {"UDP": 42, "TCP": 54}


def packets(rng: np.random.Generator, rows: int) -> pl.DataFrame:
    """Short UDP and TCP packets in 5,000 flows, on ports that tshark has no further decoder for."""
    count = 5_000
    hosts = [f"10.{number // 250}.0.{number % 250 + 1}" for number in range(1_000)]
    flows = pl.DataFrame(
        {
            "srcIp": pick(rng, hosts, count),
            "dstIp": pick(rng, hosts, count),
            "ttl": rng.integers(32, 129, count),
            "protocol": pick(rng, list(HEADERS), count),
            "srcPort": rng.integers(61_000, 62_000, count),
            "dstPort": rng.integers(63_000, 63_020, count),
        }
    )
    return flows[popular(rng, count, rows)].select(
        sorted_times(rng, rows, days=1, unit_ns=1).alias("time"),
        pl.all(),
        length=pl.col("protocol").replace_strict(HEADERS) + pl.Series(rng.integers(20, 300, rows)),
    )


def capture(frame: pl.DataFrame) -> bytes:
    """Some `packets` as nanosecond pcap."""
    addresses = {host: IPv4Address(host).packed for host in {*frame["srcIp"], *frame["dstIp"]}}
    parts = [struct.pack("<IHHiIII", 0xA1B23C4D, 2, 4, 0, 0, 65_535, 1)]
    for time, source, target, ttl, protocol, *ports, length in frame.cast({"time": pl.Int64}).iter_rows():
        is_tcp = protocol == "TCP"
        ip = struct.pack(">BxHxxxxBBxx", 0x45, length - 14, ttl, 6 if is_tcp else 17)
        rest = struct.pack(">IIHH4x", time % 2**32, 1, 0x5018, 1000) if is_tcp else struct.pack(">H2x", length - 34)
        parts += [struct.pack("<4I", *divmod(time, 10**9), length, length), b"\2" * 12, b"\x08\0"]
        parts += [ip, addresses[source], addresses[target], struct.pack(">HH", *ports), rest]
        parts.append(b"x" * (length - HEADERS[protocol]))
    return b"".join(parts)


def schema(text: str) -> dict[str, str]:
    return {name: kind for name, kind in (column.split(":") for column in text.split())}


TRADE_COLUMNS = schema("time:timestamp sym:symbol exchange:symbol side:symbol price:float size:long trade_id:long")
QUOTE_COLUMNS = schema("time:timestamp sym:symbol exchange:symbol bid:float ask:float bid_size:long ask_size:long")
METER_COLUMNS = schema("time:timestamp meter:string watts:float")
REQUEST_COLUMNS = schema(
    "time:timestamp user_id:long method:symbol path:string status:int latency:float cached:boolean "
    "agent:string comment:string"
)
SENSOR_COLUMNS = schema("time:timestamp station:symbol serviced:date battery:int") | dict.fromkeys(READINGS, "float")
PACKET_COLUMNS = schema(
    "time:timestamp srcIp:symbol dstIp:symbol ttl:int protocol:symbol srcPort:int dstPort:int length:int"
)

TRADES = Dataset("trades", 16_000_000, TRADE_COLUMNS, "%Y-%m-%dT%H:%M:%S%.9fZ", trades, ("sym", "time"))
SCATTERED = Dataset("scattered", 16_000_000, TRADE_COLUMNS, "%Y-%m-%dT%H:%M:%S%.9fZ", scattered)
FEED_TRADES = Dataset("feed-trades", 5_000_000, TRADE_COLUMNS, "%Y-%m-%dT%H:%M:%S%.6fZ", feed_trades)
FEED_QUOTES = Dataset("feed-quotes", 5_000_000, QUOTE_COLUMNS, "%Y-%m-%dT%H:%M:%S%.6fZ", feed_quotes)
METERS = Dataset("meters", 1_000_000 * ROWS_A_METER, METER_COLUMNS, "%Y-%m-%dT%H:%M:%S%.3fZ", meters)
REQUESTS = Dataset("requests", 6_000_000, REQUEST_COLUMNS, "%Y-%m-%d %H:%M:%S%.3f", requests)
SENSORS = Dataset("sensors", 5_000_000, SENSOR_COLUMNS, "%Y-%m-%dT%H:%M:%SZ", sensors)
PACKETS = Dataset("packets", 1_000_000, PACKET_COLUMNS, "", packets)
