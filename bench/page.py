"""Puts tables into the benchmarks page, and sums up what the page then holds.

The page is the only record. A part's tables lie between `<!-- part -->` and `<!-- /part -->`.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import takewhile

from report import SHORT, line_of

SUMMARY = "summary"
BLOCK = re.compile(r"<!-- (\w+) -->\n(.*?)<!-- /\1 -->", re.DOTALL)
# What `report.ratio` and `report.at_most` write.
JUDGED = re.compile(r"([\d.,]+)[^(|]* \([≥≤] ([\d.,]+)x?\)")


@dataclass(frozen=True)
class Figure:
    """A cell that has a target."""

    part: str
    heading: str
    case: str
    measure: str
    text: str
    value: float
    target: float
    is_short: bool


def with_block(page: str, part: str, content: str) -> str:
    for block in BLOCK.finditer(page):
        if block[1] == part:
            return f"{page[: block.start(2)]}\n{content.strip()}\n\n{page[block.end(2) :]}"
    raise LookupError(f"the page has no markers for `{part}`")


def rows(block: str) -> Iterator[dict[str, str]]:
    for paragraph in block.strip().split("\n\n"):
        lines = takewhile(lambda line: line.startswith("|"), paragraph.splitlines())
        cells = [[cell.strip() for cell in line.split("|")[1:-1]] for line in lines]
        yield from (dict(zip(cells[0], row, strict=True)) for row in cells[2:])


def figures(page: str) -> Iterator[Figure]:
    for block in BLOCK.finditer(page):
        if block[1] == SUMMARY:
            continue
        heading = re.findall(r"^#+ (.*)", page[: block.start()], re.MULTILINE)[-1]
        for row in rows(block[2]):
            case = next(iter(row.values()))
            for column, cell in row.items():
                if judged := JUDGED.search(cell):
                    measure = f"Against {row['Peer']}" if column == "Against it" else column
                    value, target = (float(number.replace(",", "")) for number in judged.groups())
                    yield Figure(block[1], heading, case, measure, judged[0], value, target, SHORT in cell)


def summary(page: str) -> str:
    every = list(figures(page))
    shortfalls: dict[tuple[str, str], list[str]] = {}
    for figure in every:
        if figure.is_short:
            shortfalls.setdefault((figure.heading, figure.case), []).append(f"{figure.measure}: {figure.text}")
    lines = [f"{sum(not figure.is_short for figure in every)} of the {len(every)} targets on this page are met."]
    if shortfalls:
        lines += ["", line_of(["Section", "Case", "Shortfall"]), line_of(["---"] * 3)]
    for (heading, case), texts in shortfalls.items():
        anchor = re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")
        lines.append(line_of([f"[{heading}](#{anchor})", case, "; ".join(texts)]))
    return "\n".join(lines)


def updated(page: str, part: str, tables: str) -> str:
    page = with_block(page, part, tables)
    return with_block(page, SUMMARY, summary(page))
