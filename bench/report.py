"""What the parts of the benchmark share."""

import os
import resource
import shutil
import statistics
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")


@dataclass
class Choices:
    """What the command line asks of every part."""

    only: str = ""
    repeats: int | None = None


CHOICES = Choices()


def wanted(title: str) -> bool:
    return CHOICES.only.lower() in title.lower()


def ratio(value: float, target: float) -> str:
    text = f"{value:.2f}x ({target:g}x)"
    return text if round(value, 2) >= target else f"**{text}, short**"


def time_of(seconds: float) -> str:
    return f"{seconds:.2f} s" if seconds >= 1 else f"{seconds * 1000:.{int(seconds < 0.02)}f} ms"


def table(*header: str) -> None:
    print()
    row(header)
    row("---" for _ in header)


def row(cells: Iterable[str]) -> None:
    print("| " + " | ".join(cells) + " |", flush=True)


def emptied(folder: Path) -> Path:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    # So that nobody's fsync pays for somebody else's writes.
    os.sync()
    return folder


def megabytes(files: Iterable[Path]) -> str:
    size = sum(file.stat().st_size for file in files) / 1e6
    return f"{size:,.{int(size < 10)}f} MB"


def timed(action: Callable[[], T]) -> tuple[float, T]:
    """The milliseconds that an action took, and its result."""
    started = time.perf_counter()
    result = action()
    return (time.perf_counter() - started) * 1000, result


# It is given an empty folder, and gives the milliseconds that count.
Contender = Callable[[Path], float]


def timing(action: Callable[[Path], object]) -> Contender:
    return lambda out: timed(lambda: action(out))[0]


def race(work: Path, repeats: int, contenders: Mapping[str, Contender]) -> dict[str, float]:
    """Each one's median seconds. They take turns, and each one's last output is left in `out/<name>`."""
    repeats = CHOICES.repeats or repeats
    turns = [{name: run(emptied(work / "out" / name)) for name, run in contenders.items()} for _ in range(repeats)]
    return {name: statistics.median(turn[name] for turn in turns) / 1000 for name in contenders}


@dataclass(frozen=True)
class Cost:
    seconds: float
    cpu_seconds: float


def median(costs: Iterable[Cost]) -> Cost:
    seconds, cpu_seconds = zip(*((cost.seconds, cost.cpu_seconds) for cost in costs), strict=True)
    return Cost(statistics.median(seconds), statistics.median(cpu_seconds))


def cost_of(action: Callable[[], object]) -> Cost:
    """What an action took that runs a process to its end. The CPU time is that process's, and its children's."""

    def cpu_seconds() -> float:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    before = cpu_seconds()
    milliseconds, _ = timed(action)
    return Cost(milliseconds / 1000, cpu_seconds() - before)
