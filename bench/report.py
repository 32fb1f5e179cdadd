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
SHORT = "short"
# The lines of the running part's tables.
PRINTED: list[str] = []


def wanted(title: str) -> bool:
    return CHOICES.only.lower() in title.lower()


def turns(usual: int) -> range:
    return range(CHOICES.repeats or usual)


def judged(text: str, is_met: bool) -> str:
    return text if is_met else f"**{text} {SHORT}**"


def ratio(value: float, target: float) -> str:
    return judged(f"{value:,.{2 if value < 10 else 0}f}x (≥ {target:g}x)", round(value, 2) >= target)


def at_most(value: float, limit: float, unit: str, digits: int = 0) -> str:
    return judged(f"{value:,.{digits}f} {unit} (≤ {limit:,g})", round(value, digits) <= limit)


def time_of(seconds: float) -> str:
    return f"{seconds:.2f} s" if seconds >= 1 else f"{seconds * 1000:.{int(seconds < 0.02)}f} ms"


def line_of(cells: Iterable[str]) -> str:
    return "| " + " | ".join(cells) + " |"


def show(line: str) -> None:
    PRINTED.append(line)
    print(line, flush=True)


def table(*header: str) -> None:
    show("")
    row(header)
    row("---" for _ in header)


def row(cells: Iterable[str]) -> None:
    show(line_of(cells))


def peer_table(subject: str) -> None:
    table(subject, "Weir", "Peer", "Its time", "Against it")


def peer_row(title: str, ours: float, peer: str, theirs: float, target: float | None = 1) -> None:
    """With no target, the peer does only a part of the job."""
    against = ratio(theirs / ours, target) if target else f"{theirs / ours:.2f}x"
    row([title, time_of(ours), peer, time_of(theirs), against])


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


def after(prepare: Callable[[], object], contender: Contender) -> Contender:
    """With a step before each turn, which is not timed."""

    def run(out: Path) -> float:
        prepare()
        return contender(out)

    return run


def race(work: Path, repeats: int, contenders: Mapping[str, Contender]) -> dict[str, float]:
    """Each one's median seconds. They take turns, and each one's last output is left in `out/<name>`."""
    rounds = [{name: run(emptied(work / "out" / name)) for name, run in contenders.items()} for _ in turns(repeats)]
    return {name: statistics.median(taken[name] for taken in rounds) / 1000 for name in contenders}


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
