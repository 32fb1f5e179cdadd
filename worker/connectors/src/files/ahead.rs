//! The next files are fetched while one is being read, so that many small ones do not each wait for the store in turn.

use std::collections::VecDeque;

use tokio_util::task::AbortOnDropHandle;
use weir_crds::Failure;

use super::{FileStore, Listed, OpenFile, Reading, bucket::FETCHED_AHEAD};

/// How much of the files may be fetched, and so with the least weight how many they may be.
const MOST_BYTES: u64 = 2 * FETCHED_AHEAD;
const LEAST_WEIGHT: u64 = MOST_BYTES / 64;
/// Only so many are opened too, since what a file's start decodes to can be far more than its size.
const MOST_OPEN: usize = 3;

type Opening = AbortOnDropHandle<Result<Reading, Failure>>;

/// In the order of their turns, those that are being opened first.
#[derive(Default)]
pub struct Ahead {
    opening: VecDeque<(Listed, Opening)>,
    fetching: VecDeque<(Listed, Box<dyn OpenFile>)>,
}

fn weight(file: &Listed) -> u64 {
    file.size.clamp(LEAST_WEIGHT, FETCHED_AHEAD)
}

impl Ahead {
    fn files(&self) -> impl DoubleEndedIterator<Item = &Listed> {
        self.opening.iter().map(|(file, _)| file).chain(self.fetching.iter().map(|(file, _)| file))
    }

    pub fn last_path(&self) -> Option<&str> {
        self.files().next_back().map(|file| file.path.as_str())
    }

    /// Takes on as many of the files as there is room for.
    pub fn fill<'a>(&mut self, files: impl Iterator<Item = &'a Listed>, store: &dyn FileStore) -> Result<(), Failure> {
        let mut bytes: u64 = self.files().map(weight).sum();
        for file in files {
            bytes += weight(file);
            if bytes > MOST_BYTES {
                break;
            }
            let mut stored = store.open(file)?;
            stored.fetch_early();
            self.fetching.push_back((file.clone(), stored));
        }
        Ok(())
    }

    /// A file that cannot be opened fails only in its turn.
    pub async fn take<F>(&mut self, open: impl Fn(Box<dyn OpenFile>, Listed) -> F) -> Result<Option<Reading>, Failure>
    where
        F: Future<Output = Result<Reading, Failure>> + Send + 'static,
    {
        while self.opening.len() < MOST_OPEN
            && let Some((file, stored)) = self.fetching.pop_front()
        {
            self.opening.push_back((file.clone(), AbortOnDropHandle::new(tokio::spawn(open(stored, file)))));
        }
        let Some((_, opening)) = self.opening.pop_front() else { return Ok(None) };
        opening.await.map_err(Failure::fault)?.map(Some)
    }
}
