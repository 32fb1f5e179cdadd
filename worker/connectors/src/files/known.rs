//! What the unit knows of each path, and so whether a listed file is to be read.

use std::collections::HashMap;

use weir_crds::{Failure, node::OnChange};
use weir_ledger::{Passed, Source};

use super::{FileStore, Listed, reading::starts_with};

#[derive(Default)]
pub struct Known {
    /// The files that have been read, and those that a repair has passed over, by path.
    read: HashMap<String, Source>,
    passed: HashMap<String, Passed>,
    /// Their paths, by relative path.
    relatives: HashMap<String, String>,
}

impl Known {
    pub fn new(read: Vec<Source>, passed: Vec<Passed>) -> Self {
        let mut known = Self::default();
        for passed in passed {
            known.relatives.extend(passed.relative.clone().map(|relative| (relative, passed.path.clone())));
            known.passed.insert(passed.path.clone(), passed);
        }
        read.into_iter().for_each(|source| known.remember(source));
        known
    }

    pub fn remember(&mut self, source: Source) {
        self.relatives.extend(source.relative.clone().map(|relative| (relative, source.path.clone())));
        self.read.insert(source.path.clone(), source);
    }

    pub fn is_empty(&self) -> bool {
        self.read.is_empty() && self.passed.is_empty()
    }

    pub fn has(&self, path: &str) -> bool {
        self.read.contains_key(path) || self.passed.contains_key(path)
    }

    /// What is known under the file's path, or else under the path that it had before its folder moved.
    fn find<'a, T>(&self, among: &'a HashMap<String, T>, file: &Listed) -> Option<&'a T> {
        among.get(&file.path).or_else(|| among.get(self.relatives.get(file.relative.as_ref()?)?))
    }

    /// The label of the rows that an earlier version of the file gave.
    pub async fn label_of(&self, file: &Listed) -> Option<String> {
        let earlier = self.find(&self.read, file)?;
        if is_same_or_moved(&earlier.path, file).await { earlier.label.clone() } else { None }
    }

    pub async fn is_new(&mut self, file: &Listed, store: &dyn FileStore, on_change: OnChange) -> Result<bool, Failure> {
        if let Some(Passed { path, stamp, .. }) = self.find(&self.passed, file)
            && stamp.as_ref().is_none_or(|stamp| *stamp == file.stamp())
            && is_same_or_moved(path, file).await
        {
            return Ok(false);
        }
        let Some(earlier) = self.find(&self.read, file) else { return Ok(true) };
        // Where another folder has a file of this name, it is the same file only if it has moved or grown from that one.
        let is_own = is_same_or_moved(&earlier.path, file).await;
        let is_same_file = is_own || starts_with(store, file, earlier).await?;
        let is_untouched = earlier.path == file.path && earlier.version == file.version;
        // A file that was empty has given no rows, so it may still be filled.
        if is_same_file && earlier.size > 0 && (is_untouched || on_change == OnChange::Ignore) {
            return Ok(false);
        }
        if earlier.size == file.size && starts_with(store, file, earlier).await? {
            self.remember(Source { path: file.path.clone(), version: file.version.clone(), ..earlier.clone() });
            return Ok(false);
        }
        let remedy = match on_change {
            _ if !is_same_file || earlier.size == 0 => return Ok(true),
            OnChange::Replace if is_own && earlier.label.is_some() => return Ok(true),
            OnChange::Replace => {
                "its rows came before `onChange: replace`, and cannot be found; restore it, or `skip` the change"
            }
            _ => "restore it or remove it, `skip` the change, or set `onChange: ignore`. New rows belong in a new file",
        };
        Err(Failure::Fault(format!("{} has changed since it was read; {remedy}", file.path)))
    }
}

async fn is_same_or_moved(earlier: &str, file: &Listed) -> bool {
    earlier == file.path || !tokio::fs::try_exists(earlier).await.unwrap_or(true)
}
