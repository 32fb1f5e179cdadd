use serde_json::json;

use crate::project::{MANIFEST, Project, csv};

#[test]
fn a_second_run_reads_only_what_is_new_in_a_term_of_its_own() {
    let project = Project::new(MANIFEST);
    project.write("in/a.csv", "id,time,note\n1,2026-03-02,x\n");
    let summary = project.run().succeeds();
    assert!(
        summary.contains("finished term 0") && summary.ends_with("1 row read, 1 written; ignored columns: note\n"),
        "{summary}"
    );
    assert_eq!(project.run().succeeds(), "load.ingest: finished: nothing new to read\n");
    project.write("in/0-earlier-name.csv", csv([2]));
    assert!(project.run().succeeds().contains("finished term 1"));
    assert_eq!(project.ids(), [1, 2]);
}

#[test]
fn every_type_comes_back_as_it_went_in() {
    let cases = [
        ("boolean", "t", json!(true)),
        ("guid", "8C6B8B64-6815-6084-0A3E-178401251B68", json!("8c6b8b64-6815-6084-0a3e-178401251b68")),
        ("byte", "ff", json!(255)),
        ("short", "-3", json!(-3)),
        ("int", "4", json!(4)),
        ("long", "9007199254740993", json!(9007199254740993u64)),
        ("real", "1.5", json!(1.5)),
        ("float", "0.1", json!(0.1)),
        ("char", "é", json!("é")),
        ("symbol", "AAPL", json!("AAPL")),
        ("string", "\"a,\"\"b\"\"\nc\"", json!("a,\"b\"\nc")),
        ("timestamp", "1969.12.31D23:59:59.999999001", json!("1969-12-31T23:59:59.999999001Z")),
        ("month", "2026.03m", json!("2026-03-01")),
        ("date", "0001-01-01", json!("0001-01-01")),
        ("datetime", "9999-12-31T23:59:59.999", json!("9999-12-31T23:59:59.999Z")),
        ("timespan", "1D00:00:00.000000001", json!("PT86400.000000001S")),
        ("minute", "14:30", json!("14:30:00")),
        ("second", "14:30:59", json!("14:30:59")),
        ("time", "14:30:59.123", json!("14:30:59.123")),
        ("binary", "ab", json!("6162")),
        ("decimal(30,2)", "12.5", json!(12.5)),
        (
            "list(timestamp)",
            "\"[2026-03-02T00:00:00.000000007Z, null]\"",
            json!(["2026-03-02T00:00:00.000000007Z", null]),
        ),
    ];
    let names: Vec<_> = (0..cases.len()).map(|place| format!("Col {place}")).collect();
    let declared: String = names
        .iter()
        .zip(&cases)
        .map(|(name, case)| format!("\n        - {{name: {name}, type: '{}'}}", case.0))
        .collect();
    let project = Project::new(&MANIFEST.replace("type: long}", &format!("type: long}}{declared}")));
    let values = cases.each_ref().map(|case| case.1).join(",");
    project.write(
        "in/a.csv",
        format!("time,id,{}\n2026-03-02,1,{values}\n,2{}\n", names.join(","), ",".repeat(cases.len())),
    );
    project.run().succeeds();

    let rows = project.query("SELECT * FROM readings ORDER BY id");
    assert_eq!(rows[0].as_object().unwrap().keys().skip(2).collect::<Vec<_>>(), names.iter().collect::<Vec<_>>());
    for (name, (kind, _, expected)) in names.iter().zip(cases) {
        assert_eq!((&rows[0][name], &rows[1][name]), (&expected, &json!(null)), "{kind}");
    }
}

#[test]
fn rows_scattered_over_many_partitions_make_one_file_for_each() {
    for (period, files) in [("hour", 400), ("day", 200), ("month", 7), ("year", 2)] {
        let manifest = MANIFEST.replace("timeColumn: time", &format!("timeColumn: time\n      partitionBy: {period}"));
        let project = Project::new(&manifest.replace("type: timestamp", "type: timestamp, format: epochSeconds"));
        let second = |id: i64| (id * 7 % 400 - 200) * 43_200;
        project.write(
            "in/a.csv",
            (0..4000).fold("time,id\n".to_owned(), |text, id| text + &format!("{},{id}\n", second(id))),
        );
        project.run().succeeds();

        let commit =
            std::fs::read_to_string(project.path(".weir/databases/db/readings/_delta_log/00000000000000000001.json"));
        assert_eq!(commit.unwrap().matches(r#"{"add":"#).count(), files + usize::from(period == "month"), "{period}");
        let sound = "SELECT count(DISTINCT id) AS n, count(*) AS m FROM readings WHERE to_unixtime(time) = (id * 7 % 400 - 200) * 43200";
        assert_eq!(project.query(sound), [json!({"n": 4000, "m": 4000})]);
    }
}

#[test]
fn one_decoder_can_feed_tables_with_different_columns() {
    let table =
        "    - name: labels\n      columns: [{name: key, from: id, type: string}, {name: label, type: symbol}]\n---";
    let branch = "    - {name: pick, inputs: [decode], applySchema: {database: db, table: labels}}\n    \
                  - {name: keep, writeDatabase: {database: db, table: labels}}\n";
    let project = Project::new(&(MANIFEST.replace("---", table) + branch));
    project.write("in/a.csv", "time,ID,label,spare\n2026-03-02,007,x,\n");
    assert!(project.run().succeeds().ends_with("1 row read, 2 written; ignored columns: spare\n"));
    assert_eq!((project.ids(), project.query("FROM labels")), (vec![7], vec![json!({"key": "007", "label": "x"})]));
}

#[test]
fn columns_that_differ_only_in_case_stay_apart_in_two_tables() {
    let table = "    - name: asks\n      columns: [{name: size, from: B, type: long}]\n---";
    let branch = "    - {name: keep, inputs: [decode], writeDatabase: {database: db, table: asks}}\n";
    let project = Project::new(&(MANIFEST.replace("name: id,", "name: id, from: b,").replace("---", table) + branch));
    project.write("in/a.csv", "time,b,B\n2026-03-02,1,7\n");
    project.run().succeeds();
    assert_eq!((project.ids(), project.query("FROM asks")), (vec![1], vec![json!({"size": 7})]));
}

#[test]
fn a_column_can_be_added_but_not_changed() {
    let project = Project::new(MANIFEST);
    project.write("in/a.csv", csv([1]));
    project.run().succeeds();
    project.write("m.yaml", MANIFEST.replace("type: long}", "type: long}\n        - {name: seen, type: timestamp}"));
    project.write("in/b.csv", "time,id,seen\n2026-03-02,2,2026-03-02T00:00:00.000000001\n");
    project.run().succeeds();
    let seen = project.query("SELECT seen FROM readings ORDER BY id");
    assert_eq!(seen, [json!({"seen": null}), json!({"seen": "2026-03-02T00:00:00.000000001Z"})]);

    project.write("m.yaml", MANIFEST.replace("type: long", "type: string"));
    project.run().fails_with("has `id` as long, and that cannot change to `id` as string");
}

#[test]
fn nothing_that_would_repeat_or_lose_rows_is_done_silently() {
    let loaded = || {
        let project = Project::new(MANIFEST);
        project.write("in/a.csv", csv([1]));
        project.run().succeeds();
        project
    };
    let project = loaded();
    project.write("m.yaml", MANIFEST.replace("name: ingest", "name: renamed"));
    project.run().fails_with("unit `renamed` is new and unit `ingest` is gone");

    let project = loaded();
    std::fs::remove_dir_all(project.path(".weir/units")).unwrap();
    project.run().fails_with("they would be written twice");
    assert_eq!(project.ids(), [1]);

    let project = loaded();
    std::fs::remove_dir_all(project.path(".weir/databases")).unwrap();
    project.run().fails_with("was deleted or replaced");
}
