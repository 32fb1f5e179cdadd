"""The hook, called directly."""

import asyncio
import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import pytest
from airflow.sdk.exceptions import AirflowNotFoundException
from harness.minio import free_port
from harness.weir import TOKEN
from orchestration.scheduler import connection
from weir_airflow.hooks import WeirError, WeirHook, WeirTimeout
from weir_airflow.operators import task_key


@pytest.fixture
def connect(monkeypatch):
    def connect(timeout=30, url=None, **fields):
        monkeypatch.setenv("AIRFLOW_CONN_WEIR_DEFAULT", connection(**{"password": TOKEN} | fields))
        return WeirHook(url=url, timeout=timeout, poll_interval=0.02)

    return connect


@pytest.fixture
def hook(server, connect):
    return connect(host=server.url)


@pytest.fixture
def stub():
    """A gateway with no units to list, that gives `answers` in turn to POSTs and keeps their paths in `asked`."""

    class Handler(BaseHTTPRequestHandler):
        def answer(self, status, body):
            self.send_response(status)
            self.end_headers()
            self.wfile.write((body if isinstance(body, str) else json.dumps(body)).encode())

        def do_GET(self):
            self.answer(200, [])

        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            stub.asked.append(self.path)
            self.answer(*stub.answers.pop(0))

    with HTTPServer(("127.0.0.1", 0), Handler) as stub:
        stub.url, stub.asked = f"http://127.0.0.1:{stub.server_port}", []
        threading.Thread(target=stub.serve_forever, args=[0.01]).start()
        yield stub
        stub.shutdown()


def test_waits_for_input_and_for_the_term(hook, weir):
    async def publish():
        filled = asyncio.create_task(hook.aopen_term("ingest", "first", min_files=2, min_rows=3))
        finished = asyncio.create_task(hook.afinished_term("ingest", "first", term_id=0))
        weir.land("first/a.csv", "id\n1\n2\n3\n")
        assert not (await asyncio.wait([filled, finished], timeout=1))[0]
        weir.land("first/b.csv", "id\n4\n")
        assert (await filled)["rowsRead"] == 4
        assert await hook.aroll("ingest", "first", key="a&b ü") == 0
        return await finished

    term = asyncio.run(publish())
    assert (term["rowsWritten"], term["key"], "files" in term) == (4, "a&b ü", False)
    assert weir.column("SELECT count(*) FROM first") == [4]


def test_a_refused_roll_can_be_tried_again_with_its_key(hook, weir):
    with pytest.raises(WeirError, match=r"last\.csv"):
        hook.roll("ingest", "first", key="monday", paths=["last.csv"])
    weir.land("first/last.csv", "id\n1\n")
    assert [hook.roll("ingest", "first", key="monday", paths=["last.csv"]) for _ in range(2)] == [0, 0]


def test_what_waiting_cannot_mend_fails_at_once(hook):
    for call, saying in [
        (lambda: hook.roll("ingest", "broken", key="k"), "ingest.broken has failed: .*seven"),
        (lambda: hook.open_term("ingest", "broken", min_files=1), "has failed: .*seven"),
        (lambda: hook.open_term("ingest", "once", min_files=1), "the unit has finished"),
        (lambda: hook.roll("ingest", "once", key="k"), "the unit has finished"),
        (lambda: hook.roll("ingest", "first", from_term_id=9), "the current term is 0"),
        (lambda: hook.roll("ingest", "first"), "needs fromTermId or key"),
        (lambda: hook.finished_term("ingest", "first", term_id=9), "has not reached term 9"),
        (lambda: hook.open_term("ingest", "third"), "no unit `third`"),
        (lambda: hook.open_term("ingest", "a/b?c"), "cannot be the name"),
        (lambda: hook.trigger("ingest", "", key="k"), "cannot be the name"),
        (lambda: hook.open_term("injest", "first"), "no pipeline `injest`"),
        (lambda: hook.trigger("ingest", "first", key="k"), "takes no triggers"),
        (lambda: hook.trigger("ingest", "third", key="k"), "third"),
    ]:
        with pytest.raises(WeirError, match=saying) as caught:
            call()
        assert not isinstance(caught.value, WeirTimeout)


def test_a_wrong_token_fails_at_once(server, connect):
    with pytest.raises(WeirError, match="HTTP 401"):
        connect(host=server.url, password="another-token").open_term("ingest", "first")


def test_asks_again_until_there_is_an_outcome(stub, connect):
    stub.answers = [(409, {"error": "not running"}), (503, {"error": "away"}), (502, "<html>")]
    stub.answers += [(202, {"outcome": "Rolled", "termId": 7, "message": "rolled term 7"})]
    hook = connect(host="http://127.0.0.1", port=stub.server_port, schema="team")
    assert hook.roll("p", "u", key="k") == 7
    assert stub.asked == ["/streamprocessor/pipelines/p/units/u/rolls?namespace=team"] * 4


@pytest.mark.parametrize("status", [200, 302, 500])
def test_another_servers_page_is_not_quoted(stub, connect, status):
    stub.answers = [(status, f"<html>Authorization: Bearer {TOKEN}")]
    with pytest.raises(WeirError, match=rf"^p.u: the answer is not from Weir \(HTTP {status}\)$"):
        connect(host=stub.url).roll("p", "u", key="k")


def test_a_server_that_is_away_is_waited_for(connect):
    with pytest.raises(WeirTimeout, match="no answer from"):
        connect(host=f"http://127.0.0.1:{free_port()}", timeout=0.2).roll("p", "u", key="k")


def test_a_connections_token_goes_only_to_its_host(stub, connect):
    with pytest.raises(WeirError, match="is for"):
        connect(host=f"http://127.0.0.1:{free_port()}", url=stub.url).roll("p", "u", key="k")
    assert not stub.asked
    assert connect(host=f"{stub.url}/", url=f"{stub.url}/streamprocessor").get_conn()


@pytest.mark.parametrize(
    ("fields", "saying"),
    [
        ({}, "give Weir's address"),
        ({"host": "127.0.0.1"}, "must start with http"),
        ({"password": None}, "give a token"),
        ({"password": "two\nlines"}, "give a token"),
    ],
)
def test_a_bad_connection_is_named(connect, fields, saying):
    with pytest.raises(WeirError, match=saying):
        connect(**fields).get_conn()


def test_only_the_default_connection_may_be_missing():
    with pytest.raises(AirflowNotFoundException, match="misspelt"):
        WeirHook("misspelt").get_conn()


def test_a_key_fits_however_long_the_names_are():
    def key(index):
        return task_key({"ti": SimpleNamespace(dag_id="d" * 250, run_id="r" * 250, task_id="t" * 250, map_index=index)})

    assert key(0) == key(0) != key(1)
    assert len(key(0)) <= 512


def test_waiting_for_a_discarded_term_fails_at_once(hook, server, weir):
    weir.land("first/a.csv", "id\n1\n")
    hook.open_term("ingest", "first", min_files=1)
    server.unit("first").repair("discard")

    with pytest.raises(WeirError, match="term 0 was discarded"):
        hook.finished_term("ingest", "first", term_id=0)
