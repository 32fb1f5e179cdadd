use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use weir_crds::{Failure, node::ReadStream};
use weir_engine::node::{Cut, Read, Reader, Share};
use weir_formats::Unpacker;
use weir_ledger::{Resume, Tally};

use super::{Entry, Stream};
use crate::files::{Listed, Parts, Reading};

const LOOK_EVERY: Duration = Duration::from_millis(200);
/// How often an idle reader makes sure that its stream is still there.
const CHECK_EVERY: Duration = Duration::from_secs(2);

/// The last part of a position. The open file's own comes before it.
#[derive(Serialize, Deserialize)]
struct Place {
    stream: String,
    entry: u64,
    file: usize,
}

pub struct StreamReader {
    stream: Stream,
    table: Option<String>,
    decoder: Arc<dyn Unpacker>,
    at: Place,
    entry: Option<Entry>,
    open: Option<Reading>,
    /// The rolled term takes the entries before this one.
    until: Option<u64>,
    checked: Instant,
}

impl StreamReader {
    pub fn new(stream: Stream, options: &ReadStream, decoder: Arc<dyn Unpacker>) -> Self {
        let at = Place { stream: stream.id.clone(), entry: options.replay_index, file: 0 };
        Self {
            stream,
            table: options.table.clone(),
            decoder,
            at,
            entry: None,
            open: None,
            until: None,
            checked: Instant::now(),
        }
    }

    async fn check(&mut self) -> Result<(), Failure> {
        self.checked = Instant::now();
        if self.at.stream == self.stream.current_id().await? {
            return Ok(());
        }
        Err(Failure::Fault(format!(
            "the stream at {} was deleted or replaced; restore it, or `reset` the unit to read the new one",
            self.stream.place
        )))
    }

    /// Opens the file that `at` is in, unless the entry has no more.
    async fn begin(&mut self, from: Option<Value>) -> Result<(), Failure> {
        let Some((entry, file)) = self.entry.as_ref().and_then(|entry| Some((entry, entry.files.get(self.at.file)?)))
        else {
            return Ok(());
        };
        let place = self.stream.files_of(entry.table.as_ref());
        let path = format!("{place}/{}", file.name);
        let bytes =
            place.get(&file.name).await?.ok_or_else(|| Failure::Fault(format!("{path} was deleted; restore it")))?;
        let from = from.map(serde_json::from_value).transpose().map_err(|_| Resume::of_another_kind())?;
        let (listed, parts) =
            (Listed::whole(&path, bytes.len() as u64), Box::new(Parts::new(place, Vec::new(), bytes)));
        self.open = Some(Reading::open(parts, listed, (self.decoder.clone(), 1 << 20), from).await?);
        Ok(())
    }
}

#[async_trait]
impl Reader for StreamReader {
    async fn resume(&mut self, Resume { position, cut, .. }: Resume, _: Share) -> Result<Vec<Value>, Failure> {
        self.until = cut.and_then(|cut| cut.first()?.as_u64());
        let Some((last, within)) = position.split_last() else { return Ok(vec![json!(self.at)]) };
        self.at = Place::deserialize(last).map_err(|_| Resume::of_another_kind())?;
        self.check().await?;
        if self.at.file > 0 || !within.is_empty() {
            self.entry = self.stream.entry(self.at.entry).await?;
            self.begin(within.first().cloned()).await?;
        }
        Ok(position)
    }

    async fn next(&mut self) -> Result<Read, Failure> {
        loop {
            if let Some(reading) = &mut self.open {
                let read = reading.next(vec![json!(self.at)]).await?;
                let Read::SourceEnd(mut end) = read else { return Ok(read) };
                (self.open, self.at.file) = (None, self.at.file + 1);
                end.position = vec![json!(self.at)];
                return Ok(end.unlisted());
            }
            self.begin(None).await?;
            if self.open.is_some() {
                continue;
            } else if self.entry.take().is_some() {
                (self.at.entry, self.at.file) = (self.at.entry + 1, 0);
                return Ok(Read::passed(Tally::default(), vec![json!(self.at)]));
            } else if self.until.take_if(|until| self.at.entry >= *until).is_some() {
                return Ok(Read::Drained);
            }
            let entry = self.stream.entry(self.at.entry).await?;
            if entry.is_some() || self.checked.elapsed() > CHECK_EVERY {
                self.check().await?;
            }
            let Some(mut entry) = entry else { return Ok(Read::Idle(LOOK_EVERY)) };
            entry.files.retain(|_| self.table.is_none() || entry.table == self.table);
            self.entry = Some(entry);
        }
    }

    async fn cut(&mut self, cut: Cut) -> Result<Vec<Value>, Failure> {
        let until = if cut == Cut::Complete { self.stream.end(self.at.entry).await?.0 } else { self.at.entry };
        Ok(vec![json!(self.until.insert(until))])
    }
}
