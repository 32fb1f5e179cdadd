"""Loading files into a table: speed beside the peers and through Python, memory, and the time that a roll takes."""

import statistics
import time
from collections.abc import Callable, Mapping
from pathlib import Path

import peers
import weir
from datasets import PACKETS, REQUESTS, SCATTERED, SENSORS, TRADES, Dataset, Format
from report import Contender, emptied, megabytes, race, row, table, timed

REPEATS = 5
ROLLS = 300
# Against DuckDB.
TARGETS = {"csv": 2, "jsonl": 2, "csv.gz": 2, "parquet": 1.5}

Loader = Callable[[Dataset, Format, Path, Path], None]


def speed(work: Path, scale: float) -> None:
    compare(work, scale, "csv", "CSV")


def json(work: Path, scale: float) -> None:
    compare(work, scale, "jsonl", "JSON Lines")


def files(work: Path, scale: float) -> None:
    def report(title: str, source: Path, peer: str, seconds: Mapping[str, float]) -> None:
        ours, theirs = seconds["Weir"], seconds[peer]
        row([title, megabytes(source.iterdir()), f"{ours:.2f} s", peer, f"{theirs:.2f} s", f"{theirs / ours:.1f}x"])

    table("Data", "Size", "Weir", "Peer", "Its time", "Against it")
    titles: dict[Format, str] = {"csv.gz": "gzip CSV", "parquet": "Parquet"}
    for form, title in titles.items():
        # Half of the trades and three runs keep this part within three minutes.
        source = TRADES.files(work, scale / 2, form)
        seconds = race_loaders({"Weir": weir.load, "DuckDB": peers.load_with_duckdb}, TRADES, form, source, work, 3)
        check(TRADES, work, "DuckDB")
        report(f"{int(TRADES.rows * scale / 2):,} trades, {title}", source, "DuckDB", seconds)

    source = PACKETS.files(work, scale, "pcap")
    seconds = race_loaders({"Weir": weir.load}, PACKETS, "pcap", source, work, 3)
    seconds |= race_loaders({"tshark": peers.list_with_tshark}, PACKETS, "pcap", source, work, 1)
    peers.type_listings(work / "out/tshark")
    check(PACKETS, work, "tshark")
    report(f"{int(PACKETS.rows * scale):,} packets, pcap", source, "tshark", seconds)


def race_loaders(
    loaders: Mapping[str, Loader], dataset: Dataset, form: Format, source: Path, work: Path, repeats: int
) -> dict[str, float]:
    def timing(load: Loader) -> Contender:
        return lambda out: timed(lambda: load(dataset, form, source, out))[0]

    return race(work, repeats, {name: timing(load) for name, load in loaders.items()})


def check(dataset: Dataset, work: Path, *others: str) -> None:
    ours = weir.stored(dataset, work / "out/Weir")
    for peer in others:
        theirs = peers.fingerprint(dataset, list((work / "out" / peer).rglob("*.parquet")))
        assert ours == theirs, f"{dataset.name}: Weir and {peer} disagree: {ours} and {theirs}"


def compare(work: Path, scale: float, form: Format, title: str) -> None:
    loaders = {"Weir": weir.load, "DuckDB": peers.load_with_duckdb, "Polars": peers.load_with_polars}
    table("Data", title, *loaders, "Against DuckDB", "Against Polars", "Weir's files", "DuckDB's file")
    for dataset in (TRADES, REQUESTS, SENSORS):
        source = dataset.files(work, scale, form)
        seconds = race_loaders(loaders, dataset, form, source, work, REPEATS)
        for peer in ("DuckDB", "Polars"):
            check(dataset, work, peer)
        ratios = (f"{seconds[peer] / seconds['Weir']:.1f}x" for peer in ("DuckDB", "Polars"))
        sizes = (megabytes(weir.published_files(work / "out/Weir")), megabytes([work / "out/DuckDB/t.parquet"]))
        row([dataset.name, megabytes(source.iterdir()), *(f"{s:.2f} s" for s in seconds.values()), *ratios, *sizes])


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
    tables = (weir.published_files(work / "out" / name) for name in pipelines)
    without, through = (peers.fingerprint(TRADES, files, peers.WEIR_NANOSECONDS) for files in tables)
    assert without == through and through[0] == rows, f"the tables differ: {without} and {through}"
    table("CSV", "Without Python", "With a `map` that returns its input", "Speed kept")
    row([f"{rows:,} trades", *(f"{s:.2f} s" for s in seconds.values()), f"{seconds['plain'] / seconds['python']:.2f}x"])


def memory(work: Path, scale: float) -> None:
    table("Load", "CSV", "Time", "Parquet files", "Peak memory", "Idle afterwards")
    for dataset, copies in ((TRADES, 1), (TRADES, 10), (REQUESTS, 1), (SENSORS, 1), (SCATTERED, 1), (SCATTERED, 10)):
        source, data = emptied(work / "out/in"), emptied(work / "out/Weir")
        for copy in range(copies):
            for file in dataset.files(work, scale).iterdir():
                (source / f"{copy}-{file.name}").symlink_to(file)
        started = time.perf_counter()
        with weir.serve(weir.write_manifest(dataset, source, data, watch=True), data) as server:
            assert server.roll(0)["rowsWritten"] == int(dataset.rows * scale) * copies
            seconds = time.perf_counter() - started
            time.sleep(15)
            used = [f"{server.mebibytes(field):.0f} MiB" for field in ("VmHWM", "VmRSS")]
        name = dataset.name + (f", {copies} times" if copies > 1 else "")
        row([name, megabytes(source.iterdir()), f"{seconds:.1f} s", f"{len(weir.published_files(data)):,}", *used])


def rolls(work: Path, scale: float) -> None:
    table("Roll, from request to finished", "Median", "p99")
    source, data = emptied(work / "out/in"), emptied(work / "out/Weir")
    with (TRADES.files(work, scale) / "000.csv").open() as sample:
        small = "".join(sample.readline() for _ in range(101))
    with weir.serve(weir.write_manifest(TRADES, source, data, watch=True), data) as server:
        for first, name, rows in ((0, "an idle unit", 0), (ROLLS, "with a new file of 100 rows", 100)):
            taken = []
            for term in range(first, first + ROLLS):
                if rows:
                    (source / f"{term}.csv").write_text(small)
                started = time.perf_counter()
                assert server.roll(term)["rowsWritten"] == rows
                taken.append((time.perf_counter() - started) * 1000)
            row([name, f"{statistics.median(taken):.0f} ms", f"{statistics.quantiles(taken, n=100)[98]:.0f} ms"])
