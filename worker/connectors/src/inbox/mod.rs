//! Where input that is sent to a unit waits, durably, to be read. Items have names of their own and no numbers, so any
//! of a pipeline's pods can add one at any time, whether or not the unit runs.

mod item;
mod reader;
mod receive;

use std::{
    collections::{HashMap, HashSet},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use futures::future::BoxFuture;
pub use item::Form;
pub use reader::InboxReader;
pub use receive::{Body, Delivery, Receipt, Refusal};
use tokio::sync::{Notify, Semaphore, watch};
use weir_crds::Failure;
use weir_formats::Unpacker;
use weir_storage::Place;

use self::item::{ITEMS, Item, PARTS};

/// The folder's name is the version of what is in it.
const VERSION: &str = "v1";
const FINISHED: &str = "finished";
const KEYS: &str = "keys";
const MOST_ARRIVING: usize = 16;
const MAX_ITEMS: usize = 10_000;
/// Parts with no item, and none added for this long, are from a pod that died.
const ORPHANED_AFTER: chrono::TimeDelta = chrono::TimeDelta::hours(1);
const RETRY: Duration = Duration::from_millis(500);

/// Gives the inbox's folder; and the same, through a client that sends no request twice.
pub type Opener = Box<dyn Fn() -> BoxFuture<'static, Result<[Place; 2], Failure>> + Send + Sync>;

pub struct Inbox {
    open: Opener,
    limit: u64,
    decoders: Vec<(Form, Arc<dyn Unpacker>)>,
    state: Mutex<State>,
    arrivals: Arc<Notify>,
    link: watch::Sender<Link>,
    /// Each large body that is arriving holds a part in memory.
    turns: Semaphore,
}

/// How it stands with whatever brings the input in.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Link {
    Connecting,
    Quiet,
    /// Input has been taken from its sender, and is not yet stored.
    Busy,
    Down(Failure),
}

#[derive(Default)]
struct State {
    places: Option<[Place; 2]>,
    /// What is stored, as last listed and counted on from there.
    bytes: u64,
    items: usize,
    listed: Option<Instant>,
    /// What this process has added, for a reader that has yet to hear of it.
    added: Vec<(Item, u64)>,
}

impl Inbox {
    pub fn new(open: Opener, limit: u64, decoders: Vec<(Form, Arc<dyn Unpacker>)>) -> Self {
        Self {
            open,
            limit,
            decoders,
            state: Mutex::default(),
            arrivals: Arc::default(),
            link: watch::Sender::new(Link::Quiet),
            turns: Semaphore::new(MOST_ARRIVING),
        }
    }

    pub fn report(&self, link: Link) {
        let is_trouble = |link: &Link| matches!(link, Link::Down(_));
        let (was_trouble, is_trouble) = (is_trouble(&self.link.borrow()), is_trouble(&link));
        if self.link.send_if_modified(|known| std::mem::replace(known, link) != *known) && (was_trouble || is_trouble) {
            self.arrivals.notify_one();
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn decoder(&self, form: Form) -> Result<Arc<dyn Unpacker>, Failure> {
        let found = self.decoders.iter().find(|(known, _)| *known == form).map(|(_, decoder)| decoder.clone());
        found.ok_or_else(|| Failure::Fault(format!("the inbox has {form:?} input, which this reader does not take")))
    }

    /// Opens it afresh, with the credentials of today.
    async fn reopen(&self) -> Result<[Place; 2], Failure> {
        let [root, once] = (self.open)().await?;
        if let Some(other) = root.folders().await?.iter().find(|folder| *folder != VERSION) {
            return Err(Failure::Fault(format!("{root}/{other} is from a newer Weir")));
        }
        Ok(self.state().places.insert([root.join(VERSION), once.join(VERSION)]).clone())
    }

    async fn places(&self) -> Result<[Place; 2], Failure> {
        let known = self.state().places.clone();
        if let Some(places) = known { Ok(places) } else { self.reopen().await }
    }

    /// Keys and the mark of the end tell of what one log has read. A new log starts without them.
    async fn bind_to(&self, place: &Place, log_id: &str) -> Result<(), Failure> {
        if place.first_to_write("log", log_id).await? != log_id {
            place.join(KEYS).clear().await?;
            place.delete(vec![place.path(FINISHED)]).await?;
            place.put("log", log_id.to_owned().into()).await?;
        }
        Ok(())
    }

    /// Every item, with the size of its last part.
    async fn list(&self, place: &Place) -> Result<Vec<(Item, u64)>, Failure> {
        let objects = place.list(ITEMS, "").await?;
        let (mut items, mut parts) = (Vec::new(), HashMap::<_, Vec<_>>::new());
        for object in &objects {
            match object.location.as_ref().rsplit('/').take(2).collect::<Vec<_>>()[..] {
                [name, PARTS] => parts.entry(name.split('-').next().unwrap_or_default()).or_default().push(object),
                [name, _] => items.extend(Item::named(name).map(|item| (item, object.size))),
                _ => {}
            }
        }
        let (owned, now): (HashSet<_>, _) =
            (items.iter().map(|(item, _)| item.id.as_str()).collect(), chrono::Utc::now());
        parts.retain(|id, parts| {
            !owned.contains(id) && parts.iter().all(|part| now - part.last_modified > ORPHANED_AFTER)
        });
        place.delete(parts.values().flatten().map(|part| part.location.clone()).collect()).await?;
        let state = &mut *self.state();
        (state.bytes, state.items) = (objects.iter().map(|object| object.size).sum(), items.len());
        state.listed = Some(Instant::now());
        Ok(items)
    }

    /// An item goes before its parts, so that it is never there without them.
    async fn delete(&self, place: &Place, items: &[Item]) -> Result<(), Failure> {
        if items.is_empty() {
            return Ok(());
        }
        place.delete(items.iter().map(|item| place.path(&item.path())).collect()).await?;
        place.sync(ITEMS).await?;
        place.delete(items.iter().flat_map(Item::part_paths).map(|part| place.path(&part)).collect()).await
    }
}
