"""DuckDB and Polars loading CSV or JSON Lines into typed Snappy Parquet.

They get the easier job: no partitions, no table log, no fsync, any row order, and their start-up is not timed.
"""

from pathlib import Path

import duckdb
import polars as pl
from datasets import Dataset, Format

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


def load_with_duckdb(dataset: Dataset, form: Format, source: Path, out: Path) -> None:
    columns = {name: DUCKDB_TYPES[kind] for name, kind in dataset.columns.items()}
    reader, options = DUCKDB_READERS[form]
    rows = f"{reader}('{source}/*.{form}', {options}, auto_detect=false, columns={columns})"
    DUCKDB.execute(f"COPY (FROM {rows}) TO '{out}/t.parquet' (FORMAT parquet, COMPRESSION snappy)")


def load_with_polars(dataset: Dataset, form: Format, source: Path, out: Path) -> None:
    schema = {name: POLARS_TYPES[kind] for name, kind in dataset.columns.items()}
    # An explicit format is up to ten times faster than a Datetime column in the schema.
    time = pl.col("time").str.to_datetime(dataset.time_format, time_unit="ns", cache=False)
    paths = f"{source}/*.{form}"
    frame = pl.scan_csv(paths, schema=schema) if form == "csv" else pl.scan_ndjson(paths, schema=schema)
    frame.with_columns(time).sink_parquet(out / "t.parquet", compression="snappy", maintain_order=False)


def fingerprint(dataset: Dataset, files: list[Path], nanoseconds: str = "epoch_ns(time)") -> tuple[int, int]:
    """The count of the rows in some Parquet files, and the sum of a hash of each."""
    values = ", ".join([nanoseconds, *(f'"{name}"' for name in dataset.columns if name != "time")])
    query = f"SELECT count(*), sum(hash({values})) FROM read_parquet(?)"
    ((count, total),) = DUCKDB.execute(query, [[str(file) for file in files]]).fetchall()
    return count, total
