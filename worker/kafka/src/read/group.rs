//! Copies logged offsets to a consumer group, for the tools that show lag. Nothing reads them back.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use rdkafka::{
    Offset, TopicPartitionList,
    consumer::{CommitMode, Consumer},
};
use serde::Deserialize;
use serde_json::Value;
use weir_engine::node::Acknowledge;

use super::partitions::Position;
use crate::client::{Closing, Fetcher};

const LAST_WITHIN: Duration = Duration::from_secs(2);

pub struct Group(pub Arc<Closing<Fetcher>>);

#[async_trait]
impl Acknowledge for Group {
    async fn acknowledge(&self, position: &[Value], is_last: bool) {
        let mut list = TopicPartitionList::new();
        for Position { topic, offsets, .. } in position.iter().flat_map(Position::deserialize) {
            for (partition, offset) in offsets {
                let _ = list.add_partition_offset(&topic, partition, Offset::Offset(offset));
            }
        }
        let (fetcher, mode) = (self.0.clone(), if is_last { CommitMode::Sync } else { CommitMode::Async });
        let commit = move || drop(fetcher.client.commit(&list, mode));
        if is_last {
            let _ = tokio::time::timeout(LAST_WITHIN, tokio::task::spawn_blocking(commit)).await;
        } else {
            commit();
        }
    }
}
