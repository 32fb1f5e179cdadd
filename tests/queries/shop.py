"""Two small databases, for the tests that only read."""

from harness.weir import pipeline, table
from queries.client import database, publish, watching

COLUMNS = {"time": "timestamp", "id": "long", "item": "symbol", "price": "float", "note": "string"}
SALES = """time,id,item,price,note
2026-03-02T09:30:00.000000001,1,tea,1.5,"a, ""b""
c"
2026-03-02T09:30:00.000000002,2,café,-2.25,=1+1
2026-03-03T00:00:00,9007199254740993,tea,,
"""
IDS = [1, 2, 9007199254740993]
ANALYTICS = [
    {
        "name": "sales.since",
        "params": [
            {"name": "since", "type": "timestamp"},
            {"name": "item", "type": "symbol", "optional": True},
        ],
        "sql": "SELECT id FROM sales WHERE time >= $since AND ($item IS NULL OR item = $item) ORDER BY id",
    },
    {
        "name": "first",
        "params": [{"name": "count", "type": "long"}],
        "sql": "SELECT id FROM sales ORDER BY id LIMIT $count",
    },
    {
        "name": "among",
        "params": [{"name": "items", "type": "list(symbol)"}],
        "sql": "SELECT id FROM sales WHERE array_has($items, item) ORDER BY id",
    },
]


def open_shop(weir):
    weir.declare(
        database(table("sales", COLUMNS, timeColumn="time"), analytics=ANALYTICS, queries={"memory": "16Mi"}),
        database(table("wages", {"amount": "long"}), name="office", queries={"timeout": "500ms"}),
        pipeline(watching(weir, "sales"), watching(weir, "wages", database="office")),
    )
    server = weir.serve()
    publish(weir, server, "sales", SALES)
    publish(weir, server, "wages", "amount\n424242\n")
    server.weir = weir
    return server
