"""What `weir check` says of the triggered readers, and of the writers to the same servers."""

import pytest
from harness.weir import pipeline

URL = {"url": "http://127.0.0.1:1/"}
SQL = {"server": "127.0.0.1", "port": 1, "database": "d"}
COLUMNS = {"columns": [{"name": "id", "type": "long"}]}
QUERY, TABLE = SQL | COLUMNS | {"query": "SELECT 1"}, SQL | {"table": "t"}
ROWS, CSV, JSON = {"readExpression": {"sql": "SELECT 1 AS id"}}, {"decodeCsv": COLUMNS}, {"encodeJson": {}}
CONSOLE = {"writeConsole": {}}


def http(**options):
    return [{"readHttp": URL | options}, CSV, CONSOLE]


CASES = [
    (http(url="127.0.0.1/a"), "readHttp.url: must be an http:// or https:// URL"),
    (http(url="http://ann:a-secret@127.0.0.1/"), "readHttp.url: must not hold a password"),
    (http(headers={"a b": "c"}), 'readHttp.headers: "a b" cannot be a header\'s name'),
    (http(headers={"a": "a-secret\nb"}), "readHttp.headers: the header `a` holds a line break"),
    (http(headers={"Content-Length": "1"}), "readHttp.headers: `Content-Length` is Weir's to set"),
    (http(profile="prod"), "readHttp.profile: needs `secretRef`"),
    (http(secretRef={"name": "../x"}), "secretRef"),
    (http(body={"valueFrom": {"secretKeyRef": {"name": "../x", "key": "k"}}}), "`../x` cannot be the name of a Secret"),
    (http(method="FETCH"), "FETCH"),
    (http(timeout="0s"), "timeout"),
    (http(trigger={"cron": "often"}), "trigger"),
    ([{"readHttp": URL}, CONSOLE], "decode"),
    ([{"readPostgres": QUERY | {"server": "127.0.0.1:1"}}, CONSOLE], "`port` has the port"),
    ([{"readPostgres": QUERY | {"port": 0}}, CONSOLE], "port"),
    ([{"readPostgres": QUERY | {"password": "a-secret"}}, CONSOLE], "password"),
    ([{"readPostgres": QUERY | {"query": " "}}, CONSOLE], "readPostgres.query: is empty"),
    ([{"readPostgres": QUERY | {"columns": []}}, CONSOLE], "columns"),
    ([{"readSqlServer": QUERY | {"server": "127.0.0.1\\SQLEXPRESS"}}, CONSOLE], "readSqlServer.server"),
    ([{"readSqlServer": QUERY}, CSV, CONSOLE], "rows"),
    ([{"readExpression": {"sql": "SELECT * FROM trades"}}, CONSOLE], "trades"),
    ([{"readExpression": {"sql": "CREATE TABLE t (a int)"}}, CONSOLE], "readExpression.sql"),
    ([ROWS, {"writePostgres": TABLE | {"upsertKey": ["idd"]}}], "writePostgres.upsertKey"),
    ([ROWS, JSON, {"writePostgres": TABLE}], "is an encoder"),
    ([ROWS, {"writeHttp": URL}], "encode"),
    ([ROWS, JSON, {"writeHttp": URL | {"batchSize": 0}}], "batchSize"),
]


def declare(weir, nodes):
    weir.declare(pipeline([{"name": f"n{place}", **node} for place, node in enumerate(nodes)]))


@pytest.mark.parametrize(("nodes", "words"), CASES, ids=[words for _, words in CASES])
def test_a_fault_is_named_with_its_place(weir, nodes, words):
    declare(weir, nodes)

    done = weir.command("check", weir.manifest, status=1)

    said = (done.stdout + done.stderr).replace(str(weir.folder), "")
    assert words in said and "manifest.yaml:" in said and "a-secret" not in said, said


def test_a_check_needs_no_server(weir):
    for nodes in (http(), [{"readSqlServer": QUERY}, {"writePostgres": TABLE}], [ROWS, JSON, {"writeHttp": URL}]):
        declare(weir, nodes)
        weir.command("check", weir.manifest)
