//! A commit lands as exactly the version that it is for, and a writer sees the markers that others have left.
#![allow(clippy::unwrap_used)]

use serde_json::json;
use weir_storage::Place;
use weir_tables::{Change, DeltaLog, Layout};

/// Two writers, which have both read version 0 of one table.
async fn two_writers() -> ([DeltaLog; 2], Layout) {
    let table = json!({"name": "ticks", "columns": [{"name": "id", "type": "long"}]});
    let (layout, place) = (Layout::of(&serde_json::from_value(table).unwrap()), Place::in_memory().join("ticks"));
    let logs = [DeltaLog::new(place.clone()), DeltaLog::new(place)];
    for log in &logs {
        log.declare(&layout).await.unwrap();
        assert_eq!(log.latest().await.unwrap().unwrap().version, 0);
    }
    (logs, layout)
}

fn marking(number: u64) -> Change {
    Change { markers: vec![("unit".into(), number)], ..Change::default() }
}

async fn version_and_marker(log: &DeltaLog) -> (u64, Option<u64>) {
    let snapshot = log.latest().await.unwrap().unwrap();
    (snapshot.version, log.marker(&snapshot, "unit").await.unwrap())
}

#[tokio::test(flavor = "multi_thread")]
async fn a_commit_whose_version_is_taken_lands_nowhere() {
    let ([first, second], layout) = two_writers().await;
    assert!(first.commit(1, &layout, &marking(7)).await.unwrap());

    assert!(!second.commit(1, &layout, &marking(8)).await.unwrap());

    assert_eq!(version_and_marker(&DeltaLog::new(second.place().clone())).await, (1, Some(7)));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_marker_is_seen_by_a_writer_that_had_looked_before_it_was_left() {
    let ([first, second], layout) = two_writers().await;
    assert_eq!(version_and_marker(&second).await, (0, None));

    assert!(first.commit(1, &layout, &marking(7)).await.unwrap());

    assert_eq!(version_and_marker(&second).await, (1, Some(7)));
}
