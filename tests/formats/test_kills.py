"""`kill -9` in the middle of one file, and files that change. WEIR_SEED picks other moments."""

import io
import json
import os
import re
import time
from functools import cache
from random import Random

import pyarrow as pa
import pytest
from boto3.s3.transfer import TransferConfig
from formats.loads import SEED, declare, run, write
from formats.samples import FORMATS, as_parquet, as_table, notes
from harness.minio import eventually
from servers.stores import Bucket

KILLS = 3
# Enough rows that the kills are over well before the file is.
ROWS = dict.fromkeys(["csv.gz", "parquet", "arrows", "pcap", "pcapng"], 300_000) | {"large.parquet": 1_000_000}


@cache
def expected(count):
    return as_table(notes(range(count)))


@cache
def content(kind):
    if kind != "large.parquet":
        return FORMATS[kind].content(notes(range(ROWS[kind])), batch=200)
    # One row group, which a column that nothing takes makes too large to be held whole.
    filler = pa.repeat(pa.scalar(bytes(40)), ROWS[kind])
    return as_parquet(expected(ROWS[kind]).append_column("filler", filler), compression="none", use_dictionary=False)


class Source:
    """One input file, in the same store as its table and its unit's log."""

    def __init__(self, weir, store, kind):
        self.weir, self.store, self.name = weir, store, f"a.{kind}"
        self.is_remote = isinstance(store, Bucket)
        path = f"s3://{store.name}/{self.name}" if self.is_remote else weir.folder / self.name
        options = store.access if self.is_remote else {}
        self.load = FORMATS[kind.removeprefix("large.")].load(path, direct=False, chunkSize="8Ki", **options)
        declare(weir, [self.load], store.spec, checkpointInterval="10ms")

    def put(self, content):
        if self.is_remote:
            self.store.s3.put_object(Bucket=self.store.name, Key=self.name, Body=content)
        else:
            write(self.weir, self.name, content)

    def touch(self, content):
        """In a bucket, an upload in parts gives the same bytes another ETag."""
        if self.is_remote:
            in_parts = TransferConfig(multipart_threshold=1)
            self.store.s3.upload_fileobj(io.BytesIO(content), self.store.name, self.name, Config=in_parts)
        else:
            os.utime(self.load.path, (time.time() - 60,) * 2)

    def checkpoint(self):
        """The line, row or packet at which the unit's log says to go on, or 0 if it is not within a file."""
        log = f"units/default/p0/{self.load.name}/log"
        names = [name for name in self.store.names(log) if re.fullmatch(r"\d+\.json", name)]
        position = names and json.loads(self.store.read(f"{log}/{max(names)}"))["data"]["state"]["position"]
        return max(map(int, re.findall(r'"line": (\d+)', json.dumps(position))), default=0)

    def kill_after(self, line, delay):
        """Kills a server soon after its first checkpoint past a line, and returns the last checkpoint."""
        server = self.weir.serve()
        eventually(lambda: self.checkpoint() > line, 30, interval=0.002)
        time.sleep(delay)
        server.kill()
        assert server.process.returncode == -9 and not re.search("Failed|panicked", server.output()), server.output()
        return self.checkpoint()


@pytest.mark.parametrize("kind", ROWS)
def test_every_row_is_there_exactly_once(weir, store, kind):
    source, random, lines = Source(weir, store, kind), Random(f"{SEED} {kind}"), [2]
    source.put(content(kind))

    for turn in range(KILLS):
        lines.append(source.kill_after(lines[-1], random.random() * 0.02))
        assert lines[-2] < lines[-1] < ROWS[kind], f"the checkpoints were at {lines}"
        if turn == 0:
            source.touch(content(kind))
    weir.run()

    print(f"the checkpoints were at {lines}")
    table, rows = store.delta(source.load.name).to_pyarrow_table(engine="datafusion"), expected(ROWS[kind])
    assert table.cast(rows.schema).sort_by("id").equals(rows)


@pytest.mark.parametrize("kind", ["csv.gz", "parquet", "arrows", "pcap"])
def test_a_change_before_the_checkpoint_stops_the_unit(weir, store, kind):
    source, original = Source(weir, store, kind), content(kind)
    source.put(original)
    assert 2 < source.kill_after(2, 0) < ROWS[kind]

    source.put(original[:1000] + bytes([original[1000] ^ 1]) + original[1001:])

    assert f"{source.name} are in a checkpoint, and the file has changed" in weir.run(status=1).stderr


def test_after_a_file_is_read_a_touch_is_no_change_but_any_other_byte_is(weir):
    few = notes(range(300))
    contents = {name: form.content(few) for name, form in FORMATS.items()}
    # The last bytes of Parquet and of an Arrow file hold no rows.
    cases = [(name, place) for name in FORMATS for place in (len(contents[name]) // 2, len(contents[name]) - 1)]
    loads = [FORMATS[name].load(write(weir, f"{place}.{name}", contents[name])) for name, place in cases]
    run(weir, *loads)

    for load in loads:
        os.utime(load.path, (time.time() - 60,) * 2)
    for load in run(weir, *loads):
        load.gave(few)

    for load, (name, place) in zip(loads, cases, strict=True):
        changed = bytearray(contents[name])
        changed[place] ^= 1
        load.path.write_bytes(changed)
    for load in run(weir, *loads):
        assert f"{load.path.name} has changed" in load.failure
        assert sorted(load.rows) == few
