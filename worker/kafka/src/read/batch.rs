//! Copies fetched messages into a batch.

use std::{
    ffi::CString,
    sync::Arc,
    time::{Duration, Instant},
};

use rdkafka::error::RDKafkaErrorCode as Code;
use weir_crds::{
    Failure,
    node::{Envelope, ReadKafka},
};
use weir_formats::{
    message::{MessageDecoder, Messages},
    most_rows,
};

use super::partitions::Place;
use crate::client::{Fetched, Fetcher, attend};

/// A batch is closed at this size or age. One call can take it past the size, by no more than the client has queued.
const BATCH_BYTES: usize = 1 << 20;
const BATCH_AGE: Duration = Duration::from_millis(20);

pub struct Batching {
    topic: Arc<str>,
    parts: Vec<(Envelope, CString)>,
    poll_limit: usize,
    most_messages: usize,
}

pub struct Batch {
    pub messages: Messages,
    pub tombstones: u64,
    pub error: Option<(Code, String)>,
}

impl Batching {
    pub fn new(options: &ReadKafka, decoder: &MessageDecoder) -> Result<Self, Failure> {
        let part = |part: &Envelope| {
            let name = if let Envelope::Header(name) = part { name.as_str() } else { "" };
            CString::new(name).map(|name| (part.clone(), name)).map_err(Failure::fault)
        };
        Ok(Self {
            topic: options.topic.as_str().into(),
            parts: options.metadata.values().map(part).collect::<Result<_, _>>()?,
            poll_limit: options.poll_limit as usize,
            most_messages: most_rows(decoder.schema()),
        })
    }

    /// `places` are by partition, and are moved past what is taken.
    pub fn fetch(&self, fetcher: &Fetcher, places: &mut [Option<Place>]) -> Result<Batch, Failure> {
        attend(&fetcher.client)?;
        let (started, mut taken) = (Instant::now(), 0);
        let mut batch =
            Batch { messages: Messages::new(self.topic.clone(), self.parts.len()), tombstones: 0, error: None };
        while let Some(wait) = BATCH_AGE.checked_sub(started.elapsed())
            && batch.messages.sizes().0 < BATCH_BYTES
            && taken < self.most_messages
        {
            let most = self.poll_limit.min(self.most_messages - taken);
            let count = fetcher.poll(most, wait, |fetched| self.take(fetched, places, &mut batch));
            if count < most {
                break;
            } else if taken == 0 {
                batch.messages.reserve(BATCH_BYTES);
            }
            taken += count;
        }
        Ok(batch)
    }

    #[inline]
    fn take(&self, fetched: &Fetched, places: &mut [Option<Place>], batch: &mut Batch) {
        let (partition, offset) = (fetched.partition(), fetched.offset());
        let place = match (fetched.error(), places.get_mut(partition as usize)) {
            (None | Some(Code::PartitionEOF), Some(Some(place))) => place,
            (code, _) => {
                let detail = String::from_utf8_lossy(fetched.value().filter(|_| code.is_some()).unwrap_or_default());
                batch.error.get_or_insert((code.unwrap_or(Code::Unknown), detail.into()));
                return;
            }
        };
        place.is_at_end = fetched.error().is_some();
        if place.is_at_end || !(place.next..place.limit).contains(&offset) {
            place.has_overrun |= offset > place.limit || (offset == place.limit && !place.is_at_end);
            place.next = offset.min(place.limit).max(place.next);
            return;
        }
        place.next = offset + 1;
        let Some(value) = fetched.value() else {
            batch.tombstones += 1;
            return;
        };
        let messages = &mut batch.messages;
        messages.push(partition, offset, value);
        for (part, name) in &self.parts {
            match part {
                Envelope::Topic => messages.push_text(Some(self.topic.as_bytes())),
                Envelope::Partition => messages.push_number(partition.into()),
                Envelope::Offset => messages.push_number(offset),
                Envelope::Timestamp => messages.push_time(fetched.millis()),
                Envelope::Key => messages.push_text(fetched.key()),
                Envelope::Header(_) => messages.push_text(fetched.header(name)),
            }
        }
    }
}
