use serde_json::json;

use crate::project::{MANIFEST, Project};

fn loaded() -> Project {
    let project = Project::new(MANIFEST);
    project.write("in/a.csv", "time,id\n2026-03-02T00:00:00.000000001,1\n2026-03-02T00:00:00.000000002,\n");
    project.run().succeeds();
    project
}

#[test]
fn filters_see_nanoseconds_and_each_format_prints_them() {
    let project = loaded();
    let sql = "SELECT id AS Id, time FROM db.readings WHERE time > '2026-03-02T00:00:00.000000001Z'";
    let printed = |format| project.weir(&["query", sql, "--format", format]).succeeds();
    assert_eq!(printed("json"), "{\"Id\":null,\"time\":\"2026-03-02T00:00:00.000000002Z\"}\n");
    assert_eq!(printed("csv"), "Id,time\n,2026-03-02T00:00:00.000000002Z\n");
    assert!(printed("table").contains("|    | 2026-03-02T00:00:00.000000002Z |"));
}

#[test]
fn a_declared_table_exists_empty_and_a_bare_name_must_be_unique() {
    let project = loaded();
    project.write(
        "other.yaml",
        MANIFEST.split("---").next().unwrap().replace("name: db}\nspec:", "name: other}\nspec:\n  storage: {url: far}"),
    );
    project.weir(&["run", "other.yaml"]).succeeds();
    assert!(project.path("far/databases/other/readings/_delta_log").is_dir());
    assert_eq!(project.query("SELECT count(*) AS n FROM other.readings"), [json!({"n": 0})]);
    project.weir(&["query", "FROM readings"]).fails_with("write db.readings or other.readings");
    project
        .weir(&["query", "FROM db.reading"])
        .fails_with("there is no table `reading` in database `db`; did you mean `readings`?");
}

#[test]
fn a_query_cannot_write_or_read_other_files() {
    let project = loaded();
    for (sql, message) in [
        ("COPY readings TO 'out.csv'", "queries can only read"),
        ("CREATE EXTERNAL TABLE t STORED AS CSV LOCATION 'in/a.csv'", "queries can only read"),
        ("DELETE FROM readings", "queries can only read"),
        ("SELECT * FROM 'in/a.csv'", "there is no table"),
    ] {
        project.weir(&["query", sql]).fails_with(message);
    }
    assert!(!project.path("out.csv").exists());
}
