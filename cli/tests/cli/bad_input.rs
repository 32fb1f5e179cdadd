use serde_json::json;

use crate::project::{MANIFEST, Project, csv, eventually, watching};

fn rejecting(limit: &str) -> Project {
    Project::new(&MANIFEST.replace("  nodes:", &format!("  onBadRecord: reject\n  {limit}\n  nodes:")))
}

#[test]
fn a_value_that_does_not_fit_stops_the_unit_until_the_file_is_mended() {
    let project = Project::new(MANIFEST);
    project.write("in/a.csv", csv(0..2));
    project.write("in/b.csv", csv(2..4) + "2026-03-02,4.5\n");
    project.run().fails_with("in/b.csv, line 4, column `id`: `4.5` is not a long");
    assert_eq!(project.ids(), [0; 0]);
    project.write("in/b.csv", csv(2..5));
    project.run().succeeds();
    assert_eq!(project.ids(), [0, 1, 2, 3, 4]);
}

#[test]
fn a_truncated_file_is_carried_on_from_its_checkpoint_once_it_is_whole() {
    let manifest = MANIFEST.replace("1h", "1ms").replace("watch: false", "chunkSize: 64");
    let project = Project::new(&manifest.replace("directWrite: true", "directWrite: false"));
    let whole = csv(0..3000);
    project.write("in/a.csv", &whole[..whole.len() - 12]);
    project.run().fails_with("line 3001: `2026-03-02T00:` has 1 field, not 2");
    assert!(!project.ids().is_empty(), "no checkpoint fell within the file");

    project.write("in/a.csv", whole.replacen(",0\n", ",9\n", 1));
    project.run().fails_with("are in a checkpoint, and the file has changed within them");
    project.write("in/a.csv", &whole);
    project.run().succeeds();
    assert_eq!(project.ids(), (0..3000).collect::<Vec<_>>());
}

#[test]
fn rejected_records_are_kept_raw_with_their_reason() {
    let project = rejecting("");
    project.write("in/a.csv", b"time,id\n2026-03-02,1\nnever,2\n2026-03-02,\xff,3\n");
    assert!(project.run().succeeds().contains("3 rows read, 1 written, 2 rejected"));
    let rejected = project.query(
        r#"SELECT term, node, line, "column", value, raw, left(reason, 13) AS reason FROM _rejected ORDER BY line"#,
    );
    let expected = [
        json!({"term": 0, "node": "decode", "line": 3, "column": "time", "value": "never", "raw": "never,2", "reason": "is not a time"}),
        json!({"term": 0, "node": "decode", "line": 4, "column": null, "value": null, "raw": "2026-03-02,\\xff,3", "reason": "has 3 fields,"}),
    ];
    assert_eq!((project.ids(), rejected), (vec![1], expected.into()));
}

#[test]
fn a_term_may_reject_up_to_its_limit_and_no_more() {
    for (limit, good, bad) in [("maxRejected: 2", 0, 2), ("maxRejected: 10%", 90, 10), ("", 0, 1000)] {
        let project = rejecting(limit);
        let file = |bad| format!("time,id\n{}{}", "x,1\n".repeat(bad), "2026-03-02,1\n".repeat(good));
        project.write("in/a.csv", file(bad + 1));
        project.run().fails_with(&format!("maxRejected allows {bad}; the last is "));
        project.write("in/a.csv", file(bad));
        project.run().succeeds();
        assert_eq!(project.query("SELECT count(*) AS n FROM _rejected"), [json!({"n": bad})]);
    }
}

#[test]
fn a_record_past_the_size_limit_is_refused() {
    let project = Project::new(MANIFEST);
    project.write("in/a.csv", csv([1]) + "\"" + &"x".repeat(17 << 20));
    project.run().fails_with("in/a.csv, line 3: the record is longer than the limit of 16 MiB");
}

#[test]
fn a_rolled_term_that_fails_shows_nothing_and_finishes_once_its_file_is_mended() {
    let project = Project::new(&watching());
    let server = project.serve();
    project.write("in/a.csv", csv([1]));
    project.write("in/b.csv", "time,id\n2026-03-02,two\n");
    project.weir(&["roll", "load", "ingest", "--wait", "--server", &server.url]).fails_with("`two` is not a long");
    assert_eq!((&server.unit()["phase"], project.ids()), (&json!("Failed"), vec![]));
    assert_eq!((server.roll("{fromTermId: 0}").0, server.roll("{fromTermId: 1}").0), (200, 409));

    // A file that came after the roll is not the term's, whatever has happened since.
    project.write("in/c.csv", csv([3]));
    project.write("in/b.csv", csv([2]));
    eventually("the unit runs again", || server.unit()["canRoll"] == true);
    assert_eq!((&server.finished(0)["filesProcessed"], project.ids()), (&json!(2), vec![1, 2]));
}
