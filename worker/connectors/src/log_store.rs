use async_trait::async_trait;
use chrono::{DateTime, SubsecRound, Utc};
use weir_crds::Failure;
use weir_storage::Place;

/// A unit's folder in real storage.
pub struct LogStore(pub Place);

#[async_trait]
impl weir_ledger::Store for LogStore {
    async fn get(&self, name: &str) -> Result<Option<Vec<u8>>, Failure> {
        Ok(self.0.get(name).await?.map(Vec::from))
    }

    async fn create(&self, name: &str, bytes: Vec<u8>) -> Result<bool, Failure> {
        self.0.create(name, bytes.into()).await
    }

    async fn list(&self, folder: &str) -> Result<Vec<String>, Failure> {
        let objects = self.0.list(folder, "").await?;
        Ok(objects.iter().filter_map(|object| object.location.filename().map(str::to_owned)).collect())
    }

    async fn delete(&self, names: Vec<String>) -> Result<(), Failure> {
        self.0.delete(names.iter().map(|name| self.0.path(name)).collect()).await
    }

    fn now(&self) -> DateTime<Utc> {
        Utc::now().trunc_subsecs(3)
    }

    fn unique(&self) -> String {
        uuid::Uuid::new_v4().simple().to_string()
    }

    fn location(&self) -> String {
        self.0.to_string()
    }
}
