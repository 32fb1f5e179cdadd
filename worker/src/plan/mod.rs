//! From manifests to a typed plan, or to diagnostics with field paths. It does no I/O, so `weir check`, the
//! controller and the workers all judge a pipeline alike.

mod checks;
mod reader;
mod unit;

use std::collections::BTreeSet;

pub use checks::check_database;
pub use reader::{FilesPlan, Origin, QueryPlan, ReaderPlan};
use weir_crds::{Database, Diagnostics, Pipeline, Storage, Table, TableName, graph::Graph};
use weir_engine::Settings;
use weir_tables::Replaces;

#[derive(Clone)]
pub struct Plan {
    pub namespace: String,
    pub name: String,
    /// Where the logs go; `None` for the default.
    pub storage: Option<Storage>,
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

/// A table that a unit writes. Writers of the same table share one, so that a checkpoint is one commit.
#[derive(Clone)]
pub struct OutputPlan {
    pub name: TableName,
    pub table: Table,
    pub storage: Option<Storage>,
    pub direct: bool,
    pub replaces: Option<Replaces>,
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
    let secrets =
        storages.filter_map(|storage| storage.secret_ref.as_ref()).chain(nodes().filter_map(|node| node.secret()));
    let secrets = secrets.map(|secret| secret.name.clone()).collect();
    faults.or(Plan { namespace, name, storage: pipeline.spec.storage.clone(), units, databases, secrets })
}
