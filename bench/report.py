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
    return f"{sum(file.stat().st_size for file in files) / 1e6:,.0f} MB"


def timed(action: Callable[[], T]) -> tuple[float, T]:
    """The milliseconds that an action took, and its result."""
    started = time.perf_counter()
    result = action()
    return (time.perf_counter() - started) * 1000, result


# It is given an empty folder, and gives the milliseconds that count.
Contender = Callable[[Path], float]


def race(work: Path, repeats: int, contenders: Mapping[str, Contender]) -> dict[str, float]:
    """Each one's median seconds. They take turns, and each one's last output is left in `out/<name>`."""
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
