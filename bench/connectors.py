"""PostgreSQL, uploads, Flight and MQTT into a table, each beside its peer; and the memory that large inputs take."""

import os
import shutil
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import connectorx
import peers
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import weir
from datasets import SENSORS, TRADES, Dataset
from harness import mosquitto, postgres
from pyarrow import flight
from report import Contender, at_most, emptied, megabytes, peer_row, peer_table, race, row, table, timed, turns, wanted

REPEATS = 3
QUERY_ROWS = 20_000_000
MESSAGES = 200_000
IN_FLIGHT = (20, 1000, 65_535)
PARQUET_BYTES = 10**10


def stored(data: Path) -> tuple[int, int]:
    return weir.stored(TRADES, data)


def with_password(data: Path, password: str) -> dict[str, object]:
    (data / "secrets/login").mkdir(parents=True)
    (data / "secrets/login/password").write_text(password)
    return {"secretRef": {"name": "login"}}


def connectors(work: Path, scale: float) -> None:
    peer_table("Input")
    parts = {"PostgreSQL": query, "A CSV upload": upload, "A Flight stream": put, "MQTT": mqtt}
    for title in filter(wanted, parts):
        parts[title](work, scale)


@contextmanager
def database(rows: int, trades: Dataset = TRADES) -> Iterator[postgres.Postgres]:
    """A server whose table `t` has this many trades."""
    with contextmanager(postgres.Postgres({"shared_buffers": "2GB"}).serving)() as server, server.connect() as session:
        types = "time timestamp, sym text, exchange text, side text, price float8, size bigint, trade_id bigint"
        with session.transaction():
            session.execute(f"CREATE UNLOGGED TABLE t ({types})".encode())
            with session.cursor().copy("COPY t FROM STDIN (FORMAT csv, FREEZE)") as copy:
                for part in trades.frame(rows).iter_slices(1_000_000):
                    copy.write(part.write_csv(include_header=False, datetime_format="%F %T%.6f"))
        session.execute("VACUUM ANALYZE t")
        yield server


def query_manifest(server: postgres.Postgres, data: Path, **options: object) -> Path:
    reader = {**server.access(), **with_password(data, postgres.PASSWORD), "query": "SELECT * FROM t", **options}
    return weir.write_pipeline(TRADES, {"readPostgres": reader}, [], data, direct=True)


def query(work: Path, scale: float) -> None:
    rows = int(QUERY_ROWS * scale / 2)
    with database(rows) as server:

        def ours(out: Path) -> float:
            return timed(lambda: weir.command("run", query_manifest(server, out), out))[0]

        def bare(_: Path) -> float:
            command = [postgres.program("psql"), server.url(), "-c", "COPY t TO STDOUT (FORMAT binary)"]
            return timed(lambda: subprocess.run(command, check=True, stdout=subprocess.DEVNULL))[0]

        def by_connectorx(partitions: int) -> Contender:
            def load(out: Path) -> None:
                split = {"partition_on": "trade_id", "partition_num": partitions} if partitions > 1 else {}
                answer = connectorx.read_sql(server.url(), "SELECT * FROM t", return_type="arrow", **split)  # type: ignore[call-overload]
                pl.DataFrame(answer).write_parquet(out / "t.parquet", compression="snappy")

            return lambda out: timed(lambda: load(out))[0]

        seconds = race(
            work, REPEATS, {"Weir": ours, "COPY": bare, "whole": by_connectorx(1), "split": by_connectorx(2)}
        )
    best = min(("whole", "split"), key=seconds.__getitem__)
    assert stored(work / "out/Weir") == peers.fingerprint(TRADES, [work / "out" / best / "t.parquet"])
    for name, peer, target in ((best, "connectorx", 1), ("COPY", "a bare `COPY`", 0.8)):
        peer_row(f"{rows:,} trades from PostgreSQL", seconds["Weir"], peer, seconds[name], target)


def copy_then_load(file: Path, decoder: str) -> Contender:
    def load(out: Path) -> None:
        with open(shutil.copy(file, out / "copy")) as copy:
            os.fsync(copy.fileno())
        reader = {"readFiles": {"paths": [copy.name]}}
        weir.command("run", weir.write_pipeline(TRADES, reader, [{decoder: {}}], out, direct=True), out)

    def contend(out: Path) -> float:
        taken, _ = timed(lambda: load(out))
        # An inbox is emptied after its load too. A virtual machine writes faster to pages that have just been freed.
        (out / "copy").unlink()
        return taken

    return contend


def send_then_roll(reader: weir.Node, decoders: list[weir.Node], send: Callable[[str], object]) -> Contender:
    def load(out: Path) -> float:
        with weir.serve(weir.write_pipeline(TRADES, reader, decoders, out, direct=True), out) as server:
            return timed(lambda: (send(server.address), server.roll(0)))[0]

    return load


def race_a_copy(work: Path, title: str, ours: Contender, file: Path, decoder: str) -> None:
    seconds = race(work, REPEATS, {"Weir": ours, "copied": copy_then_load(file, decoder)})
    assert stored(work / "out/Weir") == stored(work / "out/copied")
    peer = "a durable copy, then `weir run`"
    peer_row(f"{title} of {megabytes([file])}", seconds["Weir"], peer, seconds["copied"], 0.8)


def upload(work: Path, scale: float) -> None:
    file = emptied(work / "out/in") / "trades.csv"
    TRADES.write(TRADES.frame(int(TRADES.rows * scale)), file, "csv")

    def send(address: str) -> None:
        url, token = f"http://{address}/streamprocessor/upload/t", f"Authorization: Bearer {weir.TOKEN}"
        subprocess.run(["curl", "-sSf", "-X", "POST", "-H", token, "-T", file, url], check=True, capture_output=True)

    ours = send_then_roll({"readUpload": {"endpoint": "t"}}, [{"decodeCsv": {}}], send)
    race_a_copy(work, "A CSV upload", ours, file, "decodeCsv")


def put(work: Path, scale: float) -> None:
    file = emptied(work / "out/in") / "trades.arrows"
    frame = TRADES.frame(int(TRADES.rows * scale)).with_columns(pl.col("time").dt.replace_time_zone("UTC"))
    rows = frame.rechunk().to_arrow(compat_level=pl.CompatLevel.oldest())
    with pa.ipc.new_stream(file, rows.schema) as stream:
        stream.write_table(rows, max_chunksize=65_536)

    def send(address: str) -> None:
        options = flight.FlightCallOptions(headers=[(b"authorization", f"Bearer {weir.TOKEN}".encode())])
        with flight.connect(f"grpc://{address}") as client:
            writer, _ = client.do_put(flight.FlightDescriptor.for_path("t"), rows.schema, options)
            with writer:
                writer.write_table(rows, max_chunksize=65_536)

    ours = send_then_roll({"readCallback": {"callback": "t"}}, [], send)
    race_a_copy(work, "A Flight stream", ours, file, "decodeArrow")


def mqtt(work: Path, scale: float) -> None:
    """Each subscriber drains a session of its own, in which the broker has queued every message."""
    count = int(MESSAGES * scale)
    messages = TRADES.with_text_times(TRADES.frame(count)).write_ndjson().splitlines()
    with contextmanager(mosquitto.Mosquitto(emptied(work / "out/broker"), persistence="false").serving)() as broker:
        login = ["-h", "127.0.0.1", "-p", str(broker.port), "-u", mosquitto.USERNAME, "-P", mosquitto.PASSWORD]

        def subscribe(session: str, *options: object) -> bytes:
            lasting = ["-V", "5", "-q", "1", "-t", "t", "-c", "-i", session]
            return subprocess.check_output(["mosquitto_sub", *login, *lasting, *map(str, options)])

        sessions = {limit: [f"{limit}-{number}" for number in range(2 * len(turns(REPEATS)))] for limit in IN_FLIGHT}
        for session in (session for some in sessions.values() for session in some):
            subscribe(session, "-E")
        for start in range(0, count, 50_000):
            broker.publish("t", messages[start : start + 50_000])

        def ours(limit: int, out: Path) -> float:
            reader = {"broker": broker.url, "topic": "t", "username": mosquitto.USERNAME, "maxInFlight": limit}
            reader |= {"clientId": sessions[limit].pop(), **with_password(out, mosquitto.PASSWORD)}
            manifest = weir.write_pipeline(TRADES, {"readMqtt": reader}, [{"decodeJson": {}}], out, direct=True)
            started = time.perf_counter()
            with weir.serve(manifest, out) as server:
                while server.call(f"{weir.UNIT}/terms/0")["rowsRead"] < count:
                    time.sleep(0.01)
                server.roll(0)
                return (time.perf_counter() - started) * 1000

        def theirs(limit: int, out: Path) -> float:
            options = ("-D", "connect", "receive-maximum", limit, "-C", count)
            taken, lines = timed(lambda: subscribe(sessions[limit].pop(), *options))
            (out / "t.jsonl").write_bytes(lines)
            peers.load_with_duckdb(TRADES, "jsonl", out, out)
            return taken

        for limit in IN_FLIGHT:
            seconds = race(work, REPEATS, {"Weir": partial(ours, limit), "sub": partial(theirs, limit)})
            assert stored(work / "out/Weir") == peers.fingerprint(TRADES, [work / "out/sub/t.parquet"])
            title = f"{count:,} MQTT messages, {limit:,} in flight"
            peer_row(title, seconds["Weir"], "`mosquitto_sub`", seconds["sub"], 0.8)


def large(work: Path, scale: float) -> None:
    def measure(title: str, manifest: Path, rows: int, is_triggered: bool) -> None:
        with weir.serve(manifest, manifest.parent) as server:
            if is_triggered:
                server.call("/streamprocessor/pipeline/load/admin/triggerRead", {})
            assert server.roll(0)["rowsWritten"] == rows
            row([title, at_most(server.mebibytes("VmHWM"), 384, "MiB")])

    table("Load", "Peak memory")
    file, group, rows = emptied(work / "out/in") / "t.parquet", SENSORS.frame(1_000_000).to_arrow(), 0
    with pq.ParquetWriter(file, group.schema, compression="none", use_dictionary=False) as writer:
        while file.stat().st_size < PARQUET_BYTES * scale:
            writer.write_table(group)
            rows += len(group)
    reader = {"readParquet": {"paths": [str(file)], "watch": True}}
    manifest = weir.write_pipeline(SENSORS, reader, [], emptied(work / "out/Weir"), direct=True)
    measure(f"One Parquet file of {megabytes([file])}, with row groups of a million rows", manifest, rows, False)
    file.unlink()
    with database(rows := int(QUERY_ROWS * scale)) as source:
        manifest = query_manifest(source, emptied(work / "out/Weir"), trigger="api")
        measure(f"A PostgreSQL query of {rows:,} rows", manifest, rows, True)
