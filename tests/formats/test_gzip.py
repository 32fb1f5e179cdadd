"""`decodeGzip` before each decoder."""

import gzip
import io
from itertools import pairwise
from random import Random

import pytest
from formats.loads import CSV, GZIP, PARQUET, SEED, Load, ordered, run, write
from formats.samples import FORMATS, NOTES, as_csv, notes, zipped

ZIPPED = [name for name in FORMATS if name.endswith(".gz")]


@pytest.mark.parametrize("name", ZIPPED)
def test_every_member_is_read_at_any_chunk_size(weir, name):
    rows = notes(range(3000))
    whole = FORMATS[name].content(rows)
    plain = gzip.decompress(whole)
    # Members end anywhere within a record, and some are empty.
    edges = [0, 0, 1, *sorted(Random(SEED).sample(range(2, len(plain)), 20)), len(plain), len(plain)]
    members = b"".join(zipped(plain[start:end]) for start, end in pairwise(edges))
    paths = [write(weir, f"one.{name}", whole), write(weir, f"many.{name}", members)]

    loads = [FORMATS[name].load(path, chunkSize=size) for path in paths for size in ("1Ki", "4099", "1Mi")]

    for load in run(weir, *loads):
        load.gave(rows)


def test_headers_with_names_stored_blocks_and_empty_files(weir):
    rows, named = notes(range(100)), io.BytesIO()
    with gzip.GzipFile("inner.csv", "wb", 0, named) as file:
        file.write(as_csv(rows))
    contents = {"named.gz": named.getvalue(), "nothing.gz": b"", "empty.gz": zipped(b"")}
    full, *empty = run(weir, *(Load(write(weir, *file), [GZIP, CSV], NOTES) for file in contents.items()))
    full.gave(rows)
    for load in empty:
        load.gave([])


def test_what_is_refused(weir):
    rows = notes(range(100))
    plain, trailing, bad_value, parquet = run(
        weir,
        Load(write(weir, "plain.gz", as_csv(rows)), [GZIP, CSV], NOTES),
        Load(write(weir, "trailing.gz", zipped(as_csv(rows)) + b"100,and another row\n"), [GZIP, CSV], NOTES),
        Load(write(weir, "value.gz", zipped(as_csv(rows)) + zipped(b"4.5,x\n")), [GZIP, CSV], NOTES),
        Load(write(weir, "parquet.gz", zipped(FORMATS["parquet"].content(rows))), [GZIP, PARQUET], NOTES),
    )
    plain.refused("not a gzip file")
    trailing.refused("byte ")
    bad_value.refused("line 102", "`4.5`")
    parquet.refused("Parquet within gzip")


@pytest.mark.parametrize("name", ["csv.gz", "pcap.gz"])
def test_a_file_that_was_cut_off_is_resumed_once_it_is_complete(weir, name):
    rows = notes(range(120_000))
    content = FORMATS[name].content(rows)
    load = FORMATS[name].load(weir.folder / f"a.{name}", direct=False, chunkSize="1Ki")
    seen = 0
    for length in (len(content) // 2, len(content) - 4):
        load.path.write_bytes(content[:length])
        run(weir, load, checkpointInterval="10ms")
        assert load.path.name in load.failure and "cut short" in load.failure
        # Rows show only at a checkpoint, so one fell within the file.
        assert seen < len(load.rows) <= len(rows)
        seen = len(load.rows)
        assert ordered(load.rows) == ordered(rows[:seen])

    load.path.write_bytes(content)
    run(weir, load)[0].gave(rows)
