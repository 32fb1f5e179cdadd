use std::sync::Arc;

use serde_json::{Value, json};
use weir_crds::Column;
use weir_formats::{Wanted, json::JsonDecoder};

use crate::{Outcome, Row, at_every_chunk_size, columns, in_chunks, row};

pub fn decoder(columns: &[Column]) -> JsonDecoder {
    JsonDecoder { wanted: Arc::new(Wanted::new(columns, &[], false).unwrap()), decode_each: false }
}

fn decode(declared: &[&str], text: &str) -> Outcome {
    at_every_chunk_size(&decoder(&columns(declared)), text.as_bytes()).unwrap()
}

fn faults(outcome: &Outcome) -> Vec<String> {
    outcome.bad.iter().map(ToString::to_string).collect()
}

#[test]
fn every_layout_gives_the_same_rows() {
    for text in [
        "{\"a\":1,\"b\":\"x\"}\n{\"a\":2,\"b\":\"}]\\\"\"}\n",
        "\u{feff}{\"a\":1,\"b\":\"x\"}\r\n\r\n  {\"b\": \"}]\\\"\", \"a\": 2}",
        "{\"a\":1,\"b\":\"x\"},\n{\"a\":2,\"b\":\"}]\\\"\"},\n",
        "[{\"a\":1,\"b\":\"x\"},{\"a\":2,\"b\":\"}]\\\"\"}]",
        "[\n  {\n    \"a\": 1,\n    \"b\": \"x\"\n  },\n  {\n    \"a\" :  2,\n    \"b\":  \"}]\\\"\"\n  }\n]\n",
        "[{\"a\":1,\"b\":\"x\"}]\n[]\n[{\"a\":2,\"b\":\"}]\\\"\"}]\n",
        "{\n\"a\":1,\n\"b\":\"x\"\n}\n{\n\"a\":2,\n\"b\":\"}]\\\"\"\n}",
        "{\n\"a\":1,\"b\":\"x\"},\n{\n\"a\":2,\"b\":\"}]\\\"\"},\n",
        "[{\"a\":1,\"b\":\"x\"}]\n{\"a\":2,\"b\":\"}]\\\"\"}\n",
        "{\"a\":1,\"b\":\"x\"}\n\u{feff}{\"a\":2,\"b\":\"}]\\\"\"}\n",
        "{\"a\":1,\"b\":\"x\"}{\"a\":2,\"b\":\"}]\\\"\"}",
        "{\"A\":\"1\",\"\\u0062\":\"x\"}\n{\"A\":9,\"a\":2.0,\"b\":\"}]\\\"\",\"B\":0}",
    ] {
        let Outcome { rows, bad, .. } = decode(&["a:long", "b:string"], text);
        assert_eq!((rows, bad), (vec![row(&["1", "x"]), row(&["2", "}]\""])], vec![]), "{text}");
    }
}

#[test]
fn large_integers_and_nanosecond_epochs_are_exact() {
    let declared = ["n:long", "t:timestamp", "d:decimal(30,2)", "b:byte"];
    let outcome =
        decode(&declared, r#"{"n":9007199254740993,"t":1772461800123456789,"d":12345678901234567890123.45,"b":10}"#);
    let time = "2026-03-02T14:30:00.123456789Z";
    assert_eq!(outcome.rows, [row(&["9007199254740993", time, "12345678901234567890123.45", "10"])]);
    let outcome = decode(&["n:long"], "{\"n\":9223372036854775808}\n{\"n\":1.5}\n{\"n\":true}");
    assert_eq!((outcome.rows.len(), outcome.bad.len()), (0, 3));
}

#[test]
fn paths_reach_into_objects_and_arrays_and_the_rest_is_reported() {
    let declared = ["q.bid:float", "q.asks[1].px:long", "x.y:long", "tags:strings", "raw:string", "parts:strings"];
    let text = r#"{"q":{"bid":1.5,"asks":[{"px":1},{"px":2}],"z":0},"x.y":7,"tags":["a","b,c"],"raw":{"k": [1]},"parts":[{"p":[1,2]}],"more":1}
                  {"q":null,"x":{"y":8},"tags":[]}"#;
    let outcome = decode(&declared, text);
    assert_eq!(outcome.rows[0], row(&["1.5", "2", "7", "[a, b,c]", r#"{"k": [1]}"#, r#"[{"p":[1,2]}]"#]));
    assert_eq!(outcome.rows[1], [None, None, Some("8".into()), Some("[]".into()), None, None]);
    assert_eq!(outcome.ignored, ["more", "q.z"]);
}

#[test]
fn a_key_that_no_record_has_is_an_error_unless_it_is_optional() {
    let (mut wanted, text) = (columns(&["price:float"]), br#"{"pric":1}"#);
    let fault = in_chunks(&decoder(&wanted), text, 100).unwrap_err();
    assert!(fault.starts_with("has no column `price`") && fault.ends_with("did you mean `pric`?"), "{fault}");
    wanted[0].optional = true;
    assert_eq!(in_chunks(&decoder(&wanted), text, 100).unwrap().rows, [[None]]);
}

#[test]
fn a_broken_record_is_named_and_spoils_no_other() {
    let outcome = decode(&["a:long"], "{\"a\":1,\n{\"a\":2}\n{\"a\":\"x\n7\n{\"a\":03}\n{\"a\":4}");
    assert_eq!(outcome.rows, [row(&["2"]), row(&["4"])]);
    assert_eq!(
        faults(&outcome),
        [
            "f, line 1: `{\"a\":1,` is not valid JSON: it ends too soon",
            "f, line 3: `{\"a\":\"x` is not valid JSON: it ends too soon",
            "f, line 4: `7` is not a JSON object",
            "f, line 5: `{\"a\":03}` is not valid JSON: expected a number with no zero in front at byte 6",
        ]
    );
    let outcome = decode(&["a:long"], "[{\"a\":1},\n{\"a\" 2},\n{\"a\":3}]");
    assert_eq!((&outcome.rows[..], outcome.bad[0].line), (&[row(&["1"]), row(&["3"])][..], 2));
}

#[test]
fn an_array_that_is_cut_short_anywhere_is_noticed() {
    let text = "[{\"a\":1}, {\"a\":\"2\"}\n]";
    for end in 1..text.len() {
        assert_eq!(decode(&["a:long"], &text[..end]).bad.len(), 1, "{}", &text[..end]);
    }
}

#[test]
fn a_broken_quote_or_bracket_hides_no_rows() {
    let outcome = decode(&["a:long"], "[\n{\"a\":0,\"s\":\"5\" disk\"},\n{\"a\":1},\n{\"a\":2}\n]");
    assert_eq!((outcome.rows.len(), outcome.bad.len()), (2, 1));
    let outcome = decode(&["a:long"], "[INFO] started\n{\"a\":1}\n{\"a\":\n{\"a\":2}");
    assert_eq!((outcome.rows.len(), outcome.bad.len()), (2, 2));
    let outcome = decode(&["a:long"], "[{\"a\":0},\n{\"a\":{\"b\":{},\n{\"a\":1},\n{\"a\":2}]");
    assert_eq!((outcome.rows.len(), outcome.bad.len()), (1, 3));
}

#[test]
fn a_string_is_one_item_and_an_array_can_be_a_row() {
    assert_eq!(decode(&["a:strings"], r#"{"a":"New York"}"#).rows, [row(&["[New York]"])]);
    let wanted = [Column { from: Some("[1]".into()), ..Column::new("a", "long".parse().unwrap()) }];
    assert_eq!(at_every_chunk_size(&decoder(&wanted), b"[[1,2],[3,4]]").unwrap().rows, [row(&["2"]), row(&["4"])]);
}

#[test]
fn deep_nesting_is_refused() {
    let text = format!("{{\"a\":1,\"b\":{}{}}}", "[".repeat(100_000), "]".repeat(100_000));
    let outcome = in_chunks(&decoder(&columns(&["a:long"])), text.as_bytes(), 1 << 20).unwrap();
    assert!(outcome.bad[0].reason.contains("less nesting"));
}

fn any_text(random: &mut fastrand::Rng) -> String {
    let letters: Vec<_> = "ab \"\\/\n\t\0é€😀{}[],:".chars().collect();
    (0..random.usize(..40)).map(|_| letters[random.usize(..letters.len())]).collect()
}

fn any_value(random: &mut fastrand::Rng, depth: u32) -> Value {
    match random.u8(..if depth == 0 { 5 } else { 7 }) {
        0 => Value::Null,
        1 => random.bool().into(),
        2 => (random.i64(..) >> random.u32(..64)).into(),
        3 => json!(random.f64() * 10f64.powi(random.i32(-30..30))),
        4 => any_text(random).into(),
        5 => (0..random.usize(..4)).map(|_| any_value(random, depth - 1)).collect(),
        _ => (0..random.usize(..4)).map(|_| (any_text(random), any_value(random, depth - 1))).collect(),
    }
}

/// What a string column makes of a value: its text, or its JSON.
pub fn agrees(found: &Option<String>, expected: &Value) -> bool {
    match (found, expected) {
        (Some(text), Value::String(expected)) => text == expected,
        (Some(text), _) => serde_json::from_str::<Value>(text).is_ok_and(|found| found == *expected),
        (None, _) => expected.is_null(),
    }
}

#[test]
fn random_documents_agree_with_serde_json() {
    let (mut random, wanted) = (fastrand::Rng::with_seed(4), columns(&["n:long", "x:float", "s:string", "v:string"]));
    for round in 0..150 {
        let object = |_| {
            let (x, s, v) =
                (f64::from_bits(random.u64(..) & !(1 << 62)), any_text(&mut random), any_value(&mut random, 3));
            let mut members = vec![("n", random.i64(..).into()), ("x", json!(x)), ("s", s.into()), ("v", v)];
            members.extend(
                random.bool().then(|| ("a rather long key that nothing at all takes", any_value(&mut random, 2))),
            );
            random.shuffle(&mut members);
            members.into_iter().collect::<Value>()
        };
        let objects: Vec<_> = (0..20).map(object).collect();
        let text = match round % 3 {
            0 => objects.iter().map(|object| format!("{object}\n")).collect(),
            1 => serde_json::to_string_pretty(&objects).unwrap(),
            _ => json!(objects).to_string().replace('😀', "\\ud83d\\uDE00").replace('é', "\\u00e9"),
        };
        let Outcome { rows, bad, .. } = in_chunks(&decoder(&wanted), text.as_bytes(), random.usize(1..2000)).unwrap();
        assert_eq!((rows.len(), bad), (objects.len(), vec![]));
        for (row, object) in rows.iter().zip(&objects) {
            assert_eq!(row[1].as_ref().unwrap().parse().ok(), object["x"].as_f64());
            let reread: Value = serde_json::from_str(&object.to_string()).unwrap();
            assert!([(0, "n"), (2, "s"), (3, "v")].iter().all(|(at, key)| agrees(&row[*at], &reread[key])), "{object}");
        }
    }
}

#[test]
fn a_damaged_line_is_refused_just_when_serde_json_refuses_it() {
    let (mut random, mut wanted) = (fastrand::Rng::with_seed(5), columns(&["v:string", "w[0].k:string"]));
    wanted.iter_mut().for_each(|column| column.optional = true);
    let decoder = JsonDecoder { decode_each: true, ..decoder(&wanted) };
    for _ in 0..5000 {
        let sound =
            json!({"v": any_value(&mut random, 2), "w": any_value(&mut random, 2), "u": any_value(&mut random, 2)});
        let mut line: Vec<_> = sound.to_string().chars().collect();
        let at = random.usize(1..line.len() - 1);
        line.splice(at..at + random.usize(..2), random.choice(b"\"\\{}[],: 0.-ex").map(|byte| char::from(*byte)));
        let line: String = line.into_iter().collect();
        // The sound lines teach the parser their keys, so that it predicts them in the damaged one.
        let outcome = in_chunks(&decoder, format!("{sound}\n{line}\n{sound}").as_bytes(), 1 << 20).unwrap();
        let is_sound = match serde_json::from_str::<Value>(&line) {
            // It stops at a number that no float holds, before it has judged the rest.
            Err(error) if error.to_string().contains("out of range") => continue,
            Err(_) => false,
            Ok(_) => true,
        };
        let rows: Vec<Row> = outcome.rows;
        assert_eq!((rows.len(), outcome.bad.len()), if is_sound { (3, 0) } else { (2, 1) }, "{line}");
    }
}

#[test]
fn a_files_dates_are_read_in_the_one_order_that_fits_them() {
    let wanted = weir_formats::Wanted::new(&crate::columns(&["day:date"]), &[], false).unwrap().into();
    let decoder = weir_formats::json::JsonDecoder { wanted, decode_each: false };
    let outcome = crate::at_every_chunk_size(&decoder, br#"[{"day": "03/04/2026"}, {"day": "04/13/2026"}]"#).unwrap();
    assert_eq!(outcome.rows, [crate::row(&["2026-03-04"]), crate::row(&["2026-04-13"])]);
    let fault = crate::at_every_chunk_size(&decoder, br#"{"day": "03/04/2026"}"#).unwrap_err();
    assert!(fault.contains("`format: dayFirst`"), "{fault}");
}
