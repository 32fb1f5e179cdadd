//! Finished terms and the keys of requests: an immutable object for each, kept for good.

use std::sync::Arc;

use sha2::{Digest, Sha256};
use weir_crds::{Failure, Repair, Roll, RollAnswer, Term};

use crate::store::{self, Store};

#[derive(Clone)]
pub struct History(pub Arc<dyn Store>);

fn term_name(id: u64) -> String {
    format!("terms/{id:020}.json")
}

fn key_name(key: &str) -> String {
    format!("keys/{:x}.json", Sha256::digest(key))
}

fn trigger_name(key: &str) -> String {
    format!("triggers/{:x}.json", Sha256::digest(key))
}

fn repair_name(key: &str) -> String {
    format!("repairs/{:x}.json", Sha256::digest(key))
}

impl History {
    pub async fn term(&self, id: u64) -> Result<Option<Term>, Failure> {
        store::read(&*self.0, &term_name(id)).await
    }

    pub(crate) async fn record(&self, term: &Term) -> Result<(), Failure> {
        store::ensure(&*self.0, &term_name(term.id), term).await?;
        match &term.key {
            Some(key) => store::ensure(&*self.0, &key_name(key), &term.id).await,
            None => Ok(()),
        }
    }

    /// The term of the trigger that had this key.
    pub async fn triggered(&self, key: &str) -> Result<Option<u64>, Failure> {
        store::read(&*self.0, &trigger_name(key)).await
    }

    pub(crate) async fn record_trigger(&self, trigger: &Option<(String, u64)>) -> Result<(), Failure> {
        let Some((key, term)) = trigger else { return Ok(()) };
        store::ensure(&*self.0, &trigger_name(key), term).await
    }

    pub(crate) async fn repaired(&self, key: &str) -> Result<Option<u64>, Failure> {
        store::read(&*self.0, &repair_name(key)).await
    }

    pub(crate) async fn record_repair(&self, repair: &Repair, term: u64) -> Result<(), Failure> {
        let Some(key) = &repair.key else { return Ok(()) };
        store::ensure(&*self.0, &repair_name(key), &term).await
    }

    /// Answers a roll that must not end the open term: a repeat, or one from a term yet to come.
    /// `terms` are the unit's latest, newest first.
    pub async fn answer(&self, roll: &Roll, terms: &[Term]) -> Result<Option<RollAnswer>, Failure> {
        let current = terms.first().map_or(0, |term| term.id);
        if let Some(key) = &roll.key {
            let rolled = match terms.iter().find(|term| term.key == roll.key) {
                Some(term) => Some(term.id),
                None => store::read(&*self.0, &key_name(key)).await?,
            };
            if let Some(term) = rolled {
                return Ok(Some(RollAnswer::already_rolled(roll, term)));
            }
        }
        Ok(match roll.from_term_id {
            Some(from) if from > current => Some(RollAnswer::too_high(roll, from, current)),
            Some(from) if from < current => {
                if let Some(key) = &roll.key {
                    store::ensure(&*self.0, &key_name(key), &from).await?;
                }
                Some(RollAnswer::already_rolled(roll, from))
            }
            _ => None,
        })
    }
}
