//! The next files are opened while one is being read, so that many small ones do not each wait for the store in turn.

use std::collections::VecDeque;

use tokio_util::task::AbortOnDropHandle;
use weir_crds::Failure;

use super::{Listed, Reading, bucket::FETCHED_AHEAD};

/// About how much the files that are open may hold, and so with the least weight how many there may be.
const MOST_BYTES: u64 = 2 * FETCHED_AHEAD;
const LEAST_WEIGHT: u64 = MOST_BYTES / 64;

type Opening = AbortOnDropHandle<Result<Reading, Failure>>;

/// Each file's path and weight, in the order of their turns. A failure waits for the file's turn too.
#[derive(Default)]
pub struct Ahead(VecDeque<(String, u64, Opening)>);

/// What is fetched of the file, and what its start may inflate to.
fn weight(file: &Listed) -> u64 {
    (file.size + (8 * file.size).min(1 << 20)).clamp(LEAST_WEIGHT, FETCHED_AHEAD)
}

impl Ahead {
    /// The path of the last file that has been started.
    pub fn last(&self) -> Option<&str> {
        self.0.back().map(|(path, ..)| path.as_str())
    }

    /// Starts to open as many of the files as there is room for.
    pub fn fill<'a, F>(&mut self, files: impl Iterator<Item = &'a Listed>, open: impl Fn(&Listed) -> F)
    where
        F: Future<Output = Result<Reading, Failure>> + Send + 'static,
    {
        let mut bytes: u64 = self.0.iter().map(|(_, weight, _)| weight).sum();
        for file in files {
            bytes += weight(file);
            if bytes > MOST_BYTES {
                break;
            }
            self.0.push_back((file.path.clone(), weight(file), AbortOnDropHandle::new(tokio::spawn(open(file)))));
        }
    }

    pub async fn take(&mut self) -> Option<Result<Reading, Failure>> {
        let (.., opening) = self.0.pop_front()?;
        Some(opening.await.unwrap_or_else(|error| Err(Failure::fault(error))))
    }
}
