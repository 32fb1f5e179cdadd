"""One unit over several pods, which come and go under load."""

from cluster.kube import metrics_of, resource, until
from kafka.feeds import columns, metric
from kafka.load import TYPES, Load, copy_and_store
from kafka.topics import Topic

UNIT = "relay.feed"


def await_replicas(tenant, name, count):
    """Returns the pods, oldest first."""

    def ready():
        pods = tenant.get("pods", "-l", f"weir.dev/pipeline={name}")["items"]
        assert [pod["status"]["phase"] for pod in pods] == ["Running"] * count
        assert tenant.get("pipeline", name)["status"].get("replicas") == count
        return sorted(pods, key=lambda pod: (pod["metadata"]["creationTimestamp"], pod["metadata"]["name"]))

    return until(ready)


def rows_read(pods):
    return [sum(metric(metrics_of(pod), "weir_rows_read_total")) for pod in pods]


def await_sharing(tenant, count):
    """Waits for so many pods to be reading, each of them, and returns them."""
    pods = await_replicas(tenant, "relay", count)
    before = until(lambda: rows_read(pods))
    until(lambda: all(now > then for now, then in zip(rows_read(pods), before, strict=True)))
    return pods


def stored(tenant):
    return [row["id"] for row in tenant.query("SELECT id FROM market.events")]


class Terms:
    def __init__(self, tenant, load):
        self.tenant, self.load = tenant, load
        self.number = self.rows = 0

    def roll(self, meanwhile=lambda: None):
        """The table goes from the last term's rows to this one's in one step, and then has all that was due."""
        tenant, due = self.tenant, set(self.load.kept)
        seen = {len(stored(tenant))}
        assert seen == {self.rows}
        tenant.request({"fromTermId": self.number}, UNIT)
        meanwhile()

        def finished():
            seen.add(len(stored(tenant)))
            return tenant.status(UNIT).get("lastFinishedTermId") == self.number

        until(finished)
        (term,) = [term for term in tenant.status(UNIT)["terms"] if term["id"] == self.number]
        ids = stored(tenant)
        assert len(ids) == self.rows + term["rowsRead"] and seen <= {self.rows, len(ids)}
        assert due <= set(ids)
        self.number, self.rows = self.number + 1, len(ids)


def test_kafka_is_exactly_once_through_scaling_and_lost_pods(tenant, kafka):
    source, target = Topic(kafka, 6), Topic(kafka, 2)
    nodes = copy_and_store(source, target, "market", "events")
    tenant.apply(resource("Database", "market", spec={"tables": [{"name": "events", "columns": columns(TYPES)}]}))
    tenant.start(resource("Pipeline", "relay", spec={"checkpointInterval": "300ms", "nodes": nodes}), "feed")

    def delete(pod, *how):
        tenant.kubectl("delete", "pod", pod["metadata"]["name"], "--wait=false", *how)

    with Load(source, seed=1, pause=0.1) as load:
        terms = Terms(tenant, load)
        await_sharing(tenant, 1)
        terms.roll()

        tenant.kubectl("scale", "pipeline", "relay", "--replicas=3")
        pods = await_sharing(tenant, 3)
        scale = tenant.get("pipeline", "relay", "--subresource=scale")["status"]
        assert scale["replicas"] == len(tenant.pods(scale["selector"])) == 3
        terms.roll()

        terms.roll(meanwhile=lambda: delete(pods[-1], "--force", "--grace-period=0"))
        pods = await_sharing(tenant, 3)
        terms.roll(meanwhile=lambda: delete(pods[0], "--force", "--grace-period=0"))
        delete(await_sharing(tenant, 3)[0])
        await_sharing(tenant, 3)

        tenant.kubectl("scale", "pipeline", "relay", "--replicas=2")
        pods = await_sharing(tenant, 2)
        assert [pod["status"]["containerStatuses"][0]["restartCount"] for pod in pods] == [0, 0]

    terms.roll()
    ids = stored(tenant)
    load.audit(ids, target)
    # This topic is not compacted.
    assert load.passing <= set(ids)


def test_files_are_dealt_among_pods(tenant):
    tenant.start(tenant.pipeline(replicas=2))
    pods = await_replicas(tenant, "weather-ingest", 2)

    def all_have_read():
        tenant.send(100)
        return all(rows_read(pods))

    until(all_have_read)
    assert tenant.published() == []
    for _ in range(6):
        tenant.send(2000)
    tenant.kubectl("delete", "pod", pods[1]["metadata"]["name"], "--wait=false")
    tenant.roll(0)
    assert tenant.published() == tenant.sent
