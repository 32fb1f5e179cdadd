//! Output that is durable, and waits for its checkpoint.

mod names;
mod outbox;

pub use outbox::{ArrowPacker, Outbox, Packer, Staged};
use weir_crds::Failure;
use weir_engine::node::Claim;
use weir_storage::Place;

use self::names::Names;

/// One worker's folder of staged files.
#[derive(Default)]
pub struct Staging {
    folder: String,
    names: Names,
}

impl Staging {
    /// Deletes what earlier claims staged in `place`, and no checkpoint holds.
    pub async fn resume(
        place: &Place,
        Claim { log_id, number, share }: &Claim,
        seals: &[String],
    ) -> Result<Self, Failure> {
        let of = |index: usize| Self {
            folder: if index == 0 { log_id.clone() } else { format!("{log_id}-{index}") },
            names: Names::new(*number, seals.get(index).map_or("", String::as_str)),
        };
        // The leader clears up after the workers that there no longer are.
        let folders = if share.index == 0 { place.folders().await? } else { Vec::new() };
        let indices = folders.iter().filter_map(|folder| folder.strip_prefix(log_id)?.strip_prefix('-')?.parse().ok());
        for retired in indices.filter(|index| *index >= share.count).collect::<Vec<_>>() {
            of(retired).collect_abandoned(place).await?;
        }
        let own = of(share.index);
        own.collect_abandoned(place).await.map(|()| own)
    }

    pub async fn collect_abandoned(&self, place: &Place) -> Result<(), Failure> {
        let files = place.list(&self.folder, &self.names.horizon()).await?.into_iter().map(|file| file.location);
        place
            .delete(files.filter(|path| path.filename().is_some_and(|name| self.names.is_abandoned(name))).collect())
            .await
    }

    /// A new file's name within the place.
    pub fn next(&self, extension: &str) -> String {
        format!("{}/{}.{extension}", self.folder, self.names.next())
    }

    pub fn sealed(&self) -> String {
        self.names.sealed()
    }
}
