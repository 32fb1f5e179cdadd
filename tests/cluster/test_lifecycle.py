"""What happens with nobody's help: a new leader, more or fewer replicas, a rotated Secret, a clean deletion."""

from cluster.faults import remove, signal
from cluster.kube import CONTROLLER, GATEWAY, PIPELINE, WORKER, fetch, metrics_of, name_of, until


def restarts(pods):
    return {name_of(pod): pod["status"]["containerStatuses"][0]["restartCount"] for pod in pods}


def test_rows_are_published_while_the_leader_hangs_and_a_standby_takes_over(system, tenant):
    tenant.start(tenant.pipeline(writer={"directWrite": False}))
    leader, workers = system.leader(), restarts(tenant.pods(WORKER))
    (standby,) = [pod for pod in system.pods(CONTROLLER) if name_of(pod) != name_of(leader)]
    for pod in (standby, leader):
        signal(pod, "SIGSTOP")
    try:
        tenant.send()
        until(lambda: tenant.published() == tenant.sent)
        tenant.send()
        tenant.request({"fromTermId": 0})
    finally:
        signal(standby, "SIGCONT")
        until(lambda: name_of(standby) in system.get("lease/weir-controller")["spec"]["holderIdentity"])
        signal(leader, "SIGCONT")
    tenant.await_term(0)
    assert name_of(system.leader()) == name_of(standby)
    assert tenant.published() == tenant.sent
    assert restarts(tenant.pods(WORKER)) == workers
    remove(leader)


def test_a_backlog_raises_the_replicas_and_idleness_lowers_them(tenant):
    autoscale = {"maxReplicas": 2, "backlogPerWorker": "1Mi", "upAfter": "1s", "downAfter": "3s"}
    pipeline = tenant.pipeline(autoscale=autoscale)
    pipeline["spec"]["nodes"].insert(3, {"name": "first", "filter": {"where": "id = 1"}})
    tenant.put("model.csv", "time,id,airtemp\n2024-03-01T12:00:00,1,20.5\n" + "2024-03-01T12:00:00,0,20.5\n" * 150_000)
    tenant.start(pipeline)
    copies = []

    def replicas():
        return tenant.get("pipeline", PIPELINE, "--subresource=scale")["spec"]["replicas"]

    def keeps_it_behind():
        for _ in range(4 if tenant.status().get("backlogBytes", 0) < 16 << 20 else 0):
            copies.append(f"{PIPELINE}/{len(copies)}.csv")
            tenant.minio.s3.copy_object(Bucket=tenant.name, Key=copies[-1], CopySource=f"{tenant.name}/model.csv")
        return replicas() > 1

    until(keeps_it_behind)
    until(lambda: replicas() == 1)
    tenant.roll(0)
    assert tenant.published() == [1] * len(copies)
    until(lambda: [reason for _, reason, _ in tenant.events(PIPELINE)].count("Scaled") >= 2)


def test_a_rotated_secret_takes_effect_in_the_same_pods(system, tenant, rotating):
    viewer, ours = tenant.token("viewer"), "app.kubernetes.io/managed-by=weir"
    tenant.send()
    tenant.start()
    tenant.condition("Running", "weather", "database")
    tenant.await_read(3)
    pods = restarts(tenant.pods(ours))

    tenant.minio.restart(planted := "planted-Xq7-password")
    tenant.send()
    until(lambda: tenant.status().get("message"))
    tenant.update_secret()
    tenant.roll(0)
    assert tenant.published() == tenant.sent
    count = [
        f"{GATEWAY}/servicegateway/sql?namespace={tenant.name}",
        viewer,
        {"query": "SELECT count(*) n FROM weather"},
    ]
    until(lambda: fetch(*count)[1].get("payload") == [{"n": 6}])
    assert restarts(tenant.pods(ours)) == pods
    shown = tenant.kubectl("get", "weir,deployments,pods,events", "-o", "yaml") + tenant.describe() + system.describe()
    assert planted not in shown


def test_a_pipeline_that_never_started_can_be_deleted(system, tenant):
    never = {
        "no-image": ("WorkerUnavailable", {"podTemplate": {"image": "localhost/absent:1"}}),
        "no-node": ("WorkerUnavailable", {"podTemplate": {"nodeSelector": {"disk": "fast"}}}),
        "no-table": ("InvalidSpec", {"writer": {"table": "wether"}}),
    }
    tenant.apply(*[tenant.pipeline(name, **options) for name, (_, options) in never.items()])
    for name, (reason, _) in never.items():
        tenant.condition(reason, name)
        labels = f'kind="Pipeline",name="{name}",namespace="{tenant.name}",reason="{reason}"'
        until(lambda labels=labels: f"weir_resource_ready{{{labels}}} 0" in metrics_of(system.leader()))
    tenant.kubectl("delete", "pipelines", "--all", "--cascade=foreground", "--timeout=90s")
    assert not tenant.get("pipelines")["items"]
    until(lambda: not tenant.get("pipelineunits,deployments,pods", "-l", "weir.dev/pipeline")["items"])
