"""Each command, and each route of `weir serve`, on a small and a large input."""

import json
import os
import statistics
import subprocess
from collections.abc import Callable, Iterator
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

import duckdb
import peers
import pyarrow as pa
import weir
from adbc_driver_flightsql import dbapi
from datasets import FEED_TRADES
from harness.minio import eventually
from report import Contender, emptied, peer_row, peer_table, race, row, table, time_of, timed, turns, wanted

REPEATS = 5
ROWS = 1_000_000
PIPELINES = 50
TERMS = 200
TRADES = FEED_TRADES
FIRST_ID = 7_000_000_000
ARROW = "application/vnd.apache.arrow.stream"
ANSWER = "SELECT time, sym, price, trade_id FROM t WHERE trade_id < {}"
ANALYTIC = {"name": "before", "sql": ANSWER.format("$id"), "params": weir.typed({"id": "long"})}
DATABASE = weir.database(TRADES.columns, analytics=[ANALYTIC])
INTO_TABLE: list[weir.Node] = [
    {"decodeCsv": {}},
    {"writeDatabase": {"database": "bench", "table": "t", "directWrite": True}},
]


def interfaces(work: Path, scale: float) -> None:
    rows = int(ROWS * scale)
    answers(work, rows)
    small, large = (dict(chores(work, *size)) for size in ((100, 3, 1), (rows, PIPELINES, max(1, int(TERMS * scale)))))
    table("Command or route", "Small", "Large")
    for title in filter(wanted, small):
        row([title, time_of(small[title]), time_of(large[title])])


def trades_in(folder: Path, rows: int) -> Path:
    TRADES.write(TRADES.frame(rows), file := emptied(folder) / "trades.csv", "csv")
    return file


def loader(source: Path, **reader: object) -> dict[str, Any]:
    return weir.chain("load", {"readFiles": {"paths": [f"{source}/*.csv"], **reader}}, *INTO_TABLE)


def digest(answer: pa.Table | Path) -> list[tuple[Any, ...]]:
    """Of an answer in any format."""
    if isinstance(answer, pa.Table):
        rows = peers.DUCKDB.from_arrow(answer)
    elif answer.suffix == ".json":
        rows = peers.DUCKDB.from_arrow(pa.Table.from_pylist(json.loads(answer.read_bytes())["payload"]))
    else:
        rows = peers.DUCKDB.sql(f"FROM '{answer}'")
    values = "epoch_us(time::TIMESTAMP), sym::VARCHAR, price::DOUBLE, trade_id::BIGINT"
    return rows.aggregate(f"count(*), sum(hash({values}))").fetchall()


def answers(work: Path, rows: int) -> None:
    """The ways to ask for rows, beside DuckDB on the same files."""
    data = emptied(work / "out/data")
    manifest = weir.write_resources(data, DATABASE, loader(trades_in(work / "out/in", rows).parent))
    weir.command("run", manifest, data)
    view = f"CREATE VIEW t AS FROM {peers.parquet(weir.published_files(data))}"
    peer = duckdb.connect(config={"autoinstall_known_extensions": False})
    peer.execute(f"SET parquet_metadata_cache = true; SET enable_progress_bar = false; SET TimeZone = 'UTC'; {view}")
    token = {"adbc.flight.sql.authorization_header": f"Bearer {weir.TOKEN}"}
    peer_table("Answer")
    with (
        weir.serve(manifest, data) as server,
        dbapi.connect(f"grpc://{server.address}", db_kwargs=token, autocommit=True) as flight,
    ):
        for size, limit in (("1 row", FIRST_ID + 1), (f"{rows:,} rows", FIRST_ID + rows)):
            for title, (ours, theirs) in ways(server, flight, peer, view, data, limit).items():
                if wanted(title := f"{title}, {size}"):
                    compare(work, title, ours, theirs)


# It is given an empty folder, and gives the rows, or the file of them that it has put there.
Way = Callable[[Path], pa.Table | Path]


def ways(
    server: weir.Server, flight: Any, peer: duckdb.DuckDBPyConnection, view: str, data: Path, limit: int
) -> dict[str, tuple[Way, Way]]:
    sql = ANSWER.format(limit)

    def command(form: str, out: Path) -> Path:
        with (out / f"t.{form}").open("w") as file:
            arguments = [weir.BINARY, "query", sql, "--data", str(data), "--format", form.removesuffix("l")]
            subprocess.run(arguments, check=True, stdout=file)
        return Path(file.name)

    def route(path: str, body: object, form: str, out: Path) -> Path:
        accept = "text/csv" if form == "csv" else "application/json"
        (file := out / f"t.{form}").write_bytes(server.fetch(f"/servicegateway/{path}", body, accept))
        return file

    def by_flight(_: Path) -> pa.Table:
        with flight.cursor() as cursor:
            cursor.execute(sql)
            return cursor.fetch_arrow_table()

    def copy(execute: Callable[[str], object], form: str, out: Path, order: str = "") -> Path:
        execute(f"COPY ({sql} {order}) TO '{out}/t.{form}'")
        return out / f"t.{form}"

    def started(statement: str) -> None:
        peers.start_duckdb_on(f"SET TimeZone = 'UTC'; {view}; {statement}")

    def as_arrow(_: Path) -> pa.Table:
        return peer.sql(sql).to_arrow_table()

    as_csv, as_json = partial(copy, peer.execute, "csv"), partial(copy, peer.execute, "jsonl")
    get_data = {"table": "t", "filter": [["<", "trade_id", limit]], "agg": ["time", "sym", "price", "trade_id"]}
    return {
        "`weir query`, CSV": (partial(command, "csv"), partial(copy, started, "csv")),
        "`weir query`, JSON": (partial(command, "jsonl"), partial(copy, started, "jsonl")),
        "`/sql`, CSV": (partial(route, "sql", {"query": sql}, "csv"), as_csv),
        "`/sql`, JSON": (partial(route, "sql", {"query": sql}, "json"), as_json),
        "`/sql`, Arrow": (lambda _: server.sql(sql), as_arrow),
        "`/data`, JSON": (partial(route, "data", get_data, "json"), partial(as_json, order="ORDER BY time")),
        "`/analytics`, JSON": (partial(route, "analytics/before", {"id": limit}, "json"), as_json),
        "Flight SQL": (by_flight, as_arrow),
    }


def compare(work: Path, title: str, ours: Way, theirs: Way) -> None:
    given = {}

    def keeping(name: str, way: Way) -> Contender:
        def run(out: Path) -> float:
            taken, given[name] = timed(partial(way, out))
            return taken

        return run

    seconds = race(work, REPEATS, {"Weir": keeping("Weir", ours), "DuckDB": keeping("DuckDB", theirs)})
    found, expected = map(digest, given.values())
    assert found == expected and found[0][0], f"{title}: {found} is not {expected}"
    peer_row(title, seconds["Weir"], "DuckDB", seconds["DuckDB"])


def seconds_of(action: Callable[[], object], before: Callable[[], object] = lambda: None) -> float:
    taken = []
    for _ in turns(REPEATS):
        before()
        taken.append(timed(action)[0])
    return statistics.median(taken) / 1000


def cli(*arguments: object) -> Callable[[], object]:
    command, environment = [weir.BINARY, *map(str, arguments)], weir.ENVIRONMENT | {"WEIR_TOKEN": weir.TOKEN}

    def run() -> None:
        done = subprocess.run(command, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr

    return run


def is_ready(server: weir.Server) -> bool:
    return server.fetch("/readyz", None, "*/*") is not None


def asked(name: str) -> dict[str, Any]:
    """A pipeline that reads only when it is asked to."""
    reader = {"readExpression": {"sql": "SELECT 1 AS n", "trigger": "api"}}
    return weir.chain(name, reader, {"writeSubscriber": {"endpoint": name}})


def chores(work: Path, rows: int, pipelines: int, terms: int) -> Iterator[tuple[str, float]]:
    """All that has no peer. Some of it builds on what comes before, so none is left out."""
    file, data = trades_in(work / "out/in", rows), emptied(work / "out/data")
    uploader = weir.chain("sent", {"readUpload": {"endpoint": "t"}}, *INTO_TABLE)
    load = loader(file.parent, watch=True, pollInterval="200ms")
    resources = [DATABASE, load, uploader, *(asked(f"asked-{number}") for number in range(pipelines - 2))]
    manifest = weir.write_resources(data, *resources)
    alone = weir.write_resources(emptied(work / "out/alone"), DATABASE, loader(file.parent))
    ran = work / "out/ran"
    run = cli("run", alone, "--data", ran)

    yield "`weir check`", seconds_of(cli("check", manifest))
    yield "`weir import`", seconds_of(cli("import", file, "--data", data))
    yield "`weir test`", seconds_of(cli("test", alone, "--data", data))
    yield "`weir schema`", seconds_of(cli("schema"))
    yield "`weir completions`", seconds_of(cli("completions", "bash"))
    yield "`weir run`", seconds_of(run, partial(emptied, ran))
    yield "`weir run`, with nothing new", seconds_of(run)
    yield "`weir maintain`", seconds_of(cli("maintain", alone, "--data", ran), lambda: (emptied(ran), run()))

    with weir.serve(manifest, data) as server:
        eventually(partial(is_ready, server))
        for term in range(terms):
            server.roll(term)
        yield from routes(server, file, resources)
        yield from requests(server, file, terms)
        yield from deployments(server, work, pipelines)

    def start() -> None:
        with weir.serve(manifest, data) as server:
            eventually(partial(is_ready, server), interval=0.002)

    yield "`weir serve`, until it is ready and has stopped again", seconds_of(start)


def routes(server: weir.Server, file: Path, resources: list[dict[str, Any]]) -> Iterator[tuple[str, float]]:
    pages = ["/healthz", "/readyz", "/metrics", "/streamprocessor/pipelines", weir.UNITS]
    pages += [f"{weir.UNIT}/{path}" for path in ("terms", "terms/0")]
    pages += [
        f"/api/v1/{path}" for path in ["resources", "events/load", "logs/load", "schema", "permissions", "openapi.json"]
    ]
    for path in pages:
        shown = path.replace(weir.UNIT, "…").replace(weir.UNITS, "…/units")
        yield f"`GET {shown}`", seconds_of(partial(server.fetch, path, None, "*/*"))
    bodies = {"check": resources, "test": {"resources": resources[:2]}}
    for path, body in (bodies | {"import": {"reader": {"readFiles": {"paths": [str(file)]}}}}).items():
        yield f"`POST /api/v1/{path}`", seconds_of(partial(server.call, f"/api/v1/{path}", body))
    upload, terms = partial(server.fetch, "/streamprocessor/upload/t", file.read_bytes(), "*/*"), count()

    def catch_up() -> None:
        server.roll(next(terms), "/streamprocessor/pipelines/sent/units/read")

    yield "`POST …/upload`", seconds_of(upload, catch_up)
    catch_up()


def requests(server: weir.Server, file: Path, first_term: int) -> Iterator[tuple[str, float]]:
    """What asks something of a unit."""

    def remote(*arguments: str) -> Callable[[], object]:
        return cli(*arguments, "--server", f"http://{server.address}")

    def until_running() -> None:
        eventually(lambda: server.call(weir.UNITS)[0]["canRoll"], interval=0.01)

    def land_a_bad_file() -> None:
        until_running()
        file.with_name("bad.csv").write_text(f"{','.join(TRADES.columns)}\nbad {next(numbers)},,,,,,\n")
        # Or else the watch would wait for it to be still.
        os.utime(file.with_name("bad.csv"), (0, next(numbers)))
        eventually(lambda: server.call(weir.UNITS)[0]["phase"] == "Failed", interval=0.01)

    def stage_the_file() -> None:
        until_running()
        reset()
        eventually(lambda: server.call(f"{weir.UNIT}/terms")["terms"][0]["filesProcessed"], interval=0.01)

    numbers, reset = count(first_term), partial(server.call, f"{weir.UNIT}/repairs", {"action": "reset"})
    yield "`POST …/rolls`, until finished", seconds_of(lambda: server.roll(next(numbers)))
    trigger = "/streamprocessor/pipeline/asked-0/admin/triggerRead"
    yield "`POST …/triggerRead`", seconds_of(partial(server.fetch, trigger, {}, "*/*"))
    yield "`weir roll --wait`", seconds_of(remote("roll", "load", "read", "--wait"))
    yield "`weir trigger`", seconds_of(remote("trigger", "asked-0", "read"))
    yield "`weir units`", seconds_of(remote("units"))
    yield "`weir terms`", seconds_of(remote("terms", "load", "read"))
    yield "`weir logs`", seconds_of(remote("logs", "load"))
    yield "`weir skip`", seconds_of(remote("skip", "load", "read", "bad.csv"), land_a_bad_file)
    file.with_name("bad.csv").unlink()
    yield "`weir reset`", seconds_of(remote("reset", "load", "read"), until_running)
    yield "`weir discard`", seconds_of(remote("discard", "load", "read"), stage_the_file)
    yield "`POST …/repairs`, a reset", seconds_of(reset, until_running)


def deployments(server: weir.Server, work: Path, pipelines: int) -> Iterator[tuple[str, float]]:
    """These commands are each one request, to `/api/v1/resources` or `/api/v1/packages`."""
    package = [asked(f"more-{number}") for number in range(pipelines)]
    for resource in package:
        resource["metadata"]["labels"] = {"weir.dev/package": "more"}
    manifest, where = weir.write_resources(emptied(work / "out/more"), *package), f"http://{server.address}"
    deploy = cli("deploy", manifest, "--wait", "--server", where)
    teardown = cli("teardown", "more", "--rm-data", "--server", where)
    deploy()
    yield "`weir deploy --wait`", seconds_of(deploy, teardown)
    yield "`weir teardown --rm-data`", seconds_of(teardown, deploy)
