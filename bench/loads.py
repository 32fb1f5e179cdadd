"""Loading files into a table: speed beside the peers and through Python, memory, and the time that a roll takes."""

import statistics
import time
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path

import peers
import weir
from datasets import PACKETS, REQUESTS, SCATTERED, SENSORS, TITLES, TRADES, Dataset, Format
from report import at_most, emptied, megabytes, race, ratio, row, table, time_of, timing, wanted

REPEATS = 5
ROLLS = 300
# Against DuckDB.
TARGETS = {"csv": 2, "jsonl": 2, "csv.gz": 2, "parquet": 1.5}
DATASETS = {"Trades": TRADES, "Web requests": REQUESTS, "Sensor rows": SENSORS}

Loader = Callable[[Dataset, Format, Path, Path], None]


def speed(work: Path, scale: float) -> None:
    compare(work, scale, "csv")


def json(work: Path, scale: float) -> None:
    compare(work, scale, "jsonl")


def files(work: Path, scale: float) -> None:
    def report(title: str, source: Path, peer: str, seconds: Mapping[str, float], target: float) -> None:
        ours, theirs = seconds["Weir"], seconds[peer]
        row([title, megabytes(source.iterdir()), time_of(ours), peer, time_of(theirs), ratio(theirs / ours, target)])

    table("Data", "Size", "Weir", "Peer", "Its time", "Against it")
    forms: tuple[Format, ...] = ("csv.gz", "parquet")
    for form in forms:
        if wanted(title := f"Trades, {TITLES[form]}"):
            # Half of the trades and three runs keep this part within three minutes.
            source = TRADES.files(work, scale / 2, form)
            seconds = race_loaders({"Weir": weir.load, "DuckDB": peers.load_with_duckdb}, TRADES, form, source, work, 3)
            check(TRADES, work, "DuckDB")
            report(title, source, "DuckDB", seconds, TARGETS[form])

    if wanted(title := "Packets, pcap"):
        source = PACKETS.files(work, scale, "pcap")
        seconds = race_loaders({"Weir": weir.load}, PACKETS, "pcap", source, work, 3)
        seconds |= race_loaders({"tshark": peers.list_with_tshark}, PACKETS, "pcap", source, work, 1)
        peers.type_listings(work / "out/tshark")
        check(PACKETS, work, "tshark")
        report(title, source, "tshark", seconds, 10)


def race_loaders(
    loaders: Mapping[str, Loader], dataset: Dataset, form: Format, source: Path, work: Path, repeats: int
) -> dict[str, float]:
    return race(work, repeats, {name: timing(partial(load, dataset, form, source)) for name, load in loaders.items()})


def check(dataset: Dataset, work: Path, *others: str) -> None:
    ours = weir.stored(dataset, work / "out/Weir")
    for peer in others:
        theirs = peers.fingerprint(dataset, list((work / "out" / peer).rglob("*.parquet")))
        assert ours == theirs, f"{dataset.name}: Weir and {peer} disagree: {ours} and {theirs}"


def against(seconds: Mapping[str, float], form: Format) -> list[str]:
    return [
        ratio(seconds[peer] / seconds["Weir"], target) for peer, target in (("DuckDB", TARGETS[form]), ("Polars", 1))
    ]


def compare(work: Path, scale: float, form: Format) -> None:
    loaders = {"Weir": weir.load, "DuckDB": peers.load_with_duckdb, "Polars": peers.load_with_polars}
    table("Data", TITLES[form], *loaders, "Against DuckDB", "Against Polars", "Weir's files, beside DuckDB's")
    for title in filter(wanted, DATASETS):
        dataset = DATASETS[title]
        source = dataset.files(work, scale, form)
        seconds = race_loaders(loaders, dataset, form, source, work, REPEATS)
        check(dataset, work, "DuckDB", "Polars")
        ours = sum(file.stat().st_size for file in weir.published_files(work / "out/Weir"))
        size = at_most(ours / 1e6, round((work / "out/DuckDB/t.parquet").stat().st_size / 1e6), "MB")
        row([title, megabytes(source.iterdir()), *map(time_of, seconds.values()), *against(seconds, form), size])


def python(work: Path, scale: float) -> None:
    source, rows = TRADES.files(work, scale), int(TRADES.rows * scale)
    reader = {"readFiles": {"paths": [f"{source}/*.csv"]}}
    plain: list[weir.Node] = [{"decodeCsv": {}}, {"applySchema": {"database": "bench", "table": "t"}}]
    pipelines = {"plain": plain, "python": [*plain, {"map": {"python": "def same(trades):\n    return trades\n"}}]}
    contenders = {
        name: weir.running(weir.write_pipeline(TRADES, reader, nodes, weir.kept_folder(work, name), direct=True))
        for name, nodes in pipelines.items()
    }
    seconds = race(work, REPEATS, contenders)
    without, through = (weir.stored(TRADES, work / "out" / name) for name in pipelines)
    assert without == through and through[0] == rows, f"the tables differ: {without} and {through}"
    table("CSV", "Without Python", "With a `map` that returns its input", "Speed kept")
    row([f"{rows:,} trades", *map(time_of, seconds.values()), ratio(seconds["plain"] / seconds["python"], 0.5)])


def memory(work: Path, scale: float) -> None:
    table("Load", "CSV", "Parquet files", "Peak memory", "Idle afterwards")
    loads = {title: (dataset, 1) for title, dataset in DATASETS.items()} | {"Trades, ten times": (TRADES, 10)}
    loads |= {"Scattered": (SCATTERED, 1), "Scattered, ten times": (SCATTERED, 10)}
    for title in filter(wanted, loads):
        dataset, copies = loads[title]
        source, data = emptied(work / "out/in"), emptied(work / "out/Weir")
        for copy in range(copies):
            for file in dataset.files(work, scale).iterdir():
                (source / f"{copy}-{file.name}").symlink_to(file)
        with weir.serve(weir.write_manifest(dataset, source, data, watch=True), data) as server:
            assert server.roll(0)["rowsWritten"] == int(dataset.rows * scale) * copies
            time.sleep(15)
            used = [at_most(server.mebibytes(field), limit, "MiB") for field, limit in (("VmHWM", 256), ("VmRSS", 64))]
        row([title, megabytes(source.iterdir()), f"{len(weir.published_files(data)):,}", *used])


def rolls(work: Path, scale: float) -> None:
    table("Roll", "Median", "p99")
    source, data = emptied(work / "out/in"), emptied(work / "out/Weir")
    with (TRADES.files(work, scale) / "000.csv").open() as sample:
        small = "".join(sample.readline() for _ in range(101))
    with weir.serve(weir.write_manifest(TRADES, source, data, watch=True), data) as server:
        for first, name, rows in ((0, "An idle unit", 0), (ROLLS, "With a new file of 100 rows", 100)):
            taken = []
            for term in range(first, first + ROLLS):
                if rows:
                    (source / f"{term}.csv").write_text(small)
                started = time.perf_counter()
                assert server.roll(term)["rowsWritten"] == rows
                taken.append((time.perf_counter() - started) * 1000)
            row(
                [name, f"{statistics.median(taken):.0f} ms", at_most(statistics.quantiles(taken, n=100)[98], 500, "ms")]
            )
