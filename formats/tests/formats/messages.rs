//! Messages in each format, and the binary formats' files.

use std::sync::Arc;

use prost::Message;
use prost_reflect::DynamicMessage;
use serde_json::{Value, json};
use weir_crds::{
    Column,
    node::{DecodeCsv, Header},
};
use weir_formats::{
    Decoded, Encoder, JsonEncoder, Wanted,
    avro::{AvroSchema, AvroShape},
    csv::CsvFormat,
    message::{MessageDecoder, Messages, Registered, Shape, header_of},
    protobuf::{Definition, ProtobufDecoder, ProtobufEncoder, ProtobufShape, Source, fields_as_columns},
};

use crate::{at_every_chunk_size, columns, row, shown};

const QUOTE: &str = r#"
    syntax = "proto3";
    import "google/protobuf/timestamp.proto";
    import "google/protobuf/duration.proto";
    import "google/protobuf/wrappers.proto";
    message Level { double px = 1; sint32 size = 2; }
    message Quote {
        enum Side { BUY = 0; SELL = 1; }
        google.protobuf.Timestamp time = 1; string sym = 2; Side side = 3; Level best = 4; uint64 id = 300;
        repeated float fills = 5; optional int32 note = 6; google.protobuf.Duration took = 7;
        google.protobuf.Int64Value venue = 8; repeated string tags = 9; bool firm = 10; sfixed64 fee = 11;
        map<int32, Level> book = 12;
    }"#;
const AVRO: &str = r#"{"type": "record", "name": "Tick", "namespace": "x", "fields": [
    {"name": "time", "type": {"type": "long", "logicalType": "timestamp-millis"}},
    {"name": "px", "type": ["null", {"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2}]},
    {"name": "sizes", "type": {"type": "array", "items": "int"}},
    {"name": "next", "type": ["null", "Tick"]}]}"#;
/// A second after 1970, -0.05 and [1, -2]; then a tick of 0, null, [] and null.
const TICK: &[u8] = b"\xd0\x0f\x02\x02\xfb\x04\x02\x03\x00\x02\x00\x00\x00\x00";

fn wanted(columns: &[Column]) -> Arc<Wanted> {
    Arc::new(Wanted::new(columns, &["at"], false).unwrap())
}

fn decode<B: AsRef<[u8]>>(wanted: &Arc<Wanted>, shape: Shape, values: &[B]) -> Decoded {
    let mut messages = Messages::new("t".into(), 1);
    for (value, offset) in values.iter().zip(100..) {
        messages.push(2, offset, value.as_ref());
        messages.push_number(offset);
    }
    MessageDecoder { wanted: wanted.clone(), shape, unwraps: Vec::new() }.decode(messages).unwrap()
}

fn quote(fields: Value) -> Vec<u8> {
    DynamicMessage::deserialize(Definition::message(QUOTE, "Quote").unwrap().1, fields).unwrap().encode_to_vec()
}

fn full_quote() -> Value {
    json!({"time": "1969-12-31T23:59:59.000000001Z", "sym": "A", "side": "SELL", "best": {"px": 0.1, "size": -3},
        "id": u64::MAX, "fills": [0.5, 2], "note": 0, "took": "-90000.5s", "venue": 7, "tags": ["a\"", ""], "firm": true,
        "fee": -1})
}

fn protobuf(wanted: &Wanted) -> Shape {
    Shape::Protobuf(ProtobufShape::new(&Definition::message(QUOTE, "Quote").unwrap().1, wanted).unwrap().into())
}

fn avro(wanted: &Wanted) -> Shape {
    Shape::Avro(AvroShape::new(AvroSchema::parse([AVRO]).unwrap(), wanted).unwrap().into())
}

#[test]
fn a_message_stands_or_falls_alone_and_is_named_by_its_offset() {
    let values = [r#"[{"a":1},{"a":2}]"#, r#"[{"a":3},{"a":"#, "4}", "", r#"{"a":"x"}"#, "{\n\"a\": 5\n}"];
    let decoded = decode(&wanted(&columns(&["a:long", "at:long"])), Shape::Json, &values);
    assert_eq!(shown(&decoded), [row(&["1", "100"]), row(&["2", "100"]), row(&["5", "105"])]);
    assert_eq!(decoded.bad.iter().map(|bad| bad.line).collect::<Vec<_>>(), [101, 102, 103, 104]);
    assert!(decoded.bad[3].to_string().starts_with("topic t, partition 2, offset 104, column `a`: `x` is not a long"));
}

#[test]
fn a_broken_quote_spoils_no_other_message() {
    let (declared, options) =
        (columns(&["a:long", "b:string"]), DecodeCsv { header: Header::Never, ..Default::default() });
    let shape = Shape::Csv(CsvFormat::new(&options, &declared).unwrap().into());
    let decoded = decode(&wanted(&declared), shape, &["1,\"open", "2,\"x\"\"y\"\n3,z", "4"]);
    assert_eq!(shown(&decoded), [row(&["2", "x\"y"]), row(&["3", "z"])]);
    assert_eq!(decoded.bad.iter().map(|bad| bad.line).collect::<Vec<_>>(), [100, 102]);
}

#[test]
fn a_definition_with_no_syntax_line_is_read_as_it_is_meant() {
    let (_, person) = Definition::message("message Person { string name = 1; int32 id = 2; }", "Person").unwrap();
    assert_eq!(fields_as_columns(&person), columns(&["name:string", "id:int"]));
    let fault = Definition::message("message A {\n int32 = 1; }", "A").unwrap_err().to_string();
    assert!(fault.contains("line 2"), "{fault}");
}

#[test]
fn only_a_field_that_can_be_absent_is_null() {
    let wanted = wanted(&fields_as_columns(&Definition::message(QUOTE, "Quote").unwrap().1));
    let booked = quote(json!({"best": {}, "book": {"5": {"px": 1.5}}}));
    let rows = shown(&decode(&wanted, protobuf(&wanted), &[quote(full_quote()), Vec::new(), booked]));
    let joined = |row: usize| rows[row].iter().map(|cell| cell.as_deref().unwrap_or("-")).collect::<Vec<_>>().join("|");
    let full = "1969-12-31T23:59:59.000000001Z|A|SELL|0.1|-3|[0.5, 2.0]|0|-PT90000.5S|7|[a\", ]|true|-1|{}|18446744073709551615";
    assert_eq!(joined(0), full);
    assert_eq!(joined(1), "-||BUY|-|-|[]|-|-|-|[]|false|0|{}|0");
    assert_eq!(joined(2), r#"-||BUY|0.0|0|[]|-|-|-|[]|false|0|{"5":{"px":1.5,"size":0}}|0"#);
}

#[test]
fn a_typed_value_goes_to_another_type_exactly_or_not_at_all() {
    let wanted = wanted(&columns(&["side:short", "best.px:decimal(3,2)", "fee:string", "id:long"]));
    let values = [
        json!({"side": "SELL", "best": {"px": 0.1}, "id": 5}),
        json!({"id": u64::MAX}),
        json!({"best": {"px": 0.125}}),
    ];
    let decoded = decode(&wanted, protobuf(&wanted), &values.map(quote));
    assert_eq!((shown(&decoded), decoded.bad.len()), (vec![row(&["1", "0.10", "0", "5"])], 2));
}

#[test]
fn what_is_encoded_decodes_to_the_same() {
    let (_, message) = Definition::message(QUOTE, "Quote").unwrap();
    let mut declared = fields_as_columns(&message);
    declared.retain(|column| column.name != "book");
    let wanted = wanted(&declared);
    let decoded = decode(&wanted, protobuf(&wanted), &[quote(full_quote()), Vec::new()]);
    let encoders: [(&dyn Encoder, _); 2] =
        [(&ProtobufEncoder::new(&message, &declared).unwrap(), protobuf(&wanted)), (&JsonEncoder, Shape::Json)];
    for (encoder, shape) in encoders {
        let batch = encoder.encode(&decoded.rows).unwrap().rows.batch;
        let values: Vec<_> =
            arrow::array::AsArray::as_binary::<i32>(batch.column(declared.len())).iter().flatten().collect();
        if let Shape::Protobuf(_) = shape {
            assert_eq!(
                DynamicMessage::decode(message.clone(), values[0]).unwrap().encode_to_vec(),
                quote(full_quote())
            );
        }
        assert_eq!(decode(&wanted, shape, &values).rows.batch, decoded.rows.batch);
    }
}

#[test]
fn a_value_that_a_field_cannot_hold_is_a_bad_record() {
    let declared = columns(&["side:symbol", "id:long", "note:long"]);
    let values = [r#"{"side":"HOLD"}"#, r#"{"id":-1}"#, r#"{"note":3000000000}"#, r#"{"side":"SELL"}"#];
    let encoder = ProtobufEncoder::new(&Definition::message(QUOTE, "Quote").unwrap().1, &declared).unwrap();
    let encoded = encoder.encode(&decode(&wanted(&declared), Shape::Json, &values).rows).unwrap();
    assert_eq!((encoded.rows.batch.num_rows(), encoded.bad.len()), (1, 3));
}

#[test]
fn delimited_messages_are_cut_at_their_ends() {
    let wanted = wanted(&columns(&["sym:string"]));
    let Shape::Protobuf(shape) = protobuf(&wanted) else { unreachable!() };
    let outcome =
        at_every_chunk_size(&ProtobufDecoder { wanted, shape, is_delimited: true }, b"\x03\x12\x01A\0\x03\x12")
            .unwrap();
    assert_eq!(outcome.rows, [row(&["A"]), row(&[""])]);
    assert!(outcome.bad[0].to_string().starts_with("f, record 3"));
}

#[test]
fn avro_has_logical_types_paths_and_recursion() {
    let wanted =
        wanted(&columns(&["time:timestamp", "px:decimal(5,2)", "sizes:longs", "next.time:long", "next:string"]));
    let decoded = decode(&wanted, avro(&wanted), &[TICK, &TICK[..5], &[TICK, b"\0"].concat()]);
    let next = r#"{"time":"1970-01-01T00:00:00Z","px":null,"sizes":[],"next":null}"#;
    assert_eq!(shown(&decoded), [row(&["1970-01-01T00:00:01Z", "-0.05", "[1, -2]", "0", next])]);
    assert_eq!(decoded.bad.len(), 2);
}

#[test]
fn wide_decimals_and_large_floats_are_exact() {
    let schema = r#"{"type": "record", "name": "r", "fields": [{"name": "x", "type": "double"},
        {"name": "d", "type": {"type": "fixed", "name": "f", "size": 32, "logicalType": "decimal", "scale": 40}}]}"#;
    let digits = arrow::datatypes::i256::from_string(&format!("-125{}", "0".repeat(39))).unwrap();
    let wanted = wanted(&columns(&["x:long", "d:decimal(4,2)"]));
    let shape = Shape::Avro(AvroShape::new(AvroSchema::parse([schema]).unwrap(), &wanted).unwrap().into());
    let decoded = decode(&wanted, shape, &[[&2f64.powi(60).to_le_bytes()[..], &digits.to_be_bytes()].concat()]);
    assert_eq!(shown(&decoded), [row(&["1152921504606846976", "-12.50"])]);
}

#[test]
fn a_path_into_a_binary_list_is_refused() {
    let fault = AvroShape::new(AvroSchema::parse([AVRO]).unwrap(), &wanted(&columns(&["sizes[0]:int"]))).err();
    assert!(fault.unwrap().contains("`sizes` as a list"));
}

#[test]
fn each_message_is_read_by_the_schema_that_it_names() {
    let (wanted, mut known) = (wanted(&columns(&["time:timestamp"])), Registered::default());
    known.add_json(1);
    known.add_avro(2, AvroSchema::parse([AVRO]).unwrap(), &wanted);
    known.add_protobuf(3, &Definition::compile(Source::Text(QUOTE.into()), Vec::new()).unwrap(), &wanted);
    let time = "1970-01-01T00:00:01Z";
    let values = [
        [header_of(1, &[]), json!({"time": time}).to_string().into()].concat(),
        [header_of(2, &[]), TICK.into()].concat(),
        [header_of(3, &[1]), quote(json!({"time": time}))].concat(),
        header_of(3, &[0]),
        b"{}".into(),
    ];
    let decoded = decode(&wanted, Shape::Registered(known), &values);
    assert_eq!(shown(&decoded), vec![row(&[time]); 3]);
    assert!(decoded.bad[0].reason.starts_with("is of schema 3, which has no column `time`"));
    assert!(decoded.bad[1].reason.starts_with("does not start with a zero"));
}

#[test]
fn every_damaged_message_is_a_row_or_a_bad_record() {
    let mut random = fastrand::Rng::with_seed(6);
    let mut all = fields_as_columns(&Definition::message(QUOTE, "Quote").unwrap().1);
    all.push(Column::new("best", "string".parse().unwrap()));
    let (for_protobuf, for_avro) = (wanted(&all), wanted(&columns(&["time:date", "px:long", "next:string"])));
    for (wanted, shape, sound) in
        [(&for_protobuf, protobuf(&for_protobuf), quote(full_quote())), (&for_avro, avro(&for_avro), TICK.into())]
    {
        let damaged = |_| {
            let mut bytes: Vec<u8> = sound.clone();
            let (at, noise) = (random.usize(..bytes.len()), [0xff, random.u8(..), random.u8(..8)]);
            bytes.splice(at..at + 1, (0..random.usize(..12)).map(|_| noise[random.usize(..3)]));
            bytes
        };
        let decoded = decode(wanted, shape, &(0..20_000).map(damaged).collect::<Vec<_>>());
        assert_eq!(decoded.rows.batch.num_rows() + decoded.bad.len(), 20_000);
    }
}
