//! Takes an item in.

use std::{fmt, sync::Arc, time::Duration};

use bytes::{Bytes, BytesMut};
use futures::{
    StreamExt, TryStreamExt,
    stream::{self, BoxStream, FuturesUnordered},
};
use serde::{Deserialize, Serialize};
use tokio::{sync::Semaphore, time::timeout};
use weir_crds::Failure;
use weir_engine::node::Read;
use weir_storage::Place;

use super::{FINISHED, Form, Inbox, Item, MAX_ITEMS, RETRY};
use crate::files::{Listed, PART_BYTES, Parts, Reading};

/// A sender that is silent for this long has gone.
const SILENCE: Duration = Duration::from_secs(300);
const PARTS_AT_ONCE: usize = 3;
/// A count this old is checked before anything is refused on its word.
const STALE: Duration = Duration::from_millis(200);
/// Bounds the parts that a process is storing. No sender can hold one up.
static STORING: Semaphore = Semaphore::const_new(6);

pub type Body = BoxStream<'static, Result<Bytes, String>>;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Delivery {
    /// It is an Arrow stream for a callback, and not an upload.
    pub is_arrow: bool,
    pub key: Option<String>,
    pub finish: bool,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Receipt {
    pub bytes: u64,
    pub repeat: bool,
}

#[derive(Debug)]
pub enum Refusal {
    Bad(String),
    TooLarge,
    Full,
    Finished,
    /// It may have been stored all the same.
    Unsure(Failure),
}

impl From<Failure> for Refusal {
    fn from(failure: Failure) -> Self {
        Self::Unsure(failure)
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bad(cause) => write!(f, "{cause}; nothing of it was stored"),
            Self::TooLarge => f.write_str("it is larger than the reader's `inboxSize`"),
            Self::Full => f.write_str("the reader's inbox is full, or is taking too much at once; send it again later"),
            Self::Finished => f.write_str("the reader has finished, and takes no more"),
            Self::Unsure(failure) => {
                write!(f, "{}; it may have been stored all the same", failure.to_string().trim_end_matches('.'))
            }
        }
    }
}

/// Deletes its parts, unless they have come to belong to an item.
struct Draft(Place, Option<Item>);

impl Drop for Draft {
    fn drop(&mut self) {
        let (place, parts) = (self.0.clone(), self.1.iter().flat_map(Item::part_paths));
        if let parts @ [_, ..] = &parts.map(|part| place.path(&part)).collect::<Vec<_>>()[..] {
            let parts = parts.to_vec();
            tokio::spawn(async move { place.delete(parts).await });
        }
    }
}

impl Inbox {
    pub async fn receive(self: &Arc<Self>, delivery: Delivery, body: Body) -> Result<Receipt, Refusal> {
        let (inbox, places) = (self.clone(), self.places().await?);
        // A task of its own, so that a sender who hangs up leaves no write half done.
        let outcome =
            tokio::spawn(async move { inbox.take(&places, delivery, body).await }).await.map_err(Failure::fault)?;
        outcome.inspect_err(|refusal| self.note(refusal))
    }

    fn note(&self, refusal: &Refusal) {
        let state = &mut *self.state();
        state.places.take_if(|_| matches!(refusal, Refusal::Unsure(_)));
        // The room that it took is free again.
        state.listed.take_if(|_| !matches!(refusal, Refusal::Full));
    }

    async fn take(
        &self,
        places @ [place, _]: &[Place; 2],
        delivery: Delivery,
        mut body: Body,
    ) -> Result<Receipt, Refusal> {
        let item = Item::new(if delivery.is_arrow { Form::Arrow } else { Form::Upload }, delivery.key.as_deref());
        let (is_repeat, was_finished) = futures::try_join!(item.is_repeat(place), has_finished(place, item.form))?;
        let mut receipt = Receipt { bytes: 0, repeat: is_repeat };
        if is_repeat || was_finished {
            while let Some(bytes) = next_of(&mut body).await? {
                receipt.bytes += bytes.len() as u64;
                if !is_repeat && receipt.bytes > 0 {
                    return Err(Refusal::Finished);
                }
            }
        } else {
            receipt = self.store(places, item, body, true).await?;
        }
        if delivery.finish {
            place.put(FINISHED, Bytes::new()).await?;
            self.state().listed = None;
            self.arrivals.notify_one();
        }
        Ok(receipt)
    }

    /// Stores what has been checked already, waiting for room.
    pub async fn keep(&self, form: Form, bytes: Bytes) -> Result<(), Refusal> {
        loop {
            let body = stream::iter([Ok(bytes.clone())]).boxed();
            match self.store(&self.places().await?, Item::new(form, None), body, false).await {
                Err(Refusal::Full) => tokio::time::sleep(RETRY).await,
                outcome => return outcome.map(drop).inspect_err(|refusal| self.note(refusal)),
            }
        }
    }

    async fn store(
        &self,
        [place, once]: &[Place; 2],
        item: Item,
        mut body: Body,
        vets: bool,
    ) -> Result<Receipt, Refusal> {
        let mut draft = Draft(place.clone(), None);
        let (item, mut held, mut size) = (draft.1.insert(item), BytesMut::new(), 0);
        let (mut storing, mut turn) = (FuturesUnordered::new(), None);
        let gather = async {
            while let Some(mut bytes) = next_of(&mut body).await? {
                size += bytes.len() as u64;
                if size > self.limit && !item.is_gathered() {
                    return Err(Refusal::TooLarge);
                } else if size > 1 << 20 && turn.is_none() && !item.is_gathered() {
                    turn = Some(timeout(4 * RETRY, self.turns.acquire()).await.map_err(|_| Refusal::Full)?);
                }
                while held.len() + bytes.len() > PART_BYTES {
                    held.extend_from_slice(&bytes.split_to(PART_BYTES - held.len()));
                    self.make_room(place, item.is_gathered(), PART_BYTES).await?;
                    let part = std::mem::replace(&mut held, BytesMut::with_capacity(PART_BYTES));
                    let (place, name) = (place.clone(), item.part(item.parts));
                    item.parts += 1;
                    let room = STORING.acquire().await;
                    storing.push(tokio::spawn(async move { (place.stage(&name, part.freeze()).await, room).0 }));
                    if storing.len() >= PARTS_AT_ONCE {
                        storing.try_next().await.map_err(Failure::fault)?.transpose()?;
                    }
                }
                held.extend_from_slice(&bytes);
            }
            Ok(())
        };
        let (gathered, stored) = (gather.await, storing.collect::<Vec<_>>().await);
        gathered?;
        stored.into_iter().try_for_each(|outcome| outcome.map_err(Failure::fault)?)?;
        if size == 0 {
            return Ok(Receipt { bytes: 0, repeat: false });
        }
        let (mut item, last) = (item.clone(), held.freeze());
        self.make_room(place, item.is_gathered(), last.len()).await?;
        if vets {
            self.vet(Parts::new(place.clone(), item.part_paths(), last.clone()), item.form).await?;
        }
        if has_finished(place, item.form).await? {
            let receipt = Receipt { bytes: size, repeat: true };
            return item.is_repeat(place).await?.then_some(receipt).ok_or(Refusal::Finished);
        }
        // From here on even a put that fails may land, and then the parts are needed.
        draft.1 = None;
        item.stamp();
        // Were the put sent again, it could bring back an item that had been read and deleted meanwhile.
        once.put(&item.path(), last.clone()).await?;
        // The reader lists once more after it has seen the mark, so only what is stored before that is sure to be read.
        // Its key is left for the reader to claim, so that sending it again tells whether it was.
        if has_finished(place, item.form).await? && !item.is_repeat(place).await? {
            return Err(Failure::fault("the reader finished while this was arriving").into());
        }
        let is_first = item.is_first(place).await?;
        let state = &mut *self.state();
        state.items += 1;
        // With no reader in this process, a listing finds them.
        state.added.truncate(MAX_ITEMS);
        state.added.push((item, last.len() as u64));
        self.arrivals.notify_one();
        Ok(Receipt { bytes: size, repeat: !is_first })
    }

    /// An empty inbox takes what has been gathered, whatever its size.
    async fn make_room(&self, place: &Place, is_gathered: bool, bytes: usize) -> Result<(), Refusal> {
        let fits = |state: &super::State| {
            (state.bytes + bytes as u64 <= self.limit && state.items < MAX_ITEMS) || (is_gathered && state.items == 0)
        };
        let is_known = |state: &super::State| {
            state.listed.is_some_and(|at| at.elapsed() < if fits(state) { 50 * STALE } else { STALE })
        };
        if !is_known(&self.state()) {
            self.list(place).await?;
        }
        let state = &mut *self.state();
        fits(state).then(|| state.bytes += bytes as u64).ok_or(Refusal::Full)
    }

    /// An item cannot be mended once it is stored, so what no setting could get a unit past is refused now.
    async fn vet(&self, file: Parts, form: Form) -> Result<(), Refusal> {
        let listed = Listed::whole(if form == Form::Upload { "the upload" } else { "the batch" }, file.size());
        let walk = async {
            let mut reading = Reading::open(Box::new(file), listed, (self.decoder(form)?, 1 << 20), None).await?;
            while let Read::Input { .. } = reading.next(Vec::new()).await? {}
            Ok(())
        };
        walk.await
            .map_err(|failure| if let Failure::Fault(cause) = failure { Refusal::Bad(cause) } else { failure.into() })
    }
}

async fn has_finished(place: &Place, form: Form) -> Result<bool, Failure> {
    Ok(form == Form::Upload && place.get(FINISHED).await?.is_some())
}

async fn next_of(body: &mut Body) -> Result<Option<Bytes>, Refusal> {
    let next = timeout(SILENCE, body.try_next()).await.unwrap_or_else(|_| Err("its sender fell silent".into()));
    next.map_err(|cause| Refusal::Bad(format!("it was cut off: {cause}")))
}
