"""`readMqtt`, against Mosquitto."""

import gzip
import io
import json
import re
from datetime import UTC, datetime, timedelta

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from connectors.pushed import COLUMNS, declare, ids, inbox, into, roll, start, until_rows
from harness.minio import eventually
from harness.mosquitto import PASSWORD, USERNAME, Mosquitto, refusing_version_5
from servers.stores import Disk

JSON = ({"decodeJson": {}},)


@pytest.fixture
def broker(weir):
    weir.secret("login", username=USERNAME, password=PASSWORD)
    yield from Mosquitto(weir.folder / "broker", log_type="all").serving()


def subscribe(weir, broker, decoders=JSON, columns=COLUMNS, spec=None, url=None, **options):
    reader = {"broker": url or broker.url, "topic": "t", "secretRef": {"name": "login"}, **options}
    declare(weir, {"readMqtt": reader}, *decoders, into(), columns=columns, **spec or {})


def messages(numbers, note="x"):
    return [json.dumps({"id": number, "note": note}) for number in numbers]


def stop(server, broker):
    """First lets the acknowledgements arrive, so that no message comes twice."""
    sent, answered = r"PUBLISH to weir\S+ \(d0, q[12]", "PUB(?:ACK|COMP) from weir"
    eventually(lambda: len(re.findall(answered, broker.log())) >= len(re.findall(sent, broker.log())), interval=0.01)
    server.stop()


def taken(weir, unit, count):
    until_rows(unit, count)
    roll(unit)
    return ids(weir)


@pytest.mark.parametrize("qos", [0, 1, 2])
def test_each_quality_of_service(weir, broker, qos):
    subscribe(weir, broker, qos=qos, maxInFlight=7)
    server, unit = start(weir)
    broker.publish("t", [*messages(range(100)), "", *messages(range(100, 200))], qos=2)
    assert taken(weir, unit, 200) == list(range(200))
    assert f"PUBLISH to weir.default.ingest.rows (d0, q{qos}" in broker.log()

    stop(server, broker)
    broker.publish("t", messages([200]), qos=2)
    broker.stop()
    broker.start()
    _, unit = start(weir)
    broker.publish("t", messages([201]), qos=2)
    assert taken(weir, unit, 2 if qos else 1)[200:] == ([200, 201] if qos else [201])


def test_wildcards_metadata_and_retained_messages(weir, broker):
    columns = {"topic": "symbol", **COLUMNS, "at": "timestamp"}
    options = {"columns": columns, "metadata": {"topic": "topic", "at": "timestamp"}, "clientId": "weir-own"}
    subscribe(weir, broker, topic="a/+/é/#", **options)
    broker.publish("a/kept/é", messages([0]), retain=True)
    began = datetime.now(UTC) - timedelta(milliseconds=1)
    server, unit = start(weir)
    broker.publish("a/b/c", messages([-1]))
    broker.publish("a/b/é/d/e", messages([1]))
    until_rows(unit, 2)
    stop(server, broker)
    server, unit = start(weir)
    broker.publish("a//é", messages([2]))
    until_rows(unit, 3)
    stop(server, broker)

    # The broker's session still has the first filter.
    subscribe(weir, broker, topic="$share/group/other", **options)
    _, unit = start(weir)
    broker.publish("a/b/é", messages([-2]))
    broker.publish("other", messages([3]))

    assert taken(weir, unit, 4) == [0, 1, 2, 3]
    assert weir.column("SELECT topic FROM rows ORDER BY id") == ["a/kept/é", "a/b/é/d/e", "a//é", "other"]
    assert all(began <= datetime.fromisoformat(at) <= datetime.now(UTC) for at in weir.column('SELECT "at" FROM rows'))
    assert " as weir-own (p5" in broker.log()


@pytest.mark.parametrize("mutual", [False, True])
def test_tls(weir, broker, mutual):
    weir.secret(
        "tls",
        **broker.authority.issue("weir", password="key-secret") if mutual else {"ca.crt": broker.authority.certificate},
    )
    port = broker.mutual_port if mutual else broker.tls_port
    subscribe(weir, broker, url=f"ssl://127.0.0.1:{port}", tls={"secretRef": {"name": "tls"}})
    _, unit = start(weir)
    broker.publish("t", messages([1, 2], "x" * 100_000))
    assert taken(weir, unit, 2) == [1, 2]


@pytest.mark.parametrize("fault", ["authority", "certificate", "password"])
def test_a_connection_that_is_refused_fails_the_unit(weir, broker, fault):
    weir.secret("tls", **{"ca.crt": broker.authority.certificate})
    weir.secret("login", password="mistaken" if fault == "password" else PASSWORD)
    port = broker.mutual_port if fault == "certificate" else broker.tls_port
    subscribe(
        weir,
        broker,
        url=f"mqtts://127.0.0.1:{port}",
        tls={} if fault == "authority" else {"secretRef": {"name": "tls"}},
    )
    server = weir.serve()
    message = server.unit("rows").until("Failed")["message"]
    assert ("password" if fault == "password" else "certificate") in message.lower()
    assert "mistaken" not in server.output() and PASSWORD not in server.output()


def test_a_full_inbox_holds_the_broker_back(weir, broker):
    subscribe(weir, broker, inboxSize="4Ki", maxInFlight=5)
    server, unit = start(weir)
    broker.publish("t", messages(["poison"], "x" * 4000))
    poison = eventually(lambda: inbox(Disk(weir)))[0]
    unit.until("Failed", saying=poison)
    assert "message 1" in unit.status()["message"]
    eventually(lambda: "PUBACK from weir" in broker.log())
    broker.publish("t", messages(range(100), "x" * 100))
    server.kill()
    assert [broker.log().count(words) for words in ("PUBLISH to weir", "PUBACK from weir")] == [1 + 5, 1]

    # All that waits now comes at once, and is more than the inbox holds.
    subscribe(weir, broker, inboxSize="4Ki", spec={"onBadRecord": "reject"})
    broker.publish("t", messages([100], "x" * 5000))
    _, unit = start(weir)
    assert taken(weir, unit, 102) == list(range(101))
    assert weir.column("SELECT line FROM _rejected") == [1]


def test_an_oversized_message_stops_the_unit_after_those_before_it(weir, broker):
    subscribe(weir, broker)
    start(weir)[0].stop()
    broker.publish("t", [*messages([1], "x" * (9 << 20)), *messages([2]), *messages([3], "x" * (16 << 20))])
    unit = weir.serve().unit("rows")
    unit.until("Failed", saying="16 MiB")
    eventually(lambda: ids(weir) == [1, 2], timeout=30)


def test_only_the_first_messages_must_have_every_key(weir, broker):
    subscribe(weir, broker)
    server, unit = start(weir)
    broker.publish("t", ['{"id": 0}'])
    unit.until("Failed", saying="`note`")
    stop(server, broker)
    Disk(weir).delete(f"inboxes/default/ingest/rows/v1/items/{inbox(Disk(weir))[0]}")

    server, unit = start(weir)
    broker.publish("t", messages([1]))
    until_rows(unit, 1)
    stop(server, broker)
    broker.publish("t", ['{"id": 2}'])
    assert taken(weir, start(weir)[1], 2) == [1, 2]
    assert weir.column("SELECT note FROM rows ORDER BY id") == ["x", None]


def as_arrow(rows):
    with pa.ipc.new_stream(file := io.BytesIO(), rows.schema) as writer:
        writer.write_table(rows, max_chunksize=1)
    return file.getvalue()


def as_parquet(rows):
    pq.write_table(rows, file := io.BytesIO())
    return file.getvalue()


def as_csv(rows):
    return "note,id\n" + "".join(f"{row['note']},{row['id']}\n" for row in rows.to_pylist())


FORMS = {
    "gzip": ([{"decodeGzip": {}}, *JSON], lambda rows: gzip.compress(json.dumps(rows.to_pylist()).encode())),
    "windows-1252": (
        [{"decodeCsv": {"encoding": "windows-1252", "header": "always"}}],
        lambda rows: as_csv(rows).encode("cp1252"),
    ),
    "arrow": ([{"decodeArrow": {}}], as_arrow),
    "gzip-arrow": ([{"decodeGzip": {}}, {"decodeArrow": {}}], lambda rows: gzip.compress(as_arrow(rows))),
    "parquet": ([{"decodeParquet": {}}], as_parquet),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_message_in_each_form_stands_or_falls_by_itself(weir, broker, form):
    (decoders, encode), columns = FORMS[form], {"via": "symbol", "id": "long", "at": "timestamp", "note": "string"}
    metadata = {"via": "topic", "at": "timestamp"}
    subscribe(weir, broker, decoders, columns, {"onBadRecord": "reject"}, topic="t/+", metadata=metadata)
    start(weir)[0].stop()
    first, last = (encode(pa.table({"note": ["€é"] * len(it), "id": it})) for it in ([1, 2], [3]))
    broker.publish("t/a", [first, last[: len(last) // 2]])
    broker.publish("t/b", [last])

    _, unit = start(weir)

    until_rows(unit, 3)
    assert roll(unit)["rowsRejected"] == 1
    found = weir.query('SELECT id, via, note FROM rows WHERE "at" IS NOT NULL ORDER BY id')
    assert [tuple(row.values()) for row in found] == [(1, "t/a", "€é"), (2, "t/a", "€é"), (3, "t/b", "€é")]
    assert weir.column("SELECT source FROM _rejected")[0].endswith(".mqtt")


@pytest.fixture
def old_broker(broker):
    yield from refusing_version_5(broker)


def test_an_old_broker_is_spoken_to_in_its_own_version(weir, broker, old_broker):
    subscribe(weir, broker, url=old_broker, qos=2)
    broker.publish("t", messages([0]), retain=True)
    server, unit = start(weir)
    broker.publish("t", messages(range(1, 50)), qos=2)
    until_rows(unit, 50)
    stop(server, broker)
    broker.publish("t", messages([50]))
    _, unit = start(weir)
    broker.publish("t", messages([51]))

    assert taken(weir, unit, 52) == list(range(52))
    assert "as weir.default.ingest.rows (p2" in broker.log()
