//! Reads an inbox's items in the order of their names, and deletes each once it is in a checkpoint.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, Mutex, PoisonError},
    time::{Duration, Instant},
};

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::{sync::Notify, time::timeout};
use weir_crds::Failure;
use weir_engine::node::{Acknowledge, Backlog, Cut, Holdings, Read, Reader, Share};
use weir_formats::Unpacker;
use weir_ledger::Resume;
use weir_storage::Place;

use super::{FINISHED, Form, Inbox, Item, Link, RETRY};
use crate::{
    files::{Listed, PART_BYTES, Reading},
    net::GREETING,
};

/// How often it looks for what other pods have added.
const LOOK_EVERY: Duration = Duration::from_secs(2);
/// A roll waits for a link to have been quiet this long, but no longer than that.
const QUIET: Duration = Duration::from_millis(50);
const QUIET_WITHIN: Duration = Duration::from_secs(1);

/// The first part of a position. The open item's own follows it.
#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Names {
    /// The items that have been read and may still be there, with spaces between.
    done: String,
    open: Option<String>,
}

pub struct InboxReader {
    inbox: Arc<Inbox>,
    place: Place,
    /// Other pods add items too, and only a listing puts those in order with this one's.
    is_shared: bool,
    /// A stricter decoder for the first item that the unit ever reads.
    first: Option<Arc<dyn Unpacker>>,
    waiting: BTreeMap<String, (Item, u64)>,
    open: Option<(Item, Reading)>,
    done: BTreeSet<String>,
    /// The paths of the items that a repair has passed over.
    passed: BTreeSet<String>,
    sweeper: Arc<Sweeper>,
    /// The items that the rolled term still needs.
    owed: Option<BTreeSet<String>>,
    next_listing: Instant,
    has_finished: bool,
}

struct Sweeper {
    inbox: Arc<Inbox>,
    place: Place,
    /// What it has deleted, and the reader has yet to forget.
    deleted: Mutex<BTreeSet<String>>,
}

impl InboxReader {
    pub async fn open(inbox: Arc<Inbox>, is_shared: bool, first: Option<Arc<dyn Unpacker>>) -> Result<Self, Failure> {
        let [place, _] = inbox.reopen().await?;
        let sweeper = Arc::new(Sweeper { inbox: inbox.clone(), place: place.clone(), deleted: Mutex::default() });
        let (waiting, open, done, passed, owed, has_finished) = Default::default();
        Ok(Self {
            inbox,
            place,
            is_shared,
            first,
            waiting,
            open,
            done,
            passed,
            sweeper,
            owed,
            next_listing: Instant::now(),
            has_finished,
        })
    }

    fn names(&self) -> Value {
        let done = self.done.iter().map(String::as_str).collect::<Vec<_>>().join(" ");
        json!(Names { done, open: self.open.as_ref().map(|(item, _)| item.name()) })
    }

    fn meet(&mut self, items: Vec<(Item, u64)>) {
        let open = self.open.as_ref().map(|(item, _)| item.name());
        let named = items.into_iter().map(|found| (found.0.name(), found));
        self.waiting.extend(named.filter(|(name, _)| !self.done.contains(name) && Some(name) != open.as_ref()));
    }

    async fn list(&mut self) -> Result<(), Failure> {
        self.has_finished = self.inbox.decoder(Form::Upload).is_ok() && self.place.get(FINISHED).await?.is_some();
        let items = self.inbox.list(&self.place).await?;
        self.meet(items);
        self.next_listing = Instant::now() + LOOK_EVERY;
        Ok(())
    }

    async fn look(&mut self) -> Result<(), Failure> {
        let (added, is_listed) = {
            let state = &mut *self.inbox.state();
            (std::mem::take(&mut state.added), state.listed.is_some())
        };
        let must_list = !is_listed || Instant::now() >= self.next_listing || (self.is_shared && !added.is_empty());
        self.meet(added);
        if must_list { self.list().await } else { Ok(()) }
    }

    fn listed(&self, item: &Item, size: u64) -> Listed {
        Listed { modified: item.time(), ..Listed::whole(&format!("{}/{}", self.place, item.path()), size) }
    }

    /// An item that has been deleted or passed over, or whose key another has, gives nothing.
    async fn begin(&mut self, item: Item, from: Option<Value>) -> Result<(), Failure> {
        let Some(file) = item.open(&self.place).await? else { return Ok(()) };
        let listed = self.listed(&item, file.size());
        if self.passed.contains(&listed.path) || !item.is_first(&self.place).await? {
            return self.inbox.delete(&self.place, &[item]).await;
        }
        let from = from.map(serde_json::from_value).transpose().map_err(|_| Resume::of_another_kind())?;
        let decoder = self.first.take().map_or_else(|| self.inbox.decoder(item.form), Ok)?;
        let reading = Reading::open(Box::new(file), listed, (decoder, 1 << 20), from).await?;
        self.open = Some((item, reading));
        Ok(())
    }

    async fn read_on(&mut self, names: Value) -> Result<Option<Read>, Failure> {
        let Some((item, reading)) = &mut self.open else { return Ok(None) };
        let read = reading.next(vec![names]).await?;
        let Read::SourceEnd(mut end) = read else { return Ok(Some(read)) };
        let is_file = item.form == Form::Upload;
        self.done.insert(item.name());
        self.open = None;
        end.position = vec![self.names()];
        // A term lists its uploads. Other items are too many to remember.
        Ok(Some(if is_file { Read::SourceEnd(end) } else { end.unlisted() }))
    }
}

/// The reader's own part of a position comes last.
fn names_in(position: &[Value]) -> Result<Names, Failure> {
    position.last().map_or(Ok(Names::default()), Names::deserialize).map_err(|_| Resume::of_another_kind())
}

#[async_trait]
impl Reader for InboxReader {
    async fn resume(
        &mut self,
        Resume { log_id, position, passed, cut, .. }: Resume,
        _: Share,
    ) -> Result<Vec<Value>, Failure> {
        self.passed = passed.into_iter().map(|passed| passed.path).collect();
        let Names { done, open } = names_in(&position)?;
        self.inbox.bind_to(&self.place, &log_id).await?;
        self.first.take_if(|_| !position.is_empty());
        self.inbox.delete(&self.place, &done.split(' ').filter_map(Item::named).collect::<Vec<_>>()).await?;
        if let Some(item) = open.as_deref().and_then(Item::named) {
            self.begin(item, position.first().cloned()).await?;
        }
        self.owed = cut.map(|names| names.iter().filter_map(|name| Some(name.as_str()?.to_owned())).collect());
        self.list().await?;
        let _ = timeout(GREETING, self.inbox.link.subscribe().wait_for(|link| *link != Link::Connecting)).await;
        let is_caught_up = self.waiting.is_empty() && self.open.is_none() && self.owed.is_none();
        match self.inbox.link.borrow().clone() {
            Link::Down(failure) if is_caught_up => Err(failure),
            _ => Ok(position),
        }
    }

    async fn next(&mut self) -> Result<Read, Failure> {
        // One that is forgotten and then met again cannot be opened, and is passed over.
        for name in std::mem::take(&mut *self.sweeper.deleted.lock().unwrap_or_else(PoisonError::into_inner)) {
            self.done.remove(&name);
        }
        loop {
            if self.open.is_some()
                && let Some(read) = self.read_on(self.names()).await?
            {
                return Ok(read);
            }
            if self.waiting.is_empty() {
                self.look().await?;
            }
            let next = match &mut self.owed {
                Some(owed) => owed.pop_first().map(|name| self.waiting.remove(&name)),
                None => self.waiting.pop_first().map(|(_, found)| Some(found)),
            };
            let link = self.inbox.link.borrow().clone();
            match (next, link) {
                (Some(Some((item, _))), _) => self.begin(item, None).await?,
                (Some(None), _) => {}
                _ if self.owed.take().is_some() => return Ok(Read::Drained),
                _ if self.has_finished => return Ok(Read::Ended),
                // What has been read is worth a checkpoint first.
                (_, Link::Down(failure @ Failure::Fault(_))) if self.done.is_empty() => return Err(failure),
                (_, Link::Down(failure)) => {
                    let _ = timeout(RETRY, self.inbox.arrivals.notified()).await;
                    return Ok(Read::Outage(failure.to_string()));
                }
                _ => return Ok(Read::Idle(self.next_listing.saturating_duration_since(Instant::now()))),
            }
        }
    }

    async fn cut(&mut self, cut: Cut) -> Result<Vec<Value>, Failure> {
        if cut == Cut::Complete {
            let mut link = self.inbox.link.subscribe();
            let quiet = async {
                while *link.borrow_and_update() == Link::Busy || timeout(QUIET, link.changed()).await.is_ok() {
                    let _ = link.wait_for(|link| *link != Link::Busy).await;
                }
            };
            if self.inbox.decoder(Form::Mqtt).is_ok() {
                let _ = timeout(QUIET_WITHIN, quiet).await;
            }
            self.list().await?;
        }
        let owed = self.owed.insert(self.waiting.keys().filter(|_| cut == Cut::Complete).cloned().collect());
        Ok(owed.iter().map(|name| json!(name)).collect())
    }

    fn backlog(&self) -> Backlog {
        let waiting = self.waiting.values().map(|(item, last)| (item.parts * PART_BYTES) as u64 + last);
        Backlog {
            bytes: waiting.chain(self.open.iter().map(|(_, reading)| reading.remaining())).sum(),
            ..Backlog::default()
        }
    }

    async fn holdings(&mut self) -> Result<Holdings, Failure> {
        if self.inbox.decoder(Form::Upload).is_err() {
            return Ok(Holdings::Unknown);
        }
        let items = self.inbox.list(&self.place).await?;
        Ok(Holdings::Files(items.iter().map(|(item, size)| self.listed(item, *size).found()).collect()))
    }

    fn arrivals(&self) -> Option<Arc<Notify>> {
        Some(self.inbox.arrivals.clone())
    }

    fn acknowledger(&self) -> Option<Arc<dyn Acknowledge>> {
        Some(self.sweeper.clone())
    }
}

#[async_trait]
impl Acknowledge for Sweeper {
    /// What cannot be deleted now is still in the next position.
    async fn acknowledge(&self, position: &[Value], _: bool) {
        let items: Vec<_> = names_in(position).unwrap_or_default().done.split(' ').filter_map(Item::named).collect();
        if self.inbox.delete(&self.place, &items).await.is_ok() {
            self.deleted.lock().unwrap_or_else(PoisonError::into_inner).extend(items.iter().map(Item::name));
        }
    }
}
