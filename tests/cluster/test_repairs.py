"""Each repair frees a unit that is stuck, and each is asked for in another way."""

from cluster.kube import GATEWAY, PIPELINE, WEIR, readings, run, until

BAD = "2024-03-01T12:00:00,-1,warm\n"


def delete(tenant, bucket, prefix):
    for found in tenant.minio.s3.list_objects_v2(Bucket=bucket, Prefix=prefix)["Contents"]:
        tenant.minio.s3.delete_object(Bucket=bucket, Key=found["Key"])


def term_of(tenant, number):
    return next(term for term in tenant.status()["terms"] if term["id"] == number)


def test_skip_discard_and_reset(tenant):
    pipeline = tenant.pipeline(onBadRecord="reject", maxRejected=2)
    tenant.send()
    tenant.start(pipeline)

    # A file with too many bad records.
    tenant.put(f"{PIPELINE}/wrong-1.csv", readings([-2]) + BAD * 3)
    tenant.condition("UnitFailed", saying="maxRejected")
    run(WEIR, "skip", PIPELINE, "ingest", "wrong-1.csv", "-n", tenant.name)
    tenant.send()
    tenant.roll(0)
    assert tenant.published() == tenant.sent
    (repair,) = term_of(tenant, 0)["repairs"]
    assert (repair["action"], repair["path"]) == ("skip", f"s3://{tenant.name}/{PIPELINE}/wrong-1.csv")

    # A term whose staged rows have used up that allowance.
    tenant.put(f"{PIPELINE}/wrong-2.csv", readings([-3]) + BAD * 2)
    until(lambda: term_of(tenant, 1)["filesProcessed"] == 1)
    tenant.put(f"{PIPELINE}/wrong-3.csv", readings([]) + BAD)
    tenant.condition("UnitFailed", saying="term 1 has 3 bad records")
    tenant.patch({"repair": {"action": "discard", "key": "night"}})
    answer = tenant.await_status(repair=None)["lastRepair"]
    assert (answer["outcome"], answer["termId"], answer["key"]) == ("Repaired", 1, "night")
    tenant.await_status(phase="Running", currentTermId=2)
    tenant.send()
    tenant.roll(2)
    assert tenant.published() == tenant.sent
    assert term_of(tenant, 1)["state"] == "discarded"

    # A table that has been lost, and is built again from the files.
    delete(tenant, tenant.name, f"{PIPELINE}/wrong-")
    delete(tenant, "lake", f"weir/{tenant.name}/databases/weather/weather/")
    tenant.send()
    tenant.request({"fromTermId": 3})
    tenant.condition("UnitFailed", saying="reset")
    token = {"WEIR_TOKEN": tenant.token("orchestrator")}
    run(WEIR, "reset", PIPELINE, "ingest", "-n", tenant.name, "--server", GATEWAY, env=token)
    tenant.roll(tenant.await_status(phase="Running", canRoll=True, roll=None)["currentTermId"])
    assert tenant.published() == tenant.sent
