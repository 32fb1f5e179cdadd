"""Every file of parquet-testing, arrow-testing and pcapng-test-generator, against pyarrow and tshark."""

import csv
import json
import re
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from formats.loads import ARROW, NANOS, PARQUET, PCAP, Load, at, run, write
from formats.samples import as_arrow
from pyarrow import types

from formats import packets

SIMPLE = {
    "null": "long",
    "bool": "boolean",
    "int8": "short",
    "uint8": "short",
    "int16": "short",
    "uint16": "int",
    "int32": "int",
    "uint32": "long",
    "int64": "long",
    "uint64": "decimal(20,0)",
    "halffloat": "real",
    "float": "real",
    "double": "float",
    "date32[day]": "date",
    "time32[s]": "second",
    "time32[ms]": "time",
    "time64[us]": "timespan",
    "time64[ns]": "timespan",
    "duration[ns]": "timespan",
    "extension<arrow.uuid>": "guid",
}
LISTS = (pa.ListType, pa.LargeListType, pa.ListViewType, pa.LargeListViewType, pa.FixedSizeListType)


def unpacked(kind):
    return kind.value_type if types.is_dictionary(kind) or types.is_run_end_encoded(kind) else kind


def nearest(kind):
    """Weir's type for one of Arrow's, "json" for a `string` that holds JSON, or None if there is none."""
    kind = unpacked(kind)
    if types.is_union(kind) or types.is_interval(kind) or "interval" in str(kind):
        return None
    if isinstance(kind, LISTS) and not types.is_map(kind) and not types.is_nested(unpacked(kind.value_type)):
        return f"list({nearest(kind.value_type)})"
    if types.is_nested(kind):
        return "json"
    if types.is_decimal(kind):
        return f"decimal({kind.precision},{kind.scale})" if kind.precision <= 38 else "string"
    if types.is_timestamp(kind) or types.is_date64(kind):
        return "timestamp" if getattr(kind, "unit", "ms") == "ns" else "datetime"
    # The corpus's coarser durations are far past a timespan's 292 years.
    if types.is_duration(kind) and kind.unit != "ns":
        return "long"
    return SIMPLE.get(str(kind)) or ("binary" if "binary" in str(kind) else "string")


def expected(scalar, in_json=False):
    """What a table should hold for a value. Within JSON, an object is a tuple of pairs, since keys may repeat."""
    kind = scalar.type
    if not scalar.is_valid:
        return None
    if unpacked(kind) != kind:
        return expected(scalar.value, in_json)
    if types.is_map(kind):
        return tuple((str(expected(entry[0], True)), expected(entry[1], True)) for entry in scalar.values)
    if types.is_struct(kind):
        return tuple((field.name, expected(scalar[place], True)) for place, field in enumerate(kind))
    if isinstance(kind, LISTS):
        return [expected(item, in_json) for item in scalar.values]
    if types.is_timestamp(kind) and in_json:
        # The corpus has whole seconds, some in years of five digits, which ISO 8601 gives a sign.
        return re.sub(r"^(?=\d{5})", "+", f"{np.datetime64(scalar.value, kind.unit).astype('datetime64[s]')}Z")
    if types.is_timestamp(kind) or types.is_time64(kind):
        return scalar.value * NANOS[kind.unit]
    if types.is_temporal(kind):
        return scalar.value * (NANOS["ms"] if types.is_date64(kind) else 1)
    value = scalar.as_py()
    if in_json:
        return value.hex() if isinstance(value, bytes) else value
    if types.is_decimal(kind) and kind.precision > 38:
        return f"{value:f}"
    return {"guid": str, "decimal(20,0)": Decimal}.get(nearest(kind), lambda same: same)(value)


class Case:
    """A file, and the columns of it that Weir can hold."""

    def __init__(self, path, decoders, table):
        kinds = {place: nearest(field.type) for place, field in enumerate(table.schema)}
        self.kinds = {place: kind for place, kind in kinds.items() if kind}
        columns = {
            f"c{place}": at(table.field(place).name, kind.replace("json", "string"))
            for place, kind in self.kinds.items()
        }
        self.load = Load(path, decoders, columns)
        values = [[expected(it, kind == "json") for it in table[place]] for place, kind in self.kinds.items()]
        self.rows = list(zip(*values, strict=True))

    def check(self):
        def parsed(value, kind):
            return json.loads(value, object_pairs_hook=tuple) if kind == "json" and value is not None else value

        self.load.rows = [tuple(map(parsed, row, self.kinds.values())) for row in self.load.rows]
        self.load.gave(self.rows)


def check(weir, subtests, cases):
    run(weir, *(case.load for case in cases))
    for case in cases:
        with subtests.test(f"{case.load.path.parent.name}/{case.load.path.name}"):
            case.check()


def streams(corpora):
    paths = sorted(corpora.glob("arrow-testing/*/*.stream"))
    assert len(paths) == 48
    return {path: pa.ipc.open_stream(path).read_all() for path in paths}


def readable_streams(corpora):
    """The others have tests of their own."""
    return {
        path: table
        for path, table in streams(corpora).items()
        if "bigendian" not in path.parent.name
        and "duplicate_fieldnames" not in path.name
        and not path.match("0.14.1/generated_decimal.stream")
        and any(nearest(field.type) for field in table.schema)
    }


def test_parquet_files_give_what_pyarrow_reads(weir, corpora, subtests):
    paths = sorted(corpora.glob("parquet-testing/*.parquet"))
    assert len(paths) == 38
    # pyarrow lets this file's times wrap around.
    paths.remove(corpora / "parquet-testing/int96_from_spark.parquet")
    check(weir, subtests, [Case(path, [PARQUET], pq.read_table(path)) for path in paths])


def test_parquet_files_give_their_expected_csv(weir, corpora):
    def case(listing):
        path = listing.with_name(listing.name.replace("_expect.csv", ".parquet"))
        with listing.open(newline="") as file:
            header, *rows = csv.reader(file)
        load = Load(path, [], {f"c{place}": "string" for place in range(len(header))}, {"asList": True})
        return load, [tuple(value or None for value in row) for row in rows]

    cases = [case(listing) for listing in corpora.glob("parquet-testing/*_expect.csv")]
    assert len(cases) == 3
    run(weir, *(load for load, _ in cases))
    for load, rows in cases:
        load.gave(rows)


def test_int96_is_exact_or_a_bad_record(weir, corpora):
    path = corpora / "parquet-testing/int96_from_spark.parquet"
    micros = json.loads(f"[{path.with_name('SOURCE.txt').read_text().splitlines()[-1]}]")
    nanos = [(value and value * 1000,) for value in micros]
    wide, narrow = run(
        weir, Load(path, [], {"a": "datetime"}), Load(path, [], {"a": "timestamp"}), onBadRecord="reject"
    )

    # The third is in the year 9999, and the sixth in 290000.
    wide.gave(nanos[:5])
    narrow.gave(nanos[:2] + nanos[3:5])
    assert weir.column("SELECT line FROM _rejected ORDER BY line") == [3, 6, 6]


def test_arrow_streams_give_what_pyarrow_reads(weir, corpora, subtests):
    check(weir, subtests, [Case(path, [ARROW], table) for path, table in readable_streams(corpora).items()])


def test_the_same_as_arrow_files(weir, corpora, subtests):
    cases = []
    for path, table in readable_streams(corpora).items():
        if path.parent.name == "cpp-21.0.0":
            copy = write(weir, f"{path.stem}.arrow", as_arrow(table, new=pa.ipc.new_file, compression="lz4"))
            cases.append(Case(copy, [ARROW], table))
    check(weir, subtests, cases)


def test_what_no_column_can_hold_is_refused_by_name(weir, corpora):
    cases = []
    for path, table in streams(corpora).items():
        if "bigendian" in path.parent.name:
            cases.append((Load(path, [ARROW], {table.field(0).name: "string"}), ["big-endian"]))
        for field in table.schema:
            if not nearest(field.type):
                kind = "Union" if types.is_union(field.type) else "Interval"
                cases.append((Load(path, [ARROW], {field.name: "string"}), [f"`{field.name}`", kind]))
    assert len(cases) == 11
    run(weir, *(load for load, _ in cases))
    for load, words in cases:
        load.refused(*words)


def test_decimals_past_their_own_precision_need_a_wider_column(weir, corpora):
    path = corpora / "arrow-testing/0.14.1/generated_decimal.stream"
    stated, wider = run(weir, *(Load(path, [ARROW], {"f0": f"decimal({digits},2)"}) for digits in (3, 9)))
    stated.refused("row 1", "`-116.97`")
    wider.gave([(value,) for value in pa.ipc.open_stream(path).read_all()["f0"].to_pylist()])


def test_columns_of_one_name_are_taken_only_by_position(weir, corpora):
    path = corpora / "arrow-testing/cpp-21.0.0/generated_duplicate_fieldnames.stream"
    case = Case(path, [{"decodeArrow": {"asList": True}}], pa.ipc.open_stream(path).read_all())
    case.load.types = {"a": "short", "b": "int", "c": "string"}
    _, by_name = run(weir, case.load, Load(path, [ARROW], {"ints": "int"}))
    case.check()
    by_name.refused("`ints`")


def test_captures_give_what_tshark_reads(weir, corpora, subtests):
    paths = sorted(corpora.glob("pcapng-test-generator/*/*/*.pcapng"))
    assert len(paths) == 48
    # Captures can be joined end to end, which saves starting tshark for each.
    joined = write(weir, "all.pcapng", b"".join(path.read_bytes() for path in paths))
    rows = packets.tshark(joined)

    whole, *loads = run(weir, *(Load(path, [PCAP], packets.COLUMNS) for path in [joined, *paths]))

    whole.gave(rows)
    for load in loads:
        count = sum(map(int, re.findall(r"[ES]PB: (\d+)", load.path.with_suffix(".txt").read_text())))
        own, rows = rows[:count], rows[count:]
        with subtests.test(str(load.path.relative_to(corpora))):
            load.gave(own)
    assert rows == []
