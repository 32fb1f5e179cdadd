//! An item is one object, whose name says all about it. A large one's earlier parts are stored first, so the item
//! appears whole or not at all.

use std::sync::atomic::{AtomicI64, Ordering};

use sha2::{Digest, Sha256};
use weir_crds::Failure;
use weir_storage::Place;

use super::KEYS;
use crate::files::Parts;

pub const ITEMS: &str = "items";
pub const PARTS: &str = "parts";

/// What is in an item.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    Upload,
    Arrow,
    Kdb,
    Mqtt,
}

impl Form {
    fn extension(self) -> String {
        format!("{self:?}").to_lowercase()
    }
}

#[derive(Clone, Debug)]
pub struct Item {
    micros: i64,
    pub id: String,
    pub parts: usize,
    /// A digest of the sender's key.
    pub key: Option<String>,
    pub form: Form,
}

impl Item {
    pub fn new(form: Form, key: Option<&str>) -> Self {
        let key = key.map(|key| format!("{:.32x}", Sha256::digest(key)));
        Self { micros: 0, id: format!("{:012x}", uuid::Uuid::new_v4().as_u128() >> 80), parts: 0, key, form }
    }

    /// Items are read in the order of this time, which within a process only rises.
    pub fn stamp(&mut self) {
        static LATEST: AtomicI64 = AtomicI64::new(0);
        LATEST.fetch_max(chrono::Utc::now().timestamp_micros(), Ordering::Relaxed);
        self.micros = LATEST.fetch_add(1, Ordering::Relaxed);
    }

    pub fn time(&self) -> chrono::DateTime<chrono::Utc> {
        chrono::DateTime::from_timestamp_micros(self.micros).unwrap_or_default()
    }

    pub fn name(&self) -> String {
        let Self { micros, id, parts, key, form } = self;
        format!(
            "{micros}-{id}-{parts}{}.{}",
            key.as_ref().map(|key| format!("-{key}")).unwrap_or_default(),
            form.extension()
        )
    }

    pub fn named(name: &str) -> Option<Self> {
        let (stem, extension) = name.split_once('.')?;
        let form =
            [Form::Upload, Form::Arrow, Form::Kdb, Form::Mqtt].into_iter().find(|it| it.extension() == extension)?;
        let mut parts = stem.split('-');
        let (micros, id, count) = (parts.next()?.parse().ok()?, parts.next()?.into(), parts.next()?.parse().ok()?);
        Some(Self { micros, id, parts: count, key: parts.next().map(Into::into), form })
    }

    /// Weir has put it together out of several messages, so no sender could be told to make it smaller.
    pub fn is_gathered(&self) -> bool {
        self.form != Form::Upload && self.key.is_none()
    }

    pub fn path(&self) -> String {
        format!("{ITEMS}/{}", self.name())
    }

    pub fn part(&self, number: usize) -> String {
        format!("{ITEMS}/{PARTS}/{}-{number}", self.id)
    }

    pub fn part_paths(&self) -> Vec<String> {
        (0..self.parts).map(|number| self.part(number)).collect()
    }

    /// `None` if it has been deleted.
    pub async fn open(&self, place: &Place) -> Result<Option<Parts>, Failure> {
        Ok(place.get(&self.path()).await?.map(|last| Parts::new(place.clone(), self.part_paths(), last)))
    }

    /// Of the stored items that share a key, one alone is ever told yes. Its sender and the reader both ask, so that
    /// a crash before the sender has asked changes nothing.
    pub async fn is_first(&self, place: &Place) -> Result<bool, Failure> {
        let Some(key) = &self.key else { return Ok(true) };
        Ok(place.first_to_write(&format!("{KEYS}/{key}"), &self.id).await? == self.id)
    }

    pub async fn is_repeat(&self, place: &Place) -> Result<bool, Failure> {
        let Some(key) = &self.key else { return Ok(false) };
        Ok(place.get(&format!("{KEYS}/{key}")).await?.is_some())
    }
}
