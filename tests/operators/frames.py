"""One pandas frame through many branches of one pipeline, each into a table of its own."""

import pyarrow as pa
import pyarrow.parquet as pq
from connectors.pushed import chain, into
from deltalake import DeltaTable
from harness.weir import DATABASE, database, pipeline, table

TYPES = {"f": "float", "i": "long", "b": "boolean", "M": "timestamp", "O": "symbol"}


def columns(types):
    return table("", types)["columns"]


def declare(weir, frame, branches):
    """`branches` has, by name, the types of the columns to keep and then the nodes. Rows are numbered in `n`."""
    frame = frame.assign(n=range(len(frame)))
    # In a column of floats, NaN is written as null.
    pq.write_table(pa.Table.from_pandas(frame), weir.folder / "in.parquet", row_group_size=700)
    types = {name: TYPES[kind.kind] for name, kind in frame.dtypes.items()}
    units = [chain("in", {"readFiles": {"paths": ["in.parquet"]}}, {"decodeParquet": {"columns": columns(types)}})]
    for name, (_, first, *rest) in branches.items():
        units.append(chain(name.replace("_", "-"), {"inputs": ["in-1"], **first}, *rest, into(name, directWrite=True)))
    weir.declare(database(*(table(name, kept) for name, (kept, *_) in branches.items())), pipeline(*units))


def stored(weir, name):
    files = DeltaTable(weir.data / "databases" / DATABASE / name).file_uris()
    frame = pa.concat_tables(pq.ParquetFile(path).read() for path in files).to_pandas()
    return frame.sort_values("n", ignore_index=True) if "n" in frame else frame


def run(weir, frame, branches):
    declare(weir, frame, branches)
    weir.run()
    return {name: stored(weir, name) for name in branches}


def floats(*names):
    return {"n": "long"} | dict.fromkeys(names, "float")
