"""`writeKafka` and its encoders, judged by a `read_committed` reader."""

import json
import signal

import pytest
from confluent_kafka.admin import AlterConfigOpType, ConfigEntry, ConfigResource
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.json_schema import JSONDeserializer
from confluent_kafka.schema_registry.protobuf import ProtobufDeserializer
from confluent_kafka.serialization import MessageField, SerializationContext
from harness.weir import pipeline
from kafka.feeds import GROUP, IDS, at, failure, finished, relay, running
from kafka.protos import PROTO3, message_class, serialized
from kafka.topics import events

TRADES = {"id": "long", "time": "timestamp", "sym": "symbol", "price": "float", "fills": "longs", "live": "boolean"}
FULL = {"id": 2**63 - 1, "time": "2026-03-02T14:30:00.123456789Z", "sym": 'é\n"', "price": 0.1, "fills": [1, -2]}
FULL |= {"live": True}
TRADE = f"""{PROTO3}import "google/protobuf/timestamp.proto";
message Quote {{ double bid = 1; }}
message Trade {{
  enum Side {{ BUY = 0; SELL = 1; }}
  int64 id = 1;
  google.protobuf.Timestamp time = 2;
  string sym = 3;
  optional double price = 4;
  repeated sint64 fills = 5;
  bool live = 6;
  Side side = 7;
  Quote quote = 8;
}}"""
Trade = message_class("Trade", TRADE)
PROTOBUF = {"encodeProtobuf": {"message": "Trade", "definition": TRADE}}
FULL_TRADE = Trade(**FULL | {"time": {"seconds": 1_772_461_800, "nanos": 123_456_789}})


@pytest.fixture
def target(topics):
    return topics()


@pytest.fixture
def declare(weir, topic, target):
    """Sends values, and declares a pipeline that copies them to `target` and ends."""

    def declare(values, types=TRADES, encoder=None, to=target, **writer):
        topic.send(values)
        weir.declare(pipeline(relay(topic.reader(until="end"), to.access(**writer), types, encoder)))

    return declare


def without_nulls(value):
    return {key: part for key, part in value.items() if part is not None}


def allow_larger_messages(topic):
    larger = ConfigEntry("max.message.bytes", "1000000", incremental_operation=AlterConfigOpType.SET)
    topic.administer("incremental_alter_configs", ConfigResource("topic", topic.name, incremental_configs=[larger]))


def test_json(weir, declare, target):
    declare([FULL | {"extra": 1}, {"id": 1}])
    assert finished(weir)["rowsWritten"] == 2
    messages = target.await_messages(2)
    assert [without_nulls(json.loads(message.value())) for message in messages] == [FULL, {"id": 1}]
    assert [message.key() for message in messages] == [None, None]


def test_protobuf(weir, declare, target):
    types = TRADES | {"side": "symbol", "quote.bid": at("bid", "float")}
    declare([FULL, {"id": 0, "price": 0, "side": "SELL", "bid": 1.5}], types, PROTOBUF)
    weir.run()
    found = [Trade.FromString(message.value()) for message in target.await_messages(2)]
    assert found == [FULL_TRADE, Trade(price=0, side="SELL", quote={"bid": 1.5})]


def test_a_column_that_the_message_lacks_is_reported(weir, declare, target):
    declare([{"id": 1, "venue": "XLON"}], {"id": "long", "venue": "symbol"}, PROTOBUF)
    assert finished(weir)["ignoredColumns"] == ["venue"]
    assert [Trade.FromString(message.value()) for message in target.await_messages(1)] == [Trade(id=1)]


def test_a_message_that_takes_no_column_is_refused(weir, declare):
    declare([], {"venue": "symbol"}, PROTOBUF)
    assert "Trade" in weir.run(status=1).stderr


def test_a_value_that_its_field_cannot_hold_is_named(weir, declare, target):
    declare([{"side": "SHORT"}], {"side": "symbol"}, PROTOBUF)
    assert "SHORT" in failure(weir)
    assert target.read() == []


@pytest.mark.parametrize(("kind", "spell"), [("symbol", "S{}".format), ("long", int)])
def test_a_key_picks_the_partition_and_keeps_its_order(weir, declare, topics, kind, spell):
    spread = topics(4)
    declare([{"id": n, "k": spell(n % 20)} for n in range(400)], {"id": "long", "k": kind}, to=spread, key="k")
    weir.run()

    messages = spread.await_messages(400)
    assert len(messages) == 400 and len({message.partition() for message in messages}) > 1
    for number in range(20):
        same = [message for message in messages if message.key() == str(spell(number)).encode()]
        assert [json.loads(message.value())["id"] for message in same] == list(range(number, 400, 20))
        assert len({message.partition() for message in same}) == 1


def test_json_for_a_registry(weir, declare, target, registry):
    declare([FULL, {"id": 1}], registry=registry.url)
    weir.run()

    assert registry.version(f"{target.name}-value", "latest")["schemaType"] == "JSON"
    # It checks each message against the schema that Weir registered.
    read = JSONDeserializer(None, schema_registry_client=SchemaRegistryClient({"url": registry.url}))
    context = SerializationContext(target.name, MessageField.VALUE)
    assert [without_nulls(read(message.value(), context)) for message in target.await_messages(2)] == [FULL, {"id": 1}]


def test_protobuf_for_a_registry(weir, declare, target, registry):
    declare([FULL], encoder=PROTOBUF, registry=registry.url)
    weir.run()

    registered = registry.version(f"{target.name}-value", "latest")
    assert registered["schemaType"] == "PROTOBUF"
    registry.sources[serialized(message_class("Trade", registered["schema"]).DESCRIPTOR.file)] = registered["schema"]
    read = ProtobufDeserializer(Trade, schema_registry_client=SchemaRegistryClient({"url": registry.url}))
    (message,) = target.await_messages(1)
    assert read(message.value(), SerializationContext(target.name, MessageField.VALUE)) == FULL_TRADE
    # One index, which is 1, both in zigzag: the file's second message.
    assert message.value()[:7] == b"\x00" + registered["id"].to_bytes(4) + b"\x02\x02"


@pytest.mark.parametrize("named", [False, True], ids=["default", "named"])
def test_the_marker_topic_is_made_and_compacted(weir, declare, target, named):
    marker = f"{target.name}-marks" if named else f"{GROUP}.{target.name}"
    declare([FULL], **{"markerTopic": marker} if named else {})
    weir.run()
    (config,) = target.administer("describe_configs", ConfigResource("topic", marker))
    assert config["cleanup.policy"].value == "compact"


def test_the_target_topic_must_exist(weir, kafka, declare, target):
    declare([FULL])
    target.delete()
    message = failure(weir)
    kafka.create_topic(target.name)
    assert target.name in message

    weir.run()
    assert target.ids(1) == [FULL["id"]]


def test_a_message_that_is_too_large_stops_the_unit_and_is_not_lost(weir, declare, topics):
    small = topics(1, {"max.message.bytes": 2000})
    values = [{"id": 0, "sym": "a"}, {"id": 1, "sym": bytes(range(256)).hex() * 20}, {"id": 2, "sym": "b"}]
    declare(values, {"id": "long", "sym": "string"}, to=small, options={"compression.type": "none"})
    # Compressed, it would fit: at every start, the option must win over Weir's own `compression.codec`.
    for _ in range(4):
        message = failure(weir)
        assert small.name in message and "large" in message

    allow_larger_messages(small)
    weir.run()
    assert small.ids(3) == [0, 1, 2]


def test_messages_are_not_published_without_their_marker(weir, declare, topics, target):
    # There is room for the broker's own record of an abort, but not for a marker.
    markers = topics(1, {"max.message.bytes": 100})
    declare(events([0]), IDS, markerTopic=markers.name)
    assert "large" in failure(weir)

    allow_larger_messages(markers)
    weir.run()
    assert target.ids(1) == [0]


def test_a_large_checkpoint_goes_in_several_transactions_and_carries_on_after_the_last(weir, topics):
    # The last row is too large for the topic, and over 8 MiB come before it.
    sizes, target = [10_000] * 1000 + [200_000], topics(1, {"max.message.bytes": 150_000})
    weir.land("a.csv", "id,sym\n" + "".join(f"{number},{'x' * size}\n" for number, size in enumerate(sizes)))
    writer = target.access(options={"compression.type": "none", "batch.size": 100_000})
    _, _, *rest = relay({}, writer, IDS | {"sym": "string"})
    read = {"name": "feed", "readFiles": {"paths": ["a.csv"], "chunkSize": "256Ki"}}
    weir.declare(pipeline([read, {"name": "decode", "decodeCsv": {}}, *rest], checkpointInterval="1h"))
    assert "large" in failure(weir)
    assert len(target.await_messages(1)) < len(sizes)

    allow_larger_messages(target)
    weir.run()
    assert target.ids(len(sizes)) == list(range(len(sizes)))


def test_a_transaction_that_the_last_worker_left_open_is_ended_before_the_marker_is_read(weir, declare, topics, target):
    markers = topics()
    last = markers.producer({"transactional.id": markers.name, "transaction.timeout.ms": 600_000})
    last.init_transactions(60)
    last.begin_transaction()
    markers.send([{"format": 1, "logId": "another", "entry": 7}], producer=last)
    declare(events([0]), IDS, markerTopic=markers.name)

    assert finished(weir)["rowsWritten"] == 1
    assert target.ids(1) == [0]


def test_a_server_that_wakes_after_a_takeover_publishes_nothing(weir, topic, target):
    weir.declare(pipeline(relay(topic.reader(), target.access()), checkpointInterval="10ms"))
    old = running(weir)
    topic.send(events(range(5000)))
    old.server.process.send_signal(signal.SIGSTOP)

    new = running(weir)
    new.finish(key="first")
    old.server.process.send_signal(signal.SIGCONT)
    topic.send(events(range(5000, 6000)))
    old.until("Failed", saying="another worker")

    new.finish(key="second")
    assert target.ids(6000) == list(range(6000))
