use std::collections::BTreeMap;

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use tonic::Status;
use weir_crds::{
    Database, Phase, Pipeline, Repair, RepairAnswer, Roll, RollAnswer, Storage, Term, TermsPage, Trigger,
    TriggerAnswer, UnitView,
};

/// What a worker is to run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Assignment {
    /// Changes whenever anything else here does.
    pub revision: String,
    /// Without one, the pod serves the one database.
    pub pipeline: Option<Pipeline>,
    pub databases: Vec<Database>,
    /// For the resources that name no storage.
    pub storage: Storage,
    /// A pipeline's pods that are to work, with their leader first. It is no part of the revision.
    #[serde(default)]
    pub crew: Vec<Member>,
    /// The pod's own name, and what its callers must show. They are added on the way to it, and are never stored.
    #[serde(default)]
    pub pod: String,
    pub key: Option<String>,
    /// Delete the resource's data, instead of running it.
    pub remove_data: bool,
    /// Run nothing but the tests and imports that the gateway sends.
    #[serde(default)]
    pub is_trial: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Member {
    pub pod: String,
    /// A leader needs none.
    pub address: Option<std::net::IpAddr>,
}

/// What a worker is running.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Report {
    pub revision: String,
    pub units: BTreeMap<String, UnitView>,
    /// A database's phase and message.
    pub database: Option<(Phase, String)>,
    pub data_removed: Option<Result<(), String>>,
    /// Why the worker could not take its latest assignment.
    pub refusal: Option<String>,
    /// Why its units are those of an earlier spec.
    pub refused_edit: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct UnitRequest {
    pub unit: String,
    pub request: Request,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Request {
    Roll(Roll),
    Trigger(Trigger),
    Repair(Repair),
    Terms { before: Option<u64>, limit: usize },
    Term(u64),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Reply {
    Roll(RollAnswer),
    Trigger(TriggerAnswer),
    Repair(RepairAnswer),
    Terms(TermsPage),
    Term(Option<Box<Term>>),
    /// The same request may work later.
    Unavailable(String),
}

pub fn to_json(message: &impl Serialize) -> String {
    serde_json::to_string(message).expect("messages have only strings as keys")
}

pub fn from_json<T: DeserializeOwned>(json: &str) -> Result<T, Status> {
    serde_json::from_str(json).map_err(|error| Status::invalid_argument(format!("a message cannot be read: {error}")))
}
