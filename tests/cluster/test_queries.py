"""A Database's pod, and the queries that the gateway passes to it."""

import json

import pytest
from adbc_driver_flightsql import dbapi
from cluster.kube import CREDENTIALS, DATABASE, GATEWAY, WEIR, database, fetch, pod_endpoint, resource, run, until
from harness.minio import Minio

IDS = "SELECT id FROM weather ORDER BY id"


@pytest.fixture(scope="module")
def viewer(running):
    running.send(4)
    running.roll(0)
    return running.token("viewer")


def ask(tenant, token, route="sql", body=None):
    return fetch(f"{GATEWAY}/servicegateway/{route}?namespace={tenant.name}", token, body or {"query": IDS})


def ids(*arguments):
    status, answer = ask(*arguments)
    assert status == 200, answer
    return sorted(row["id"] for row in answer["payload"])


def flight(tenant, token):
    header = "adbc.flight.sql.rpc.call_header.weir-namespace"
    options = {"adbc.flight.sql.authorization_header": f"Bearer {token}", header: tenant.name}
    with dbapi.connect(GATEWAY.replace("http", "grpc"), options, autocommit=True) as link, link.cursor() as cursor:
        cursor.execute(IDS)
        return cursor.fetch_arrow_table()["id"].to_pylist()


def test_a_viewer_queries_every_way(running, viewer):
    assert ids(running, viewer) == ids(running, viewer, "data", {"table": "weather"}) == running.sent
    assert flight(running, viewer) == running.sent
    lines = run(
        WEIR, "query", IDS, "--server", GATEWAY, "-n", running.name, "--format=json", env={"WEIR_TOKEN": viewer}
    )
    assert [json.loads(line)["id"] for line in lines.splitlines()] == running.sent
    status, answer = ask(running, viewer, "sql", {"query": "SELECT wind FROM weather"})
    assert status == 400 and "wind" in answer["error"]


def test_an_analytic_can_be_added(running, viewer):
    edited, sql = database(), "SELECT id FROM weather WHERE id >= $least"
    edited["spec"]["analytics"] = [{"name": "since", "params": [{"name": "least", "type": "long"}], "sql": sql}]
    running.apply(edited)
    running.condition("Running", "weather", "database")
    assert ids(running, viewer, "analytics/since", {"least": 2}) == running.sent[2:]


def test_a_database_alone_gets_its_tables_and_no_other_namespaces_rows(running, viewer, tenant):
    assert tenant.condition("Running", "weather", "database")["status"] == "True"
    token = tenant.token("editor")
    assert tenant.published() == ids(tenant, token) == []
    for route, body in [("sql", None), ("data", {"table": "weather"}), ("analytics/since", {"least": 0})]:
        assert ask(running, token, route, body)[0] == 403
    with pytest.raises(dbapi.Error, match="may not"):
        flight(running, token)


def test_listing_databases_is_not_enough_to_read_them(running, viewer):
    running.kubectl("create", "serviceaccount", "lister")
    running.kubectl("create", "role", "lister", "--verb=get,list", "--resource=databases.weir.dev")
    running.kubectl("create", "rolebinding", "lister", "--role=lister", f"--serviceaccount={running.name}:lister")
    status, answer = ask(running, running.kubectl("create", "token", "lister").strip())
    assert status == 403 and "databases/query" in answer["error"]


def test_the_pod_answers_only_the_gateway(running, viewer):
    url = f"http://weir-database-weather.{running.name}.svc.cluster.local:8080/query"
    assert [fetch(url, token, {"query": IDS})[0] for token in (None, "nonsense", viewer)] == [401] * 3


def test_queries_outlast_the_controller_and_the_pod(system, running, viewer):
    assert ids(running, viewer) == running.sent
    system.scale_controller(0)
    try:
        assert ids(running, viewer) == running.sent
    finally:
        system.scale_controller(1)
    running.kubectl("delete", "pod", "-l", DATABASE)
    assert until(lambda: ids(running, viewer)) == running.sent


def test_a_missing_secret_until_it_is_created(running, viewer):
    late = database() | {"metadata": {"name": "late"}}
    storage = {"url": f"s3://{running.name}/late", "endpoint": running.endpoint, "secretRef": {"name": "late"}}
    late["spec"]["storage"] = storage
    running.apply(late)
    assert running.condition("Failed", "late", "database", saying="Secret `late`")["status"] == "False"
    status, answer = ask(running, viewer, "data", {"table": "weather", "database": "late"})
    assert status == 503 and "late" in answer["error"]
    running.apply(resource("Secret", "late", stringData=CREDENTIALS))
    running.condition("Running", "late", "database")
    running.kubectl("delete", "database", "late")
    until(lambda: not running.get("deployments,services", "-l", "weir.dev/database=late")["items"])


def test_a_database_waits_for_its_storage(running, minio, tmp_path):
    server, away = Minio(tmp_path, host=minio.address.split(":")[0]), database() | {"metadata": {"name": "away"}}
    away["spec"]["storage"] = {"url": "s3://away/x", "endpoint": pod_endpoint(server), "secretRef": {"name": "minio"}}
    running.apply(away)
    running.condition("Waiting", "away", "database", saying="s3://away/x")
    try:
        server.start().s3.create_bucket(Bucket="away")
        running.condition("Running", "away", "database")
        running.kubectl("delete", "database", "away")
    finally:
        server.stop()
