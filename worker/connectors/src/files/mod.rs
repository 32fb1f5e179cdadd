//! One reader of files, over a disk or any bucket; and `writeFiles`.

mod ahead;
mod bucket;
mod disk;
mod known;
mod parts;
mod pattern;
mod reader;
mod reading;
mod writer;

use std::ops::Range;

use async_trait::async_trait;
pub use bucket::Buckets;
use bytes::Bytes;
use chrono::{DateTime, Utc};
pub use disk::Disk;
pub(crate) use disk::temporary;
pub(crate) use parts::{PART_BYTES, Parts};
pub use pattern::Pattern;
pub use reader::FileReader;
pub(crate) use reading::Reading;
use tokio::runtime::Handle;
use tokio_util::task::AbortOnDropHandle;
use weir_crds::Failure;
use weir_ledger::{Found, Source};
pub use writer::Folder;

/// Where the files are.
#[async_trait]
pub trait FileStore: Send + Sync {
    /// The files that match now, in no order.
    async fn list(&self, pattern: &Pattern) -> Result<Vec<Listed>, Failure>;

    /// The version that was listed. Nothing is done until it is read.
    fn open(&self, file: &Listed) -> Result<Box<dyn OpenFile>, Failure>;
}

#[derive(Clone, Debug)]
pub struct Listed {
    pub path: String,
    /// The path as seen from the manifest's folder, if the manifest gave it that way.
    pub relative: Option<String>,
    pub version: String,
    pub size: u64,
    pub modified: DateTime<Utc>,
    /// It was written to a moment ago, and may not be complete.
    pub is_fresh: bool,
}

impl Listed {
    /// A file that cannot change.
    pub(crate) fn whole(path: &str, size: u64) -> Self {
        Self {
            path: path.into(),
            relative: None,
            version: String::new(),
            size,
            modified: DateTime::UNIX_EPOCH,
            is_fresh: false,
        }
    }

    /// On a disk the version also changes with the file's owner and mode, which is no writing.
    pub(crate) fn stamp(&self) -> String {
        let tag = if self.path.contains("://") { &self.version } else { "" };
        format!("{} {} {tag}", self.size, self.modified.timestamp_micros())
    }

    pub(crate) fn found(self) -> Found {
        let (stamp, Self { path, relative, version, size, modified, .. }) = (self.stamp(), self);
        Found { source: Source { path, relative, version, size, ..Source::default() }, modified, stamp }
    }
}

pub trait OpenFile: Send + Sync {
    /// It will be read soon. This does not block.
    fn fetch_early(&mut self) {}

    /// Exactly these bytes of the version that was opened. Ranges mostly move forward. It blocks.
    fn read(&mut self, range: Range<u64>) -> Result<Bytes, Failure>;
}

/// Bytes on their way from a store.
struct Fetching(AbortOnDropHandle<Result<Bytes, Failure>>);

impl Fetching {
    fn start(fetch: impl Future<Output = Result<Bytes, Failure>> + Send + 'static) -> Self {
        Self(AbortOnDropHandle::new(tokio::spawn(fetch)))
    }

    fn wait(self) -> Result<Bytes, Failure> {
        Handle::current().block_on(self.0).map_err(Failure::fault)?
    }
}

fn joined(parts: &[Bytes]) -> Bytes {
    if let [whole] = parts { whole.clone() } else { parts.concat().into() }
}

/// Starting again lists the file afresh, and checks that what was read of it still stands.
fn changed_meanwhile(path: &str) -> Failure {
    Failure::Transient(format!("{path} changed or was removed while it was being read"))
}
