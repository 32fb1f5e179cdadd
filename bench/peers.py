"""DuckDB and Polars loading CSV into typed Snappy Parquet.

They get the easier job: no partitions, no table log, no fsync, any row order, and their start-up is not timed.
"""

from pathlib import Path

import duckdb
import polars as pl
from datasets import Dataset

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

DUCKDB = duckdb.connect(config={"autoinstall_known_extensions": False, "preserve_insertion_order": False})
DUCKDB.execute("SET enable_progress_bar = false")


def load_with_duckdb(dataset: Dataset, source: Path, out: Path) -> None:
    columns = {name: DUCKDB_TYPES[kind] for name, kind in dataset.columns.items()}
    rows = f"read_csv('{source}/*.csv', header=true, auto_detect=false, quote='\"', escape='\"', columns={columns})"
    DUCKDB.execute(f"COPY (FROM {rows}) TO '{out}/t.parquet' (FORMAT parquet, COMPRESSION snappy)")


def load_with_polars(dataset: Dataset, source: Path, out: Path) -> None:
    schema = {name: POLARS_TYPES[kind] for name, kind in dataset.columns.items()}
    # An explicit format is up to ten times faster than a Datetime column in the schema.
    time = pl.col("time").str.to_datetime(dataset.time_format, time_unit="ns", cache=False)
    frame = pl.scan_csv(f"{source}/*.csv", schema=schema).with_columns(time)
    frame.sink_parquet(out / "t.parquet", compression="snappy", maintain_order=False)


def fingerprint(dataset: Dataset, files: list[Path], nanoseconds: str = "epoch_ns(time)") -> object:
    """The count of the rows in some Parquet files, and the sum of a hash of each."""
    values = ", ".join([nanoseconds, *(f'"{name}"' for name in dataset.columns if name != "time")])
    query = f"SELECT count(*), sum(hash({values})) FROM read_parquet(?)"
    return DUCKDB.execute(query, [[str(file) for file in files]]).fetchone()
