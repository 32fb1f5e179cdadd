//! The local disk as an object store whose puts survive a power cut. `LocalFileSystem` syncs nothing.

use std::{
    fmt,
    fs::{self, File},
    io::{self, Write},
    ops::Range,
    path::Path as FilePath,
};

use async_trait::async_trait;
use bytes::Bytes;
use futures::stream::BoxStream;
use object_store::{
    CopyOptions, Error, GetOptions, GetResult, ListResult, MultipartUpload, ObjectMeta, ObjectStore, PutMode,
    PutMultipartOptions, PutOptions, PutPayload, PutResult, RenameOptions, Result, UploadPart, local::LocalFileSystem,
    path::Path,
};

#[derive(Debug, Default)]
pub struct Disk(LocalFileSystem);

/// Marks a put that nothing reads until later. It is written in place, so that what a crash leaves can be listed.
#[derive(Clone)]
pub struct Unreferenced;

fn write(path: &FilePath, payload: &PutPayload, options: &PutOptions) -> io::Result<()> {
    let folder = path.parent().ok_or(io::ErrorKind::InvalidInput)?;
    make_folder(folder)?;
    let in_place = options.extensions.get::<Unreferenced>().is_some();
    let mut draft = path.as_os_str().to_owned();
    if !in_place {
        // `LocalFileSystem` does not list a name that ends in `#` and digits.
        draft.push(format!("#{}", uuid::Uuid::new_v4().as_u64_pair().1));
    }
    let mut file = File::create_new(&draft)?;
    let mut outcome = payload.iter().try_for_each(|part| file.write_all(part)).and_then(|()| file.sync_all());
    if !in_place {
        outcome = outcome.and_then(|()| match options.mode {
            PutMode::Overwrite => fs::rename(&draft, path),
            PutMode::Create => fs::hard_link(&draft, path),
            PutMode::Update(_) => Err(io::ErrorKind::Unsupported.into()),
        });
    }
    if !in_place || outcome.is_err() {
        let _ = fs::remove_file(&draft);
    }
    outcome.and_then(|()| File::open(folder)?.sync_all())
}

fn make_folder(folder: &FilePath) -> io::Result<()> {
    let Some(parent) = folder.parent().filter(|_| !folder.is_dir()) else { return Ok(()) };
    make_folder(parent)?;
    match fs::create_dir(folder) {
        Err(_) if folder.exists() && !folder.is_dir() => Err(io::ErrorKind::NotADirectory.into()),
        Err(error) if error.kind() != io::ErrorKind::AlreadyExists => Err(error),
        _ => File::open(parent)?.sync_all(),
    }
}

/// Gathers the parts, to write them as one durable put. Only a table's log checkpoints come this way.
#[derive(Debug)]
struct Upload {
    location: Path,
    parts: Vec<Bytes>,
}

#[async_trait]
impl MultipartUpload for Upload {
    fn put_part(&mut self, data: PutPayload) -> UploadPart {
        self.parts.extend(data);
        Box::pin(async { Ok(()) })
    }

    async fn complete(&mut self) -> Result<PutResult> {
        Disk::default().put_opts(&self.location, self.parts.drain(..).collect(), PutOptions::default()).await
    }

    async fn abort(&mut self) -> Result<()> {
        Ok(())
    }
}

impl fmt::Display for Disk {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("disk")
    }
}

#[async_trait]
impl ObjectStore for Disk {
    async fn put_opts(&self, location: &Path, payload: PutPayload, options: PutOptions) -> Result<PutResult> {
        let path = self.0.path_to_filesystem(location)?;
        match tokio::task::spawn_blocking(move || write(&path, &payload, &options)).await? {
            Ok(()) => Ok(PutResult { e_tag: None, version: None }),
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
                Err(Error::AlreadyExists { path: location.to_string(), source: error.into() })
            }
            Err(error) => Err(Error::Generic { store: "disk", source: error.into() }),
        }
    }

    async fn put_multipart_opts(&self, location: &Path, _: PutMultipartOptions) -> Result<Box<dyn MultipartUpload>> {
        Ok(Box::new(Upload { location: location.clone(), parts: Vec::new() }))
    }

    async fn get_opts(&self, location: &Path, options: GetOptions) -> Result<GetResult> {
        self.0.get_opts(location, options).await
    }

    async fn get_ranges(&self, location: &Path, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        self.0.get_ranges(location, ranges).await
    }

    fn delete_stream(&self, locations: BoxStream<'static, Result<Path>>) -> BoxStream<'static, Result<Path>> {
        self.0.delete_stream(locations)
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        self.0.list(prefix)
    }

    fn list_with_offset(&self, prefix: Option<&Path>, offset: &Path) -> BoxStream<'static, Result<ObjectMeta>> {
        self.0.list_with_offset(prefix, offset)
    }

    async fn list_with_delimiter(&self, prefix: Option<&Path>) -> Result<ListResult> {
        self.0.list_with_delimiter(prefix).await
    }

    async fn rename_opts(&self, from: &Path, to: &Path, _: RenameOptions) -> Result<()> {
        let (old, new) = (self.0.path_to_filesystem(from)?, self.0.path_to_filesystem(to)?);
        let rename = move || {
            // An earlier attempt may have moved it, and not lived to sync that.
            let moved = fs::rename(old, &new);
            File::open(new.parent().ok_or(io::ErrorKind::InvalidInput)?)?.sync_all().and(moved)
        };
        tokio::task::spawn_blocking(rename).await?.map_err(|error| match error.kind() {
            io::ErrorKind::NotFound => Error::NotFound { path: from.to_string(), source: error.into() },
            _ => Error::Generic { store: "disk", source: error.into() },
        })
    }

    async fn copy_opts(&self, _: &Path, _: &Path, _: CopyOptions) -> Result<()> {
        Err(Error::NotImplemented { operation: "a durable copy".into(), implementer: self.to_string() })
    }
}
