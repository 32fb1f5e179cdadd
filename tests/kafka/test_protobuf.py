"""`decodeProtobuf`, from `.proto` text."""

import io
import json

import pytest
from google.protobuf import proto
from kafka.feeds import at, declare, failure, finished, ids, rejected, rows
from kafka.protos import PROTO3, message_class

# As the kdb Insights documentation has it, with no `syntax` line.
PERSON = """message Person {
    string name = 1;
    int32 id = 2;
    string email = 3;
    }"""
PEOPLE = {"name": "string", "id": "int", "email": "string"}
Person = message_class("Person", PROTO3 + PERSON)

ORDER = """syntax = "proto3";
package shop;
import "google/protobuf/timestamp.proto";
message Order {
  enum Side { BUY = 0; SELL = 1; }
  message Quote { double bid = 1; string venue = 2; }
  int64 id = 1;
  google.protobuf.Timestamp time = 2;
  Side side = 3;
  Quote quote = 4;
  repeated sint32 fills = 5;
  repeated string tags = 6;
  map<string, int32> limits = 7;
  optional double price = 8;
  bool urgent = 9;
  uint64 serial = 10;
  oneof payer { string card = 11; fixed32 account = 12; }
}"""
Order = message_class("shop.Order", ORDER)


def decoder(message="Person", definition=PERSON, **options):
    return {"decodeProtobuf": {"message": message, "definition": definition, **options}}


def test_the_documented_person_whose_zeros_are_not_nulls(weir, topic):
    people = [{"name": "", "id": 0, "email": ""}, {"name": "Zoë", "id": 7, "email": "zoe@example.test"}]
    values = [Person(**person).SerializeToString() for person in people]
    assert values[0] == b""
    topic.send([*values, None])
    declare(weir, topic.reader(until="end"), decoder(), PEOPLE)
    assert finished(weir)["tombstones"] == 1
    assert rows(weir) == people


def test_as_list_takes_the_fields_in_order(weir, topic):
    topic.send([Person(name="Ann", id=-1, email="a@example.test").SerializeToString()])
    declare(weir, topic.reader(until="end"), decoder(asList=True), {"email": "string", "id": "long", "to": "symbol"})
    weir.run()
    assert rows(weir) == [{"email": "Ann", "id": -1, "to": "a@example.test"}]


def test_every_kind_of_field(weir, topic):
    quote, limits = {"bid": 1.5, "venue": "XLON"}, {"day": 5, "week": 20}
    same = {"id": 2**63 - 1, "side": "SELL", "fills": [-1, 2], "tags": ["a", "é"], "price": 0, "urgent": True}
    time = {"seconds": 1_772_461_800, "nanos": 123_456_789}
    full = Order(**same, time=time, quote=quote, limits=limits, serial=2**64 - 1, account=0)
    topic.send([b"", full.SerializeToString()])
    types = {"id": "long", "time": "timestamp", "side": "symbol", "bid": at("quote.bid", "float"), "quote": "string"}
    types |= {"fills": "list(int)", "tags": "list(string)", "limits": "string", "price": "float", "urgent": "boolean"}
    types |= {"serial": "decimal(20,0)", "card": "string", "account": "long"}
    declare(weir, topic.reader(until="end"), decoder("shop.Order", ORDER), types)
    weir.run()

    empty, found = rows(weir)
    zeros = {"id": 0, "side": "BUY", "fills": [], "tags": [], "limits": "{}", "urgent": False, "serial": 0}
    assert empty == dict.fromkeys(types) | zeros
    assert [json.loads(found.pop(name)) for name in ("quote", "limits")] == [quote, limits]
    others = {"time": "2026-03-02T14:30:00.123456789Z", "bid": 1.5, "serial": 2**64 - 1, "card": None, "account": 0}
    assert found == same | others


def test_fields_that_the_definition_lacks_are_passed_over(weir, topic):
    newer = message_class(
        "Person", PROTO3 + "message Person { int32 id = 2; repeated double marks = 9; float x = 10; }"
    )
    topic.send([newer(id=3, marks=[1, 2], x=4).SerializeToString()])
    declare(weir, topic.reader(until="end"), decoder(), PEOPLE)
    weir.run()
    assert rows(weir) == [{"name": "", "id": 3, "email": ""}]


@pytest.mark.parametrize(
    "value", [b"\x0a\x09Ann", b"\x0a\x01\xff", b"\x10" + b"\xff" * 11], ids=["cut short", "not UTF-8", "endless varint"]
)
def test_a_broken_message_is_a_bad_record(weir, topic, value):
    topic.send([Person(id=1).SerializeToString(), value, Person(id=2).SerializeToString()])
    declare(weir, topic.reader(until="end"), decoder(), PEOPLE)
    assert topic.place(1) in failure(weir)
    weir.edit(onBadRecord="reject")
    weir.run()
    assert (ids(weir), rejected(weir)) == ([1, 2], [1])


def test_a_file_of_delimited_messages(weir):
    content = io.BytesIO()
    for number in range(500):
        proto.serialize_length_prefixed(Person(id=number, name="n" * number), content)
    (weir.folder / "people.bin").write_bytes(content.getvalue())
    declare(weir, {"paths": ["people.bin"], "chunkSize": "1Ki"}, decoder(delimited=True), PEOPLE)
    weir.run()
    assert rows(weir) == [{"name": "n" * number, "id": number, "email": ""} for number in range(500)]


@pytest.mark.parametrize(
    ("options", "named"),
    [({"message": "Persona"}, "Persona"), ({"definition": "message Person { strng name = 1; }"}, "strng")],
)
def test_check_finds_a_faulty_definition(weir, options, named):
    declare(weir, {"paths": ["people.bin"]}, decoder(**options), PEOPLE)
    assert named in weir.run(status=1).stderr
