//! A follower works for one claim at a time, and never goes back to an older one.
#![allow(clippy::unwrap_used)]

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use serde_json::{Value, json};
use weir_crds::{Failure, Size};
use weir_engine::{Follower, Following, Parts, Settings, UnitName, Wiring};
use weir_ledger::Store;

struct NoNodes;

#[async_trait]
impl Wiring for NoNodes {
    async fn log(&self) -> Result<Arc<dyn Store>, Failure> {
        panic!("a follower never opens the log")
    }

    async fn parts(&self) -> Result<Parts, Failure> {
        Ok(Parts { readers: Vec::new(), transforms: Vec::new(), operators: Vec::new(), outputs: Vec::new() })
    }
}

fn follower() -> Following {
    let settings = Settings {
        name: UnitName { namespace: "default".into(), pipeline: "load".into(), unit: "ingest".into() },
        checkpoint_interval: Duration::from_secs(1),
        intakes: Vec::new(),
        operators: Vec::new(),
        tables: Vec::new(),
        state_memory: Size(0),
        clock: Arc::new(|| 0),
        roll_on: None,
        state_per_term: false,
        ignored_columns: Vec::new(),
        rejects: None,
        late_output: None,
        reclaim: None,
        can_be_shared: true,
    };
    Following::new(settings, Arc::new(NoNodes))
}

fn claim(number: u64) -> Value {
    json!({"log_id": "log", "number": number, "share": {"index": 1, "count": 2}})
}

fn start() -> Value {
    let resume = json!({
        "log_id": "log", "since": "2026-03-02T00:00:00Z", "position": [], "sources": [], "passed": [],
        "triggers": {"start": 0, "end": 0},
    });
    json!({"Start": {"claim": claim(0), "term": 0, "resume": resume, "seals": []}})
}

async fn call(follower: &Following, number: u64, command: Value) -> Result<(), Failure> {
    let call = serde_json::from_value(json!({"claim": claim(number), "command": command})).unwrap();
    follower.call(call).await.map(drop)
}

#[tokio::test]
async fn a_leader_with_an_older_claim_is_fenced() {
    let follower = follower();
    call(&follower, 5, start()).await.unwrap();

    assert_eq!(call(&follower, 4, start()).await, Err(Failure::Fenced));
    assert_eq!(call(&follower, 4, json!("Prepare")).await, Err(Failure::Fenced));
    assert_eq!(call(&follower, 5, json!("Prepare")).await, Ok(()));
}

#[tokio::test]
async fn what_was_read_under_one_claim_is_not_handed_to_the_next() {
    let follower = follower();
    call(&follower, 5, start()).await.unwrap();

    assert!(matches!(call(&follower, 6, json!("Prepare")).await, Err(Failure::Transient(_))));
    call(&follower, 6, start()).await.unwrap();
    assert_eq!(call(&follower, 6, json!("Prepare")).await, Ok(()));
}
