use std::{
    fs::{File, Metadata},
    io::{self, Read, Seek, SeekFrom},
    ops::Range,
    os::unix::fs::{FileExt, MetadataExt},
    path::{Component, Path, PathBuf},
    time::Duration,
};

use async_trait::async_trait;
use bytes::Bytes;
use tokio::task::spawn_blocking;
use walkdir::WalkDir;
use weir_crds::Failure;
use weir_storage::io_failure;

use super::{FileStore, Listed, OpenFile, Pattern, changed_meanwhile};

/// A file that has been left alone for this long is taken to be complete.
pub(super) const SETTLE: Duration = Duration::from_secs(1);
/// One that stops in the middle of a line is more likely to be still on its way.
const SETTLE_MID_LINE: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub struct Disk {
    /// The absolute folder that relative paths start from.
    pub base: PathBuf,
    /// Its files are text, so one that stops in the middle of a line may have more to come.
    pub has_lines: bool,
}

fn version(metadata: &Metadata) -> String {
    // The change time cannot be set back, as the modification time can.
    format!(
        "{}-{}.{}-{}.{}",
        metadata.len(),
        metadata.mtime(),
        metadata.mtime_nsec(),
        metadata.ctime(),
        metadata.ctime_nsec()
    )
}

/// One spelling for each path, so that a file is not read twice under two names.
fn tidy(path: &Path) -> PathBuf {
    path.components().fold(PathBuf::new(), |mut tidy, part| {
        match part {
            Component::CurDir => {}
            Component::ParentDir if tidy.file_name().is_some() => drop(tidy.pop()),
            _ => tidy.push(part),
        }
        tidy
    })
}

fn walk(disk @ Disk { base, has_lines }: &Disk, pattern: &Pattern) -> Result<Vec<Listed>, Failure> {
    let named = base.join(&pattern.text);
    if pattern.is_literal() && named.is_dir() {
        return walk(disk, &Pattern::new(&format!("{}/", pattern.text)).map_err(Failure::Fault)?);
    }
    let folder = base.join(&pattern.folder);
    let walk = match pattern.is_literal() {
        true => WalkDir::new(&named),
        false => WalkDir::new(&folder).min_depth(1).max_depth(pattern.depth().unwrap_or(usize::MAX)),
    };
    let mut files = Vec::new();
    let is_seen = |entry: &walkdir::DirEntry| entry.depth() == 0 || pattern.sees(&entry.file_name().to_string_lossy());
    for entry in walk.follow_links(true).into_iter().filter_entry(is_seen) {
        let found = entry.and_then(|entry| {
            let name = entry.path().strip_prefix(&folder).unwrap_or(entry.path()).to_owned();
            let is_match = entry.file_type().is_file() && pattern.matches(&name.to_string_lossy());
            is_match.then(|| entry.metadata().map(|metadata| (name, metadata))).transpose()
        });
        let (name, metadata) = match found {
            Ok(Some(found)) => found,
            Err(ref error)
                if let Some(cause) = error.io_error().filter(|cause| cause.kind() != io::ErrorKind::NotFound) =>
            {
                let path = error.path().unwrap_or(&folder);
                // A file system's own folder, which only root may open.
                if path.ends_with("lost+found") {
                    continue;
                }
                return Err(io_failure(cause).during(format_args!("cannot list {}", path.display())));
            }
            _ => continue,
        };
        let as_written = Path::new(&pattern.folder).join(name);
        let path = tidy(&base.join(&as_written)).into_os_string().into_string();
        files.push(Listed {
            path: path.map_err(|path| Failure::Fault(format!("the name of {path:?} is not UTF-8; rename the file")))?,
            relative: as_written.is_relative().then(|| tidy(&as_written).to_string_lossy().into_owned()),
            version: version(&metadata),
            size: metadata.len(),
            modified: metadata.modified().map(Into::into).unwrap_or_default(),
            is_fresh: is_fresh(&base.join(&as_written), &metadata, *has_lines),
        });
    }
    // A link such as latest.csv is only another name for a file that is read under its own.
    let (links, mut files): (Vec<_>, Vec<_>) =
        files.into_iter().partition(|file: &Listed| Path::new(&file.path).is_symlink());
    let real = |file: &Listed| std::fs::canonicalize(&file.path).ok();
    let listed: std::collections::HashSet<_> =
        if links.is_empty() { Default::default() } else { files.iter().map(real).collect() };
    files.extend(links.into_iter().filter(|link| !listed.contains(&real(link))));
    Ok(files)
}

fn is_fresh(path: &Path, metadata: &Metadata, has_lines: bool) -> bool {
    let ends_a_line = || {
        let mut last = [b'\n'];
        File::open(path).and_then(|file| file.read_at(&mut last, metadata.len().saturating_sub(1))).is_err()
            || b"\r\n".contains(&last[0])
    };
    let age = metadata.modified().ok().and_then(|time| time.elapsed().ok());
    age.is_some_and(|age| age < SETTLE || (age < SETTLE_MID_LINE && has_lines && !ends_a_line()))
}

#[async_trait]
impl FileStore for Disk {
    async fn list(&self, pattern: &Pattern) -> Result<Vec<Listed>, Failure> {
        let (disk, pattern) = (self.clone(), pattern.clone());
        spawn_blocking(move || walk(&disk, &pattern)).await.map_err(Failure::fault)?
    }

    fn open(&self, listed: &Listed) -> Result<Box<dyn OpenFile>, Failure> {
        Ok(Box::new(DiskFile { file: None, listed: listed.clone() }))
    }
}

/// A file that has no path, under a name for messages.
pub fn temporary(file: File, name: &str) -> io::Result<(Box<dyn OpenFile>, Listed)> {
    let metadata = file.metadata()?;
    let listed = Listed { version: version(&metadata), ..Listed::whole(name, metadata.len()) };
    Ok((Box::new(DiskFile { file: Some(file), listed: listed.clone() }), listed))
}

struct DiskFile {
    file: Option<File>,
    listed: Listed,
}

impl OpenFile for DiskFile {
    fn read(&mut self, range: Range<u64>) -> Result<Bytes, Failure> {
        let (Listed { path, version: listed, .. }, length) = (&self.listed, range.end - range.start);
        let file = match self.file.take().map_or_else(|| File::open(path), Ok) {
            Ok(file) => self.file.insert(file),
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Err(changed_meanwhile(path)),
            Err(error) => return Err(io_failure(&error).during(format_args!("cannot open {path}"))),
        };
        let mut read = || -> io::Result<_> {
            let mut bytes = Vec::with_capacity(length as usize);
            file.seek(SeekFrom::Start(range.start))?;
            file.take(length).read_to_end(&mut bytes)?;
            Ok((bytes.len() as u64 == length && version(&file.metadata()?) == *listed).then_some(bytes))
        };
        let bytes = read().map_err(|error| io_failure(&error).during(format_args!("cannot read {path}")))?;
        bytes.map(Bytes::from).ok_or_else(|| changed_meanwhile(path))
    }
}
