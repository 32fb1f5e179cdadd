use std::{
    collections::{HashMap, VecDeque},
    ops::Range,
    sync::Arc,
};

use async_trait::async_trait;
use bytes::Bytes;
use futures::TryStreamExt;
use object_store::{Error, GetOptions, ObjectMeta, ObjectStore, ObjectStoreExt, path::Path};
use weir_crds::{Failure, node::BucketAccess};
use weir_storage::{Bucket, Secrets, failure};

use super::{Fetching, FileStore, Listed, OpenFile, Pattern, changed_meanwhile, joined};

/// Objects are fetched as ranges that are each read to their end at once, so that no request waits on the pipeline.
const BLOCK: u64 = 2 << 20;
/// How far past what has been read an object is fetched.
pub(super) const FETCHED_AHEAD: u64 = 16 << 20;

/// A store for each bucket that the patterns name.
pub struct Buckets(HashMap<Bucket, Arc<dyn ObjectStore>>);

impl Buckets {
    pub fn open(patterns: &[Pattern], access: &BucketAccess, secrets: &Secrets) -> Result<Self, Failure> {
        let mut stores = HashMap::new();
        for pattern in patterns {
            let (bucket, _) = Bucket::of(&pattern.folder).map_err(Failure::Fault)?;
            if !stores.contains_key(&bucket) {
                stores.insert(bucket.clone(), bucket.open(access, secrets)?);
            }
        }
        Ok(Self(stores))
    }

    fn locate(&self, url: &str) -> Result<(Bucket, &Arc<dyn ObjectStore>, Path), Failure> {
        let (bucket, key) = Bucket::of(url).map_err(Failure::Fault)?;
        let store =
            self.0.get(&bucket).ok_or_else(|| Failure::Fault(format!("{url} is in none of the reader's buckets")))?;
        Ok((bucket, store, Path::parse(key).map_err(Failure::fault)?))
    }
}

#[async_trait]
impl FileStore for Buckets {
    async fn list(&self, pattern: &Pattern) -> Result<Vec<Listed>, Failure> {
        let (bucket, store, folder) = self.locate(&pattern.folder)?;
        let is_match = |object: &ObjectMeta| {
            let name = object.location.as_ref().get(folder.as_ref().len()..).unwrap_or_default();
            // Consoles make an empty object for each folder, whose name arrives without its slash.
            pattern.matches(name.trim_start_matches('/')) && !name.is_empty()
        };
        let objects = match pattern.depth() {
            // One object can be read by someone who may not list the bucket.
            _ if pattern.is_literal() => match store.head(&self.locate(&pattern.text)?.2).await {
                Err(Error::NotFound { .. }) => Ok(Vec::new()),
                found => found.map(|object| vec![object]),
            },
            Some(1) => store.list_with_delimiter(Some(&folder)).await.map(|listing| listing.objects),
            _ => {
                store.list(Some(&folder)).try_filter(|object| std::future::ready(is_match(object))).try_collect().await
            }
        };
        let objects = objects.map_err(|error| failure(&error).during(format_args!("cannot list {}", pattern.text)))?;
        let listed = |object: ObjectMeta| Listed {
            path: format!("{bucket}/{}", object.location),
            relative: None,
            version: object.e_tag.unwrap_or_default(),
            size: object.size,
            modified: object.last_modified,
            is_fresh: false,
        };
        Ok(objects.into_iter().filter(is_match).map(listed).collect())
    }

    fn open(&self, listed: &Listed) -> Result<Box<dyn OpenFile>, Failure> {
        let (_, store, key) = self.locate(&listed.path)?;
        let object = Arc::new(Object { store: store.clone(), key, listed: listed.clone() });
        Ok(Box::new(Download { object, start: 0, held: VecDeque::new(), coming: VecDeque::new(), asked_until: 0 }))
    }
}

struct Object {
    store: Arc<dyn ObjectStore>,
    key: Path,
    listed: Listed,
}

impl Object {
    async fn fetch(self: Arc<Self>, range: Range<u64>) -> Result<Bytes, Failure> {
        let Listed { path, version, .. } = &self.listed;
        let tag = Some(version).filter(|tag| !tag.is_empty());
        let options = GetOptions::new().with_range(Some(range.clone())).with_if_match(tag);
        match async { self.store.get_opts(&self.key, options).await?.bytes().await }.await {
            Ok(bytes) if bytes.len() as u64 == range.end - range.start => Ok(bytes),
            Ok(_) | Err(Error::Precondition { .. } | Error::NotFound { .. }) => Err(changed_meanwhile(path)),
            Err(error) => Err(failure(&error).during(format_args!("cannot read {path}"))),
        }
    }
}

struct Download {
    object: Arc<Object>,
    /// The blocks that have arrived, and the first one's offset.
    held: VecDeque<Bytes>,
    start: u64,
    /// The blocks that follow them.
    coming: VecDeque<Fetching>,
    asked_until: u64,
}

impl Download {
    /// Asks for blocks until there is one that reaches `until`. None goes past `limit`.
    fn ask(&mut self, until: u64, limit: u64) {
        while self.asked_until < until {
            let block = self.asked_until..limit.min(self.asked_until + BLOCK);
            self.asked_until = block.end;
            self.coming.push_back(Fetching::start(self.object.clone().fetch(block)));
        }
    }
}

impl OpenFile for Download {
    /// A larger object may be read from its end first.
    fn fetch_early(&mut self) {
        if let size @ ..=FETCHED_AHEAD = self.object.listed.size {
            self.ask(size, size);
        }
    }

    fn read(&mut self, range: Range<u64>) -> Result<Bytes, Failure> {
        // A small object is fetched once, wherever it is read.
        let (size, is_kept) = (self.object.listed.size, self.object.listed.size <= FETCHED_AHEAD);
        let mut is_onward = is_kept || (self.start..=self.asked_until).contains(&range.start);
        if !is_onward {
            is_onward = range.start < BLOCK;
            let start = if is_onward { 0 } else { range.start };
            (self.held, self.coming, self.start, self.asked_until) = ([].into(), [].into(), start, start);
        }
        // After a jump, nothing is fetched ahead until the reader is seen to carry on from there.
        let until = if is_onward { size.min(range.end.max(range.start + FETCHED_AHEAD)) } else { range.end };
        self.ask(until, if is_onward { size } else { until });
        let (mut parts, mut at, mut next) = (Vec::new(), self.start, 0);
        while at < range.end {
            if next == self.held.len() {
                let coming = self.coming.pop_front().ok_or_else(|| changed_meanwhile(&self.object.listed.path))?;
                self.held.push_back(coming.wait()?);
            }
            let (block, within) = (&self.held[next], |offset: u64| offset.saturating_sub(at) as usize);
            let length = block.len();
            if within(range.start) < length {
                parts.push(block.slice(within(range.start)..within(range.end).min(length)));
            }
            at += length as u64;
            if parts.is_empty() && !is_kept {
                (self.start, _) = (at, self.held.pop_front());
            } else {
                next += 1;
            }
        }
        Ok(joined(&parts))
    }
}

#[cfg(test)]
mod tests {
    use object_store::memory::InMemory;

    use super::*;

    #[tokio::test]
    async fn any_range_is_read_in_any_order() -> Result<(), Box<dyn std::error::Error>> {
        for size in [1000, 2 * BLOCK, 12 * BLOCK + 7] {
            let (mut random, mut content) = (fastrand::Rng::with_seed(size), vec![0; size as usize]);
            random.fill(&mut content);
            let (store, key) = (Arc::new(InMemory::new()), Path::from("object"));
            store.put(&key, content.clone().into()).await?;
            let object = Arc::new(Object { store, key, listed: Listed::whole("object", size) });
            let mut download = Download { object, start: 0, held: [].into(), coming: [].into(), asked_until: 0 };
            let read_about = move || {
                let mut last = 0..1;
                for _ in 0..200 {
                    let start = [last.end % size, random.u64(last), random.u64(..size)][random.usize(..3)];
                    last = start..size.min(start + random.u64(1..size / 3));
                    assert!(download.read(last.clone())? == content[last.start as usize..last.end as usize]);
                }
                Ok::<_, Failure>(())
            };
            tokio::task::spawn_blocking(read_about).await??;
        }
        Ok(())
    }
}
