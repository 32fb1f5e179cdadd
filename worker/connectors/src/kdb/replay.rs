//! A tickerplant's log of one day: a list of the calls that it has published, with no IPC headers.

use std::{io, path::PathBuf};

use bytes::{Buf, Bytes};
use chrono::NaiveDate;
use tokio::{fs::File, io::AsyncReadExt};
use weir_crds::Failure;
use weir_formats::kdb::{Object, Unreadable};
use weir_storage::io_failure;

/// A mark, then the list's type, attribute and count.
const HEADER: usize = 8;
const STRETCH: usize = 1 << 20;
/// A log's name ends with its day.
const DAY_FORMAT: &str = "%Y.%m.%d";
const DAY_LENGTH: usize = 10;

/// The log that a tickerplant is writing.
pub struct Log {
    stem: String,
    pub day: NaiveDate,
    /// How many of its messages have been published.
    pub messages: u64,
}

impl Log {
    /// From `.u.i` and `.u.L`, which are the list at `path`. `None` if it keeps no log.
    pub fn told_in(answer: &Object, path: &[usize]) -> Option<Self> {
        let name = answer.text(&[path, &[1]].concat())?.rsplit(['/', '\\', ':']).next()?;
        let (stem, day) = name.split_at_checked(name.len().checked_sub(DAY_LENGTH)?)?;
        let messages = answer.number(&[path, &[0]].concat())?.try_into().ok()?;
        Some(Self { stem: stem.into(), day: NaiveDate::parse_from_str(day, DAY_FORMAT).ok()?, messages })
    }

    pub fn name_on(&self, day: NaiveDate) -> String {
        format!("{}{}", self.stem, day.format(DAY_FORMAT))
    }
}

pub struct Replay {
    path: PathBuf,
    file: File,
    held: Bytes,
    /// How many calls have been read, and for the day that is still open how many there are.
    pub calls: u64,
    limit: Option<u64>,
}

impl Replay {
    /// `None` if there is no such log.
    pub async fn open(path: PathBuf, limit: Option<u64>) -> Result<Option<Self>, Failure> {
        let file = match File::open(&path).await {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            file => file.map_err(|error| io_failure(&error).during(format_args!("cannot open {}", path.display())))?,
        };
        let mut replay = Self { path, file, held: Bytes::new(), calls: 0, limit };
        replay.read_more().await?;
        if replay.held.len() < HEADER || !replay.held.starts_with(&[0xff, 1, 0]) {
            return Err(Failure::Fault(format!("{} is not a tickerplant's log", replay.path.display())));
        }
        replay.held.advance(HEADER);
        Ok(Some(replay))
    }

    async fn read_more(&mut self) -> Result<bool, Failure> {
        let (mut bytes, length) = (self.held.to_vec(), STRETCH.max(self.held.len()) as u64);
        let read = (&mut self.file).take(length).read_to_end(&mut bytes).await;
        self.held = bytes.into();
        Ok(read.map_err(|error| io_failure(&error).during(format_args!("cannot read {}", self.path.display())))? > 0)
    }

    /// What is wrong with the latest call.
    pub fn bad(&self, fault: impl std::fmt::Display) -> Failure {
        Failure::Fault(format!("{}, message {}: it {fault}", self.path.display(), self.calls))
    }

    pub async fn next(&mut self) -> Result<Option<Object>, Failure> {
        if self.limit == Some(self.calls) {
            return Ok(None);
        }
        self.calls += 1;
        loop {
            match Object::parse(&self.held, false) {
                Ok(call) => {
                    self.held.advance(call.bytes());
                    return Ok(Some(call));
                }
                Err(Unreadable::CutShort)
                    if self.held.len() <= weir_formats::kdb::MAX_MESSAGE && self.read_more().await? => {}
                // A shared disk can lag behind its writer.
                Err(Unreadable::CutShort) if self.limit.is_some() => {
                    return Err(Failure::Transient(self.bad("has been published, and is not in the log").to_string()));
                }
                Err(_) if self.held.is_empty() => return Ok(None),
                Err(fault) => return Err(self.bad(fault)),
            }
        }
    }
}
