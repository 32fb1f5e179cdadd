//! `readDatabase`, `sma`, and units that roll themselves.

use serde_json::json;

use crate::project::{MANIFEST, Project, Server, UNIT, csv, eventually, watching};

const TRIGGER: &str = "/streamprocessor/pipeline/load/admin/triggerRead";

/// `readings` holds ids 1 to 3. The unit `ingest` then reads them, and writes their moving average to `means`.
fn averaging(reader: &str, unit: &str) -> Project {
    let manifest = MANIFEST.replace("---", "    - {name: means, columns: [{name: mean, type: float}]}\n---");
    let project = Project::new(&manifest.replace("name: load", "name: first"));
    project.write("in/a.csv", csv(1..=3));
    project.run().succeeds();
    let manifest = manifest
        .replace("readFiles: {paths: [in/*.csv], watch: false}", &format!("readDatabase: {{database: db, {reader}}}"));
    let manifest = manifest
        .replace("decodeCsv: {}", "sma: {column: id, size: 2, as: mean}")
        .replace("table: readings, direct", "table: means, direct");
    project.write("m.yaml", manifest.replace("  nodes:", &format!("  units: [{{name: ingest, {unit}}}]\n  nodes:")));
    project
}

fn means(project: &Project) -> Vec<f64> {
    project.query("SELECT mean FROM means ORDER BY 1").iter().map(|row| row["mean"].as_f64().unwrap()).collect()
}

fn read_and_roll(server: &Server, term: u64) {
    assert_eq!(server.post(&format!("{TRIGGER}?opIDs=ingest"), "").0, 202);
    assert_eq!(server.roll(&format!("{{fromTermId: {term}}}")).0, 202);
    assert_eq!(server.finished(term)["requestsRun"], 1);
}

const ON_REQUEST: &str = "sql: 'SELECT id FROM readings ORDER BY id', trigger: api";

#[test]
fn a_reader_reads_once_by_default_however_often_it_is_run() {
    let project = averaging("table: readings, filter: [['>', id, 1]], sortCols: [id]", "");
    project.run().succeeds();
    assert!(project.run().succeeds().contains("nothing new"));
    assert_eq!(means(&project), [2.0, 2.5]);
    assert_eq!(project.serve().post(TRIGGER, "").0, 409);
}

#[test]
fn state_carries_across_terms_and_crashes_unless_it_is_per_term() {
    for (unit, expected) in
        [("", [1.0, 1.5, 1.5, 2.0, 2.5, 2.5]), ("statePerTerm: true", [1.0, 1.0, 1.5, 1.5, 2.5, 2.5])]
    {
        let project = averaging(ON_REQUEST, unit);
        (0..2).for_each(|term| read_and_roll(&project.serve(), term));
        assert_eq!(means(&project), expected, "{unit}");
    }
}

#[test]
fn an_edit_that_would_lose_state_is_refused() {
    let project = averaging(ON_REQUEST, "");
    read_and_roll(&project.serve(), 0);
    project.write("m.yaml", std::fs::read_to_string(project.path("m.yaml")).unwrap().replace("size: 2", "size: 3"));
    project.run().fails_with("node `decode` has state as the mean of 2 rows of id, which this edit would lose");
}

#[test]
fn each_accepted_trigger_reads_exactly_once_through_kills_at_any_moment() {
    let project = averaging("sql: 'SELECT value AS id FROM generate_series(1, 30000)', trigger: api", "");
    for turn in 0..12 {
        let server = project.serve();
        for key in [turn, turn / 2] {
            assert_eq!(server.post(&format!("{TRIGGER}?key={key}"), "").0, 202);
        }
        if turn % 4 == 3 {
            server.roll(&format!("{{key: 'roll {turn}'}}"));
        }
        std::thread::sleep(std::time::Duration::from_millis(turn % 4 * 15));
    }
    let server = project.serve();
    eventually("the last roll is taken", || server.roll("{key: 'last'}").0 < 300);
    server.finished(server.roll("{key: 'last'}").1["termId"].as_u64().unwrap());
    // Only the very first row has no row before it.
    let found = project.query("SELECT count(*) AS n, count(*) FILTER (WHERE mean = 1) AS first FROM means");
    assert_eq!(found, [json!({"n": 12 * 30000, "first": 1})]);
}

#[test]
fn schedules_read_and_roll_and_a_unit_that_rolls_itself_refuses_others() {
    let project =
        averaging("table: readings, trigger: {every: 50ms}", "rollOn: {cron: '* * * * * *', timezone: Asia/Tokyo}");
    let server = project.serve();
    eventually("several reads are published", || means(&project).len() >= 9);
    assert_eq!(means(&project).len() % 3, 0);
    let (status, answer) = server.roll("{key: 'outside'}");
    assert_eq!((status, &answer["message"]), (409, &json!("the unit rolls itself, by its `rollOn`")));
}

#[test]
fn a_first_scheduled_read_that_falls_in_an_outage_is_made_up() {
    let due = chrono::Utc::now() + chrono::Duration::seconds(5);
    let project = averaging(&format!("table: readings, trigger: {{cron: '{} * * *'}}", due.format("%S %M %H")), "");
    drop(project.serve());
    eventually("the time has passed", || chrono::Utc::now() > due);
    let server = project.serve();
    server.roll("{fromTermId: 0}");
    assert_eq!(server.finished(0)["requestsRun"], 1);
}

#[test]
fn a_unit_rolls_at_the_first_file_end_past_its_rows_and_then_when_it_is_idle() {
    let project = Project::new(
        &watching().replace("  nodes:", "  units: [{name: ingest, rollOn: {rows: 4, idle: 2s}}]\n  nodes:"),
    );
    (0..5).for_each(|file| project.write(&format!("in/{file}.csv"), csv(file * 3..file * 3 + 3)));
    std::thread::sleep(std::time::Duration::from_millis(1100));
    let server = project.serve();
    eventually("the last file is published", || project.ids().len() == 15);
    let (_, page) = server.get(&format!("{UNIT}/terms"));
    let rows: Vec<_> =
        page["terms"].as_array().unwrap().iter().map(|term| term["rowsRead"].as_u64().unwrap()).collect();
    assert_eq!(rows, [0, 3, 6, 6]);
}
