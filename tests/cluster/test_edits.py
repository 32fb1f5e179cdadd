"""Edits to a running Pipeline and its Database."""

from cluster.kube import CONTROLLER, PIPELINE, UNIT, WORKER, database, until


def test_an_edit_is_taken_up_by_the_same_pod(tenant):
    tenant.send()
    tenant.start()
    tenant.await_read(3)
    (pod,) = tenant.pods(WORKER)

    tenant.send(folder="more")
    tenant.start(tenant.pipeline(reader={"paths": [f"s3://{tenant.name}/{name}/*.csv" for name in (PIPELINE, "more")]}))
    tenant.roll(0)
    assert tenant.published() == tenant.sent
    assert [found["metadata"]["uid"] for found in tenant.pods(WORKER)] == [pod["metadata"]["uid"]]


def test_a_column_can_be_added(tenant):
    tenant.send(1)
    tenant.start()
    tenant.roll(0)
    tenant.apply(database({"name": "wind", "type": "long", "optional": True}))
    until(lambda: tenant.query("SELECT wind FROM weather"))
    tenant.put(f"{PIPELINE}/windy.csv", "time,id,airtemp,wind\n2024-03-01T12:00:00,1,20.5,7\n")
    tenant.roll(1)
    assert [row.get("wind") for row in tenant.query("SELECT wind FROM weather ORDER BY id")] == [None, 7]


def test_units_come_and_go(tenant):
    both = tenant.pipeline()
    second = tenant.pipeline("second")["spec"]["nodes"]
    both["spec"]["nodes"] += [node | {"name": f"{node['name']}-2"} for node in second]
    tenant.start(both)
    tenant.send(folder="second")
    tenant.await_status(f"{UNIT}-2", phase="Running")
    tenant.roll(0, f"{UNIT}-2")
    assert tenant.published() == tenant.sent
    assert tenant.status()["currentTermId"] == 0

    tenant.start()
    until(lambda: tenant.kubectl("get", "pipelineunits", "-o", "name").split() == [f"pipelineunit.weir.dev/{UNIT}"])


def test_an_invalid_edit_leaves_the_old_spec_running(tenant):
    tenant.start()
    tenant.apply(tenant.pipeline(writer={"table": "wether"}))
    tenant.condition("InvalidSpec", saying="wether")
    tenant.send()
    tenant.roll(0)
    assert tenant.published() == tenant.sent

    tenant.kubectl("delete", "pod", "-l", WORKER)
    tenant.send()
    tenant.roll(1)
    assert tenant.published() == tenant.sent
    tenant.start()


def test_the_old_spec_outlasts_both_the_controller_and_the_worker(system, tenant):
    tenant.start()
    tenant.apply(tenant.pipeline(writer={"table": "wether"}))
    tenant.condition("InvalidSpec")
    system.kubectl("delete", "pod", "-l", CONTROLLER)
    tenant.kubectl("delete", "pod", "-l", WORKER)
    tenant.send()
    tenant.roll(0)
    assert tenant.published() == tenant.sent


def test_renaming_the_first_reader_is_refused_while_the_old_spec_runs(tenant):
    tenant.send()
    tenant.start()
    tenant.roll(0)
    renamed = tenant.pipeline()
    renamed["spec"]["nodes"][0]["name"] = "load"
    tenant.apply(renamed)
    assert tenant.condition("EditRefused", saying="read its input twice")["status"] == "False"
    tenant.send()
    tenant.roll(1)
    assert tenant.published() == tenant.sent

    tenant.kubectl("delete", "pod", "-l", WORKER)
    tenant.send()
    tenant.roll(2)
    assert tenant.published() == tenant.sent
    tenant.condition("EditRefused", saying="ingest")
    tenant.start()
