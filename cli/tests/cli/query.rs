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
fn json_keeps_both_columns_of_one_name() {
    let sql = "SELECT * FROM (SELECT 1 AS n) a, (SELECT 2 AS n) b";
    assert_eq!(loaded().weir(&["query", sql, "--format", "json"]).succeeds(), "{\"n\":1,\"n (2)\":2}\n");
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

#[test]
fn rows_of_one_time_keep_their_order_through_compaction() {
    let project = Project::new(&MANIFEST.replace("timeColumn: time", "timeColumn: time\n      sortBy: [id]"));
    project.write("in/a.csv", "time,id\n2026-03-02,3\n2026-03-02,1\n2026-03-02,2\n");
    for verb in ["run", "maintain"] {
        project.weir(&[verb, "m.yaml"]).succeeds();
        let server = project.serve();
        let ask = |mut request: serde_json::Value| {
            request["table"] = json!("readings");
            let (status, mut answer) = server.post("/servicegateway/data", &request.to_string());
            assert_eq!(status, 200, "{answer}");
            answer["payload"].take()
        };
        assert_eq!(ask(json!({"agg": [["a", "first", "id"], ["b", "last", "id"]]})), json!([{"a": 1, "b": 3}]));
        assert_eq!(ask(json!({"agg": ["id"], "limit": -2})), json!([{"id": 2}, {"id": 3}]));
        assert_eq!(ask(json!({"groupBy": ["time"]}))[0]["id"], 3);
    }
}

#[test]
fn a_call_that_would_outgrow_the_memory_limit_is_refused_and_a_small_one_is_not() {
    let project = loaded();
    let server = project.serve();
    let ask =
        |call: &str| server.post("/servicegateway/sql", &json!({"query": format!("SELECT {call} AS v")}).to_string());
    let dates = "range(DATE '2026-01-01', DATE '2026-01-03', INTERVAL '1 day')";
    let times = "generate_series(TIMESTAMP '2026-01-01', TIMESTAMP '2027-01-01', INTERVAL '1 millisecond')";
    for call in [
        "repeat('x', 900000000)",
        "lpad('x', 900000000)",
        "range(900000000)",
        "array_repeat(1, 900000000)",
        "levenshtein(repeat('a', 35000), repeat('b', 35000))",
        times,
    ] {
        assert_eq!(ask(call).0, 422, "{call}");
    }
    for (call, value) in [
        ("repeat('x', 2)", json!("xx")),
        ("repeat(NULL, 2)", json!(null)),
        ("range(5, 1, -2)", json!([5, 3])),
        (dates, json!(["2026-01-01", "2026-01-02"])),
    ] {
        assert_eq!(ask(call).1["payload"], json!([{"v": value}]), "{call}");
    }
}

#[test]
fn a_sum_of_longs_is_right_or_refused_however_it_is_grouped() {
    let project = loaded();
    for form in [
        "sum(v) AS n FROM t",
        "sum(v) AS n FROM t GROUP BY g",
        "sum(v) OVER (ORDER BY v ROWS 2 PRECEDING) AS n FROM t ORDER BY v DESC NULLS LAST LIMIT 1",
    ] {
        let sql = |large: i64| format!("WITH t (g, v) AS (VALUES (0, {large}), (0, 1), (0, NULL)) SELECT {form}");
        assert_eq!(project.query(&sql(i64::MAX - 1)), [json!({"n": i64::MAX})]);
        project.weir(&["query", &sql(i64::MAX)]).fails_with("a sum is too large for its type");
    }
    assert_eq!(
        project.query("SELECT sum(id) AS n FROM readings GROUP BY time ORDER BY 1"),
        [json!({"n": 1}), json!({"n": null})]
    );
}
