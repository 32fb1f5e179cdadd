use std::{
    collections::{HashMap, VecDeque},
    ops::Range,
    sync::Arc,
};

use async_trait::async_trait;
use bytes::Bytes;
use futures::TryStreamExt;
use object_store::{Error, GetOptions, ObjectMeta, ObjectStore, ObjectStoreExt, path::Path};
use tokio_util::task::AbortOnDropHandle;
use weir_crds::{Failure, node::BucketAccess};
use weir_storage::{Bucket, Secrets, failure};

use super::{FileStore, Listed, OpenFile, Pattern, changed_meanwhile};

/// Objects are fetched as ranges that are each read to their end at once, so that no request waits on the pipeline.
const BLOCK: u64 = 4 << 20;
const BLOCKS_AHEAD: usize = 4;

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

    async fn open(&self, listed: &Listed) -> Result<Box<dyn OpenFile>, Failure> {
        let (_, store, key) = self.locate(&listed.path)?;
        let object = Arc::new(Object { store: store.clone(), key, listed: listed.clone() });
        Ok(Box::new(Download { object, start: 0, held: Bytes::new(), coming: VecDeque::new(), asked_until: 0 }))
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
    /// The bytes that have arrived, and their offset.
    held: Bytes,
    start: u64,
    /// The blocks that follow them.
    coming: VecDeque<AbortOnDropHandle<Result<Bytes, Failure>>>,
    asked_until: u64,
}

#[async_trait]
impl OpenFile for Download {
    async fn read(&mut self, range: Range<u64>) -> Result<Bytes, Failure> {
        if (self.start..=self.start + self.held.len() as u64).contains(&range.start) {
            self.held = self.held.slice((range.start - self.start) as usize..);
        } else {
            // After a jump, nothing is fetched ahead until the reader is seen to carry on from there.
            self.coming.clear();
            (self.held, self.asked_until) = (self.object.clone().fetch(range.clone()).await?, range.end);
        }
        self.start = range.start;
        let (length, size) = ((range.end - range.start) as usize, self.object.listed.size);
        let mut parts = vec![std::mem::take(&mut self.held)];
        while parts.iter().map(Bytes::len).sum::<usize>() < length {
            while self.coming.len() < BLOCKS_AHEAD && self.asked_until < size {
                let block = self.asked_until..size.min(self.asked_until + BLOCK);
                self.asked_until = block.end;
                self.coming.push_back(AbortOnDropHandle::new(tokio::spawn(self.object.clone().fetch(block))));
            }
            let next = self.coming.pop_front().ok_or_else(|| changed_meanwhile(&self.object.listed.path))?;
            parts.push(next.await.map_err(Failure::fault)??);
        }
        parts.retain(|part| !part.is_empty());
        self.held = if let [whole] = &parts[..] { whole.clone() } else { parts.concat().into() };
        Ok(self.held.slice(..length))
    }
}
