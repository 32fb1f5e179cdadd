"""Loading inputs that Weir was not tuned to, and how a load's time goes with its cores and its size."""

import os
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import peers
import weir
from datasets import TITLES, Dataset, Format
from loads import DATASETS, against, check
from report import Contender, emptied, megabytes, race, ratio, row, table, time_of, timing, wanted
from unusual import ARTICLES, EVENTS, HUGE, SMALL, SPARSE, TINY, UNSORTED, WIDE

REPEATS = 3
TEXT: tuple[Format, ...] = ("csv", "jsonl")
SHAPES: dict[str, tuple[Dataset, tuple[Format, ...]]] = {
    "200 columns": (WIDE, (*TEXT, "parquet")),
    "Long text": (ARTICLES, (*TEXT, "parquet")),
    "Mostly nulls": (SPARSE, (*TEXT, "parquet")),
    "Unsorted times": (UNSORTED, (*TEXT, "parquet")),
    "Nested objects": (EVENTS, TEXT),
    "10,000 tiny files": (TINY, TEXT),
    "One huge file": (HUGE, TEXT),
    "One small file": (SMALL, TEXT),
}
LOADERS = {"DuckDB": peers.load_with_duckdb, "Polars": peers.load_with_polars}
BY_DAY = {"DuckDB": peers.partition_with_duckdb, "Polars": peers.partition_with_polars}
COMMANDS = {"DuckDB": peers.start_duckdb, "Polars": peers.start_polars}


def kept_manifest(work: Path, title: str, dataset: Dataset, source: Path, form: Format) -> Path:
    return weir.write_manifest(dataset, source, weir.kept_folder(work, title), form=form)


def shapes(work: Path, scale: float) -> None:
    table("Data", "Size", "Weir", *LOADERS, *(f"Against {peer}" for peer in LOADERS))
    for shape, (dataset, forms) in SHAPES.items():
        for form in forms:
            if wanted(title := f"{shape}, {TITLES[form]}"):
                compare(work, title, dataset, form, dataset.files(work, 1 if dataset is SMALL else scale, form))


def compare(work: Path, title: str, dataset: Dataset, form: Format, source: Path) -> None:
    loaders = {SMALL.name: COMMANDS, UNSORTED.name: BY_DAY}.get(dataset.name, LOADERS)
    # For the record, the peers also do the easier job that they have elsewhere.
    easier = {f"{peer}-whole": load for peer, load in LOADERS.items() if dataset is UNSORTED}
    others = {name: timing(partial(load, dataset, form, source)) for name, load in (loaders | easier).items()}
    seconds = race(work, REPEATS, {"Weir": weir.running(kept_manifest(work, title, dataset, source, form)), **others})
    check(dataset, work, *others)
    ours, size = seconds["Weir"], megabytes(source.iterdir())
    row([title, size, time_of(ours), *(time_of(seconds[peer]) for peer in loaders), *against(seconds, form)])
    if easier:
        row(
            [f"{title}, peers unpartitioned", size, time_of(ours), *(time_of(seconds[name]) for name in easier), "", ""]
        )


def on_cores(count: int, contender: Contender) -> Contender:
    def run(out: Path) -> float:
        allowed = os.sched_getaffinity(0)
        assert len(allowed) >= count, f"this needs {count} cores"
        # A child process inherits it.
        os.sched_setaffinity(0, sorted(allowed)[:count])
        try:
            return contender(out)
        finally:
            os.sched_setaffinity(0, allowed)

    return run


def scaling_cases() -> Iterator[tuple[str, Dataset, Format]]:
    for name, dataset in (DATASETS | {"10,000 tiny files": TINY}).items():
        for form in TEXT:
            if wanted(title := f"{name}, {TITLES[form]}"):
                yield title, dataset, form


def cores(work: Path, scale: float) -> None:
    table("Data", "One core", "Two cores", "A quarter of it", "Two cores against one", "Speed against the quarter's")
    for title, dataset, form in scaling_cases():
        source, quarter = dataset.files(work, scale, form), emptied(work / "out/in")
        files = sorted(source.iterdir())
        for file in files[: len(files) // 4]:
            (quarter / file.name).symlink_to(file)
        whole = weir.running(kept_manifest(work, title, dataset, source, form))
        part = weir.running(weir.write_manifest(dataset, quarter, quarter, form=form))
        seconds = race(work, REPEATS, {"one": on_cores(1, whole), "two": on_cores(2, whole), "part": on_cores(2, part)})
        one, two, some = (weir.stored(dataset, work / "out" / name) for name in seconds)
        assert one == two and two[0] == int(dataset.rows * scale), f"the tables differ: {one} and {two}"
        kept = seconds["part"] / some[0] * two[0] / seconds["two"]
        row([title, *map(time_of, seconds.values()), ratio(seconds["one"] / seconds["two"], 1.8), ratio(kept, 1)])
