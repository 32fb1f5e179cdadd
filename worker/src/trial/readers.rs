//! A trial's readers: a real one that is cut short, and one that reads a given file.

use std::{collections::VecDeque, sync::Arc, time::Duration};

use arrow::array::BooleanArray;
use async_trait::async_trait;
use serde_json::{Value, json};
use tokio::time::{Instant, timeout_at};
use weir_crds::{Column, Failure, manifest::typed};
use weir_engine::{
    node::{Cut, Read, Reader, Share, Standings},
    on_own_thread,
};
use weir_formats::{CutShort, Pieces, Sort, Start, Unpacker, Work, message::store};
use weir_ledger::{Resume, Tally};

use super::{File, Probes};
use crate::plan::{Raw, decoder_of};

/// How long a reader has to give its sample.
pub const PATIENCE: Duration = Duration::from_secs(30);
/// A reader that has had nothing for this long has no more to give.
const QUIET: Duration = Duration::from_millis(700);
const LOOK_EVERY: Duration = Duration::from_millis(20);
const MOST_UNDECODED: usize = 1000;

/// It has no acknowledger, so its source never hears of it. Its failure is noted, and ends its input.
pub struct Sampled {
    inner: Box<dyn Reader>,
    probes: Probes,
    node: usize,
    /// How many more records it may read.
    left: usize,
    deadline: Instant,
    last_input: Instant,
    in_request: bool,
    is_cut: bool,
    has_read: bool,
}

impl Sampled {
    pub fn new(inner: Box<dyn Reader>, (probes, node): (Probes, usize), records: usize) -> Self {
        let (now, (in_request, is_cut, has_read)) = (Instant::now(), Default::default());
        Self {
            inner,
            probes,
            node,
            left: records,
            deadline: now + PATIENCE,
            last_input: now,
            in_request,
            is_cut,
            has_read,
        }
    }

    fn ignore(&self, names: impl IntoIterator<Item = String>) {
        let ignored = &mut self.probes.at(self.node).ignored;
        names.into_iter().for_each(|name| ignored.extend((!ignored.contains(&name)).then_some(name)));
    }

    /// Each piece goes all its way before the next starts, so that each node's first rows are the first to be seen.
    async fn take(&mut self, work: Work) -> Result<Work, Failure> {
        let mut decoded = on_own_thread(move || (work.decode)().map_err(Failure::fault)).await?;
        let count = decoded.rows.batch.num_rows();
        if count > self.left {
            let kept = BooleanArray::from_iter((0..count).map(|row| Some(row < self.left)));
            decoded.rows = decoded.rows.filter(&kept).map_err(Failure::fault)?;
        }
        self.left = self.left.saturating_sub(count + decoded.bad.len());
        self.has_read |= count + decoded.bad.len() > 0;
        self.last_input = Instant::now();
        self.ignore(decoded.ignored.iter().cloned());
        let undecoded = &mut self.probes.at(self.node).undecoded;
        undecoded.extend(decoded.bad.iter().take(MOST_UNDECODED - undecoded.len()).cloned());
        Ok(Work { bytes: Work::ALONE, decode: Box::new(|| Ok(decoded)) })
    }

    /// `None` at the sample's end.
    async fn sample(&mut self) -> Result<Option<Read>, Failure> {
        let next = timeout_at(self.deadline, self.inner.next()).await.ok().filter(|_| Instant::now() < self.deadline);
        let Some(read) = next.transpose()? else {
            let silence = Failure::Fault(format!("its source gave no rows within {} s", PATIENCE.as_secs()));
            return if self.has_read { Ok(None) } else { Err(silence) };
        };
        Ok(Some(match read {
            Read::Input { work, tally, position } => {
                self.ignore(tally.ignored_columns.iter().cloned());
                Read::Input { work: self.take(work).await?, tally, position }
            }
            Read::SourceEnd(end) => {
                self.ignore(end.ignored_columns.iter().cloned());
                Read::SourceEnd(end)
            }
            Read::RequestStart | Read::RequestEnd { .. } => {
                self.in_request = matches!(read, Read::RequestStart);
                read
            }
            Read::Idle(_) if self.last_input.elapsed() < QUIET => (tokio::time::sleep(LOOK_EVERY).await, Read::Busy).1,
            Read::Outage(cause) => return Err(Failure::Fault(cause)),
            Read::Busy | Read::Labelled(_) => Read::Busy,
            Read::Idle(_) | Read::Roll | Read::Drained | Read::Ended => return Ok(None),
        }))
    }
}

#[async_trait]
impl Reader for Sampled {
    async fn resume(&mut self, from: Resume, share: Share) -> Result<Vec<Value>, Failure> {
        self.inner.resume(from, share).await
    }

    async fn next(&mut self) -> Result<Read, Failure> {
        if self.left == 0 && !std::mem::replace(&mut self.is_cut, true) {
            self.probes.at(self.node).notes.push("the sample ends here; the source may have more".into());
        }
        match if self.is_cut { Ok(None) } else { self.sample().await } {
            Ok(Some(read)) => return Ok(read),
            Ok(None) => {}
            Err(failure) => self.probes.at(self.node).errors.push(failure.to_string()),
        }
        self.is_cut = true;
        let end_of_request = Read::RequestEnd { position: Vec::new(), was_triggered: false };
        Ok(if std::mem::take(&mut self.in_request) { end_of_request } else { Read::Ended })
    }

    async fn cut(&mut self, _: Cut) -> Result<Vec<Value>, Failure> {
        Err(Failure::fault("a trial is never rolled"))
    }

    fn standings(&self) -> Standings {
        self.inner.standings()
    }
}

/// A given file's pieces.
pub struct Given(VecDeque<Read>);

impl Given {
    /// With `raw`, the file is what a reader would read; a reader of messages has one on each line. Without, it holds rows.
    pub fn new(file: &File, raw: Option<&Raw>, columns: &[Column]) -> Result<Self, String> {
        let (decoder, content): (Arc<dyn Unpacker>, _) = match raw {
            Some(Raw::File(decoder)) => (decoder.clone(), file.content.clone()),
            Some(Raw::Messages(decoder)) => {
                let (mut stored, now) = (Vec::new(), chrono::Utc::now().timestamp_millis());
                let lines = file.content.split(|byte| *byte == b'\n').map(<[u8]>::trim_ascii_end);
                lines.filter(|line| !line.is_empty()).for_each(|line| store(now, b"", line, &mut stored));
                (Arc::new(decoder.clone()), stored.into())
            }
            None => (decoder_of_rows(file, columns)?, file.content.clone()),
        };
        let decoder = if file.is_cut { Arc::new(CutShort(decoder)) } else { decoder };
        let (mut pieces, mut reads): (Box<dyn Pieces>, _) =
            (decoder.unpack(Start::of(content, &file.name))?, VecDeque::new());
        while let Some(piece) = pieces.next()? {
            reads.push_back(Read::Input { work: piece.work, tally: Tally::of(1, Vec::new()), position: None });
        }
        reads.push_back(Read::passed(Tally::of(1, pieces.ignored()), Vec::new()));
        Ok(Self(reads))
    }

    pub fn works(self) -> impl Iterator<Item = (Work, Tally)> {
        self.0
            .into_iter()
            .filter_map(|read| if let Read::Input { work, tally, .. } = read { Some((work, tally)) } else { None })
    }
}

/// For a file of CSV, JSON, Parquet or Arrow that has these columns under their own names.
fn decoder_of_rows(file: &File, columns: &[Column]) -> Result<Arc<dyn Unpacker>, String> {
    let start = file.content.iter().find(|byte| byte.is_ascii_graphic());
    let key = match (Sort::of(&file.content), start) {
        (Sort::Parquet, _) => "decodeParquet",
        (Sort::Arrow, _) => "decodeArrow",
        (_, Some(b'{' | b'[')) => "decodeJson",
        _ => "decodeCsv",
    };
    let mut columns =
        columns.iter().map(|it| Column { optional: it.optional, ..Column::new(&it.name, it.kind.clone()) }).collect();
    typed(&json!({key: {}})).and_then(|kind| decoder_of(&kind, &mut columns)).map_err(|fault| fault.to_string())
}

#[async_trait]
impl Reader for Given {
    async fn resume(&mut self, _: Resume, _: Share) -> Result<Vec<Value>, Failure> {
        Ok(Vec::new())
    }

    async fn next(&mut self) -> Result<Read, Failure> {
        Ok(self.0.pop_front().unwrap_or(Read::Ended))
    }

    async fn cut(&mut self, _: Cut) -> Result<Vec<Value>, Failure> {
        Ok(Vec::new())
    }
}
