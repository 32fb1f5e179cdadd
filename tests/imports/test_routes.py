"""The routes of `weir serve` that check, test and import, and `--server`."""

import base64
import json
import os
import urllib.error
import urllib.request

import pytest
import yaml
from harness.minio import eventually
from harness.weir import Weir
from imports.drafts import Draft, refusal, save
from imports.trials import CSV, DECODE, READ, ROWS, SCHEMA, STORE, TRADES, errors, files_in, resources, trial, types


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    """It has the Database, and no Pipeline."""
    with Weir(tmp_path_factory.mktemp("host")) as host:
        host.declare(resources()[0])
        server = host.serve()
        eventually(lambda: server.request("/servicegateway/sql", {"query": "SELECT * FROM trades"})[0] == 200)
        yield host


@pytest.fixture
def server(host):
    """Nothing that is asked of it may leave a trace."""
    before = files_in(host.data)
    yield host.servers[0]
    assert files_in(host.data) == before


def post(server, route, body, status=200):
    found, text = server.request(f"/api/v1/{route}", body)
    assert found == status, text
    return json.loads(text) if status == 200 else text


def file(text, **more):
    return {"name": "trades.csv", "content": base64.b64encode(text.encode()).decode(), **more}


def test_a_test_uses_the_deployed_database(server):
    request = {"resources": resources(READ, DECODE, STORE)[1:], "inputs": {"read": file(CSV)}, "rows": 3}
    *_, store = post(server, "test", request | {"expected": {"store": file(CSV)}})["nodes"]
    assert (types(store), store["rows"], store["count"], store["errors"]) == (TRADES, ROWS[:3], 4, [])

    *_, store = post(server, "test", request | {"expected": {"store": file(CSV.replace(",B,", ",C,"))}})["nodes"]
    assert [error.partition(":")[0] for error in store["errors"]] == ["missing row", "unexpected row"]


def test_python_ends_while_the_server_stays(server):
    code = "def pid(rows):\n    import os\n    return rows.set_column(3, 'size', [[os.getpid()] * len(rows)])"
    nodes = READ, DECODE, SCHEMA, {"name": "pid", "map": {"python": code}}, STORE
    *_, store = post(server, "test", {"resources": resources(*nodes), "inputs": {"read": file(CSV)}})["nodes"]
    eventually(lambda: not os.path.exists(f"/proc/{store['rows'][0][3]}"))


def test_an_import_of_the_start_of_a_file(server):
    answer = post(server, "import", {"file": file(CSV + "2026-03-02T14:3", isCut=True)})

    assert list(yaml.safe_load_all(answer["manifest"])) == [answer["database"], answer["pipeline"]]
    assert (types(answer["preview"]), answer["preview"]["rows"]) == (TRADES, ROWS)
    assert answer["pipeline"]["spec"]["nodes"][0]["readUpload"] == {"endpoint": "trades"}
    assert post(server, "check", [answer["database"], answer["pipeline"]]) == []


def test_an_import_takes_the_answers_to_its_questions(server):
    request = {"file": file("day;amount\n03/04/2026;1,234\n")}
    assert "ambiguous" in post(server, "import", request, 400)
    answer = post(server, "import", request | {"dates": "dayFirst", "options": {"decimal": "comma"}})
    assert answer["preview"]["rows"] == [["2026-04-03", "1.234"]]


def test_a_check_names_the_field_and_the_likely_word(server):
    def fault(*nodes):
        [found] = post(server, "check", resources(*nodes)[1:])
        assert found["resource"] == "pipeline/ingest"
        return found["field"], found["message"].rpartition("did you mean ")[2]

    large = {"name": "large", "filter": {"where": "sise > 1"}}
    assert post(server, "check", resources(READ, DECODE, STORE)[1:]) == []
    assert fault(READ, DECODE, SCHEMA, large, STORE) == ("spec.nodes[3].filter.where", "`size`?")
    assert fault(READ, {"name": "decode", "decodeCsv": {"delimeter": ";"}}, STORE)[1] == "`delimiter`?"
    assert fault(READ, {"name": "decode", "decodeCSV": {}}, STORE)[1] == "`decodeCsv`?"
    assert fault(READ, DECODE, STORE | {"inputs": ["decod"]})[1] == "`decode`?"


@pytest.mark.parametrize(
    ("route", "body", "words"),
    [
        ("test", {"resources": []}, "exactly one Pipeline"),
        ("test", {"resources": resources(READ, STORE)}, "spec.nodes[1]"),
        ("test", {"resources": resources(READ, DECODE, STORE), "rows": 10_001}, "up to 10000 rows"),
        ("import", {}, "either `reader` or `file`"),
        ("import", {"reader": {"writeConsole": {}}}, "not a reader"),
        ("import", {"file": file("")}, "trades.csv is empty"),
        ("import", {"file": file("day\n03/04/2026\n"), "dates": "sideways"}, "dayFirst"),
        ("import", {"file": file(CSV), "tabel": "t"}, "`table`"),
    ],
)
def test_wrong_requests_are_refused(server, route, body, words):
    assert words in post(server, route, body, 400)


@pytest.mark.parametrize("route", ["check", "test", "import"])
def test_each_needs_the_token(server, route):
    with pytest.raises(urllib.error.HTTPError, match="401") as refused:
        urllib.request.urlopen(f"{server.url}/api/v1/{route}", b"{}", timeout=60)
    refused.value.close()


def test_the_commands_give_the_same_through_a_server(weir, server):
    path, there = save(weir, CSV, "trades.csv"), ["--server", server.url]
    draft = Draft(weir, path, *there)
    assert draft.text == Draft(weir, path).text

    weir.manifest.write_text(draft.text)
    assert trial(weir, *there) == trial(weir)
    other = save(weir, CSV.replace(",B,", ",C,"))
    assert list(errors(trial(weir, *there, "--input", f"read={other}", "--expect", f"write={path}", status=1))) == [
        "write"
    ]
    message = refusal(weir, server.url.replace("://", "://me:hunter2@"), *there)
    assert "--secret" in message and "hunter2" not in message
