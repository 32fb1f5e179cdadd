use std::{collections::BTreeMap, sync::Arc};

use crate::{
    record::{Datum, Time},
    value::Span,
};

/// Some of a topic's messages, copied end to end.
#[derive(Clone, Debug)]
pub struct Messages {
    pub topic: Arc<str>,
    pub(crate) bytes: Vec<u8>,
    pub(crate) list: Vec<Message>,
    /// The same number of parts for each message.
    envelopes: Vec<Datum<'static>>,
    parts: usize,
    value_bytes: usize,
    /// They have only numbers, and `topic` says where they are.
    is_numbered: bool,
    /// Why some cannot be decoded, by their places in `list`.
    faults: BTreeMap<usize, String>,
}

#[derive(Clone, Copy, Debug)]
pub struct Message {
    pub partition: i32,
    pub offset: i64,
    pub(crate) value: Span,
}

impl Messages {
    /// Each message will be followed by `parts` parts of its envelope.
    pub fn new(topic: Arc<str>, parts: usize) -> Self {
        let (bytes, list, envelopes, value_bytes, is_numbered, faults) = Default::default();
        Self { topic, bytes, list, envelopes, parts, value_bytes, is_numbered, faults }
    }

    pub(crate) fn numbered(source: Arc<str>, parts: usize) -> Self {
        Self { is_numbered: true, ..Self::new(source, parts) }
    }

    /// Where a message is, and what its offset counts.
    pub(crate) fn place_of(&self, message: Message) -> (Arc<str>, &'static str) {
        match self.is_numbered {
            true => (self.topic.clone(), "message"),
            false => (format!("topic {}, partition {}", self.topic, message.partition).into(), "offset"),
        }
    }

    /// The same messages with other values. One for which there is none keeps its own, and is faulty.
    pub(crate) fn with_values(mut self, mut make: impl FnMut(&[u8]) -> Result<Vec<u8>, String>) -> Self {
        for number in 0..self.list.len() {
            let old = &self.bytes[self.list[number].value.range()];
            let new = self.fault(number).and_then(|()| make(old)).unwrap_or_else(|fault| {
                self.faults.insert(number, fault);
                old.into()
            });
            self.list[number].value = self.keep(&new);
        }
        self
    }

    #[inline]
    pub(crate) fn fault(&self, message: usize) -> Result<(), String> {
        self.faults.get(&message).cloned().map_or(Ok(()), Err)
    }

    /// Makes room for messages like those so far to pass this many bytes.
    pub fn reserve(&mut self, bytes: usize) {
        self.list.reserve(self.list.len() * bytes / self.bytes.len().max(1));
        self.bytes.reserve(bytes);
    }

    #[inline]
    pub fn push(&mut self, partition: i32, offset: i64, value: &[u8]) {
        self.value_bytes += value.len();
        let value = self.keep(value);
        self.list.push(Message { partition, offset, value });
    }

    pub fn push_text(&mut self, text: Option<&[u8]>) {
        let datum = text.map_or(Datum::Null, |text| Datum::Text(self.keep(text)));
        self.envelopes.push(datum);
    }

    pub fn push_number(&mut self, number: i64) {
        self.envelopes.push(Datum::Whole(number));
    }

    pub fn push_time(&mut self, millis: Option<i64>) {
        self.envelopes.push(millis.map_or(Datum::Null, |millis| Datum::Time(Time::Instant, millis.into(), 1_000_000)));
    }

    /// The zero after each part gives even an empty one a place of its own, and ends any JSON token.
    #[inline]
    fn keep(&mut self, bytes: &[u8]) -> Span {
        let start = self.bytes.len();
        self.bytes.extend_from_slice(bytes);
        self.bytes.push(0);
        Span::new(start, start + bytes.len())
    }

    pub fn len(&self) -> usize {
        self.list.len()
    }

    pub fn is_empty(&self) -> bool {
        self.list.is_empty()
    }

    /// The bytes that are held, and those of the messages' values alone.
    pub fn sizes(&self) -> (usize, usize) {
        (self.bytes.len(), self.value_bytes)
    }

    pub fn values(&self) -> impl Iterator<Item = &[u8]> {
        self.list.iter().map(|message| &self.bytes[message.value.range()])
    }

    pub(crate) fn envelope(&self, message: usize, part: usize) -> Datum<'static> {
        self.envelopes[message * self.parts + part]
    }

    /// The message that a record lies in.
    pub(crate) fn around(&self, record: Span) -> Message {
        self.list[self.list.partition_point(|message| message.value.start <= record.start).saturating_sub(1)]
    }
}
