use serde_json::json;

use crate::project::{Project, UNIT, csv, eventually, watching};

#[test]
fn a_roll_publishes_the_whole_batch_at_once_and_accounts_for_it() {
    let project = Project::new(&watching().replace("checkpointInterval: 1h", "checkpointInterval: 10ms"));
    project.write("in/a.csv", csv(0..2));
    let server = project.serve();
    eventually("the open term's counts are live", || server.open_term()["rowsRead"] == 2);
    assert_eq!(project.ids(), [0; 0]);

    project.write("in/b.csv", csv([2]));
    assert_eq!(server.roll(r#"{"fromTermId": 0}"#).0, 202);
    let term = server.finished(0);
    assert_eq!(project.ids(), [0, 1, 2]);
    assert_eq!((&term["filesProcessed"], &term["rowsWritten"]), (&json!(2), &json!(3)));
    assert_eq!(term["tables"], json!([{"database": "db", "table": "readings", "version": 1}]));
    assert!(term["files"][1].as_str().unwrap().ends_with("in/b.csv"), "{term}");
    assert_eq!(
        server.unit(),
        json!({"id": "ingest", "phase": "Running", "message": "", "currentTermId": 1, "canRoll": true})
    );
}

#[test]
fn a_roll_is_safe_to_repeat_by_term_or_by_key_even_after_a_crash() {
    let project = Project::new(&watching());
    let server = project.serve();
    for term in 0..8 {
        assert_eq!(server.roll(&format!("{{key: 'run/{term}'}}")).0, 202);
        server.finished(term);
    }
    drop(server);
    let server = project.serve();
    for (body, status, term) in [
        ("{key: 'run/0'}", 200, 0),
        ("{key: 'run/7', fromTermId: 8}", 200, 7),
        ("{fromTermId: 3, key: 'late'}", 200, 3),
        ("{key: 'late'}", 200, 3),
        ("{fromTermId: 9}", 409, 8),
    ] {
        let (found, answer) = server.roll(body);
        assert_eq!((found, &answer["termId"]), (status, &json!(term)), "{body}");
    }
    let (_, page) = server.get(&format!("{UNIT}/terms?before=3&limit=2"));
    assert_eq!(
        (&page["currentTermId"], &page["terms"][1]["key"], &page["nextBefore"]),
        (&json!(8), &json!("run/1"), &json!(1))
    );
}

#[test]
fn of_many_callers_at_once_exactly_one_rolls() {
    let project = Project::new(&watching());
    let server = project.serve();
    let mut statuses: Vec<_> = std::thread::scope(|scope| {
        let callers: Vec<_> = (0..8).map(|_| scope.spawn(|| server.roll("{fromTermId: 0}").0)).collect();
        callers.into_iter().map(|caller| caller.join().unwrap()).collect()
    });
    statuses.sort_unstable();
    assert_eq!(statuses, [200, 200, 200, 200, 200, 200, 200, 202]);
}

#[test]
fn a_roll_that_expects_more_is_refused_and_the_term_stays_open() {
    let project = Project::new(&watching());
    let server = project.serve();
    let roll = "{key: 'k', expect: {minRows: 2, paths: ['a.csv', 'in/b*.csv']}}";
    let refusal = |reason: &str| {
        assert_eq!(
            server.roll(roll),
            (409, json!({"outcome": "Refused", "termId": 0, "key": "k", "message": reason, "error": reason}))
        )
    };
    refusal("term 0 has 0 rows, and expect.minRows is 2");
    project.write("in/a.csv", csv(0..2));
    refusal("term 0 has read no file that matches `in/b*.csv`");
    assert_eq!((&server.open_term()["id"], project.ids()), (&json!(0), vec![]));

    project.write("in/b1.csv", csv([2]));
    assert_eq!(server.roll(roll).0, 202);
    server.finished(0);
    assert_eq!(project.ids(), [0, 1, 2]);
}

#[test]
fn units_roll_by_themselves_and_the_commands_show_them() {
    let second = "    - {name: other, readFiles: {paths: [more/*], watch: true}}\n    - {name: d2, decodeCsv: {}}\n    \
                  - {name: s2, writeDatabase: {database: db, table: readings, directWrite: true}}\n";
    let project = Project::new(&(watching() + second));
    let server = project.serve();
    let weir = |args: &[&str]| project.weir(&[args, &["--server", &server.url]].concat());
    project.write("in/a.csv", csv([1]));
    project.write("more/b.csv", csv([2]));

    assert!(
        weir(&["roll", "load", "other", "--wait"]).succeeds().starts_with("rolled term 0\nterm 0 finished: 1 file")
    );
    assert_eq!(project.ids(), [2]);
    let units =
        "pipeline,id,phase,currentTermId,canRoll,message\nload,ingest,Running,0,true,\nload,other,Running,1,true,\n";
    assert_eq!(weir(&["units", "--format", "csv"]).succeeds(), units);
    assert!(weir(&["terms", "load", "other"]).succeeds().contains("| 0  | finished | 1 "));
    weir(&["roll", "load", "ingest", "--from", "4"]).fails_with("cannot roll from term 4: the current term is 0");
    weir(&["roll", "lod", "ingest"]).fails_with("there is no pipeline `lod`; did you mean `load`?");
}

#[test]
fn only_health_and_metrics_need_no_token_and_bad_requests_say_why() {
    let project = Project::new(&watching());
    let server = project.serve();
    let terms = format!("{UNIT}/terms");
    assert_eq!(
        [server.anonymous(&terms).0, server.get_as("wrong", &terms).0, server.anonymous("/healthz").0],
        [401, 401, 200]
    );
    let metrics = server.anonymous("/metrics").1;
    assert!(
        metrics.as_str().unwrap().contains(r#"weir_unit_running{namespace="default",pipeline="load",unit="ingest"} 1"#)
    );

    for (body, message) in [
        ("{fromTermID: 0}", "did you mean `fromTermId`?"),
        ("{fromTermId: -1}", "fromTermId"),
        ("", "needs fromTermId or key"),
        ("{", "not JSON"),
        (&"[".repeat(100_000), "nested"),
    ] {
        let (status, answer) = server.roll(body);
        assert!(status == 400 && answer["error"].as_str().unwrap().contains(message), "{status} {answer}");
    }
    assert_eq!([server.get(&format!("{terms}/5")).0, server.get(&format!("{terms}/x")).0], [404, 400]);
}
