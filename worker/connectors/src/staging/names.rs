//! Names staged files so that those which no checkpoint holds can be told by name alone.
//!
//! A name is a claim's number and a count. Each checkpoint seals its claim at the count so far. Once a claim has been
//! replaced, its files from its seal on are abandoned, even those that its worker has yet to write.

use std::sync::atomic::{AtomicU64, Ordering};

/// How many claims' seals are remembered, and so how late a replaced worker's files can still be collected.
const REMEMBERED: usize = 8;

#[derive(Default)]
pub struct Names {
    claim: u64,
    count: AtomicU64,
    /// The seals of earlier claims, oldest first.
    earlier: Vec<(u64, u64)>,
}

fn stem((claim, count): (u64, u64)) -> String {
    format!("{claim:012}-{count:012}")
}

fn parse(name: &str) -> Option<(u64, u64)> {
    let (claim, count) = name.split('.').next()?.split_once('-')?;
    claim.parse().ok().zip(count.parse().ok())
}

impl Names {
    pub fn new(claim: u64, sealed: &str) -> Self {
        Self { claim, count: AtomicU64::new(0), earlier: sealed.split(' ').filter_map(parse).collect() }
    }

    pub fn next(&self) -> String {
        stem((self.claim, self.count.fetch_add(1, Ordering::Relaxed)))
    }

    /// The seals for a checkpoint that holds every file named so far.
    pub fn sealed(&self) -> String {
        let kept = self.earlier[self.earlier.len().saturating_sub(REMEMBERED - 1)..].iter().copied();
        kept.chain([(self.claim, self.count.load(Ordering::Relaxed))]).map(stem).collect::<Vec<_>>().join(" ")
    }

    /// No name that sorts before this is known to be abandoned.
    pub fn horizon(&self) -> String {
        self.earlier.first().filter(|_| self.earlier.len() >= REMEMBERED).copied().map(stem).unwrap_or_default()
    }

    /// A worker that claimed after this one may be writing already, so later claims are left alone.
    pub fn is_abandoned(&self, name: &str) -> bool {
        let seal_of = |claim| self.earlier.iter().find(|seal| seal.0 == claim).map_or(0, |seal| seal.1);
        *name > *self.horizon()
            && parse(name).is_some_and(|(claim, count)| claim < self.claim && count >= seal_of(claim))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_no_checkpoint_holds_is_abandoned_however_many_claims_follow() {
        let (mut sealed, mut held, mut lost) = (String::new(), Vec::<String>::new(), Vec::<String>::new());
        for claim in 0..40 {
            let names = Names::new(claim, &sealed);
            assert!(held.iter().all(|name| !names.is_abandoned(name)));
            assert!(lost.iter().rev().take(REMEMBERED).all(|name| names.is_abandoned(name)));
            assert!(!names.is_abandoned(&Names::new(claim + 1, "").next()));
            if claim % 3 != 0 {
                held.push(names.next() + ".csv");
                sealed = names.sealed();
            }
            lost.push(names.next() + ".csv");
        }
    }
}
