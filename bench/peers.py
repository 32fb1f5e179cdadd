"""DuckDB and Polars loading files into typed Snappy Parquet, and tshark listing the fields of packets as text.

They get the easier job: no partitions, no table log, no fsync, any row order, and their start-up is not timed.
The exceptions are tshark, which is a command, and the functions that start with `partition` or `start`.
"""

import os
import subprocess
import sys
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import reduce
from pathlib import Path
from typing import Any

import duckdb
import polars as pl
from datasets import Dataset, Format
from polars.testing import assert_frame_equal

DUCKDB_TYPES = {
    "timestamp": "TIMESTAMP_NS",
    "symbol": "VARCHAR",
    "string": "VARCHAR",
    "float": "DOUBLE",
    "long": "BIGINT",
    "int": "INTEGER",
    "boolean": "BOOLEAN",
    "date": "DATE",
}
DUCKDB_READERS = {
    "csv": ("read_csv", "header=true, quote='\"', escape='\"'"),
    "jsonl": ("read_json", "format='newline_delimited'"),
}
DUCKDB_READERS["csv.gz"] = DUCKDB_READERS["csv"]
TSHARK_FIELDS = (
    "frame.time_epoch ip.src ip.dst ip.ttl ip.proto udp.srcport tcp.srcport udp.dstport tcp.dstport frame.len"
)
# It need not follow TCP's streams to give those.
TSHARK_SETTINGS = ("tcp.desegment_tcp_streams:FALSE", "tcp.analyze_sequence_numbers:FALSE")
POLARS_TYPES: dict[str, type[pl.DataType]] = {
    "timestamp": pl.String,
    "symbol": pl.String,
    "string": pl.String,
    "float": pl.Float64,
    "long": pl.Int64,
    "int": pl.Int32,
    "boolean": pl.Boolean,
    "date": pl.Date,
}

# A table's `time` has microseconds, and another column has the rest.
WEIR_NANOSECONDS = "epoch_us(time) * 1000 + time__ns"

DUCKDB = duckdb.connect(config={"autoinstall_known_extensions": False, "preserve_insertion_order": False})
DUCKDB.execute("SET enable_progress_bar = false")
# With fewer than there are days, it closes files and starts new ones.
DUCKDB.execute("SET partitioned_write_max_open_files = 500")


def parquet(files: Iterable[Path]) -> str:
    return f"read_parquet({[str(file) for file in files]})"


def scan(dataset: Dataset, form: Format, source: Path) -> str:
    """What DuckDB reads a folder's files with."""
    if form == "parquet":
        return f"read_parquet('{source}/*.parquet')"

    def type_of(branch: Mapping[str, Any] | str) -> str:
        if isinstance(branch, str):
            return DUCKDB_TYPES[dataset.columns[branch]]
        return f"STRUCT({', '.join(f'{key} {type_of(inner)}' for key, inner in branch.items())})"

    is_nested = form == "jsonl" and dataset.paths
    tree = dataset.tree() if is_nested else {name: name for name in dataset.columns}
    columns = {key: type_of(branch) for key, branch in tree.items()}
    reader, options = DUCKDB_READERS[form]
    rows = f"{reader}('{source}/*.{form}', {options}, auto_detect=false, columns={columns})"
    picked = ", ".join(f'r.{dataset.paths.get(name, name)} AS "{name}"' for name in dataset.columns)
    return f"(SELECT {picked} FROM {rows} AS r)" if is_nested else rows


def copying(query: str, out: Path) -> str:
    return f"COPY ({query}) TO '{out}/t.parquet' (FORMAT parquet, COMPRESSION snappy)"


def save_with_duckdb(query: str, out: Path) -> None:
    DUCKDB.execute(copying(query, out))


def load_with_duckdb(dataset: Dataset, form: Format, source: Path, out: Path) -> None:
    save_with_duckdb(f"FROM {scan(dataset, form, source)}", out)


def partition_with_duckdb(dataset: Dataset, form: Format, source: Path, out: Path) -> None:
    rows = f"SELECT *, time::DATE AS day FROM {scan(dataset, form, source)}"
    DUCKDB.execute(f"COPY ({rows}) TO '{out}/t' (FORMAT parquet, COMPRESSION snappy, PARTITION_BY (day))")


def start_duckdb(dataset: Dataset, form: Format, source: Path, out: Path) -> None:
    start_duckdb_on(copying(f"FROM {scan(dataset, form, source)}", out))


def start_duckdb_on(statements: str) -> None:
    run_python("import duckdb, sys; duckdb.execute(sys.argv[1])", statements)


def run_python(code: str, *arguments: str, given: bytes = b"") -> bytes:
    return subprocess.check_output([sys.executable, "-c", code, *arguments], input=given)


def scan_with_polars(dataset: Dataset, form: Format, source: Path | str, **options: Any) -> pl.LazyFrame:
    paths = f"{source}/*.{form}"
    if form == "parquet":
        return pl.scan_parquet(paths, **options)

    def type_of(branch: Mapping[str, Any] | str) -> pl.DataType:
        if isinstance(branch, str):
            return POLARS_TYPES[dataset.columns[branch]]()
        return pl.Struct({key: type_of(inner) for key, inner in branch.items()})

    def picked(name: str) -> pl.Expr:
        key, *inner = dataset.paths.get(name, name).split(".")
        return reduce(lambda parent, key: parent.struct.field(key), inner, pl.col(key)).alias(name)

    if form == "csv":
        frame = pl.scan_csv(paths, schema={name: type_of(name) for name in dataset.columns}, **options)
    else:
        schema = {key: type_of(branch) for key, branch in dataset.tree().items()}
        frame = pl.scan_ndjson(paths, schema=schema, **options).select(map(picked, dataset.columns))
    # An explicit format is up to ten times faster than a Datetime column in the schema.
    return frame.with_columns(pl.col("time").str.to_datetime(dataset.time_format, time_unit="ns", cache=False))


def save_with_polars(rows: pl.LazyFrame, out: Path | str, **options: Any) -> None:
    rows.sink_parquet(f"{out}/t.parquet", compression="snappy", maintain_order=False, **options)


def load_with_polars(dataset: Dataset, form: Format, source: Path, out: Path) -> None:
    save_with_polars(scan_with_polars(dataset, form, source), out)


def partition_with_polars(dataset: Dataset, form: Format, source: Path, out: Path) -> None:
    days = pl.PartitionBy(out, key={"day": pl.col("time").dt.date()}, include_key=False)
    scan_with_polars(dataset, form, source).sink_parquet(days, compression="snappy", maintain_order=False, mkdir=True)


def start_polars(dataset: Dataset, form: Format, source: Path, out: Path) -> None:
    plan = scan_with_polars(dataset, form, source).sink_parquet(out / "t.parquet", compression="snappy", lazy=True)
    code = "import polars, sys; polars.LazyFrame.deserialize(sys.stdin.buffer).collect()"
    run_python(code, given=plan.serialize())


def list_with_tshark(_: Dataset, form: Format, source: Path, out: Path) -> None:
    """tshark has one thread, so each core runs one."""
    options = [*(f"-e{field}" for field in TSHARK_FIELDS.split()), *(f"-o{setting}" for setting in TSHARK_SETTINGS)]

    def list_file(file: Path) -> None:
        with (out / f"{file.stem}.tsv").open("w") as listing:
            arguments = ["tshark", "-n", "-r", str(file), "-T", "fields", *options]
            subprocess.run(arguments, check=True, stdout=listing, stderr=subprocess.DEVNULL)

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        list(pool.map(list_file, source.glob(f"*.{form}")))


def type_listings(out: Path) -> None:
    """Turns tshark's text into Parquet, so that it can be compared. This is not timed."""
    names = [field.replace(".", "_") for field in TSHARK_FIELDS.split()]
    rows = f"""
        SELECT make_timestamp_ns(replace(frame_time_epoch, '.', '')::BIGINT) AS time, ip_src AS srcIp, ip_dst AS dstIp,
            ip_ttl::INT AS ttl, CASE ip_proto WHEN '6' THEN 'TCP' WHEN '17' THEN 'UDP' END AS protocol,
            coalesce(udp_srcport, tcp_srcport)::INT AS srcPort, coalesce(udp_dstport, tcp_dstport)::INT AS dstPort,
            frame_len::INT AS length
        FROM read_csv('{out}/*.tsv', delim='\t', header=false, all_varchar=true, names={names})
    """
    DUCKDB.execute(f"COPY ({rows}) TO '{out}/t.parquet'")


def fingerprint(dataset: Dataset, files: list[Path], nanoseconds: str = "epoch_ns(time)") -> tuple[int, int]:
    """The count of the rows in some Parquet files, and the sum of a hash of each."""
    values = ", ".join([nanoseconds, *(f'"{name}"' for name in dataset.columns if name != "time")])
    query = f"SELECT count(*), sum(hash({values})) FROM read_parquet(?)"
    ((count, total),) = DUCKDB.execute(query, [[str(file) for file in files]]).fetchall()
    return count, total


def in_order(columns: Mapping[str, str], rows: str) -> pl.DataFrame:
    """Some columns of what can follow a `FROM`, sorted, with times as microseconds."""
    values = (
        f'epoch_us("{name}") AS "{name}"' if kind == "timestamp" else f'"{name}"' for name, kind in columns.items()
    )
    return pl.DataFrame(DUCKDB.sql(f"SELECT {', '.join(values)} FROM {rows} ORDER BY ALL").to_arrow_table())


def assert_close(whose: str, found: pl.DataFrame, expected: pl.DataFrame) -> None:
    """Floats may differ by their rounding."""
    assert len(expected), "there is nothing to compare"
    try:
        assert_frame_equal(found, expected, check_dtypes=False, rel_tol=1e-10, abs_tol=0)
    except AssertionError as difference:
        raise AssertionError(f"{whose} has a wrong result") from difference
