"""The trades example, against a real broker over mutual TLS."""

from cluster.kube import resource, until
from harness.certificates import Authority
from kafka.topics import Topic
from kafka.trades import STORED_BARS, bars, example, trade

UNIT = "trades.feed"


def manifests(topic):
    return example(brokers=[topic.kafka.addresses["mutual"].replace(topic.kafka.host, "host.test")], topic=topic.name)


def test_trades_over_mutual_tls_from_a_secret(tenant, kafka):
    topic, trades = Topic(kafka, 3), [trade(number) for number in range(900)]
    for partition in range(3):
        topic.send(trades[partition::3], partition)
    keys = kafka.authority.issue("weir", password="opens-the-key")
    database, pipeline = manifests(topic)
    tenant.apply(resource("Secret", "kafka-tls", type="kubernetes.io/tls", stringData=keys), database)
    tenant.start(pipeline, "feed")
    until(lambda: tenant.query("SELECT * FROM market.trades ORDER BY trade_id") == trades)
    until(lambda: tenant.query(STORED_BARS) == bars(trades[:600]))

    topic.send([trade(900) | {"size": "many"}, None, trade(901)], 2)
    tenant.roll(0, UNIT)
    term = tenant.await_status(UNIT, lag=0)["terms"][1]
    assert [term[count] for count in ("rowsRead", "rowsWritten", "rowsRejected", "tombstones")] == [902, 901 + 7, 1, 1]
    assert (term["rowsLate"], term["rowsHeld"]) == (0, 301)
    rejected = tenant.query("SELECT source, line, value FROM market._rejected")
    assert rejected == [{"source": f"topic {topic.name}, partition 2", "line": 300, "value": "many"}]
    until(lambda: topic.committed(f"weir.{tenant.name}.trades.feed") == [300, 300, 303])

    shown = tenant.kubectl("get", "weir,deployments,pods,events", "-o", "yaml") + tenant.describe()
    assert keys["password"] not in shown and keys["tls.key"].splitlines()[1] not in shown


def test_a_wrong_certificate_shows_in_the_conditions(tenant, kafka):
    keys = Authority("stranger").issue("weir") | {"ca.crt": kafka.authority.certificate}
    tenant.apply(resource("Secret", "kafka-tls", stringData=keys), *manifests(Topic(kafka)))
    assert "client certificate" in tenant.await_status(UNIT, phase="Failed")["message"]
    until(lambda: "client certificate" in str(tenant.get("pipeline", "trades")["status"]["conditions"]))
