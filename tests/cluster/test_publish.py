"""Files in a bucket become a Delta table, a whole term at a time."""

import shlex

from cluster.kube import CHART, run
from deltalake import DeltaTable

PATCH = """patch pipelineunit weather-ingest.ingest --subresource=status --type=merge
    -p '{"status":{"roll":{"fromTermId":0}}}'"""
WAIT = "wait pipelineunit weather-ingest.ingest --for=jsonpath='{.status.lastFinishedTermId}'=0"


def delta_table(tenant):
    url = f"s3://lake/weir/{tenant.name}/databases/weather/weather"
    return DeltaTable(url, storage_options=tenant.s3_settings() | {"AWS_ALLOW_HTTP": "true"})


def test_the_crds_fit_a_client_side_apply():
    run("kubectl", "apply", "--dry-run=server", "-f", CHART / "definitions")


def test_two_commands_publish_a_batch_once(tenant):
    tenant.send(1000)
    # The watch never looks again, so only the roll can find the second file.
    tenant.start(tenant.pipeline(reader={"pollInterval": "1h"}))
    tenant.await_read(1000)
    assert tenant.published() == []
    assert delta_table(tenant).to_pyarrow_table(engine="datafusion").num_rows == 0

    tenant.send(5)
    tenant.kubectl(*shlex.split(PATCH))
    tenant.kubectl(*shlex.split(WAIT))
    table = delta_table(tenant)
    assert tenant.published() == sorted(table.to_pyarrow_table(engine="datafusion")["id"].to_pylist()) == tenant.sent
    term = tenant.status()["terms"][1]
    assert (term["id"], term["state"], term["filesProcessed"], term["rowsWritten"]) == (0, "finished", 2, 1005)
    assert term["tables"] == [{"database": "weather", "table": "weather", "version": table.version()}]

    tenant.send()
    tenant.kubectl(*shlex.split(PATCH))
    tenant.kubectl(*shlex.split(WAIT))
    status = tenant.await_status(roll=None)
    assert (status["lastRoll"]["outcome"], status["currentTermId"]) == ("AlreadyRolled", 1)
    assert delta_table(tenant).version() == table.version()


def test_a_unit_with_no_watch_finishes_and_publishes(tenant):
    tenant.send()
    tenant.apply(tenant.pipeline(reader={"watch": False}))
    assert tenant.condition("Finished")["status"] == "True"
    tenant.await_status(phase="Finished", lastFinishedTermId=0, canRoll=False)
    assert tenant.published() == tenant.sent
