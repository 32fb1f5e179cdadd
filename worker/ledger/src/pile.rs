use serde::{Deserialize, Serialize, de::DeserializeOwned};
use weir_crds::Failure;

use crate::store::{self, Store};

/// How many items an entry holds itself.
const INLINE: usize = 16;
/// Segments are merged up to this many items, which bounds the work of one checkpoint.
const MERGED: usize = 16_384;

/// A list that only grows, but for a repair. Its older items lie in immutable segments, so that entries stay small.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Pile<T> {
    segments: Vec<Segment>,
    recent: Vec<T>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Segment {
    name: String,
    items: usize,
}

impl<T> Default for Pile<T> {
    fn default() -> Self {
        Self { segments: Vec::new(), recent: Vec::new() }
    }
}

impl<T: Clone + Serialize + DeserializeOwned> Pile<T> {
    pub fn len(&self) -> usize {
        self.segments.iter().map(|segment| segment.items).sum::<usize>() + self.recent.len()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn segment_names(&self) -> impl Iterator<Item = &str> {
        self.segments.iter().map(|segment| segment.name.as_str())
    }

    /// Adds items for entry number `entry`. Like the digits of a binary counter, segments of like size merge.
    pub async fn extend(&mut self, items: Vec<T>, store: &dyn Store, entry: u64) -> Result<(), Failure> {
        self.recent.extend(items);
        if self.recent.len() <= INLINE {
            return Ok(());
        }
        let mut items = std::mem::take(&mut self.recent);
        while let Some(last) =
            self.segments.pop_if(|last| last.items <= 2 * items.len() && last.items + items.len() <= MERGED)
        {
            items.splice(0..0, last.read(store).await?);
        }
        let name = format!("segments/{entry:020}-{}.json", store.unique());
        store::ensure(store, &name, &items).await?;
        self.segments.push(Segment { name, items: items.len() });
        Ok(())
    }

    /// Keeps the first `count` items, and gives the rest.
    pub async fn split_off(&mut self, count: usize, store: &dyn Store, entry: u64) -> Result<Vec<T>, Failure> {
        let mut kept = std::mem::take(self).read(0, store).await?;
        let rest = kept.split_off(count.min(kept.len()));
        self.extend(kept, store, entry).await.map(|()| rest)
    }

    /// The items from number `first` on.
    pub async fn read(&self, mut first: usize, store: &dyn Store) -> Result<Vec<T>, Failure> {
        let mut items = Vec::new();
        for segment in &self.segments {
            if first < segment.items {
                items.extend(segment.read(store).await?.into_iter().skip(first));
            }
            first = first.saturating_sub(segment.items);
        }
        items.extend(self.recent.iter().skip(first).cloned());
        Ok(items)
    }
}

impl Segment {
    async fn read<T: DeserializeOwned>(&self, store: &dyn Store) -> Result<Vec<T>, Failure> {
        // A newer worker may have merged it away; starting again finds that out.
        let missing = || Failure::Transient(format!("{}/{} is missing", store.location(), self.name));
        store::read(store, &self.name).await?.ok_or_else(missing)
    }
}
