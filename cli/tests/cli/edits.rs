//! What is kept of a spec, and what carries over to the next.

use std::{fs, sync::mpsc, time::UNIX_EPOCH};

use axum::{
    Router,
    http::{HeaderMap, Uri},
};

use crate::project::{Project, UNIT, csv, eventually, watching};

const ADMITTED: &str = ".weir/units/default/load/spec.json";

#[test]
fn credentials_in_a_request_are_not_stored_and_the_earlier_spec_borrows_them() {
    let (runtime, (heard, requests)) = (tokio::runtime::Runtime::new().unwrap(), mpsc::channel());
    let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
    let address = listener.local_addr().unwrap();
    let hear = move |uri: Uri, headers: HeaderMap| async move {
        heard.send(format!("{uri} {:?}", headers["x-api-key"])).unwrap()
    };
    runtime.spawn(axum::serve(listener, Router::new().fallback(hear)).into_future());
    let sending = format!(
        "{}    - {{name: encode, inputs: [rows], encodeJson: {{}}}}\n    \
         - {{name: send, writeHttp: {{url: 'http://{address}/?day=1&apiKey=hush-1', headers: {{X-Api-Key: hush-2}}}}}}\n",
        watching().replace(
            "    - name: store",
            "    - {name: rows, applySchema: {database: db, table: readings}}\n    - name: store"
        ),
    );
    let project = Project::new(&sending);
    let publish = |term: u64| {
        project.write(&format!("in/{term}.csv"), csv([term as i64]));
        let server = project.serve();
        eventually("a roll", || server.roll(&format!("{{fromTermId: {term}}}")).0 == 202);
        server.finished(term);
        assert_eq!(requests.try_iter().collect::<Vec<_>>(), [r#"/?day=1&apiKey=hush-1 "hush-2""#]);
    };
    publish(0);
    let admitted = fs::read_to_string(project.path(ADMITTED)).unwrap();
    assert!(admitted.contains("day=1") && !admitted.contains("hush"), "{admitted}");

    let renamed = sending.replace("name: ingest", "name: renamed");
    project.write("m.yaml", &renamed);
    publish(1);

    project.write("m.yaml", renamed.replace("apiKey=hush-1", "apiKey=other"));
    project.write("in/2.csv", csv([2]));
    let server = project.serve();
    eventually("a halt", || server.unit()["message"].as_str().unwrap().contains("node `send` of the earlier spec"));
    assert_eq!(requests.try_iter().count(), 0);
    assert_eq!(server.post(&format!("{UNIT}/repairs"), "{action: 'reset'}").0, 200);
    eventually("the edit", || server.unit()["id"] == "renamed");
}

#[test]
fn a_renamed_reader_starts_at_the_time_that_its_unit_was_reset_to() {
    let project = Project::new(&watching());
    let land_long_ago = |name: &str, id| {
        project.write(name, csv([id]));
        fs::File::open(project.path(name)).unwrap().set_modified(UNIX_EPOCH).unwrap();
    };
    land_long_ago("in/read.csv", 1);
    let server = project.serve();
    server.roll("{fromTermId: 0}");
    server.finished(0);
    drop(server);
    project.write("m.yaml", watching().replace("name: ingest", "name: renamed"));
    let server = project.serve();
    eventually("the earlier spec", || server.unit()["id"] == "ingest" && server.unit()["canRoll"] == true);
    land_long_ago("in/unread.csv", 2);
    project.write("in/later.csv", csv([3]));

    assert_eq!(server.post(&format!("{UNIT}/repairs"), "{action: 'reset', time: '2000-01-01T00:00:00Z'}").0, 200);

    let unit = UNIT.replace("ingest", "renamed");
    eventually("a roll", || server.post(&format!("{unit}/rolls"), "{fromTermId: 0}").0 == 202);
    assert_eq!(server.get(&format!("{unit}/terms/0?wait=60s")).1["state"], "finished");
    assert_eq!(project.ids(), [1, 3]);
}
