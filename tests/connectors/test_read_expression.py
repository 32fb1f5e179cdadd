"""`readExpression`."""

from connectors.fetches import ID, Fetch, instant, serve, trigger
from formats.loads import run


def expression(sql, types=ID, **options):
    return Fetch("readExpression", [], types, {"sql": sql, **options}, direct=False)


def test_a_query_gives_its_rows_once(weir):
    typed = "SELECT 'é' AS s, [1, 2] AS list, TIMESTAMP '2026-03-02T14:30:00.000000001' AS t;"
    types = {"s": "symbol", "list": "list(long)", "t": "timestamp"}
    cases = [
        (expression("SELECT value AS id FROM range(20000)"), [(n,) for n in range(20_000)]),
        (expression(typed, types), [("é", [1, 2], instant("2026-03-02 14:30", 1))]),
        (expression("SELECT 1 AS id WHERE false"), []),
        (expression("SELECT 1 / (19999 - value) AS id FROM range(20000)"), "ivide by zero"),
    ]
    for _ in range(2):
        run(weir, *(fetch for fetch, _ in cases), checkpointInterval="10ms")

        for fetch, outcome in cases:
            fetch.came_to(outcome)


def test_each_trigger_runs_the_query_afresh(weir):
    fetch = expression("SELECT now() AS at", {"at": "timestamp"}, trigger="api")
    [unit] = serve(weir, fetch)
    assert unit.finish(key="idle")["rowsRead"] == 0

    for key in "abba":
        trigger(unit, key)

    assert unit.finish(key="busy")["rowsRead"] == 2
    assert weir.column(f"SELECT count(DISTINCT at) FROM {fetch.name}") == [2]
