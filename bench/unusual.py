"""Seeded rows of shapes that Weir was not tuned to."""

import itertools
from dataclasses import replace

import numpy as np
import polars as pl
from datasets import (
    REQUESTS,
    TRADES,
    Dataset,
    pick,
    popular,
    requests,
    scattered,
    schema,
    sorted_times,
    with_nulls,
    words,
)

LETTERS = "eeeetttaaaooiinnsshhrrdlcumwfgypbvk"
MILLISECONDS = "%Y-%m-%dT%H:%M:%S%.3fZ"


def mixed_columns(count: int) -> dict[str, str]:
    kinds = itertools.cycle(["float", "long", "symbol", "int", "float", "string", "boolean", "float", "date", "symbol"])
    return {"time": "timestamp"} | {
        f"{kind}_{number}": kind for number, kind in zip(range(1, count), kinds, strict=False)
    }


def values(rng: np.random.Generator, kind: str, rows: int) -> pl.Series:
    """Each column has a range, a precision or a vocabulary of its own."""
    size = 10 ** int(rng.integers(1, 6))
    match kind:
        case "float":
            return pl.Series(np.round(rng.normal(size, size / 2, rows), rng.integers(1, 7)))
        case "long":
            return pl.Series(rng.integers(0, size**2, rows))
        case "int":
            return pl.Series(rng.geometric(1 / size, rows), dtype=pl.Int32)
        case "boolean":
            return pl.Series(rng.random(rows) < rng.random())
        case "date":
            return pl.Series(rng.integers(18_000, 20_500, rows)).cast(pl.Date)
        case "symbol":
            names = words(rng, min(size, 300), LETTERS, range(3, 10))
            return names.gather(popular(rng, len(names), rows))
        case _:
            names = words(rng, 300, LETTERS, range(3, 10))
            return names.gather(popular(rng, len(names), rows)) + "-" + values(rng, "long", rows).cast(pl.String)


def mixed(name: str, rows: int, count: int, null_share: float) -> Dataset:
    columns = mixed_columns(count)

    def make(rng: np.random.Generator, rows: int) -> pl.DataFrame:
        _, *others = columns.items()
        filled = {name: with_nulls(rng, values(rng, kind, rows), null_share) for name, kind in others}
        return pl.DataFrame({"time": sorted_times(rng, rows, days=3, unit_ns=10**6), **filled})

    return Dataset(name, rows, columns, MILLISECONDS, make)


def articles(rng: np.random.Generator, rows: int) -> pl.DataFrame:
    """Texts of 1 to 4 KB, whose words follow Zipf's law. The commonest are the shortest."""
    foreign = (words(rng, 300, letters, range(4, 9)) for letters in (LETTERS + "éüñç", "данныепоток", "東京市場価格"))
    plain = words(rng, 12_000, LETTERS, range(2, 12)).sort()
    plain = plain.gather((plain.str.len_bytes() * pl.Series(rng.lognormal(0, 0.6, len(plain)))).arg_sort())
    vocabulary = pl.concat([plain[:2_000], *foreign, plain[2_000:]])
    forms = {"{}": 0.84, "{},": 0.07, "{}.": 0.07, '"{}"': 0.01, "{}.\n": 0.01}
    spellings = pl.Series([form.format(word) for form in forms for word in vocabulary])

    def texts(counts: np.ndarray) -> pl.Series:
        total = int(counts.sum())
        form = pl.Series(rng.choice(len(forms), total, p=list(forms.values())))
        spelt = spellings.gather(form * len(vocabulary) + popular(rng, len(vocabulary), total))
        rows = pl.DataFrame({"row": np.repeat(np.arange(len(counts)), counts), "word": spelt}).set_sorted("row")
        return rows.group_by("row", maintain_order=True).agg(pl.col("word").str.join(" "))["word"]

    return pl.DataFrame(
        {
            "time": sorted_times(rng, rows, days=3, unit_ns=10**6),
            "id": np.arange(rows),
            "author": values(rng, "symbol", rows),
            "title": texts(rng.integers(3, 12, rows)),
            "body": texts(rng.integers(190, 720, rows)),
        }
    )


def events(rng: np.random.Generator, rows: int) -> pl.DataFrame:
    log = requests(rng, rows)
    return log.select(
        "time",
        event=pick(rng, ["view", "view", "view", "search", "add_to_cart", "purchase"], rows),
        user="user_id",
        country=with_nulls(rng, pick(rng, ["US", "GB", "DE", "FR", "JP", "BR", "IN"], rows), 0.1),
        city=with_nulls(rng, values(rng, "symbol", rows), 0.3),
        path="path",
        status="status",
        latency="latency",
        item=with_nulls(rng, values(rng, "string", rows), 0.5),
        price=with_nulls(rng, pl.Series(np.round(rng.lognormal(3, 1, rows), 2)), 0.5),
        cached="cached",
    )


ARTICLE_COLUMNS = schema("time:timestamp id:long author:symbol title:string body:string")
EVENT_COLUMNS = schema(
    "time:timestamp event:symbol user:long country:symbol city:symbol path:string status:int latency:float "
    "item:string price:float cached:boolean"
)
EVENT_PATHS = schema(
    "user:user.id country:user.geo.country city:user.geo.city path:request.path status:response.status "
    "latency:response.timing.total cached:response.cached item:item.sku price:item.price"
)

WIDE = mixed("wide", 160_000, 200, null_share=0.02)
SPARSE = replace(mixed("sparse", 2_000_000, 60, null_share=0.9), has_loose_json=True)
ARTICLES = Dataset("articles", 100_000, ARTICLE_COLUMNS, MILLISECONDS, articles)
UNSORTED = replace(TRADES, name="unsorted", rows=4_000_000, make=lambda rng, rows: scattered(rng, rows, days=400))
EVENTS = Dataset("events", 2_500_000, EVENT_COLUMNS, MILLISECONDS, events, paths=EVENT_PATHS, has_loose_json=True)
TINY = replace(TRADES, name="tiny", rows=3_000_000, rows_a_file=300)
HUGE = replace(REQUESTS, name="huge", rows=2_000_000, rows_a_file=10**12)
SMALL = replace(REQUESTS, name="small", rows=1_000, rows_a_file=1_000)
