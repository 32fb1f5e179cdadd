//! From manifests to a typed plan, or to diagnostics with field paths. It does no I/O, so `weir check`, the
//! controller and the workers all judge a pipeline alike.

mod checks;
mod decoder;
mod reader;
mod unit;
mod writer;

use std::collections::BTreeSet;

pub use checks::check_database;
pub use reader::{FilesPlan, Origin, QueryPlan, ReaderPlan};
use weir_crds::{Database, Diagnostics, Pipeline, Storage, graph::Graph};
use weir_engine::Settings;
pub use writer::{OutputPlan, TablePlan, TopicPlan};

#[derive(Clone)]
pub struct Plan {
    pub namespace: String,
    pub name: String,
    /// Where the logs go; `None` for the default.
    pub storage: Option<Storage>,
    pub replicas: usize,
    pub units: Vec<UnitPlan>,
    /// The databases that the nodes name.
    pub databases: Vec<Database>,
    /// The Secrets that the manifests name.
    pub secrets: BTreeSet<String>,
}

#[derive(Clone)]
pub struct UnitPlan {
    pub settings: Settings,
    pub reader: ReaderPlan,
    pub outputs: Vec<OutputPlan>,
}

impl UnitPlan {
    /// Whether several workers can each take a part. Where the order of all its rows matters, they cannot.
    pub fn can_be_shared(&self) -> bool {
        let upserts = self.outputs.iter().filter_map(OutputPlan::table).any(TablePlan::upserts);
        match self.reader {
            _ if !self.settings.operators.is_empty() => false,
            ReaderPlan::Files(..) => !upserts,
            ReaderPlan::Kafka(..) => true,
            ReaderPlan::Database(_) => false,
        }
    }
}

/// `databases` are those that the pipeline can see, and have passed [`check_database`].
pub fn plan(pipeline: &Pipeline, databases: &[Database]) -> Result<Plan, Diagnostics> {
    let mut faults = checks::check_pipeline(pipeline);
    let graph = Graph::new(&pipeline.spec.nodes).map_err(|found| Diagnostics([faults.0.clone(), found.0].concat()))?;
    let namespace = pipeline.metadata.namespace.clone().unwrap_or("default".into());
    let name = pipeline.metadata.name.clone().unwrap_or_default();
    let mut planner = unit::Planner {
        namespace: &namespace,
        pipeline,
        graph: &graph,
        databases,
        used: Vec::new(),
        faults: &mut faults,
    };
    let units = graph.readers.iter().filter_map(|reader| planner.unit(*reader)).collect();

    let nodes = || pipeline.spec.nodes.iter().map(|node| &node.kind);
    let is_used = |database: &&Database| planner.used.iter().any(|used| used.name() == database.name());
    let databases: Vec<_> = databases.iter().filter(is_used).cloned().collect();
    let storages =
        pipeline.spec.storage.iter().chain(databases.iter().filter_map(|database| database.spec.storage.as_ref()));
    let secrets = storages.filter_map(|storage| Some(storage.secret_ref.as_ref()?.name.clone()));
    let secrets = secrets.chain(nodes().flat_map(|node| node.secrets())).collect();
    let (storage, replicas) = (pipeline.spec.storage.clone(), pipeline.spec.replicas as usize);
    faults.or(Plan { namespace, name, storage, replicas, units, databases, secrets })
}
