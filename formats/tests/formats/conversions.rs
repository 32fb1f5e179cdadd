use weir_crds::node::DecodeCsv;
use weir_formats::{Conversion, answer, csv::CsvFormat};

use crate::{Row, chunks, columns, row, shown};

fn convert(from: &[&str], to: &[&str], file: &str) -> (Vec<Row>, Vec<String>) {
    let (decoded, _) =
        chunks(&CsvFormat::new(&DecodeCsv::default(), &columns(from)).unwrap(), file.as_bytes(), usize::MAX).unwrap();
    let converted = Conversion::new(&columns(from), &columns(to)).unwrap().apply(&decoded[0].rows).unwrap();
    (shown(&converted), converted.bad.iter().map(ToString::to_string).collect())
}

#[test]
fn typed_values_convert_only_when_nothing_is_lost_and_still_know_their_line() {
    let (rows, bad) = convert(&["a:float", "b:long"], &["b:short", "a:long"], "a,b\nx,0\n1,2\n1.5,2\n\n1,40000\n");
    assert_eq!(rows, [row(&["2", "1"])]);
    assert!(bad[0].starts_with("f, line 4, column `a`: `1.5` is not a long"), "{bad:?}");
    assert!(bad[1].starts_with("f, line 6, column `b`: `40000` is not a short"), "{bad:?}");
}

#[test]
fn times_bytes_and_lists_convert() {
    let from = ["t:long", "d:date", "b:long", "s:timespan", "l:longs", "n:string"];
    let to = ["t:timestamp", "d:timestamp", "b:byte", "s:long", "l:floats", "n:int"];
    let (rows, _) = convert(&from, &to, "t,d,b,s,l,n\n1772461800123456789,2026-03-02,42,00:00:01,1 2,7\n");
    assert_eq!(
        rows,
        [row(&["2026-03-02T14:30:00.123456789Z", "2026-03-02T00:00:00Z", "42", "1000000000", "[1.0, 2.0]", "7"])]
    );
    assert_eq!(convert(&["b:long"], &["b:byte"], "b\n256\n100000\n").1.len(), 2);
}

#[test]
fn a_csv_answer_keeps_text_from_running_as_a_formula() {
    let format = CsvFormat::new(&DecodeCsv::default(), &columns(&["=a:string", "b:long"])).unwrap();
    let (decoded, _) = chunks(&format, b"=a,b\n=1+1,-1\n-5,\n\"@x,y\",2\n", usize::MAX).unwrap();
    let batch = &decoded[0].rows.batch;
    let text = [answer::csv_header(&batch.schema()), answer::csv_rows(batch).unwrap()].concat();
    assert_eq!(String::from_utf8(text).unwrap(), "'=a,b\n'=1+1,-1\n-5,\n\"'@x,y\",2\n");
}
