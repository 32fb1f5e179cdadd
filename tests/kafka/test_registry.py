"""`readKafka` with a `registry`, on messages that the confluent-kafka serializers made."""

import json
import ssl

import pytest
from confluent_kafka.schema_registry import Schema, SchemaReference, SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from harness.certificates import Authority
from harness.registry import Registry
from kafka.feeds import at, await_ids, declare, failure, finished, ids, rejected, rows, running
from kafka.protos import PROTO3, message_class, serialized

TRADES = {"id": "long", "venue": at("venue.name", "symbol"), "size": {"type": "long", "optional": True}}


class Serializers:
    """Each method makes a serializer of trades that have these fields. `venue` is a reference to another subject."""

    def __init__(self, registry, topic):
        self.registry, self.client = registry, SchemaRegistryClient({"url": registry.url})
        self.context = SerializationContext(topic.name, MessageField.VALUE)

    def referring(self, kind, schema, name, venue):
        self.client.register_schema(f"venue-{kind}", Schema(json.dumps(venue), kind))
        return Schema(json.dumps(schema), kind, [SchemaReference(name, f"venue-{kind}", 1)])

    def json(self, *fields):
        venue = {"type": "object", "properties": {"name": {"type": "string"}}}
        types = {name: {"$ref": "venue.json"} if name == "venue" else {"type": "integer"} for name in fields}
        schema = self.referring("JSON", {"title": "Trade", "type": "object", "properties": types}, "venue.json", venue)
        serializer = JSONSerializer(schema, self.client)
        return lambda trade: serializer({name: trade[name] for name in fields}, self.context)

    def avro(self, *fields):
        venue = {"type": "record", "name": "geo.Venue", "fields": [{"name": "name", "type": "string"}]}
        types = [{"name": name, "type": "geo.Venue" if name == "venue" else "long"} for name in fields]
        schema = self.referring("AVRO", {"type": "record", "name": "Trade", "fields": types}, "geo.Venue", venue)
        serializer = AvroSerializer(self.client, schema)
        return lambda trade: serializer(trade, self.context)

    def protobuf(self, *fields, as_text=True):
        """The message is neither first nor outermost, and its import has an import."""
        imports = {
            "geo/venue.proto": f'{PROTO3}package geo; import "geo/zone.proto"; '
            "message Venue { string name = 1; Zone zone = 2; }",
            "geo/zone.proto": f'{PROTO3}package geo; import "google/protobuf/timestamp.proto"; '
            "message Zone { google.protobuf.Timestamp since = 1; }",
        }
        body = "".join(f"{'geo.Venue' if f == 'venue' else 'int64'} {f} = {n};" for n, f in enumerate(fields, 1))
        text = f'{PROTO3}import "geo/venue.proto"; message First {{}} message Feed {{ message Trade {{ {body} }} }}'
        trade_class = message_class("Feed.Trade", text, imports)
        if as_text:
            for name, source in {"main.proto": text, **imports}.items():
                self.registry.sources[serialized(trade_class.DESCRIPTOR.file.pool.FindFileByName(name))] = source
        serializer = ProtobufSerializer(trade_class, self.client)
        return lambda trade: serializer(trade_class(**{name: trade[name] for name in fields}), self.context)

    def descriptors(self, *fields):
        return self.protobuf(*fields, as_text=False)


@pytest.fixture
def serializers(registry, topic):
    return Serializers(registry, topic)


def trade(number):
    return {"id": number, "venue": {"name": f"V{number}"}, "size": number * 10}


def row(number, sized=True):
    return {"id": number, "venue": f"V{number}", "size": number * 10 if sized else None}


@pytest.mark.parametrize("kind", ["json", "avro", "protobuf", "descriptors"])
def test_a_schema_with_references_changes_in_mid_stream(weir, topic, registry, serializers, kind):
    old, new = getattr(serializers, kind)("id", "venue"), getattr(serializers, kind)("size", "venue", "id")
    topic.send([old(trade(0)), old(trade(1))])
    declare(weir, topic.reader(registry=registry.url), None, TRADES)
    unit = running(weir)
    unit.finish(fromTermId=0)

    topic.send([new(trade(2)), old(trade(3)), None, new(trade(4))])
    assert unit.finish(fromTermId=1)["tombstones"] == 1
    assert rows(weir) == [row(number, sized=number in (2, 4)) for number in range(5)]
    assert len(registry.subjects[f"{topic.name}-value"]) == 2


def test_one_topic_holds_every_format_and_each_schema_is_fetched_once(weir, topic, registry, serializers):
    makers = [make("id", "venue", "size") for make in (serializers.json, serializers.avro, serializers.protobuf)]
    topic.send([makers[number % 3](trade(number)) for number in range(300)])
    registry.requests.clear()
    reader = topic.reader(registry=registry.url, until="end", pollLimit=10, metadata={"place": "offset"})
    declare(weir, reader, None, TRADES | {"place": "long"})
    weir.run()
    assert rows(weir) == [row(number) | {"place": number} for number in range(300)]
    assert sum("/schemas/ids/" in request for request in registry.requests) == 3


def test_the_first_message_of_a_proto_file_has_a_short_index(weir, topic, registry, serializers):
    tick = message_class("Tick", PROTO3 + "message Tick { int64 id = 1; } message Other { string id = 1; }")
    value = ProtobufSerializer(tick, serializers.client)(tick(id=5), serializers.context)
    assert value[5:] == b"\x00\x08\x05"
    topic.send([value])
    declare(weir, topic.reader(registry=registry.url, until="end"), None)
    weir.run()
    assert ids(weir) == [5]


@pytest.mark.parametrize("kind", ["avro", "protobuf"])
def test_as_list_takes_the_fields_in_order(weir, topic, registry, serializers, kind):
    topic.send([getattr(serializers, kind)("size", "id")(trade(2))])
    declare(weir, topic.reader(registry=registry.url, until="end", asList=True), None, {"id": "long", "b": "long"})
    weir.run()
    assert rows(weir) == [{"id": 20, "b": 2}]


@pytest.mark.parametrize(
    ("value", "named"),
    [(b"\x00" + (4711).to_bytes(4) + b"\x02", "4711"), (b'{"id": 7}', "registry"), (b"\x00\x00", "registry")],
    ids=["unknown id", "no magic byte", "cut short"],
)
def test_a_message_with_no_schema_is_a_bad_record(weir, topic, registry, serializers, value, named):
    make = serializers.avro("id")
    topic.send([make(trade(0)), value, make(trade(1))])
    declare(weir, topic.reader(registry=registry.url, until="end"), None)
    message = failure(weir)
    assert topic.place(1) in message and named in message

    weir.edit(onBadRecord="reject")
    assert finished(weir)["rowsRejected"] == 1
    assert (ids(weir), rejected(weir)) == ([0, 1], [1])


def test_a_schema_that_lacks_a_required_column_stops_the_unit(weir, topic, registry, serializers):
    topic.send([serializers.avro("id")(trade(0)), serializers.avro("size")(trade(1))])
    declare(weir, topic.reader(registry=registry.url, until="end"), None)
    message = failure(weir)
    assert "`id`" in message and topic.name in message


@pytest.mark.parametrize("how", ["down", "failing"])
def test_a_registry_outage_is_waited_out_and_rejects_nothing(weir, topic, registry, serializers, how):
    old, new = serializers.avro("id")(trade(0)), serializers.avro("size", "id")(trade(1))
    topic.send([old])
    declare(weir, topic.reader(registry=registry.url), None, onBadRecord="reject")
    unit = running(weir)
    await_ids(weir, [0])

    if how == "down":
        registry.stop()
    else:
        registry.fault = 50001
    topic.send([new])
    assert registry.url in unit.until("Starting", saying="cannot reach" if how == "down" else "500")["message"]

    registry.fault = None
    if how == "down":
        registry.start()
    assert unit.finish(fromTermId=0)["rowsRejected"] == 0
    assert ids(weir) == [0, 1]
    assert "Failed:" not in unit.server.output()


@pytest.fixture
def guarded(weir):
    """A registry that wants mutual TLS and a password, and its authority."""
    authority, chain = Authority(), weir.folder / "registry.pem"
    keys = authority.issue("127.0.0.1")
    chain.write_text(keys["tls.key"] + keys["tls.crt"])
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cadata=authority.certificate)
    context.load_cert_chain(chain)
    context.verify_mode = ssl.CERT_REQUIRED
    for registry in Registry(login="reader:open-sesame", tls=context).serving():
        yield registry, authority


@pytest.mark.parametrize("key_password", [None, "opens-the-key"], ids=["plain key", "encrypted key"])
def test_a_registry_behind_tls_and_a_password(weir, topic, guarded, key_password):
    registry, authority = guarded
    number = registry.register("any", {"schemaType": "JSON", "schema": "{}"})
    topic.send([b"\x00" + number.to_bytes(4) + b'{"id": 3}'])
    access = {"url": registry.url, "secretRef": {"name": "login"}, "tls": {"secretRef": {"name": "tls"}}}
    declare(weir, topic.reader(registry=access, until="end"), None, onBadRecord="reject")
    weir.secret("login", username="reader", password="not-the-secret")

    weir.secret("tls", **authority.issue("weir", password=key_password) | {"ca.crt": Authority("other").certificate})
    assert "ca.crt" in failure(weir)
    weir.secret("tls", **{"ca.crt": authority.certificate})
    message = failure(weir)
    assert "password" in message and "not-the-secret" not in message

    weir.secret("login", password="open-sesame")
    weir.run()
    assert ids(weir) == [3]
