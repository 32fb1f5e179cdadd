//! What is kept of a spec, and what carries over to the next.

use std::{fs, sync::mpsc};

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

    project.write("m.yaml", renamed.replace("&apiKey=hush-1", ""));
    project.write("in/2.csv", csv([2]));
    let server = project.serve();
    eventually("a halt", || server.unit()["message"].as_str().unwrap().contains("node `send` of the earlier spec"));
    assert_eq!(requests.try_iter().count(), 0);
    assert_eq!(server.post(&format!("{UNIT}/repairs"), "{action: 'reset'}").0, 200);
    eventually("the edit", || server.unit()["id"] == "renamed");
}
