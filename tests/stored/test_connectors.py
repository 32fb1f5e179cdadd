"""Inboxes, streams, positions, and what the exactly-once writers keep. Needs Mosquitto, PostgreSQL and Kafka."""

import json

import pytest
import yaml
from confluent_kafka import TopicCollection
from connectors.pushed import COLUMNS, chain, ids, into, send, start
from harness.kafka import Kafka
from harness.minio import free_port
from harness.mosquitto import Mosquitto
from harness.postgres import Postgres
from harness.weir import pipeline, table
from kafka.topics import Topic, events
from stored.frozen import MARKERS, NEWER, edit_node, edit_position, land, make_newer, newest_entry, tickerplant, written


@pytest.fixture
def inboxes(weir, thaw):
    thaw("inbox")
    broker = Mosquitto(weir.folder / "broker")
    edit_node(weir, "called", port=free_port())
    edit_node(weir, "heard", broker=broker.url)
    for _ in broker.serving():
        yield weir.data / "inboxes/default/ingest"


def test_each_form_of_item_is_read_once_and_keys_stay_used(weir, inboxes):
    assert ids(weir) == [0, 1]
    server, _ = start(weir)
    assert [send(server, [9], key="read"), send(server, [9], key="unread"), send(server, [5])] == [True, True, False]
    for name, count in {"rows": 6, "called": 4, "heard": 1}.items():
        server.unit(name).publish()
        assert ids(weir, name) == list(range(count))


def test_an_item_in_parts_is_read_whole(weir, thaw):
    thaw("parts")
    assert len(list(weir.data.glob("inboxes/default/ingest/rows/v1/items/parts/*"))) == 2
    weir.serve().unit("rows").publish()
    rows = weir.query("SELECT id, length(note) AS length FROM rows ORDER BY id")
    assert rows == [{"id": number, "length": 2**20} for number in range(20)]


def test_a_newer_inbox_is_refused(weir, inboxes):
    (inboxes / f"rows/v{NEWER}").mkdir()
    (inboxes / f"rows/v{NEWER}/log").write_text("newer")
    weir.serve().unit("rows").until("Failed", f"rows/v{NEWER} is from a newer Weir")


def test_a_stream_is_added_to_followed_and_replayed(weir, thaw):
    thaw("stream")
    assert ids(weir) == [0, 1, 2, 3]
    database, *pipelines = yaml.safe_load_all(weir.manifest.read_text())
    database["spec"]["tables"].append(table("again", COLUMNS))
    replay = chain("rows", {"readStream": {"stream": "ids", "table": "rows"}}, into("again"))
    weir.declare(database, *pipelines, pipeline(replay, name="replay"))
    land(weir, "3", [6])
    server = weir.serve()
    for name in ("ingest", "follow", "replay"):
        server.unit("rows", name).publish()
    assert ids(weir) == ids(weir, "again") == list(range(7))


def test_a_newer_stream_is_refused(weir, thaw):
    thaw("stream")
    make_newer(path := max(weir.data.glob("streams/ids/log/*")))
    server = weir.serve()
    for name in ("ingest", "follow"):
        server.unit("rows", name).until("Failed", f"{path.name}: it has format {NEWER}, from a newer Weir")


def test_a_tickerplant_is_replayed_from_the_first_unread_row(weir, thaw):
    thaw("tickerplant")
    assert ids(weir) == list(range(5))
    plant = tickerplant(weir.folder / "logs")
    for number in (3, 4, 5):
        plant.update("trade", (1, "A", number))
    for _ in plant.serving():
        edit_node(weir, "rows", address=plant.address)
        edit_position(weir, address=plant.address)
        term = weir.serve().unit("rows").publish()
        assert (term["id"], term["rowsRead"], ids(weir)) == (1, 3, list(range(6)))


def go_on(weir):
    """Adds id 4 to the open term, and finishes that."""
    server, unit = start(weir)
    send(server, [4])
    term = unit.publish()
    assert (term["id"], term["rowsRead"]) == (1, 3)


def test_a_folder_of_files_gets_the_rest_of_its_open_term(weir, thaw):
    thaw("files")
    staged, shown = weir.folder / "staged", weir.folder / "shown"
    assert [len(written(folder)) for folder in (staged, shown)] == [2, 4]
    go_on(weir)
    for folder in (staged, shown):
        assert [row["id"] for row in written(folder)] == list(range(5))
        terms = [json.loads(path.read_text())["files"] for path in sorted(folder.glob("_terms/*"))]
        assert [sum(file["rows"] for file in files) for files in terms] == [2, 3]
        listed = {file["name"]: file["bytes"] for files in terms for file in files}
        assert listed == {path.name: path.stat().st_size for path in folder.glob("*.jsonl")}


def test_a_newer_staged_file_is_refused(weir, thaw):
    """Every outbox lists its files in this way."""
    thaw("files")
    entry = json.loads((path := newest_entry(weir, "rows")).read_text())
    (file,) = entry["data"]["state"]["tables"][-1]["staged"]["recent"]
    file["format"] = NEWER
    path.write_text(json.dumps(entry))
    _, unit = start(weir)
    unit.roll(fromTermId=1)
    unit.until("Failed", f"{file['name']} is from a newer Weir")


@pytest.fixture
def postgres():
    yield from Postgres({"fsync": "off"}).serving()


def test_postgres_gets_its_outbox_and_nothing_twice(weir, thaw, postgres):
    thaw("postgres")
    assert list(weir.data.glob("units/default/ingest/rows/outbox/**/*.csv"))
    postgres.sql((weir.folder / "dump.sql").read_text())
    edit_node(weir, "rows-2", port=postgres.port)
    go_on(weir)
    assert postgres.sql("SELECT * FROM rows ORDER BY id") == [(number, "x") for number in range(5)]


@pytest.fixture(scope="module")
def broker(tmp_path_factory):
    yield from Kafka(tmp_path_factory.mktemp("kafka")).serving()


@pytest.fixture
def topics(weir, thaw, broker):
    thaw("kafka")
    edit_node(weir, "rows-3", brokers=[broker.address])
    made = {}
    for name, messages in json.loads((weir.folder / "topics.json").read_text()).items():
        made[name] = Topic(broker, name=name)
        for key, value in messages:
            made[name].send([value], key=key)
    yield made
    for topic in made.values():
        topic.delete()


def test_kafka_gets_its_outbox_and_nothing_twice(weir, topics):
    assert list(weir.data.glob("units/default/ingest/rows/outbox/**/*.arrows"))
    go_on(weir)
    assert topics["rows"].ids(5) == list(range(5))


def test_a_newer_kafka_marker_is_refused(weir, topics):
    last = topics[MARKERS].read()[-1]
    topics[MARKERS].send([json.loads(last.value()) | {"format": NEWER}], key=last.key())
    weir.serve().unit("rows").until("Failed", f"topic {MARKERS}: it has format {NEWER}, from a newer Weir")
    assert topics["rows"].ids(2) == [0, 1]


def test_kafka_is_read_on_from_each_offset_of_the_same_topic_only(weir, thaw, broker):
    thaw("offsets")
    topic = Topic(broker, 2, name="read")
    topic.send(events([0, 1, 2, 4]))
    topic.send(events([3, 5]), partition=1)
    edit_node(weir, "rows", brokers=[broker.address])
    server = weir.serve()
    server.unit("rows").until("Failed", "topic read has been recreated")
    server.stop()

    admin = broker.admin()
    made = admin.describe_topics(TopicCollection([topic.name]))[topic.name].result(60).topic_id
    halves = made.get_most_significant_bits(), made.get_least_significant_bits()
    edit_position(weir, topicId="".join(f"{half % 2**64:016x}" for half in halves))
    term = weir.serve().unit("rows").publish()
    assert (term["id"], term["rowsRead"], ids(weir)) == (1, 2, list(range(6)))
    topic.delete()
