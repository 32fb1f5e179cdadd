"""Python in a pipeline: what it is given, what it can return, and its state."""

import sys

from connectors.pushed import chain, ids, into, roll, send, start, uploads
from harness.minio import eventually
from harness.weir import database, pipeline, table
from operators.frames import columns
from operators.snippets import FIVE, ID, NOTED, declare, giving, notes, python, until_saved


def test_an_expression_of_dates_and_numpy_values_loads_2000_rows(weir):
    code = """
        import datetime, numpy, pandas

        def sample():
            days = [datetime.date(2026, 3, day) for day in range(1, 11)]
            names = numpy.array(["north", "south", "east", "west"])
            counts = numpy.arange(2000)
            return pandas.DataFrame({"date": numpy.tile(days, 200), "site": names[counts % 4], "count": counts})
    """
    types = {"date": "timestamp", "site": "symbol", "count": "int"}
    declare(weir, {"rows": (types, python("readExpression", code), {"applySchema": {"columns": columns(types)}})})
    weir.run()

    sql = """SELECT count(*) AS a, count(DISTINCT date) AS b, count(DISTINCT site) AS c, sum("count") AS d FROM rows"""
    assert weir.column(sql) == [2000, 10, 4, sum(range(2000))]
    assert weir.column("""SELECT site FROM rows WHERE "count" = 13 AND date = '2026-03-04T00:00:00'""") == ["south"]


def test_what_a_function_can_return(weir):
    cases = {
        "arrow": ([giving("map", "rows.slice(3)")], [3, 4]),
        "batch": ([giving("map", "rows.to_batches()[0][:1]")], [0]),
        "pandas": ([giving("apply", "rows.to_pandas().query('id > 2') * 2")], [6, 8]),
        "polars": ([giving("map", "pl.from_arrow(rows).tail(1).with_columns(spare=pl.lit('x'))")], [4]),
        "lists": ([giving("map", "{'id': ['7', '8']}")], [7, 8]),
        "dicts": ([giving("map", "[{'id': 1}, {'id': 9, 'spare': 2}]")], [1, 9]),
        "nothing": ([giving("map", "None")], []),
        "mask": ([giving("filter", "pc.greater(rows['id'], 2)")], [3, 4]),
        "series": ([giving("filter", "rows.to_pandas().id < 1")], [0]),
        "column": ([giving("filter", "pl.from_arrow(rows)['id'] == 2")], [2]),
        "flags": ([giving("filter", "[True, None, False, True, False]")], [0, 3]),
        "every": ([giving("filter", "rows.to_pandas().id.lt(9).all()")], [0, 1, 2, 3, 4]),
        "refused": ([giving("filter", "False")], []),
        "passed": ([giving("map", "{'s': [{'a': 6}]}"), giving("map", "[{'id': rows['s'][0]['a'].as_py()}]")], [6]),
        "typed": (
            [giving("map", "{'m': [2]}", returns=columns({"m": "int"})), {"map": {"columns": ["m * 2 AS id"]}}],
            [4],
        ),
        "same": ([giving("map", "rows.to_pandas() + 1"), {"filter": {"where": "id > 4"}}], [5]),
        "first": ([python("map", "def f(rows): return g()\ndef g(): return {'id': [N]}\nN = 3")], [3]),
    }
    code = "import polars as pl, pyarrow.compute as pc, os\nprint('started in', os.getcwd())"
    declare(weir, {name: (ID, FIVE, *nodes) for name, (nodes, _) in cases.items()}, code)
    done = weir.run()

    found = weir.query(" UNION ALL ".join(f"SELECT '{name}' AS name, id FROM \"{name}\"" for name in cases))
    found = {name: sorted(row["id"] for row in found if row["name"] == name) for name in cases}
    assert found == {name: expected for name, (_, expected) in cases.items()}
    assert done.stderr.count(f"started in {weir.folder}\n") == 1
    assert "spare" in done.stdout + done.stderr


def test_a_merge_is_given_the_second_input_or_its_latest_rows(weir):
    code = "def f(rows, other): return {'id': [len(rows)], 'note': [''.join(other['note'].to_pylist())]}"
    sql = "SELECT * FROM (VALUES (1, 'a'), (2, 'b'), (1, 'c')) AS t(id, note)"
    merges = {"whole": python("merge", code), "latest": python("merge", code, by=["id"])}
    branches = (chain(name, {"inputs": ["five", "other"], **node}, into(name)) for name, node in merges.items())
    readers = chain("five", FIVE), chain("other", {"readExpression": {"sql": sql}})
    weir.declare(database(*(table(name, NOTED) for name in merges)), pipeline(*readers, *branches))
    weir.run()

    assert (notes(weir, "whole"), notes(weir, "latest")) == ([(5, "abc")], [(5, "bc")])


def test_nodes_share_the_global_objects_and_keep_their_own_assignments(weir):
    first = python("map", "def f(rows):\n    global name\n    name = shared['by'] = 'first'\n    return rows")
    second = giving("map", "[{'id': 0, 'note': name + ' ' + shared['by']}]")
    declare(weir, {"rows": (NOTED, FIVE, first, second)}, "name, shared = 'global', {}")
    weir.run()

    assert notes(weir) == [(0, "global first")]


def test_state_and_hooks_come_through_a_kill(weir):
    node = """
        calls, total = [], 0

        class Counter:
            rows = 0

        @weir.on_start
        def start(): calls.append("start")

        @weir.on_checkpoint
        def save(): return total

        @weir.on_recover
        def recover(saved):
            global total
            total = saved
            calls.append("recover")

        def number(rows, state):
            global total
            assert state is weir.state
            for id in rows["id"].to_pylist():
                total += id
                state.setdefault("counter", Counter()).rows += 1
                shared["rows"] = shared.get("rows", 0) + 1
            return [{"id": id, "note": f"{state['counter'].rows} {shared['rows']} {total} {'+'.join(calls)}"}]
    """
    declare(weir, {"rows": (NOTED, *uploads(), python("apply", node))}, "shared = weir.state")
    for number in (10, 20, 30):
        server, _ = start(weir)
        send(server, [number])
        until_saved(weir, number // 10)
        server.kill()

    assert notes(weir) == [(10, "1 1 10 start"), (20, "2 2 30 recover+start"), (30, "3 3 60 recover+start")]


COUNTING = """
    def count(rows, state):
        state["rows"] = state.get("rows", 0) + len(rows)
        shared["rows"] = shared.get("rows", 0) + len(rows)

    @weir.on_finish
    def finish(): return [{"id": shared["rows"], "note": str(weir.state["rows"])}]
"""


def test_the_end_of_the_input_is_heard_once(weir):
    declare(weir, {"rows": (NOTED, FIVE, python("apply", COUNTING))}, "shared = {}")
    for _ in range(2):
        weir.run()
        assert notes(weir) == [(5, "5")]


def test_a_term_ends_a_nodes_state_and_not_the_global_codes(weir):
    nodes = *uploads(), python("apply", COUNTING)
    declare(weir, {"rows": (NOTED, *nodes)}, "shared = weir.state", units=[{"name": "rows", "statePerTerm": True}])
    server, unit = start(weir)
    for count in (2, 3):
        send(server, range(count))
        roll(unit)

    assert notes(weir) == [(2, "2"), (5, "3")]


def test_what_is_published_with_a_key_is_stored_once(weir):
    code = """
        import threading

        weir.publish("feed", [{"id": 0}], key="first")
        weir.publish("feed", {"id": [1]})

        def page(number):
            for id in range(number * 5, number * 5 + 5):
                weir.publish("feed", [{"id": id}], key=id)

        @weir.on_start
        def begin():
            threads = [threading.Thread(target=page, args=[number]) for number in (1, 2, 2, 3)]
            [thread.start() for thread in threads]
            threading.Thread(target=lambda: ([thread.join() for thread in threads], print("all sent"))).start()

        try:
            weir.publish("fed", [{"id": 2}])
        except RuntimeError as error:
            print(error)
    """
    declare(weir, {"rows": (ID, {"readCallback": {"callback": "feed"}})}, code)
    for is_last in (False, True):
        server, unit = start(weir)
        eventually(lambda server=server: "all sent" in server.output(), interval=0.02)
        if is_last:
            roll(unit)
        server.kill()

    assert ids(weir) == [0, 1, 1, *range(5, 20)]
    assert "no callback `fed`" in server.output() and "`feed`" in server.output()


def test_python_is_needed_only_by_a_pipeline_that_has_some(weir):
    weir.env["WEIR_PYTHON"] = "/no/python"
    declare(weir, {"plain": (ID, FIVE, {"filter": {"where": "id > 2"}})})
    weir.run()
    assert ids(weir, "plain") == [3, 4]

    declare(weir, {"plain": (ID, FIVE, giving("map", "rows"))})
    assert "cannot start `/no/python`; use the image that has Python, or set WEIR_PYTHON" in weir.run(status=1).stderr

    weir.env["WEIR_PYTHON"] = sys.executable
    weir.land("pyarrow.py", "raise ImportError('not installed')")
    assert f"{sys.executable} needs the package pyarrow" in weir.run(status=1).stderr
