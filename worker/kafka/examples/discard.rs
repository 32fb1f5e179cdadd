//! The benchmark's yardstick: librdkafka, reading a topic to its end and keeping nothing. `discard BROKERS TOPIC`
#![allow(unsafe_code)]

use std::time::Duration;

use rdkafka::{
    ClientConfig, Offset, TopicPartitionList, bindings as c,
    consumer::{BaseConsumer, Consumer},
    types::RDKafkaRespErr,
};

// The same allocator as Weir's, which is quicker for librdkafka than the system's.
#[global_allocator]
static ALLOCATOR: tikv_jemallocator::Jemalloc = tikv_jemallocator::Jemalloc;

const BATCH: usize = 1000;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [brokers, topic] = &arguments[..] else {
        return Err("usage: discard BROKERS TOPIC".into());
    };
    let consumer: BaseConsumer = ClientConfig::new()
        .set("bootstrap.servers", brokers)
        .set("group.id", "discard")
        .set("enable.auto.commit", "false")
        .set("enable.auto.offset.store", "false")
        .set("enable.partition.eof", "true")
        .set("enable.metrics.push", "false")
        .set("fetch.queue.backoff.ms", "2")
        .set("fetch.wait.max.ms", "10")
        .set("queued.min.messages", "200000")
        .create()?;
    let metadata = consumer.fetch_metadata(Some(topic), Duration::from_secs(10))?;
    let mut unread = metadata.topics().first().map_or(0, |topic| topic.partitions().len());
    let mut partitions = TopicPartitionList::new();
    partitions.add_partition_range(topic, 0, unread as i32 - 1);
    partitions.set_all_offsets(Offset::Beginning)?;
    consumer.assign(&partitions)?;

    let (mut batch, mut messages) = ([std::ptr::null_mut(); BATCH], 0u64);
    // SAFETY: the consumer outlives the queue's use, and each message that a call gives is freed once.
    unsafe {
        let queue = c::rd_kafka_queue_get_consumer(consumer.client().native_ptr());
        while unread > 0 {
            let count = c::rd_kafka_consume_batch_queue(queue, 10, batch.as_mut_ptr(), BATCH);
            for message in &batch[..count.max(0) as usize] {
                match (**message).err {
                    RDKafkaRespErr::RD_KAFKA_RESP_ERR_NO_ERROR => messages += 1,
                    RDKafkaRespErr::RD_KAFKA_RESP_ERR__PARTITION_EOF => unread -= 1,
                    error => return Err(format!("{error:?}").into()),
                }
                c::rd_kafka_message_destroy(*message);
            }
        }
    }
    println!("{messages}");
    // Closing the client is no part of reading.
    std::process::exit(0)
}
