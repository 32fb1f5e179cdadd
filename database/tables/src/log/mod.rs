//! A table's Delta log. Delta's kernel reads it once; from then on it is followed a commit at a time, which costs the
//! same however long it is. A commit is one put-if-absent, with no retry hidden inside.

mod actions;
mod kernel;
mod write;

use std::{
    collections::{HashMap, HashSet},
    sync::{Arc, Mutex, PoisonError},
};

pub use actions::{Commit, LiveFile};
use bytes::Bytes;
use object_store::{Error, GetOptions};
use weir_crds::Failure;
use weir_storage::{Place, failure};
pub use write::Change;
pub(crate) use write::now;

use self::kernel::{Base, Kernel};
use crate::Layout;

/// Past this many new commits it is quicker to start again from a Delta checkpoint.
const MAX_FOLLOWED: usize = 100;

pub struct DeltaLog {
    place: Place,
    kernel: Kernel,
    cached: Mutex<Option<Snapshot>>,
}

/// One version of a table.
#[derive(Clone)]
pub struct Snapshot {
    pub version: u64,
    /// The ETag of that version's commit, which shows whether the table has been replaced.
    tag: Option<String>,
    base: Arc<Base>,
    /// The markers that were left after the base.
    markers: HashMap<String, u64>,
    /// Kept only for those who have asked, since a writer has no use for them.
    files: Option<Arc<Vec<Arc<LiveFile>>>>,
}

impl Snapshot {
    pub fn table_id(&self) -> &str {
        &self.base.table_id
    }

    pub fn layout(&self) -> &Layout {
        &self.base.layout
    }

    /// Empty unless it came from [`DeltaLog::with_files`].
    pub fn files(&self) -> &[Arc<LiveFile>] {
        self.files.as_deref().map_or(&[], Vec::as_slice)
    }

    fn advance(&mut self, commit: Commit, tag: Option<String>) {
        (self.version, self.tag) = (self.version + 1, tag);
        self.markers.extend(commit.markers);
        if let Some(files) = self.files.as_mut().map(Arc::make_mut) {
            let readded = commit.added.iter().map(|file| file.path.as_str());
            let gone: HashSet<_> =
                commit.removed.iter().map(String::as_str).chain(readded.filter(|_| !commit.is_ours)).collect();
            if !gone.is_empty() {
                files.retain(|file| !gone.contains(file.path.as_str()));
            }
            files.extend(commit.added.into_iter().map(Arc::new));
        }
    }
}

fn commit_name(version: u64) -> String {
    format!("_delta_log/{version:020}.json")
}

impl DeltaLog {
    pub fn new(place: Place) -> Self {
        Self { kernel: Kernel::new(&place), place, cached: Mutex::default() }
    }

    pub fn place(&self) -> &Place {
        &self.place
    }

    /// The newest version, if the table exists.
    pub async fn latest(&self) -> Result<Option<Snapshot>, Failure> {
        self.refresh(false).await
    }

    /// A version, or the newest, with its files; if the table exists.
    pub async fn with_files(&self, version: Option<u64>) -> Result<Option<Snapshot>, Failure> {
        match (self.refresh(true).await?, version) {
            (Some(newest), Some(version)) if version > newest.version => {
                Err(Failure::Fault(format!("it has no version {version}; the newest is {}", newest.version)))
            }
            (Some(newest), Some(version)) if version < newest.version => self.load(Some(version), true).await,
            (newest, _) => Ok(newest),
        }
    }

    /// Like [`DeltaLog::with_files`], for those to whom a missing table is a fault.
    pub async fn current(&self) -> Result<Snapshot, Failure> {
        self.with_files(None).await?.ok_or_else(|| self.fault("has been deleted"))
    }

    async fn refresh(&self, wants_files: bool) -> Result<Option<Snapshot>, Failure> {
        let cached = || self.cached.lock().unwrap_or_else(PoisonError::into_inner);
        let known = cached().clone().filter(|known| known.files.is_some() || !wants_files);
        let newest = match known {
            Some(known) => self.follow(known).await?,
            None => None,
        };
        let newest = if newest.is_some() { newest } else { self.load(None, wants_files).await? };
        cached().clone_from(&newest);
        Ok(newest)
    }

    /// `None` if the table must be read afresh.
    async fn follow(&self, mut snapshot: Snapshot) -> Result<Option<Snapshot>, Failure> {
        let (own, mut next) =
            futures::try_join!(self.fetch(snapshot.version, true), self.fetch(snapshot.version + 1, false))?;
        if own.is_none_or(|(_, tag)| tag != snapshot.tag) {
            return Ok(None);
        }
        for _ in 0..MAX_FOLLOWED {
            let Some((bytes, tag)) = next else { return Ok(Some(snapshot)) };
            let commit = self.parse(&bytes, snapshot.files.is_some().then(|| snapshot.layout()))?;
            if commit.changes_table {
                break;
            }
            snapshot.advance(commit, tag);
            next = self.fetch(snapshot.version + 1, false).await?;
        }
        Ok(None)
    }

    async fn load(&self, version: Option<u64>, wants_files: bool) -> Result<Option<Snapshot>, Failure> {
        let Some(base) = self.kernel.load(version).await.map_err(|failure| self.unreadable(failure))? else {
            return Ok(None);
        };
        let files = match wants_files {
            true => Some(Arc::new(self.kernel.files(&base).await.map_err(|failure| self.unreadable(failure))?)),
            false => None,
        };
        let tag = self.fetch(base.version(), true).await?.and_then(|(_, tag)| tag);
        Ok(Some(Snapshot { version: base.version(), tag, base: Arc::new(base), markers: HashMap::new(), files }))
    }

    /// The number that an application last left, as of `snapshot`.
    pub async fn marker(&self, snapshot: &Snapshot, application: &str) -> Result<Option<u64>, Failure> {
        match snapshot.markers.get(application) {
            Some(number) => Ok(Some(*number)),
            None => self.kernel.marker(&snapshot.base, application).await.map_err(|failure| self.unreadable(failure)),
        }
    }

    /// One commit, if the log still has it. Its added files have only their paths.
    pub async fn commit_at(&self, version: u64) -> Result<Option<Commit>, Failure> {
        self.fetch(version, false).await?.map(|(bytes, _)| self.parse(&bytes, None)).transpose()
    }

    /// The last version, up to `newest`, that an application wrote; or the oldest that the log still has.
    pub async fn last_version_by(&self, application: &str, newest: u64) -> Result<u64, Failure> {
        for version in (0..=newest).rev() {
            match self.commit_at(version).await? {
                None => return Ok(newest.min(version + 1)),
                Some(commit) if commit.markers.contains_key(application) => return Ok(version),
                Some(_) => {}
            }
        }
        Ok(newest)
    }

    /// A commit's bytes, unless `only_tag`, and its ETag.
    async fn fetch(&self, version: u64, only_tag: bool) -> Result<Option<(Bytes, Option<String>)>, Failure> {
        let fetch = async {
            let found = self
                .place
                .store()
                .get_opts(&self.place.path(&commit_name(version)), GetOptions::new().with_head(only_tag))
                .await?;
            let tag = found.meta.e_tag.clone();
            Ok((if only_tag { Bytes::new() } else { found.bytes().await? }, tag))
        };
        match fetch.await {
            Err(Error::NotFound { .. }) => Ok(None),
            found => found.map(Some).map_err(|error| self.unreadable(failure(&error))),
        }
    }

    fn parse(&self, bytes: &[u8], layout: Option<&Layout>) -> Result<Commit, Failure> {
        Commit::parse(bytes, layout).map_err(|error| self.fault(&format!("has a commit that cannot be read: {error}")))
    }

    fn unreadable(&self, failure: Failure) -> Failure {
        failure.during(format_args!("cannot read the table at {}", self.place))
    }

    fn fault(&self, fault: &str) -> Failure {
        Failure::Fault(format!("the table at {} {fault}", self.place))
    }
}
