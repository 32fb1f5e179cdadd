"""How the columns of Parquet and Arrow bind to a table's, and what does not fit."""

import json
from datetime import UTC, datetime
from decimal import Decimal

import pyarrow as pa
import pytest
from formats.loads import ARROW, PARQUET, Load, at, run, write
from formats.samples import as_arrow, as_parquet

NOON = int(datetime(2026, 7, 1, 12, tzinfo=UTC).timestamp()) * 10**9
HOUR = 3600 * 10**9
TABLE = pa.table(
    {
        "Trade ID": [1, 2, 2**40],
        "price": [1.0, 2.5, None],
        "cost": pa.array([Decimal("1.20"), Decimal("-0.05"), None], pa.decimal128(9, 2)),
        "quote": [{"bid": {"size": 5}, "tag": b"\x00\xff"}, {"bid": None, "tag": None}, None],
        "fills": [[1, None], [], None],
        "legs": [[{"size": 1}], [], None],
        "blobs": [[b"\x01"], [], None],
        "limits": pa.array([[("day", 5)], [], None], pa.map_(pa.string(), pa.int32())),
        "local": pa.array([NOON, NOON + 1, None], pa.timestamp("ns")),
        "zoned": pa.array([NOON // 10**6, -1, None], pa.timestamp("ms", "Asia/Tokyo")),
    }
)
# A column, and its values.
TAKEN = [
    ({"trade_id": "long"}, [1, 2, 2**40]),
    ({"size": at("quote.bid.size", "int")}, [5, None, None]),
    ({"quote": "string"}, ['{"bid":{"size":5},"tag":"00ff"}', '{"bid":null,"tag":null}', None]),
    ({"fills": "list(short)"}, [[1, None], [], None]),
    ({"blobs": "string"}, ['["01"]', "[]", None]),
    ({"limits": "string"}, ['{"day":5}', "{}", None]),
    ({"cost": "decimal(12,3)"}, [Decimal("1.200"), Decimal("-0.050"), None]),
    ({"local": "timestamp"}, [NOON, NOON + 1, None]),
    ({"local": {"type": "timestamp", "timezone": "America/New_York"}}, [NOON + 4 * HOUR, NOON + 4 * HOUR + 1, None]),
    ({"zoned": {"type": "timestamp", "timezone": "America/New_York"}}, [NOON, -(10**6), None]),
    ({"zoned": "long"}, [NOON // 10**6, -1, None]),
    ({"absent": {"type": "long", "optional": True}}, [None] * 3),
]
# A column, and words of its refusal.
REFUSED = [
    ({"trade_id": "int"}, ["row 3", "`trade_id`", str(2**40)]),
    ({"price": "long"}, ["row 2", "`price`", "2.5"]),
    ({"cost": "decimal(9,1)"}, ["row 2", "`cost`", "-0.05"]),
    ({"local": "datetime"}, ["row 2", "`local`"]),
    ({"size": at("legs.size", "long")}, ["`legs`", "a list or a map"]),
    ({"day": at("limits.day", "long")}, ["`limits`", "a list or a map"]),
    ({"blobs": "list(binary)"}, ["`blobs`", "list of binary"]),
    ({"absent": "long"}, ["no column `absent`"]),
]


@pytest.fixture(params=["parquet", "arrow"])
def load(request, weir):
    """Makes a load of a table, which is written in groups or batches of two rows."""

    def make(table, types, name="a"):
        if request.param == "parquet":
            return Load(write(weir, f"{name}.parquet", as_parquet(table, row_group_size=2)), [PARQUET], types)
        return Load(write(weir, f"{name}.arrow", as_arrow(table, 2)), [ARROW], types)

    return make


def test_values_are_exact_or_refused(weir, load, subtests):
    loads = run(weir, *(load(TABLE, types) for types, _ in TAKEN + REFUSED))
    for done, (types, values) in zip(loads, TAKEN, strict=False):
        with subtests.test(str(types)):
            done.gave([(value,) for value in values])
    for done, (types, words) in zip(loads[len(TAKEN) :], REFUSED, strict=True):
        with subtests.test(str(types)):
            done.refused(*words)


def test_a_rejected_row_keeps_its_number_and_its_values(weir, load):
    table = pa.table({"id": [1, 2, 3, 2**40, 5]})
    (done,) = run(weir, load(table, {"id": "int"}), onBadRecord="reject")
    done.gave([(1,), (2,), (3,), (5,)])
    (bad,) = weir.query("SELECT * FROM _rejected")
    assert (bad["line"], bad["column"], json.loads(bad["raw"])) == (4, "id", {"id": 2**40})


def test_each_file_is_bound_afresh(weir, load):
    both = load(pa.table({"a": [1], "b": [2]}), {"a": "long", "b": "long"}, "x1")
    load(pa.table({"extra": ["?"], "B": pa.array([4], pa.int8()), "A": ["3"]}), {}, "x2")
    both.path = weir.folder / "x*"
    run(weir, both)[0].gave([(1, 2), (3, 4)])


def test_the_first_and_last_nanoseconds_can_be_queried_or_are_rejected(weir, load):
    table = pa.table({"time": pa.array([-(2**63), 0, 2**63 - 1], pa.timestamp("ns", "UTC"))})
    (done,) = run(weir, load(table, {"time": "timestamp"}), onBadRecord="reject")
    text = {-(2**63): "1677-09-21T00:12:43.145224192Z", 0: "1970-01-01T00:00:00Z"}
    text[2**63 - 1] = "2262-04-11T23:47:16.854775807Z"
    assert weir.column(f"SELECT time FROM {done.name} ORDER BY time") == [text[it] for (it,) in sorted(done.rows)]
    assert len(done.rows) + len(weir.query("SELECT line FROM _rejected")) == 3


def test_int96_keeps_its_nanoseconds_but_not_within_another_column(weir):
    def load(name, times, types):
        content = as_parquet(pa.table(times), use_deprecated_int96_timestamps=True, store_schema=False)
        return Load(write(weir, name, content), [], types)

    nanos = pa.array([NOON + 1, -1, None], pa.timestamp("ns"))
    both = {"time": nanos, "inner": pa.StructArray.from_arrays([nanos], ["time"])}
    years = [-62_135_596_800 * 10**6, 253_402_300_799_999_999]
    fine, far, nested = run(
        weir,
        load("fine.parquet", both, {"time": "timestamp"}),
        load("far.parquet", {"time": pa.array(years, pa.timestamp("us"))}, {"time": "datetime"}),
        load("nested.parquet", both, {"time": at("inner.time", "timestamp")}),
    )
    fine.gave([(NOON + 1,), (-1,), (None,)])
    far.gave([(micros * 1000,) for micros in years])
    nested.refused("INT96", "`inner`")


def test_int96_beside_a_far_time_is_not_rounded(weir):
    table = pa.table({"time": pa.array([NOON + 1, NOON + 2], pa.timestamp("ns"))})
    options = {"compression": "none", "use_dictionary": False, "store_schema": False}
    content = as_parquet(table, use_deprecated_int96_timestamps=True, **options)
    # INT96 is the nanoseconds of a day, then a Julian day. The second moves to 9999-12-31.
    second = (12 * HOUR + 2).to_bytes(8, "little")
    start = content.index(second) + 8
    path = write(weir, "a.parquet", content[:start] + (5_373_484).to_bytes(4, "little") + content[start + 4 :])
    run(weir, Load(path, [], {"time": "timestamp"}), onBadRecord="reject")[0].gave([(NOON + 1,)])


def test_every_parquet_codec(weir):
    table = pa.table({"id": range(1000)})
    files = {
        f"{codec}-{version}.parquet": as_parquet(table, compression=codec, data_page_version=version)
        for codec in ("none", "snappy", "gzip", "brotli", "lz4", "zstd")
        for version in ("1.0", "2.0")
    }
    for done in run(weir, *(Load(write(weir, *file), [], {"id": "long"}) for file in files.items())):
        done.gave([(number,) for number in range(1000)])


def test_an_arrow_dictionary_may_grow_or_be_replaced(weir):
    words = [["a", "b"], ["a", "b", "c"], ["z"]]
    table = pa.Table.from_batches(pa.record_batch({"word": pa.array(some).dictionary_encode()}) for some in words)
    path = write(weir, "a.arrows", as_arrow(table, emit_dictionary_deltas=True))
    run(weir, Load(path, [ARROW], {"word": "symbol"}))[0].gave([(word,) for some in words for word in some])
