"""Measures Weir beside its peers, and prints Markdown tables."""

import argparse
import shutil
from pathlib import Path

from connectors import connectors, large
from loads import files, json, memory, python, rolls, speed
from pauses import pauses
from queries import commits, queries
from report import CHOICES
from shapes import cores, shapes
from streams import backlog, kafka, latency
from windows import joins, windows


def main() -> None:
    every = (speed, json, files, connectors, memory, large, rolls, queries, commits, kafka, latency, backlog)
    parts = {part.__name__: part for part in (*every, windows, joins, python, pauses, shapes, cores)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts), help=f"any of {', '.join(parts)}")
    parser.add_argument("--work", type=Path, required=True, help="a folder for the data, which is kept between runs")
    parser.add_argument("--scale", type=float, default=1, help="a factor on the number of rows")
    parser.add_argument("--only", default="", help="only the cases whose titles hold this text")
    parser.add_argument("--repeats", type=int, help="how many turns each contender takes")
    args = parser.parse_args()
    CHOICES.only, CHOICES.repeats = args.only, args.repeats
    for name in args.parts:
        parts[name](args.work.resolve(), args.scale)
    shutil.rmtree(args.work / "out", ignore_errors=True)


if __name__ == "__main__":
    main()
