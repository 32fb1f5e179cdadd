//! The two things that librdkafka does and its Rust wrapper does not: hand over messages many at a time, and give a
//! topic's id.
#![allow(unsafe_code)]

use std::{
    ffi::{CStr, CString},
    ptr::{self, NonNull},
    sync::{Mutex, PoisonError},
    time::{Duration, Instant},
};

use rdkafka::{
    Offset, TopicPartitionList, bindings as c,
    consumer::{BaseConsumer, Consumer},
    error::RDKafkaErrorCode as Code,
    types::RDKafkaRespErr,
};
use weir_crds::Failure;

use super::{Connection, Troubles};

const SEEK_WITHIN: Duration = Duration::from_secs(5);

pub type Client = BaseConsumer<Troubles>;

/// A pointer that is ours to free.
struct Owned<T>(NonNull<T>, unsafe extern "C" fn(*mut T));

// SAFETY: librdkafka's objects are tied to no thread, and those that are shared here, its queues, lock themselves.
unsafe impl<T> Send for Owned<T> {}
// SAFETY: as above.
unsafe impl<T> Sync for Owned<T> {}

impl<T> Owned<T> {
    fn new(pointer: *mut T, destroy: unsafe extern "C" fn(*mut T)) -> Result<Self, Failure> {
        NonNull::new(pointer).map(|it| Self(it, destroy)).ok_or_else(|| Failure::fault("Kafka's client gave no answer"))
    }

    fn get(&self) -> *mut T {
        self.0.as_ptr()
    }
}

impl<T> Drop for Owned<T> {
    fn drop(&mut self) {
        // SAFETY: the pointer came with its own destructor, and is freed once.
        unsafe { self.1(self.get()) }
    }
}

fn new_queue(client: &Client) -> Result<Owned<c::rd_kafka_queue_t>, Failure> {
    // SAFETY: the client is alive, and every holder of a queue drops it before the client.
    Owned::new(unsafe { c::rd_kafka_queue_new(client.client().native_ptr()) }, c::rd_kafka_queue_destroy)
}

/// # Safety
/// `text` is null, or ends in a zero.
unsafe fn text_at(text: *const std::ffi::c_char) -> String {
    // SAFETY: the caller's promise.
    if text.is_null() { String::new() } else { unsafe { CStr::from_ptr(text) }.to_string_lossy().into_owned() }
}

/// Lets the client report its errors. No message comes this way.
pub fn attend(client: &Client) -> Result<(), Failure> {
    while let Some(event) = client.poll(Duration::ZERO) {
        event.err().ok_or_else(|| Failure::Transient("a message came by an unexpected way".into()))?;
    }
    client.context().check()
}

/// A topic's id, which is empty on a broker too old to give one, and its number of partitions.
pub fn describe(client: &Client, to: &Connection, limit: Duration) -> Result<(String, i32), Failure> {
    let (name, queue) = (CString::new(to.topic.as_str()).map_err(Failure::fault)?, new_queue(client)?);
    let failed = |code: RDKafkaRespErr, detail: &str| {
        client.context().explain(Some(code.into()), detail, &to.topic, &to.brokers)
    };
    // SAFETY: each object is alive for the calls that take it, and what is read from the event is copied out of it.
    unsafe {
        let native = client.client().native_ptr();
        let names = c::rd_kafka_TopicCollection_of_topic_names([name.as_ptr()].as_mut_ptr(), 1);
        let names = Owned::new(names, c::rd_kafka_TopicCollection_destroy)?;
        let options = c::rd_kafka_AdminOptions_new(native, c::rd_kafka_admin_op_t::RD_KAFKA_ADMIN_OP_DESCRIBETOPICS);
        let options = Owned::new(options, c::rd_kafka_AdminOptions_destroy)?;
        c::rd_kafka_AdminOptions_set_request_timeout(options.get(), limit.as_millis() as i32, ptr::null_mut(), 0);
        c::rd_kafka_DescribeTopics(native, names.get(), options.get(), queue.get());
        let started = Instant::now();
        let event = loop {
            let event = Owned::new(c::rd_kafka_queue_poll(queue.get(), 50), c::rd_kafka_event_destroy);
            attend(client)?;
            if event.is_ok() || started.elapsed() > 2 * limit {
                break event.map_err(|_| failed(RDKafkaRespErr::RD_KAFKA_RESP_ERR__TIMED_OUT, "no answer came"))?;
            }
        };
        let (code, mut count) = (c::rd_kafka_event_error(event.get()), 0);
        if Code::from(code) != Code::NoError {
            return Err(failed(code, &text_at(c::rd_kafka_event_error_string(event.get()))));
        }
        let topics = c::rd_kafka_DescribeTopics_result_topics(event.get(), &mut count);
        let topic = (count > 0).then(|| *topics).ok_or_else(|| Failure::Transient("no topic was described".into()))?;
        if let Some(error) = c::rd_kafka_TopicDescription_error(topic).as_ref() {
            return Err(failed(c::rd_kafka_error_code(error), &text_at(c::rd_kafka_error_string(error))));
        }
        c::rd_kafka_TopicDescription_partitions(topic, &mut count);
        let id = c::rd_kafka_TopicDescription_topic_id(topic);
        let id = (c::rd_kafka_Uuid_most_significant_bits(id), c::rd_kafka_Uuid_least_significant_bits(id));
        Ok((if id == (0, 0) { String::new() } else { format!("{:016x}{:016x}", id.0, id.1) }, count as i32))
    }
}

/// A consumer whose partitions all lead to one queue.
pub struct Fetcher {
    // The queues are dropped before their client.
    queue: Owned<c::rd_kafka_queue_t>,
    partitions: Mutex<Vec<Owned<c::rd_kafka_queue_t>>>,
    pub client: Client,
}

/// A message, the end of a partition, or an error.
#[repr(transparent)]
pub struct Fetched(c::rd_kafka_message_t);

impl Fetcher {
    pub fn new(to: &Connection, group: &str, fixed: &[(&str, &str)]) -> Result<Self, Failure> {
        let defaults = [
            ("group.id", group),
            // These bound the memory of a backlog. A full queue is looked at again at once, not after a second.
            ("queued.max.messages.kbytes", "16384"),
            ("queued.min.messages", "100000"),
            ("fetch.max.bytes", "4194304"),
            ("fetch.queue.backoff.ms", "2"),
            ("fetch.wait.max.ms", "100"),
            ("fetch.error.backoff.ms", "100"),
        ];
        let own = [
            ("enable.auto.commit", "false"),
            ("enable.auto.offset.store", "false"),
            ("enable.partition.eof", "true"),
            ("auto.offset.reset", "error"),
        ];
        let client: Client = to.client(&defaults, &[&own, fixed].concat())?;
        Ok(Self { queue: new_queue(&client)?, partitions: Mutex::default(), client })
    }

    /// Starts on more partitions, each at an offset.
    pub fn add(&self, topic: &str, starts: &[(i32, i64)]) -> Result<(), Failure> {
        let (name, mut list) = (CString::new(topic).map_err(Failure::fault)?, TopicPartitionList::new());
        for (partition, offset) in starts {
            // SAFETY: the client and the name are alive, and the queue is kept for as long as it forwards.
            let queue = unsafe {
                let queue =
                    c::rd_kafka_queue_get_partition(self.client.client().native_ptr(), name.as_ptr(), *partition);
                Owned::new(queue, c::rd_kafka_queue_destroy)
                    .inspect(|queue| c::rd_kafka_queue_forward(queue.get(), self.queue.get()))?
            };
            self.partitions.lock().unwrap_or_else(PoisonError::into_inner).push(queue);
            list.add_partition_offset(topic, *partition, Offset::Offset(*offset)).map_err(Failure::fault)?;
        }
        self.client.incremental_assign(&list).map_err(|error| Failure::Transient(error.to_string()))
    }

    /// Starts partitions again at earlier offsets. What has been fetched of them is dropped.
    pub fn go_back(&self, topic: &str, starts: &[(i32, i64)]) -> Result<(), Failure> {
        let seek = |(partition, offset): &(i32, i64)| {
            self.client.seek(topic, *partition, Offset::Offset(*offset), SEEK_WITHIN)
        };
        starts.iter().try_for_each(seek).map_err(|error| Failure::Transient(error.to_string()))
    }

    /// Shows `take` up to `most` of what has been fetched, in order, having waited up to `limit` for that many.
    pub fn poll(&self, most: usize, limit: Duration, mut take: impl FnMut(&Fetched)) -> usize {
        let mut batch = Vec::with_capacity(most);
        // SAFETY: the call fills as many places as it says with messages that are ours, and each is freed once.
        unsafe {
            let count =
                c::rd_kafka_consume_batch_queue(self.queue.get(), limit.as_millis() as i32, batch.as_mut_ptr(), most);
            batch.set_len(count.max(0) as usize);
            for message in &batch {
                take(&*message.cast::<Fetched>());
                c::rd_kafka_message_destroy(*message);
            }
        }
        batch.len()
    }
}

impl Fetched {
    pub fn partition(&self) -> i32 {
        self.0.partition
    }

    /// At the end of a partition, the offset that its next message will have, or pass.
    pub fn offset(&self) -> i64 {
        self.0.offset
    }

    #[inline]
    pub fn error(&self) -> Option<Code> {
        (self.0.err != RDKafkaRespErr::RD_KAFKA_RESP_ERR_NO_ERROR).then(|| self.0.err.into())
    }

    fn bytes(&self, start: *const std::ffi::c_void, length: usize) -> Option<&[u8]> {
        // SAFETY: each part of a message lives as long as the message does.
        (!start.is_null()).then(|| unsafe { std::slice::from_raw_parts(start.cast(), length) })
    }

    /// For an error, its words.
    pub fn value(&self) -> Option<&[u8]> {
        self.bytes(self.0.payload, self.0.len)
    }

    pub fn key(&self) -> Option<&[u8]> {
        self.bytes(self.0.key, self.0.key_len)
    }

    pub fn millis(&self) -> Option<i64> {
        // SAFETY: the message is alive, and the kind of its time is optional.
        Some(unsafe { c::rd_kafka_message_timestamp(&self.0, ptr::null_mut()) }).filter(|millis| *millis != -1)
    }

    /// The last header of this name.
    pub fn header(&self, name: &CStr) -> Option<&[u8]> {
        let (mut headers, mut value, mut length) = (ptr::null_mut(), ptr::null(), 0);
        // SAFETY: the message is alive and owns its headers, which are read only if it has some.
        let is_found = unsafe {
            Code::from(c::rd_kafka_message_headers(&self.0, &mut headers)) == Code::NoError
                && Code::from(c::rd_kafka_header_get_last(headers, name.as_ptr(), &mut value, &mut length))
                    == Code::NoError
        };
        self.bytes(value, length).filter(|_| is_found)
    }
}
