"""Measures Weir beside its peers, prints Markdown tables, and puts those of whole runs into the benchmarks page."""

import argparse
import shutil
import sys
import traceback
from pathlib import Path

import jvm
import page
from chart import chart
from connectors import connectors, large
from interfaces import interfaces
from loads import files, json, memory, python, rolls, speed
from nodes import nodes
from pauses import pauses
from queries import commits, queries
from remote import remote
from report import CHOICES, PRINTED
from shapes import cores, shapes
from streams import backlog, kafka, latency
from transfers import transfers
from windows import joins, windows

DOCS = Path(__file__).parents[1] / "docs"
LOADS = (speed, json, files, shapes, cores, remote, connectors, transfers)
PROCESSING = (kafka, latency, backlog, windows, joins, python, nodes, pauses)
SERVING = (memory, large, rolls, queries, commits, interfaces)
PARTS = {part.__name__: part for part in (*LOADS, *PROCESSING, *SERVING)}


def record(part: str) -> None:
    note = [f"\nThe number of runs was set to {CHOICES.repeats}."] if CHOICES.repeats else []
    text = page.updated((DOCS / "benchmarks.md").read_text(), part, "\n".join([*PRINTED, *note]))
    (DOCS / "benchmarks.md").write_text(text)
    (DOCS / "images/benchmarks.svg").write_text(chart(page.figures(text)))


def succeeds(part: str, work: Path, scale: float) -> bool:
    PRINTED.clear()
    try:
        PARTS[part](work, scale)
        lacks_a_peer = PARTS[part] in (kafka, windows) and set(jvm.PEERS) != set(jvm.EVERY_PEER)
        if scale == 1 and not CHOICES.only and not lacks_a_peer:
            record(part)
    except Exception:
        traceback.print_exc()
        return False
    finally:
        shutil.rmtree(work / "out", ignore_errors=True)
    return True


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(PARTS), help=f"any of {', '.join(PARTS)}")
    parser.add_argument("--work", type=Path, required=True, help="a folder for the data, which is kept between runs")
    parser.add_argument("--scale", type=float, default=1, help="a factor on the number of rows")
    parser.add_argument("--only", default="", help="only the cases whose titles hold this text")
    parser.add_argument("--repeats", type=int, help="how many turns each contender takes")
    args = parser.parse_args()
    if unknown := set(args.parts) - set(PARTS):
        parser.error(f"there is no part {', '.join(unknown)}")
    CHOICES.only, CHOICES.repeats = args.only, args.repeats
    if failed := [part for part in args.parts if not succeeds(part, args.work.resolve(), args.scale)]:
        sys.exit(f"These parts failed, and their tables on the page are unchanged: {', '.join(failed)}")


if __name__ == "__main__":
    main()
