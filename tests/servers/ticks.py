"""A small table whose rows are told apart by `id`."""

from harness.weir import table

TICKS = {"time": "timestamp", "id": "long", "price": "float"}


def ticks_table(name="ticks"):
    return table(name, TICKS, timeColumn="time")


def ticks(ids, bad=()):
    """CSV that spans two days. The rows in `bad` have a price that does not fit."""
    rows = (f"2026-03-0{2 + n % 2}T09:30:00.{n:09},{n},{'oops' if n in bad else n / 4}\n" for n in ids)
    return "time,id,price\n" + "".join(rows)


def ids(weir, name="ticks"):
    return weir.column(f"SELECT id FROM {name} ORDER BY id")
