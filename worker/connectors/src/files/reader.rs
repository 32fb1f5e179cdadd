//! Which file comes next. A path is read once; the set of paths is remembered, never a highest name or time.

use std::{
    collections::{BTreeMap, HashSet},
    ops::Bound,
    sync::Arc,
    time::Instant,
};

use async_trait::async_trait;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use weir_crds::{
    Failure,
    node::{FileOptions, OnChange},
};
use weir_engine::node::{Backlog, Cut, Holdings, Label, Read, Reader, Share};
use weir_formats::Unpacker;
use weir_ledger::{Resume, Source};

use super::{
    FileStore, Listed, Pattern,
    ahead::Ahead,
    disk::SETTLE,
    known::Known,
    reading::{Position, Reading, starts_with},
};

pub struct FileReader {
    store: Box<dyn FileStore>,
    patterns: Vec<Pattern>,
    options: FileOptions,
    decoder: Arc<dyn Unpacker>,
    known: Known,
    share: Share,
    /// The files that are being read, the last one first. After a change of workers there can be several.
    open: Vec<Reading>,
    /// The label that the writers have.
    label: Option<String>,
    /// A half-read file has been opened afresh, to replace its rows: what the writers must hear, and its logged position.
    restart: Option<(Read, Value)>,
    /// The files to read next, in name order, and their total size.
    waiting: BTreeMap<String, Listed>,
    waiting_bytes: u64,
    /// The first of them.
    ahead: Ahead,
    /// Files that were waiting when a cut left them to the next term.
    later: BTreeMap<String, Listed>,
    /// `waiting` is the rest of a term that has been rolled.
    is_draining: bool,
    /// When to list again; `None` if the unit ends when `waiting` is read.
    next_listing: Option<Instant>,
}

impl FileReader {
    pub fn new(
        store: Box<dyn FileStore>,
        patterns: Vec<Pattern>,
        options: FileOptions,
        decoder: Arc<dyn Unpacker>,
    ) -> Self {
        let (known, label, restart, open, waiting, waiting_bytes, later, is_draining) = Default::default();
        let next_listing = Some(Instant::now());
        Self {
            store,
            patterns,
            options,
            decoder,
            known,
            label,
            restart,
            share: Share { index: 0, count: 1 },
            open,
            waiting,
            waiting_bytes,
            ahead: Ahead::default(),
            later,
            is_draining,
            next_listing,
        }
    }

    /// Replaces `waiting` with the unread files that match now. Gives the paths, relative ones too, of those that other workers have.
    async fn list(&mut self) -> Result<HashSet<String>, Failure> {
        let mut others = HashSet::new();
        self.waiting.clear();
        for pattern in self.patterns.clone() {
            let files = self.store.list(&pattern).await?;
            // Once a unit has read something, its input may be cleared away.
            if files.is_empty() && !self.options.watch && self.known.is_empty() {
                return Err(Failure::Fault(format!("no file matches `{}`", pattern.text)));
            }
            for file in files {
                if !self.is_own(&file.path) {
                    others.extend(file.relative.into_iter().chain([file.path]));
                } else if !self.is_open(&file.path)
                    && self.known.is_new(&file, &*self.store, self.options.on_change).await?
                {
                    self.waiting.insert(file.path.clone(), file);
                }
            }
        }
        self.keep_waiting(|_| true);
        Ok(others)
    }

    /// Files are dealt by path, so that workers need not agree on what there is.
    fn is_own(&self, path: &str) -> bool {
        let digest = Sha256::digest(path);
        self.share.has(u32::from_le_bytes([digest[0], digest[1], digest[2], digest[3]]))
    }

    fn decoding(&self) -> (Arc<dyn Unpacker>, usize) {
        (self.decoder.clone(), self.options.chunk_size.0 as usize)
    }

    /// The first of the waiting files.
    async fn open_next(&mut self) -> Result<Option<(Listed, Reading)>, Failure> {
        let after = self.ahead.last_path().map_or(Bound::Unbounded, |path| Bound::Excluded(path.to_owned()));
        self.ahead.fill(self.waiting.range((after, Bound::Unbounded)).map(|(_, file)| file), &*self.store)?;
        let decoding = self.decoding();
        let reading = self.ahead.take(|stored, file| Reading::open(stored, file, decoding.clone(), None)).await?;
        Ok(reading.and_then(|reading| Some((self.take(reading.path())?, reading))))
    }

    fn is_open(&self, path: &str) -> bool {
        self.open.iter().any(|open| open.path() == path)
    }

    fn keep_waiting(&mut self, keep: impl Fn(&Listed) -> bool) {
        self.ahead = Ahead::default();
        self.waiting.retain(|_, file| keep(file));
        self.waiting_bytes = self.waiting.values().map(|file| file.size).sum();
    }

    /// Gives what the writers must know before the file's rows.
    async fn begin(&mut self, file: &Listed, reading: Reading) -> Read {
        let is_replaceable = self.options.on_change == OnChange::Replace;
        let earlier = if is_replaceable { self.known.label_of(file).await } else { None };
        let name = earlier.clone().or_else(|| is_replaceable.then(|| uuid::Uuid::new_v4().simple().to_string()));
        self.open.push(reading.labelled(name.clone()));
        let is_news = std::mem::replace(&mut self.label, name.clone()) != name || earlier.is_some();
        if is_news { Read::Labelled(Label { name, replaces: earlier.is_some() }) } else { Read::Busy }
    }

    fn take(&mut self, path: &str) -> Option<Listed> {
        self.waiting.remove(path).inspect(|file| self.waiting_bytes -= file.size)
    }

    /// Carries on in a file that a checkpoint caught half read. It may have been mended past that point.
    async fn reopen(&mut self, position: Position) -> Result<(), Failure> {
        let Source { path, relative, size, .. } = &position.read;
        let is_it = |file: &&Listed| file.path == *path || (relative.is_some() && file.relative == *relative);
        let found = self.waiting.values().find(is_it).map(|file| file.path.clone());
        let fault = match found.and_then(|path| self.take(&path)) {
            Some(file) if starts_with(&*self.store, &file, &position.read).await? => {
                let reading = Reading::open(self.store.open(&file)?, file, self.decoding(), Some(position)).await?;
                self.open.push(reading);
                return Ok(());
            }
            Some(file) if self.options.on_change == OnChange::Replace && position.read.label.is_some() => {
                self.known.remember(position.read.clone());
                let reading = Reading::open(self.store.open(&file)?, file.clone(), self.decoding(), None).await?;
                self.restart = Some((self.begin(&file, reading).await, json!(position)));
                return Ok(());
            }
            Some(_) => "has changed within them",
            None => "is gone, or no longer matches `paths`",
        };
        Err(Failure::Fault(format!(
            "the first {size} bytes of {path} are in a checkpoint, and the file {fault}; restore it, or `skip` it. To get past a bad \
             record that cannot be mended without that, as in Parquet or gzip, set `onBadRecord: reject`"
        )))
    }

    async fn poll(&mut self) -> Result<(), Failure> {
        self.list().await?;
        let mut wait = self.options.poll_interval.0;
        if self.options.watch && self.waiting.values().any(|file| file.is_fresh) {
            self.keep_waiting(|file| !file.is_fresh);
            wait = wait.min(SETTLE);
        }
        self.next_listing = self.options.watch.then(|| Instant::now() + wait);
        Ok(())
    }
}

#[async_trait]
impl Reader for FileReader {
    async fn resume(
        &mut self,
        Resume { position, sources, passed, cut, .. }: Resume,
        share: Share,
    ) -> Result<Vec<Value>, Failure> {
        (self.share, self.known) = (share, Known::new(sources, passed));
        let positions: Vec<Position> =
            serde_json::from_value(position.into()).map_err(|_| Resume::of_another_kind())?;
        let others = if positions.is_empty() && cut.is_none() { HashSet::new() } else { self.list().await? };
        for position in positions {
            let Source { path, relative, .. } = &position.read;
            if self.waiting.contains_key(path) || !relative.iter().chain([path]).any(|name| others.contains(name)) {
                self.reopen(position).await?;
            }
        }
        let cut_paths: HashSet<_> = cut.iter().flatten().filter_map(Value::as_str).collect();
        let is_known = |path: &str| {
            self.known.has(path) || self.waiting.contains_key(path) || self.is_open(path) || others.contains(path)
        };
        if let Some(gone) = cut_paths.iter().filter(|path| !is_known(path)).min() {
            return Err(Failure::Fault(format!(
                "{gone} belongs to the rolled term, and is gone; restore it, or `skip` it"
            )));
        }
        self.keep_waiting(|file| cut_paths.contains(file.path.as_str()));
        self.is_draining = cut.is_some();
        let logged = self.restart.as_ref().map(|(_, position)| vec![position.clone()]);
        Ok(logged.unwrap_or_else(|| self.open.iter().map(Reading::position).collect()))
    }

    async fn next(&mut self) -> Result<Read, Failure> {
        if let Some((label, _)) = self.restart.take() {
            return Ok(label);
        }
        loop {
            if let Some((current, others)) = self.open.split_last_mut() {
                if current.label() != self.label.as_ref() {
                    self.label = current.label().cloned();
                    return Ok(Read::Labelled(Label { name: self.label.clone(), replaces: false }));
                }
                let position = others.iter().map(Reading::position).collect();
                let read = current.next(position).await?;
                if let Read::SourceEnd(end) = &read {
                    self.known.remember(end.source.clone());
                    self.open.pop();
                }
                return Ok(read);
            }
            if let Some((file, reading)) = self.open_next().await? {
                match self.begin(&file, reading).await {
                    Read::Busy => continue,
                    label => return Ok(label),
                }
            }
            if std::mem::take(&mut self.is_draining) {
                self.waiting = std::mem::take(&mut self.later);
                return Ok(Read::Drained);
            }
            match self.next_listing.map(|due| due.checked_duration_since(Instant::now())) {
                None => return Ok(Read::Ended),
                Some(Some(wait)) => return Ok(Read::Idle(wait)),
                Some(None) => self.poll().await?,
            }
        }
    }

    /// Takes fresh files too: whoever rolls has said that the batch is complete.
    async fn cut(&mut self, cut: Cut) -> Result<Vec<Value>, Failure> {
        match cut {
            Cut::Complete => drop(self.list().await?),
            Cut::Soonest => (self.later, self.ahead) = (std::mem::take(&mut self.waiting), Ahead::default()),
        }
        self.is_draining = true;
        let current = self.open.iter().map(Reading::path);
        Ok(current.chain(self.waiting.keys().map(String::as_str)).map(Value::from).collect())
    }

    async fn holdings(&mut self) -> Result<Holdings, Failure> {
        let mut files = BTreeMap::new();
        for pattern in &self.patterns {
            files.extend(self.store.list(pattern).await?.into_iter().map(|file| (file.path.clone(), file.found())));
        }
        Ok(Holdings::Files(files.into_values().collect()))
    }

    fn backlog(&self) -> Backlog {
        let bytes = self.waiting_bytes + self.open.iter().map(Reading::remaining).sum::<u64>();
        Backlog { bytes, lag: None, shares: (self.waiting.len() + self.open.len()) as u64 }
    }
}
