//! What each column type takes, and what it refuses.

use weir_crds::{
    Column,
    node::{DecodeCsv, Header},
};

use crate::{columns, decode_in_chunks};

const BAD: &str = "(bad)";
const AMBIGUOUS: &str = "(ambiguous)";
const NULL: &str = "(null)";

#[track_caller]
fn check_column(column: Column, cases: &[(&str, &str)]) {
    let options = DecodeCsv { header: Header::Never, ..DecodeCsv::default() };
    for (text, expected) in cases {
        let file = format!("\"{}\"", text.replace('"', "\"\""));
        let decode =
            |file: &str| decode_in_chunks(&options, std::slice::from_ref(&column), file.as_bytes(), usize::MAX);
        let outcome = decode(&file);
        // A value is read another way when there are bytes after it.
        assert_eq!(decode(&(file + &"\n".repeat(80))), outcome, "`{text}` as {}", column.kind);
        let outcome = match outcome {
            Err(fault) if *expected == AMBIGUOUS && fault.starts_with("is ambiguous") => continue,
            outcome => outcome.unwrap(),
        };
        let found = outcome.rows.first().map_or(BAD, |row| row[0].as_deref().unwrap_or(NULL));
        assert_eq!((found, outcome.rows.len() + outcome.bad.len()), (*expected, 1), "`{text}` as {}", column.kind);
    }
}

fn column(kind: &str) -> Column {
    columns(&[&format!("v:{kind}")]).remove(0)
}

#[track_caller]
fn check(kind: &str, cases: &[(&str, &str)]) {
    check_column(column(kind), cases);
}

#[test]
fn whole_numbers_are_exact_or_refused() {
    check(
        "long",
        &[
            ("9223372036854775807", "9223372036854775807"),
            ("9223372036854775808", BAD),
            ("-9223372036854775808", "-9223372036854775808"),
        ],
    );
    check(
        "long",
        &[
            (" +007 ", "7"),
            ("12.0", "12"),
            ("1e3", "1000"),
            ("12.5", BAD),
            ("1,234", AMBIGUOUS),
            ("1,234,567", "1234567"),
            ("12,34,567", "1234567"),
            ("1'234", "1234"),
            ("1.234", BAD),
            ("12 34", BAD),
            ("NaN", NULL),
            ("-", BAD),
            ("NULL", NULL),
            ("0N", NULL),
        ],
    );
    check("int", &[("2147483647", "2147483647"), ("2147483648", BAD), ("", NULL), ("N/A", NULL)]);
    check("short", &[("-32768", "-32768"), ("32768", BAD)]);
    check("byte", &[("ff", "255"), ("0x2A", "42"), ("f", BAD), ("100", BAD)]);
}

#[test]
fn fractions() {
    check(
        "float",
        &[("-1.5e3", "-1500.0"), (".5", "0.5"), ("NaN", "NaN"), ("0w", "inf"), ("-inf", "-inf"), ("0n", NULL)],
    );
    check(
        "float",
        &[
            ("1e999", BAD),
            ("9007199254740993", BAD),
            ("-9007199254740994", "-9007199254740994.0"),
            ("123456789012345680000", "1.2345678901234568e20"),
            ("1,5", "1.5"),
            ("\u{2212}1\u{a0}234,5", "-1234.5"),
            ("1,23,4.5", BAD),
            ("1.2.3", BAD),
            (".", BAD),
            ("-", BAD),
        ],
    );
    check("real", &[("0.1", "0.1"), ("1e39", BAD)]);
    check(
        "decimal(5,2)",
        &[("123.4", "123.40"), ("-0.010", "-0.01"), ("1.5e2", "150.00"), ("1000", BAD), ("0.001", BAD)],
    );
    check("decimal(38,0)", &[(&"9".repeat(38), &"9".repeat(38)), (&"9".repeat(39), BAD)]);
}

#[test]
fn booleans_and_text() {
    check(
        "boolean",
        &[
            ("TRUE", "true"),
            ("t", "true"),
            (" Y", "true"),
            ("1b", "true"),
            ("0", "false"),
            ("No", "false"),
            ("42", BAD),
        ],
    );
    check("string", &[(" a ", " a "), ("", ""), ("NULL", "NULL")]);
    check("symbol", &[(" a b ", "a b"), (" ", NULL), ("NA", "NA")]);
    check("char", &[("é", "é"), ("ab", BAD)]);
    check("binary", &[("ab", "6162")]);
    check("guid", &[("8C6B8B64681560840A3E178401251B68", "8c6b8b64-6815-6084-0a3e-178401251b68"), ("8c6b", BAD)]);
}

#[test]
fn timestamps_keep_their_nanoseconds() {
    let exact = "2026-03-02T14:30:00.123456789Z";
    let spellings = [
        exact,
        "2026.03.02D14:30:00.123456789",
        "2026-03-02 15:30:00.123456789+01:00",
        "2026/03/02 14:30:00,123456789000 UTC",
        "20260302-14:30:00.123456789",
        "20260302T093000.123456789-0500",
        "2 March 2026 14:30:00.123456789",
        "1772461800.123456789",
        "1772461800123456789",
    ];
    check("timestamp", &spellings.map(|text| (text, exact)));
    check(
        "timestamp",
        &[("1969-12-31T23:59:59.999999999", "1969-12-31T23:59:59.999999999Z"), ("2026-03-02", "2026-03-02T00:00:00Z")],
    );
    check(
        "timestamp",
        &[("1772461800123", "2026-03-02T14:30:00.123Z"), ("2026-3-2 9:05", "2026-03-02T09:05:00Z"), ("0Np", NULL)],
    );
    let refused = [
        "0001-01-01",
        "9999-12-31",
        "2026-02-30",
        "2026-03-02T24:00",
        "2026-03-02T00:00:00.0000000001",
        "2026-03-02 13:30 PM",
        "12",
        "2024010209",
    ];
    check("timestamp", &refused.map(|text| (text, BAD)));
    check(
        "datetime",
        &[
            ("9999-12-31T23:59:59.999", "9999-12-31T23:59:59.999Z"),
            ("0001-01-01", "0001-01-01T00:00:00Z"),
            (exact, BAD),
        ],
    );
}

#[test]
fn dates_and_times_of_day() {
    check(
        "date",
        &["2026-03-02", "2026.03.02", "20260302", "02Mar2026", "Mar 2, 2026", "2026-03-02 00:00:00"]
            .map(|text| (text, "2026-03-02")),
    );
    check(
        "date",
        &[
            ("0001-01-01", "0001-01-01"),
            ("2026-03-02 00:00:01", BAD),
            ("02-Mar-26", "2026-03-02"),
            ("02-Mar-45", BAD),
            ("02.03.2026", AMBIGUOUS),
            ("14/03/26", AMBIGUOUS),
            ("3/14/26", "2026-03-14"),
            ("03.03.2026", "2026-03-03"),
            ("46095", "2026-03-14"),
            ("20526", BAD),
        ],
    );
    check("month", &[("2026.03m", "2026-03-01"), ("2026-03", "2026-03-01"), ("2026-03-02", BAD), ("2026-13", BAD)]);
    check(
        "time",
        &[("12:34:56.789", "12:34:56.789"), ("123456789", "12:34:56.789"), ("12:34:56.7891", BAD), ("24:00", BAD)],
    );
    check("second", &[("9:05", "09:05:00"), ("09:05:01.5", BAD)]);
    check("minute", &[("09:05", "09:05:00"), ("09:05:01", BAD)]);
    check(
        "timespan",
        &[("1D02:00:00.000000001", "PT93600.000000001S"), ("-00:00:01", "-PT1S"), ("P1DT2H", "PT93600S"), ("5", BAD)],
    );
}

#[test]
fn formats_and_zones() {
    let with = |kind, format: Option<&str>, zone: Option<&str>| Column {
        format: format.map(Into::into),
        timezone: zone.map(Into::into),
        ..column(kind)
    };
    check_column(
        with("date", Some("%d/%m/%Y"), None),
        &[("03/04/2026", "2026-04-03"), ("03/04/26", BAD), ("2026-04-03", BAD)],
    );
    check_column(
        with("timestamp", Some("%m/%d/%Y %I:%M:%S.%f %p"), None),
        &[("3/4/2026 1:02:03.5 PM", "2026-03-04T13:02:03.500Z")],
    );
    check_column(with("timestamp", Some("epochMillis"), None), &[("-1", "1969-12-31T23:59:59.999Z")]);
    check_column(with("timespan", Some("epochNanos"), None), &[("5", "PT0.000000005S")]);
    check_column(with("datetime", None, Some("America/New_York")), &[("9999-12-31 23:59:59", BAD)]);
    check_column(with("time", Some("%H:%M:%S,%3f"), None), &[("09:30:00,123", "09:30:00.123")]);
    for misleading in ["%F %T %Z", "%F %T,%f"] {
        assert!(
            weir_formats::ValueParser::new(&with("timestamp", Some(misleading), None))
                .unwrap_err()
                .message
                .contains("would be misread")
        );
    }
    let london = [
        ("2026-07-01 12:00", "2026-07-01T11:00:00Z"),
        ("2026-07-01 12:00Z", "2026-07-01T12:00:00Z"),
        ("2026-03-29 01:30", BAD),
        ("2026-10-25 01:30", BAD),
    ];
    check_column(with("timestamp", None, Some("Europe/London")), &london);
}

#[test]
fn lists() {
    check(
        "longs",
        &[
            ("[1, 9007199254740993, null]", "[1, 9007199254740993, null]"),
            ("1 2", "[1, 2]"),
            ("[]", "[]"),
            ("NA", NULL),
            ("", NULL),
        ],
    );
    check("longs", &[("[1, x]", BAD), ("[1", BAD), ("[[1]]", BAD), ("[1,,2]", BAD)]);
    check("strings", &[(r#"["a,\"b", "é"]"#, "[a,\"b, é]"), ("['a', 'b']", "[a, b]"), (r#"["a" "b"]"#, BAD)]);
}
