use std::{fs, path::PathBuf};

use serde_json::{Map, Value};
use weir_crds::{Column, ColumnType, node::DecodeCsv};

use crate::{
    at_every_chunk_size, columns, decode,
    json::{agrees, decoder},
};

#[test]
#[ignore = "needs the csv-spectrum corpus: make test-corpora CORPORA=folder"]
fn csv_spectrum_decodes_to_its_json_at_every_chunk_size() {
    let corpus = PathBuf::from(std::env::var_os("WEIR_CORPORA").expect("WEIR_CORPORA is set")).join("csv-spectrum");
    let mut checked = 0;
    for file in fs::read_dir(corpus.join("csvs")).unwrap().map(|entry| entry.unwrap().path()) {
        let name = file.file_stem().unwrap().to_str().unwrap();
        // The corpus's own answer for this file has another phone number than the file.
        if name == "location_coordinates" {
            continue;
        }
        let expected = fs::read(corpus.join(format!("json/{name}.json"))).unwrap();
        let expected: Vec<Map<String, Value>> = serde_json::from_slice(&expected).unwrap();
        let columns: Vec<_> = expected[0].keys().map(|name| Column::new(name, ColumnType::String)).collect();
        let outcome = decode(&DecodeCsv::default(), &columns, &fs::read(&file).unwrap()).unwrap();
        let texts = |row: &Map<String, Value>| row.values().map(|value| value.as_str().map(str::to_owned)).collect();
        assert_eq!(outcome.rows, expected.iter().map(texts).collect::<Vec<crate::Row>>(), "{name}");
        assert_eq!((outcome.bad, outcome.ignored), (vec![], vec![]), "{name}");
        checked += 1;
    }
    assert_eq!(checked, 11);
}

#[test]
#[ignore = "needs JSONTestSuite: make test-corpora CORPORA=folder"]
fn each_valid_file_of_json_test_suite_is_read_as_serde_json_reads_it() {
    let corpus = PathBuf::from(std::env::var_os("WEIR_CORPORA").expect("WEIR_CORPORA is set")).join("JSONTestSuite");
    let (whole, within) = (decoder(&columns(&["$:string"])), decoder(&columns(&["v:string"])));
    let mut checked = 0;
    for file in fs::read_dir(corpus).unwrap().map(|entry| entry.unwrap().path()) {
        if !file.file_name().unwrap().to_str().unwrap().starts_with("y_") {
            continue;
        }
        let text = fs::read_to_string(&file).unwrap();
        let value: Value = serde_json::from_str(&text).unwrap();
        // As a file, an array is its items.
        let items = value.as_array().cloned().unwrap_or(vec![value.clone()]);
        for (decoder, text, expected) in [(&within, format!("{{\n\"v\":{text}}}"), vec![value]), (&whole, text, items)]
        {
            let outcome = at_every_chunk_size(decoder, text.as_bytes()).unwrap();
            assert_eq!((outcome.rows.len(), outcome.bad), (expected.len(), vec![]), "{text}");
            assert!(outcome.rows.iter().zip(&expected).all(|(row, expected)| agrees(&row[0], expected)), "{text}");
        }
        checked += 1;
    }
    assert_eq!(checked, 95);
}
