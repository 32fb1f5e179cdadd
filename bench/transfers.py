"""The decoders, readers, encoders and writers that no other part times."""

import os
import shutil
import subprocess
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import NamedTuple

import peers
import polars as pl
import topics
import weir
from confluent_kafka import Producer
from connectors import database, query_manifest, with_password
from datasets import FEED_TRADES, Format
from harness import postgres
from loads import check
from report import Contender, after, emptied, peer_row, peer_table, race, timed, timing, wanted

REPEATS = 3
ROWS = 2_000_000
# Avro's writer and PostgreSQL keep only microseconds, and these times have no more.
TRADES = FEED_TRADES
PROTOBUF = topics.DECODERS["Protobuf"]["decodeProtobuf"]


class Result(NamedTuple):
    # Of "Weir" and of "peer".
    seconds: Mapping[str, float]
    peer: str
    target: float = 1


@dataclass(frozen=True)
class Job:
    work: Path
    scale: float
    title: str

    def files(self, form: Format = "parquet") -> Path:
        return TRADES.files(self.work, self.scale * ROWS / TRADES.rows, form)

    def out(self, name: str = "Weir") -> Path:
        return self.work / "out" / name

    def reading(self, reader: weir.Node, *decoders: weir.Node) -> Path:
        return weir.write_pipeline(TRADES, reader, decoders, weir.kept_folder(self.work, self.title), direct=True)

    def writing(self, *nodes: weir.Node) -> Path:
        reader = {"readParquet": {"paths": [str(self.files())], "columns": weir.typed(TRADES.columns)}}
        return weir.write_resources(weir.kept_folder(self.work, f"{self.title} out"), weir.chain("out", reader, *nodes))

    def loaded_by_duckdb(self, form: Format) -> Contender:
        return timing(partial(peers.load_with_duckdb, TRADES, form, self.files(form)))

    def loaded_from_arrow(self) -> Contender:
        return timing(partial(peers.save_with_polars, pl.scan_ipc(self.files("arrow") / "*.arrow")))

    def copied_to_arrow(self) -> Contender:
        return timing(lambda out: pl.scan_parquet(self.files()).sink_ipc(out / "t.arrow", maintain_order=False))

    def copy_with_duckdb(self, form: str, out: Path) -> None:
        peers.DUCKDB.execute(f"COPY (FROM {peers.scan(TRADES, 'parquet', self.files())}) TO '{out}/t.{form}'")

    def assert_holds_the_rows(self, found: tuple[int, int]) -> None:
        expected = peers.fingerprint(TRADES, list(self.files().iterdir()))
        assert found == expected, f"{self.title}: {found} is not {expected}"

    def assert_loads_back(self, reader: weir.Node, *decoders: weir.Node) -> None:
        data = emptied(self.out("back"))
        weir.command("run", weir.write_pipeline(TRADES, reader, decoders, data, direct=True), data)
        self.assert_holds_the_rows(weir.stored(TRADES, data))

    def assert_duckdb_reads(self, form: Format, folder: Path) -> None:
        peers.load_with_duckdb(TRADES, form, folder, back := emptied(self.out("back")))
        self.assert_holds_the_rows(peers.fingerprint(TRADES, [back / "t.parquet"]))


def files_in(folder: Path) -> weir.Node:
    return {"readFiles": {"paths": [f"{folder}/*.*"]}}


def to_files(folder: Path) -> weir.Node:
    return {"writeFiles": {"path": str(folder)}}


def read(job: Job, ours: Contender, peer: str, theirs: Contender) -> Result:
    seconds = race(job.work, REPEATS, {"Weir": ours, "peer": theirs})
    check(TRADES, job.work, "peer")
    return Result(seconds, peer)


def read_avro(job: Job) -> Result:
    source = job.files("avro")

    def with_polars(out: Path) -> None:
        # Its reader has one thread.
        with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
            peers.save_with_polars(pl.concat(pool.map(pl.read_avro, source.iterdir())).lazy(), out)

    return read(job, weir.running(job.reading(files_in(source), {"decodeAvro": {}})), "Polars", timing(with_polars))


def read_arrow(job: Job) -> Result:
    ours = weir.running(job.reading(files_in(job.files("arrow")), {"decodeArrow": {}}))
    return read(job, ours, "Polars", job.loaded_from_arrow())


def read_protobuf(job: Job) -> Result:
    source = emptied(job.out("in"))
    weir.command("run", job.writing({"encodeProtobuf": PROTOBUF}, to_files(source)), emptied(job.out()))
    manifest = job.reading(files_in(source), {"decodeProtobuf": {**PROTOBUF, "delimited": True}})
    return read(job, weir.running(manifest), "DuckDB, from CSV", job.loaded_by_duckdb("csv"))


def read_database(job: Job) -> Result:
    """Each turn starts from a folder that has the table."""
    first = weir.write_manifest(TRADES, job.files(), emptied(job.out("in")), form="parquet")
    weir.command("run", first, first.parent)
    reader = {"readDatabase": {"database": "bench", "sql": "SELECT * FROM t"}}
    resources = (
        weir.database(TRADES.columns, TRADES.sort_by),
        weir.chain("out", reader, to_files(job.out() / "files")),
    )
    copy = weir.running(weir.write_resources(weir.kept_folder(job.work, job.title), *resources))

    def ours(out: Path) -> float:
        shutil.copytree(first.parent, out, copy_function=os.link, dirs_exist_ok=True)
        return copy(out)

    theirs = timing(partial(peers.save_with_duckdb, f"FROM {peers.parquet(weir.published_files(first.parent))}"))
    seconds = race(job.work, REPEATS, {"Weir": ours, "peer": theirs})
    job.assert_duckdb_reads("parquet", job.out() / "files")
    return Result(seconds, "DuckDB")


@contextmanager
def web(file: Path) -> Iterator[str]:
    """The URL of a server that answers a GET with a file, and adds to that file what is posted."""

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def answer(self, length: int) -> None:
            self.send_response_only(200)
            self.send_header("Content-Length", str(length))
            self.end_headers()

        def do_GET(self) -> None:
            self.answer(file.stat().st_size)
            with file.open("rb") as body:
                self.connection.sendfile(body)

        def do_POST(self) -> None:
            left = int(self.headers["Content-Length"])
            with file.open("ab") as kept:
                while piece := self.rfile.read(min(left, 1 << 20)):
                    left -= kept.write(piece)
            self.answer(0)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/t"
        finally:
            server.shutdown()


def read_http(job: Job) -> Result:
    source = emptied(job.out("in"))
    job.copy_with_duckdb("csv", source)
    with web(source / "t.csv") as url:

        def theirs(out: Path) -> None:
            subprocess.run(["curl", "-sSf", "-o", out / "t.csv", url], check=True)
            peers.load_with_duckdb(TRADES, "csv", out, out)

        manifest = job.reading({"readHttp": {"url": url}}, {"decodeCsv": {}})
        return read(job, weir.running(manifest), "`curl`, then DuckDB", timing(theirs))


def write_files(form: Format, encoders: list[weir.Node], job: Job) -> Result:
    ours = weir.running(job.writing(*encoders, to_files(job.out() / "files")))
    seconds = race(job.work, REPEATS, {"Weir": ours, "peer": timing(partial(job.copy_with_duckdb, form))})
    for folder in (job.out() / "files", job.out("peer")):
        job.assert_duckdb_reads(form, folder)
    return Result(seconds, "DuckDB")


def write_arrow(job: Job) -> Result:
    ours = weir.running(job.writing({"encodeArrow": {}}, to_files(job.out() / "files")))
    seconds = race(job.work, REPEATS, {"Weir": ours, "peer": job.copied_to_arrow()})
    for folder in (job.out() / "files", job.out("peer")):
        job.assert_loads_back(files_in(folder), {"decodeArrow": {}})
    return Result(seconds, "Polars")


def write_protobuf(job: Job) -> Result:
    ours = weir.running(job.writing({"encodeProtobuf": PROTOBUF}, to_files(job.out() / "files")))
    seconds = race(job.work, REPEATS, {"Weir": ours, "peer": timing(partial(job.copy_with_duckdb, "csv"))})
    job.assert_loads_back(files_in(job.out() / "files"), {"decodeProtobuf": {**PROTOBUF, "delimited": True}})
    return Result(seconds, "DuckDB, to CSV")


def write_stream(job: Job) -> Result:
    ours = weir.running(job.writing({"writeStream": {"stream": "s"}}))
    seconds = race(job.work, REPEATS, {"Weir": ours, "peer": job.copied_to_arrow()})
    drain_stream(job, job.out())
    job.assert_holds_the_rows(weir.stored(TRADES, job.out()))
    return Result(seconds, "Polars, to Arrow")


def drain_stream(job: Job, data: Path) -> float:
    """A stream has no end, so a roll marks it."""
    manifest, started = job.reading({"readStream": {"stream": "s"}}), time.perf_counter()
    with weir.serve(manifest, data) as server:
        server.roll(0)
        return (time.perf_counter() - started) * 1000


def read_stream(job: Job) -> Result:
    def ours(out: Path) -> float:
        weir.command("run", job.writing({"writeStream": {"stream": "s"}}), out)
        return drain_stream(job, out)

    return read(job, ours, "Polars, from Arrow", job.loaded_from_arrow())


def write_console(job: Job) -> Result:
    manifest = job.writing({"writeConsole": {}})

    def ours(out: Path) -> None:
        with (out / "t.jsonl").open("w") as printed:
            subprocess.run([weir.BINARY, "run", manifest, "--data", out], check=True, stdout=printed)

    seconds = race(job.work, REPEATS, {"Weir": timing(ours), "peer": timing(partial(job.copy_with_duckdb, "jsonl"))})
    # The command's own summary is among the lines.
    lines = (job.out() / "t.jsonl").read_bytes().splitlines(keepends=True)
    (job.out() / "t.jsonl").write_bytes(b"".join(line for line in lines if line.startswith(b"{")))
    job.assert_duckdb_reads("jsonl", job.out())
    return Result(seconds, "DuckDB, to JSON Lines")


def write_http(job: Job) -> Result:
    received = emptied(job.out("in")) / "t.jsonl"
    with web(received) as url:
        send = weir.running(job.writing({"encodeJson": {}}, {"writeHttp": {"url": url}}))

        def theirs(out: Path) -> None:
            job.copy_with_duckdb("jsonl", out)
            subprocess.run(["curl", "-sSf", "-X", "POST", "-T", out / "t.jsonl", url], check=True)

        empty = partial(received.unlink, missing_ok=True)
        seconds = race(job.work, REPEATS, {"peer": after(empty, timing(theirs)), "Weir": after(empty, send)})
    job.assert_duckdb_reads("jsonl", received.parent)
    return Result(seconds, "DuckDB, then `curl`")


def write_postgres(job: Job) -> Result:
    with database(int(ROWS * job.scale), TRADES) as server:
        encoded = emptied(job.out("in")) / "rows"
        psql = [postgres.program("psql"), "-q", server.url(), "-c"]
        subprocess.run([*psql, f"\\copy t TO '{encoded}' (FORMAT binary)"], check=True)
        empty = partial(server.sql, "DROP TABLE t; CREATE TABLE t (LIKE model); DROP TABLE IF EXISTS weir_markers")
        server.sql("CREATE TABLE model (LIKE t)")
        manifest = job.writing({"writePostgres": {**server.access("login"), "table": "t"}})

        def ours(out: Path) -> float:
            with_password(out, postgres.PASSWORD)
            return weir.running(manifest)(out)

        bare = timing(lambda _: subprocess.run([*psql, f"\\copy t FROM '{encoded}' (FORMAT binary)"], check=True))
        seconds = race(job.work, REPEATS, {"peer": after(empty, bare), "Weir": after(empty, ours)})
        back = emptied(job.out("back"))
        weir.command("run", query_manifest(server, back), back)
    job.assert_holds_the_rows(weir.stored(TRADES, back))
    return Result(seconds, "a bare `COPY`", 0.8)


def write_kafka(job: Job) -> Result:
    messages = [line for file in job.files("jsonl").iterdir() for line in file.read_bytes().splitlines()]
    # A broker of its own, whose topics go with the output.
    with topics.running(emptied(job.out("broker"))) as broker:
        made: list[str] = []

        def topic() -> str:
            made.append(broker.kafka.create_topic(f"t{len(made)}", topics.PARTITIONS))
            return made[-1]

        def ours(out: Path) -> float:
            writer = {"writeKafka": {"brokers": [broker.kafka.address], "topic": topic()}}
            return weir.running(job.writing({"encodeJson": {}}, writer))(out)

        def produce(name: str) -> None:
            settings = {"compression.type": "lz4", "linger.ms": 20, "queue.buffering.max.messages": len(messages)}
            producer = Producer({"bootstrap.servers": broker.kafka.address, **settings})
            for message in messages:
                producer.produce(name, message)
            assert producer.flush(60) == 0

        seconds = race(job.work, REPEATS, {"peer": lambda _: timed(partial(produce, topic()))[0], "Weir": ours})
        job.assert_loads_back(broker.reader(made[-1], until="end"), {"decodeJson": {}})
    return Result(seconds, "librdkafka, from Python")


CASES: dict[str, Callable[[Job], Result]] = {
    "`decodeAvro`": read_avro,
    "`decodeArrow`": read_arrow,
    "`decodeProtobuf`": read_protobuf,
    "`readHttp`, CSV": read_http,
    "`readDatabase`, to Parquet": read_database,
    "`readStream`": read_stream,
    "`writeStream`": write_stream,
    "`writeConsole`": write_console,
    "`writeFiles`, CSV": partial(write_files, "csv", [{"encodeCsv": {}}]),
    "`writeFiles`, JSON Lines": partial(write_files, "jsonl", [{"encodeJson": {}}]),
    "`writeFiles`, Parquet": partial(write_files, "parquet", []),
    "`writeFiles`, Arrow": write_arrow,
    "`writeFiles`, Protobuf": write_protobuf,
    "`writeHttp`, JSON Lines": write_http,
    "`writePostgres`": write_postgres,
    "`writeKafka`, JSON": write_kafka,
}


def transfers(work: Path, scale: float) -> None:
    peer_table("Node")
    for title in filter(wanted, CASES):
        seconds, peer, target = CASES[title](Job(work, scale, title))
        peer_row(title, seconds["Weir"], peer, seconds["peer"], target)
