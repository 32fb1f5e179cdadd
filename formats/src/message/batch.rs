use std::sync::Arc;

use crate::{
    record::{Datum, Time},
    value::Span,
};

/// Some of a topic's messages, copied end to end.
#[derive(Debug)]
pub struct Messages {
    pub topic: Arc<str>,
    pub(crate) bytes: Vec<u8>,
    pub(crate) list: Vec<Message>,
    /// The same number of parts for each message.
    envelopes: Vec<Datum<'static>>,
    parts: usize,
    value_bytes: usize,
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
        Self { topic, bytes: Vec::new(), list: Vec::new(), envelopes: Vec::new(), parts, value_bytes: 0 }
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
