"""`weir deploy` and `weir teardown` when something is wrong, or other data is near."""

import pytest
import yaml
from cluster.kube import CREDENTIALS, WEIR, database, resource, run, until

OTHER = {"metadata": {"name": "other", "labels": {"weir.dev/package": "other"}}}


@pytest.fixture
def deploy(running, tmp_path):
    def deploy(*manifests, **options):
        path = tmp_path / "other.yaml"
        path.write_text(yaml.safe_dump_all(manifest | OTHER for manifest in manifests))
        return run(WEIR, "deploy", path, "--wait", "-n", running.name, **options)

    return deploy


@pytest.fixture(autouse=True)
def clean_up(running):
    yield
    running.kubectl("delete", "pipelines,databases", "-l", "weir.dev/package=other", "--cascade=foreground")
    until(lambda: not running.get("pipelineunits,deployments,pods", "-l", "weir.dev/pipeline=other")["items"])


def teardown_with_data(tenant, **options):
    return run(WEIR, "teardown", "other", "--rm-data", "-n", tenant.name, **options)


def test_removing_a_packages_data_spares_its_neighbours(running, deploy):
    running.send()
    running.roll(0)
    deploy(database(), running.pipeline("other", writer={"database": "other"}))
    teardown_with_data(running)
    assert not [key for key in running.stored() if "other" in key]
    running.send()
    running.roll(1)
    assert running.published() == running.sent
    assert "no package `other`" in teardown_with_data(running, fails=True)


def test_data_that_cannot_be_removed_keeps_its_resource(running):
    other = database()
    storage = {"url": f"s3://{running.name}/other", "endpoint": running.endpoint, "secretRef": {"name": "late"}}
    other["spec"]["storage"] = storage
    running.apply(other | OTHER)
    assert "Secret `late`" in teardown_with_data(running, fails=True)
    running.condition("DataNotRemoved", "other", "database")
    running.apply(resource("Secret", "late", stringData=CREDENTIALS))
    assert "database/other deleted" in until(lambda: teardown_with_data(running))


def test_an_invalid_spec_does_not_pass_for_removed_data(running):
    running.apply(running.pipeline("other", writer={"table": "wether"}) | OTHER)
    running.condition("InvalidSpec", "other")
    assert "its spec is refused" in teardown_with_data(running, fails=True)
    running.condition("DataNotRemoved", "other")


def test_waiting_fails_when_the_cluster_rejects_the_spec(running, deploy):
    deploy(running.pipeline("other"))
    edit = running.pipeline("other", podTemplate={"serviceAccountName": "absent"})
    assert "absent" in deploy(edit, fails=True)
    running.kubectl("delete", "pipeline", "other", "--cascade=foreground")
    assert "absent" in deploy(edit, fails=True)


def test_teardown_does_not_break_a_pipeline_that_crosses_packages(running, deploy):
    deploy(database(), running.pipeline("other"))
    assert "writes to database `weather`" in teardown_with_data(running, fails=True)
    running.apply(running.pipeline("outside", writer={"database": "other"}))
    running.kubectl("delete", "pipeline", "other")
    assert "`outside`" in run(WEIR, "teardown", "other", "-n", running.name, fails=True)
    running.condition("Running", "outside")
