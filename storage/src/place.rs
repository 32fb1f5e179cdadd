use std::{fmt, sync::Arc};

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use object_store::{Error, ObjectMeta, ObjectStore, ObjectStoreExt, PutMode, PutOptions, path::Path};
use url::Url;
use weir_crds::{Failure, Storage, node::BucketAccess};

use crate::{
    Bucket, Secrets,
    disk::{Disk, Unreferenced},
    failure, io_failure,
};

/// A folder in an object store. Names are relative to it, with `/` between their parts.
#[derive(Clone, Debug)]
pub struct Place {
    store: Arc<dyn ObjectStore>,
    /// The store's own URL: `file:///` or `s3://bucket/`.
    root: Url,
    prefix: Path,
}

impl Place {
    pub fn open(storage: &Storage, secrets: &Secrets) -> Result<Self, Failure> {
        Self::open_with(storage, &storage.access(), secrets)
    }

    pub fn open_with(storage: &Storage, access: &BucketAccess, secrets: &Secrets) -> Result<Self, Failure> {
        let open = || {
            let (store, root, prefix): (Arc<dyn ObjectStore>, _, _) = match storage.folder() {
                Some(folder) => {
                    let folder = std::path::absolute(folder).map_err(|error| io_failure(&error))?;
                    let url = Url::from_file_path(folder).map_err(|()| Failure::fault("it is not a path"))?;
                    // Parsing resolves any `..`.
                    let url = Url::parse(url.as_str()).map_err(Failure::fault)?;
                    (Arc::new(Disk::default()), "file:///".into(), Path::from_url_path(url.path()))
                }
                None => {
                    let (bucket, key) = Bucket::of(&storage.url).map_err(Failure::Fault)?;
                    (bucket.open(access, secrets)?, format!("{bucket}/"), Path::parse(key))
                }
            };
            Ok(Self {
                store,
                root: Url::parse(&root).map_err(Failure::fault)?,
                prefix: prefix.map_err(Failure::fault)?,
            })
        };
        open().map_err(|failure: Failure| failure.during(format_args!("cannot open storage {}", storage.url)))
    }

    /// It lasts as long as it has a clone.
    pub fn in_memory() -> Self {
        let root = Url::parse("memory:///").expect("it is a valid constant");
        Self { store: Arc::new(object_store::memory::InMemory::new()), root, prefix: Path::default() }
    }

    pub fn join(&self, name: &str) -> Self {
        Self { prefix: self.path(name), ..self.clone() }
    }

    /// The whole store, in which this place is at `path("")`.
    pub fn store(&self) -> Arc<dyn ObjectStore> {
        self.store.clone()
    }

    pub fn root(&self) -> &Url {
        &self.root
    }

    pub fn path(&self, name: &str) -> Path {
        self.prefix.parts().chain(Path::from(name).parts()).collect()
    }

    /// The folder's URL, with a slash at its end.
    pub fn url(&self) -> Url {
        let mut url = self.root.clone();
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.pop_if_empty().extend(self.prefix.parts().map(|part| part.as_ref().to_owned())).push("");
        }
        url
    }

    pub async fn get(&self, name: &str) -> Result<Option<Bytes>, Failure> {
        match async { self.store.get(&self.path(name)).await?.bytes().await }.await {
            Ok(bytes) => Ok(Some(bytes)),
            Err(Error::NotFound { .. }) => Ok(None),
            Err(error) => Err(self.failed("read", &error)),
        }
    }

    /// Writes an object unless it exists. `false`, like an error, does not prove that this put did not land.
    pub async fn create(&self, name: &str, bytes: Bytes) -> Result<bool, Failure> {
        match self.store.put_opts(&self.path(name), bytes.into(), PutMode::Create.into()).await {
            Ok(_) => Ok(true),
            Err(Error::AlreadyExists { .. } | Error::Precondition { .. }) => Ok(false),
            Err(error) => Err(self.failed("write to", &error)),
        }
    }

    /// Writes an object unless it exists, and gives the text of whichever stands.
    pub async fn first_to_write(&self, name: &str, text: &str) -> Result<String, Failure> {
        let read =
            async || Ok::<_, Failure>(self.get(name).await?.map(|bytes| String::from_utf8_lossy(&bytes).into_owned()));
        match read().await? {
            Some(first) => Ok(first),
            None if self.create(name, Bytes::copy_from_slice(text.as_bytes())).await? => Ok(text.into()),
            None => read()
                .await?
                .ok_or_else(|| Failure::Transient(format!("a write to {self} met a conflict and did not land"))),
        }
    }

    pub async fn put(&self, name: &str, bytes: Bytes) -> Result<(), Failure> {
        self.put_with(name, bytes, PutOptions::default()).await
    }

    /// Writes an object, under a name never used before, that nothing will read until it has been reported.
    pub async fn stage(&self, name: &str, bytes: Bytes) -> Result<(), Failure> {
        let mut options = PutOptions::default();
        options.extensions.insert(Unreferenced);
        self.put_with(name, bytes, options).await
    }

    async fn put_with(&self, name: &str, bytes: Bytes, options: PutOptions) -> Result<(), Failure> {
        let put = self.store.put_opts(&self.path(name), bytes.into(), options).await;
        put.map(drop).map_err(|error| self.failed("write to", &error))
    }

    /// It is no error if there is nothing to move.
    pub async fn rename(&self, from: &str, to: &str) -> Result<(), Failure> {
        match self.store.rename(&self.path(from), &self.path(to)).await {
            Ok(()) | Err(Error::NotFound { .. }) => Ok(()),
            // Google's client will not copy over an object, such as the copy that an interrupted move has left.
            Err(Error::AlreadyExists { .. }) => {
                let Some(bytes) = self.get(from).await? else { return Ok(()) };
                self.put(to, bytes).await?;
                self.delete(vec![self.path(from)]).await
            }
            Err(error) => Err(self.failed("move a file in", &error)),
        }
    }

    /// The objects under `folder` whose names, within it, come after `after`; in no order.
    pub async fn list(&self, folder: &str, after: &str) -> Result<Vec<ObjectMeta>, Failure> {
        let folder = self.join(folder);
        let listing = match after {
            "" => self.store.list(Some(&folder.prefix)),
            _ => self.store.list_with_offset(Some(&folder.prefix), &folder.path(after)),
        };
        // Azurite gives those before the offset too.
        let first = folder.path(after);
        listing
            .try_filter(|object| std::future::ready(object.location > first))
            .try_collect()
            .await
            .map_err(|error| self.failed("list", &error))
    }

    /// The names of the folders directly within this one.
    pub async fn folders(&self) -> Result<Vec<String>, Failure> {
        let listing = self.store.list_with_delimiter(Some(&self.prefix)).await;
        let folders = listing.map_err(|error| self.failed("list", &error))?.common_prefixes;
        Ok(folders.iter().filter_map(|folder| folder.filename().map(str::to_owned)).collect())
    }

    pub async fn delete(&self, paths: Vec<Path>) -> Result<(), Failure> {
        let mut outcomes = self.store.delete_stream(stream::iter(paths).map(Ok).boxed());
        while let Some(outcome) = outcomes.next().await {
            match outcome {
                Ok(_) | Err(Error::NotFound { .. }) => {}
                Err(error) => return Err(self.failed("delete from", &error)),
            }
        }
        Ok(())
    }

    /// Makes the deletions from a folder on a disk survive a power cut.
    pub async fn sync(&self, folder: &str) -> Result<(), Failure> {
        let Some(folder) = self.join(folder).on_disk() else { return Ok(()) };
        let synced = async { tokio::fs::File::open(folder).await?.sync_all().await }.await;
        synced.map_err(|error| io_failure(&error).during(format_args!("cannot sync {self}")))
    }

    fn on_disk(&self) -> Option<std::path::PathBuf> {
        self.url().to_file_path().ok().filter(|_| self.root.scheme() == "file")
    }

    /// Deletes the folder, and all that is in it.
    pub async fn clear(&self) -> Result<(), Failure> {
        match self.on_disk() {
            Some(folder) => match tokio::fs::remove_dir_all(folder).await {
                Err(error) if error.kind() != std::io::ErrorKind::NotFound => {
                    Err(io_failure(&error).during(format_args!("cannot delete {self}")))
                }
                _ => Ok(()),
            },
            None => self.delete(self.list("", "").await?.into_iter().map(|object| object.location).collect()).await,
        }
    }

    /// Refuses a store that lets a put-if-absent overwrite, since every commit relies on it.
    pub async fn probe(&self) -> Result<(), Failure> {
        let create = || self.create(".weir-probe", Bytes::from_static(b"Weir checks put-if-absent with this file.\n"));
        if create().await? && create().await? {
            return Err(Failure::Fault(format!("{self} ignores put-if-absent, so it cannot keep rows exactly once")));
        }
        Ok(())
    }

    fn failed(&self, verb: &str, error: &Error) -> Failure {
        failure(error).during(format_args!("cannot {verb} {self}"))
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.root.as_str().trim_start_matches("file://"), self.prefix)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(flavor = "multi_thread")]
    async fn one_of_many_racers_creates_a_file_and_no_draft_is_left() {
        let folder = tempfile::tempdir().unwrap();
        let storage = Storage::at(format!("{}/x/../my data 100%", folder.path().display()));
        let place = Place::open(&storage, &Secrets(folder.path().into())).unwrap();
        let racers = (0..16u8).map(|racer| place.create("log/1", vec![racer].into()));
        let won = futures::future::try_join_all(racers).await.unwrap();

        assert_eq!(won.iter().filter(|won| **won).count(), 1);
        assert!(won[usize::from(place.get("log/1").await.unwrap().unwrap()[0])]);
        assert_eq!(std::fs::read_dir(folder.path().join("my data 100%/log")).unwrap().count(), 1);
        assert_eq!(place.url().to_file_path().unwrap(), folder.path().join("my data 100%"));
    }
}
