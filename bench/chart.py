"""A bar chart of the benchmarks page's headline ratios."""

from collections.abc import Iterable
from html import escape

from page import Figure

# A label, and the part, case and measure that it stands for.
HEADLINES = {
    "CSV trades, against DuckDB": ("speed", "Trades", "Against DuckDB"),
    "CSV web requests, against DuckDB": ("speed", "Web requests", "Against DuckDB"),
    "CSV sensor rows, against DuckDB": ("speed", "Sensor rows", "Against DuckDB"),
    "CSV of 200 columns, against DuckDB": ("shapes", "200 columns, CSV", "Against DuckDB"),
    "JSON Lines trades, against DuckDB": ("json", "Trades", "Against DuckDB"),
    "Nested JSON Lines, against DuckDB": ("shapes", "Nested objects, JSON Lines", "Against DuckDB"),
    "Parquet trades, against DuckDB": ("files", "Trades, Parquet", "Against DuckDB"),
    "Kafka JSON, against Flink": ("kafka", "JSON, Flink", "Weir against it"),
    "Kafka JSON, against a bare consumer": ("kafka", "JSON, bare consumer", "Weir against it"),
    "One-minute bars, against Flink or Spark": ("windows", "One-minute bars", "Against the faster"),
    "Interval join, against Flink or Spark": ("windows", "Interval join", "Against the faster"),
    "Lookup query, against DuckDB": ("queries", "One hour of a random symbol", "Against DuckDB"),
    "Grouped scan, against DuckDB": ("queries", "Volume-weighted price by symbol", "Against DuckDB"),
}
WIDTH, LEFT, LONGEST, TOP, STEP = 800, 300, 380, 48, 26
MET, MISSED, INK = "#2f74c0", "#d9822b", "#1f2328"


def text(x: float, y: float, words: str, more: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {more}>{escape(words)}</text>'


def chart(figures: Iterable[Figure]) -> str:
    """It has a background of its own, so that it reads the same on light and dark pages."""
    found = {(figure.part, figure.case, figure.measure): figure for figure in figures}
    bars = {label: found[key] for label, key in HEADLINES.items() if key in found}
    unit = LONGEST / max((max(bar.value, bar.target) for bar in bars.values()), default=1)
    bottom, level = TOP + STEP * len(bars), LEFT + unit
    shapes = [
        f'<rect width="{WIDTH}" height="{bottom + 34}" rx="8" fill="#f6f8fa"/>',
        text(16, 28, "Weir's speed as a multiple of its peer's", 'font-size="16" font-weight="bold"'),
        f'<path d="M{level:.0f} {TOP - 4}V{bottom + 4}" stroke="#8c959f" stroke-dasharray="3 3"/>',
        text(level, bottom + 20, "1x", 'text-anchor="middle"'),
        text(WIDTH - 16, bottom + 20, "A black mark is the target.", 'text-anchor="end"'),
    ]
    for place, (label, bar) in enumerate(bars.items()):
        y, colour = TOP + STEP * place, MISSED if bar.is_short else MET
        shapes += [
            text(LEFT - 10, y + 16, label, 'text-anchor="end"'),
            f'<rect x="{LEFT}" y="{y + 3}" width="{bar.value * unit:.0f}" height="17" fill="{colour}"/>',
            f'<path d="M{LEFT + bar.target * unit:.0f} {y}v23" stroke="{INK}" stroke-width="2"/>',
            text(LEFT + max(bar.value, bar.target, 1) * unit + 8, y + 16, f"{bar.value:g}x{', short' * bar.is_short}"),
        ]
    size = f'width="{WIDTH}" viewBox="0 0 {WIDTH} {bottom + 34}"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13" fill="{INK}">'
    return "\n".join([opening, *shapes, "</svg>\n"])
