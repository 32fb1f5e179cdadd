"""The operators and sensors, run by Airflow."""

import json

from harness.weir import TOKEN
from orchestration.scheduler import connection


def connected(server):
    return {"AIRFLOW_CONN_WEIR_DEFAULT": connection(host=server.url, password=TOKEN)}


def test_airflow_knows_the_connection_type(airflow):
    output = airflow.command("providers", "hooks", "--output", "json")
    hooks = json.loads(output.strip().splitlines()[-1])
    assert {hook["connection_type"]: hook["class"] for hook in hooks}["weir"] == "weir_airflow.hooks.WeirHook"


def test_a_retried_task_rolls_or_reads_only_once(airflow, server, tmp_path_factory):
    markers = tmp_path_factory.mktemp("markers")
    run = airflow.test("retries", connected(server), conf={"markers": str(markers)})
    assert len(list(markers.iterdir())) == 6
    assert run.deferrals() == 4

    def keys(unit):
        return sorted(term["key"] for term in server.get(f"{server.unit(unit).path}/terms")["terms"][1:])

    assert keys("first") == [f"retries/{run.id}/roll_{mode}/-1" for mode in ("blocking", "deferred")]
    assert keys("second") == [f"retries/{run.id}/roll_mapped/{index}" for index in (0, 1)]
    assert server.unit("query").finish(fromTermId=0)["requestsRun"] == 2


def test_refusals_failures_and_timeouts_end_a_task_with_the_reason(airflow, server):
    run = airflow.test("troubles", connected(server), status=1)
    states = {"refused": "failed", "late": "failed", "soft": "skipped", "broken": "failed"}
    assert run.states() == {f"{task}_{mode}": states[task] for task in states for mode in ("blocking", "deferred")}
    assert run.deferrals() == 4
    for task in ("blocking", "deferred"):
        assert "5" in run.error(f"refused_{task}")
        assert server.unit("broken").status()["message"] in run.error(f"broken_{task}")
        assert "AirflowSensorTimeout" in run.error(f"late_{task}")
    assert server.unit("first").status()["currentTermId"] == 0
