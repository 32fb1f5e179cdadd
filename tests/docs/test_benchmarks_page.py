"""What `make bench` does to the benchmarks page."""

import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

ROOT = Path(__file__).parents[2]
sys.path.append(str(ROOT / "bench"))

import page  # noqa: E402
from chart import chart  # noqa: E402
from report import at_most, line_of, ratio  # noqa: E402

EMPTY = """# Benchmarks
<!-- summary -->
<!-- /summary -->
## Loading CSV
The method.
<!-- speed -->
<!-- /speed -->
## Memory, at rest
<!-- memory -->
<!-- /memory -->
"""


def table(header, *rows):
    return "\n".join(map(line_of, [header, ["---"] * len(header), *rows]))


def speed(value):
    return table(["Data", "Peer", "Against it"], ["Trades", "DuckDB", ratio(value, 2)])


def test_a_run_replaces_its_own_tables_and_keeps_the_others_in_the_summary():
    memory = table(["Load", "Peak"], ["Wide", at_most(1300, 256, "MiB")], ["Narrow", at_most(256, 256, "MiB")])
    before = page.updated(page.updated(EMPTY, "memory", memory), "speed", speed(1.5))
    assert "1 of the 3 targets" in before
    assert "| [Loading CSV](#loading-csv) | Trades | Against DuckDB: 1.50x (≥ 2x) |" in before

    after = page.updated(before, "speed", speed(2.5))
    assert "1.50x" not in after and speed(2.5) in after
    assert memory in after and "The method." in after
    assert "2 of the 3 targets" in after
    assert "| [Memory, at rest](#memory-at-rest) | Wide | Peak: 1,300 MiB (≤ 256) |" in after
    assert page.updated(after, "speed", speed(2.5)) == after


@pytest.mark.parametrize(("value", "is_short"), [(1.99, True), (1.999, False), (2, False), (43.2, False)])
def test_a_ratio_is_judged_as_it_is_shown(value, is_short):
    (figure,) = page.figures(page.updated(EMPTY, "speed", speed(value)))
    assert (figure.is_short, figure.value < figure.target) == (is_short, is_short)


def test_a_part_with_no_place_on_the_page_is_an_error():
    with pytest.raises(LookupError, match="kafka"):
        page.updated(EMPTY, "kafka", speed(1))


def test_the_chart_has_a_bar_for_each_headline_that_is_measured():
    svg = ElementTree.fromstring(chart(page.figures(page.updated(EMPTY, "speed", speed(1.5)))))
    words = [element.text for element in svg.findall("{*}text")]
    assert words[-2:] == ["CSV trades, against DuckDB", "1.5x, short"]
    assert sum("against" in text for text in words) == 1


def test_the_summary_and_the_chart_agree_with_the_page():
    text = (ROOT / "docs/benchmarks.md").read_text()
    assert page.with_block(text, page.SUMMARY, page.summary(text)) == text
    assert (ROOT / "docs/images/benchmarks.svg").read_text() == chart(page.figures(text))
