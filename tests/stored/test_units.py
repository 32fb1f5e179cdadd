"""A unit's log, its operators' state, and what a server keeps of specs."""

import json

import pytest
import yaml
from connectors.pushed import ids, send, start
from stored.frozen import NEWER, READERS, edit_node, feed, land, make_newer, newest_entry, written


def test_a_log_keeps_its_terms_keys_files_and_staged_rows(weir, thaw):
    thaw("log")
    # Its rows are staged, and now cannot come from anywhere else.
    (weir.folder / "in/27.csv").unlink()
    server, unit = start(weir)
    assert (unit.status()["currentTermId"], ids(weir)) == (8, list(range(27)))
    terms = [unit.term(number) for number in range(8)]
    assert [(term["state"], term["key"], term["filesProcessed"], term["rowsWritten"]) for term in terms] == [
        ("finished", f"run-{number}", count, count) for number, count in enumerate([20, *[1] * 7])
    ]
    status, answer = unit.roll(key="run-0")
    assert (status, answer["termId"]) == (200, 0)
    unit.repair("discard", key="repair", expect="AlreadyRepaired")

    land(weir, "30", [30])
    term = unit.publish()
    assert (term["id"], term["rowsWritten"], [it["action"] for it in term["repairs"]]) == (8, 4, ["skip"])
    assert ids(weir) == list(range(31))

    server.unit("asked").until()
    for key in ("first", "second", "third"):
        weir.command("trigger", "ingest", "asked", "--key", key, server=server)
    assert server.unit("asked").publish()["requestsRun"] == 1
    assert ids(weir, "asked") == [7] * 3


def test_a_file_that_was_half_read_is_read_on_from_there(weir, thaw):
    thaw("position")
    assert 0 < len(ids(weir)) < 2000
    edit_node(weir, "rows-2", python="def quick(rows): return rows")
    weir.run()
    assert ids(weir) == list(range(2000))


@pytest.mark.parametrize("part", ["log", "segments"])
def test_a_newer_log_is_refused(weir, thaw, part):
    thaw("log")
    entry = newest_entry(weir, "rows")
    (segment,) = (it for it in entry.parents[1].glob("segments/*") if it.name in entry.read_text())
    make_newer(path := {"log": entry, "segments": segment}[part])
    weir.serve().unit("rows").until("Failed", f"{part}/{path.name}: it has format {NEWER}, from a newer Weir")


def test_a_newer_term_is_refused(weir, thaw):
    thaw("log")
    make_newer(path := weir.data / f"units/default/ingest/rows/terms/{0:020}.json")
    server, unit = start(weir)
    status, text = server.request(f"{unit.path}/terms/0")
    assert status >= 400 and f"{path.name}: it has format {NEWER}, from a newer Weir" in text


def rounded(rows):
    """The order of groups, and a float's last digits, may differ from one release to the next."""
    return sorted(json.loads(json.dumps(rows), parse_float=lambda text: f"{float(text):.9g}"), key=str)


def test_each_operator_resumes_to_give_the_rows_of_an_uninterrupted_run(weir, thaw, subtests):
    thaw("operators")
    entries = [json.loads(newest_entry(weir, unit).read_text()) for unit in READERS]
    stored = [it for entry in entries for it in entry["data"]["state"]["operators"]]
    branches = [folder.name for folder in (weir.folder / "out").iterdir()]
    assert {it["node"] for it in stored if it["head"] or any(it["shelves"])} >= set(branches)
    before = {name: len(written(weir.folder / "out" / name)) for name in branches}
    feed(weir.serve(), half=1)
    for name in branches:
        with subtests.test(name):
            resumed, expected = (rounded(written(weir.folder / it / name)) for it in ("out", "expected"))
            assert resumed == expected and len(resumed) > before[name]


def test_the_admitted_spec_runs_while_an_edit_is_refused(weir, thaw):
    thaw("log")
    database, pipeline = yaml.safe_load_all(weir.manifest.read_text())
    pipeline["spec"]["nodes"][0]["name"] = "renamed"
    weir.declare(database, pipeline)
    server, unit = start(weir)
    unit.publish()
    assert ids(weir) == list(range(30))
    assert "`reset` unit `rows`" in server.output()


def test_a_newer_spec_is_refused(weir, thaw):
    thaw("catalog")
    make_newer(weir.folder / "elsewhere/units/default/ingest/spec.json")
    assert f"spec.json: it has format {NEWER}, from a newer Weir" in weir.run(status=1).stderr


def test_what_was_deployed_runs_again(weir, thaw):
    thaw("deployed")
    server, unit = start(weir)
    send(server, [2])
    assert unit.publish()["id"] == 1
    assert ids(weir) == [0, 1, 2]


def test_a_newer_record_of_what_was_deployed_is_refused(weir, thaw):
    thaw("deployed")
    make_newer(weir.data / "deployed.json")
    refusal = weir.command("serve", weir.manifest, "--listen", "127.0.0.1:0", status=1).stderr
    assert f"deployed.json: it has format {NEWER}, from a newer Weir" in refusal
