//! `overwrite` and `upsertKey`.

use crate::project::{MANIFEST, Project};

/// Runs once for each batch of `day,id,value` rows, compacting in between, and gives the table's values by id.
fn after(options: &str, batches: &[&str]) -> Vec<String> {
    let manifest = MANIFEST.replace("type: long}", "type: long}\n        - {name: value, type: string}");
    let manifest = manifest.replace("timeColumn: time", "timeColumn: time\n      sortBy: [value]");
    let project = Project::new(&manifest.replace("directWrite: true", options));
    for (number, batch) in batches.iter().enumerate() {
        let rows: String = batch.split(' ').map(|row| format!("2026-03-0{row}\n")).collect();
        project.write(&format!("in/{number}.csv"), format!("time,id,value\n{rows}"));
        project.run().succeeds();
        if number % 2 == 0 {
            project.weir(&["maintain", "m.yaml"]).succeeds();
        }
    }
    let rows = project.query("SELECT value FROM readings ORDER BY id, time");
    rows.iter().map(|row| row["value"].as_str().unwrap().into()).collect()
}

#[test]
fn overwrite_replaces_the_partitions_that_a_term_touches_even_once_they_are_compacted() {
    let batches = ["1,1,a 2,2,b 3,3,c", "2,4,d 2,5,e", "3,6,f"];
    assert_eq!(after("directWrite: true, overwrite: true", &batches), ["a", "d", "e", "f"]);
}

#[test]
fn an_upsert_keeps_each_keys_last_row_even_when_it_moves_to_another_partition() {
    let batches = ["3,1,a 1,1,b 1,2,c 2,3,d", "2,2,e 1,4,f 9,4,g 8,4,h", "1,3,i"];
    assert_eq!(after("upsertKey: [id]", &batches), ["b", "e", "i", "h"]);
}

#[test]
fn a_key_that_holds_the_time_tells_nanoseconds_apart() {
    let batches = ["1T00:00:00.000000001,1,a 1T00:00:00.000000002,1,b 2,1,c", "1T00:00:00.000000002,1,d"];
    assert_eq!(after("directWrite: true, upsertKey: [id, time]", &batches), ["a", "d", "c"]);
}
