//! From manifests to a typed plan, or to diagnostics with field paths. It does no I/O, so `weir check`, the
//! controller and the workers all judge a pipeline alike.

mod checks;
mod decoder;
mod files;
mod graph;
mod operator;
mod query;
mod reader;
mod table;
mod unit;
mod writer;

use std::{collections::BTreeSet, sync::Arc, time::Duration};

pub use checks::{check_database, check_name, check_pipeline};
pub(crate) use decoder::decoder_of;
use futures::{FutureExt, future::BoxFuture};
pub use reader::ReaderPlan;
pub(crate) use reader::{Feeder, Raw};
use weir_crds::{
    Database, Diagnostics, Door, Failure, Interval, Pipeline, PipelineSpec, Size, Storage, graph::Graph, node::NodeKind,
};
use weir_engine::{Intake, Settings, UnitName, node::Transform, operator::Operator};
pub use writer::OutputPlan;

use self::reader::Dealing;
use crate::{trial::Probes, wiring::Site};

/// Opens a node, afresh for each attempt. Planning only makes it.
pub(crate) type Open<T> = Arc<dyn Fn(Site) -> BoxFuture<'static, Result<T, Failure>> + Send + Sync>;

fn opener<T, F>(open: impl FnOnce(Site) -> F + Clone + Send + Sync + 'static) -> Open<T>
where
    F: Future<Output = Result<T, Failure>> + Send + 'static,
{
    Arc::new(move |site| open.clone()(site).boxed())
}

#[derive(Clone)]
pub struct Plan {
    pub(crate) pipeline: Arc<Pipeline>,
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
    pub doors: Vec<Door>,
    /// Those that its nodes listen on, and the streams that they write.
    pub ports: BTreeSet<u16>,
    pub(crate) streams: Vec<String>,
    pub(crate) state_memory: Option<Size>,
    pub(crate) global_code: Option<String>,
    pub(crate) python_timeout: Duration,
    /// It must store nothing, and take nothing from those who push.
    pub(crate) is_trial: bool,
}

/// Folders within the pipeline's storage.
impl Plan {
    pub(crate) fn logs(&self) -> String {
        format!("units/{}/{}", self.namespace, self.name)
    }

    pub(crate) fn inboxes(&self) -> String {
        format!("inboxes/{}/{}", self.namespace, self.name)
    }

    pub(crate) fn stream(name: &str) -> String {
        format!("streams/{name}")
    }
}

#[derive(Clone)]
pub struct UnitPlan {
    pub settings: Settings,
    /// Each in the order that `settings` has them.
    pub(crate) readers: Vec<ReaderPlan>,
    pub(crate) transforms: Vec<Open<Arc<dyn Transform>>>,
    pub(crate) operators: Vec<Open<Box<dyn Operator>>>,
    pub outputs: Vec<OutputPlan>,
}

impl UnitPlan {
    pub fn name(&self) -> &str {
        &self.settings.name.unit
    }

    /// Each reader goes by a name of its own, as if it were a unit. The first one's is the unit's.
    pub(crate) fn named_readers(&self) -> impl Iterator<Item = (UnitName, &ReaderPlan)> {
        let name = |intake: &Intake| UnitName { unit: intake.reader.clone(), ..self.settings.name.clone() };
        self.settings.intakes.iter().map(name).zip(&self.readers)
    }

    /// It never ends by itself.
    pub fn is_endless(&self) -> bool {
        self.readers.iter().any(|reader| reader.is_endless)
    }

    /// Whether several workers can each take a part. Where the order of all its rows matters, they cannot.
    fn can_be_shared(&self) -> bool {
        let can_deal = |reader: &ReaderPlan| match reader.dealing {
            Dealing::Never => false,
            Dealing::ByKey => true,
            Dealing::Anyhow => self.outputs.iter().all(|output| !output.upserts),
        };
        let is_in_order = !self.operators.is_empty() || self.outputs.iter().any(|output| output.is_single);
        self.readers.iter().all(can_deal) && !is_in_order
    }
}

/// Those that a pipeline's pod must mount, if it uses these databases.
pub fn secrets_of(pipeline: &Pipeline, databases: &[Database]) -> BTreeSet<String> {
    let storages = pipeline.spec.storage.iter().chain(databases.iter().filter_map(|it| it.spec.storage.as_ref()));
    let secrets = storages.filter_map(|storage| Some(storage.secret_ref.as_ref()?.name.clone()));
    secrets.chain(pipeline.spec.nodes.iter().flat_map(|node| node.kind.secrets())).collect()
}

/// `databases` are those that the pipeline can see, and have passed [`check_database`].
pub fn plan(pipeline: &Pipeline, databases: &[Database]) -> Result<Plan, Diagnostics> {
    plan_for(pipeline, databases, None)
}

/// With `probes` it is for a trial: rows go to them, and none to a writer.
pub(crate) fn plan_for(
    pipeline: &Pipeline,
    databases: &[Database],
    probes: Option<&Probes>,
) -> Result<Plan, Diagnostics> {
    let mut faults = checks::check_pipeline(pipeline);
    let graph = Graph::new(&pipeline.spec.nodes).map_err(|found| Diagnostics([faults.0.clone(), found.0].concat()))?;
    let namespace = pipeline.metadata.namespace.clone().unwrap_or("default".into());
    let name = pipeline.metadata.name.clone().unwrap_or_default();
    let mut planner = unit::Planner {
        namespace: &namespace,
        pipeline,
        graph: &graph,
        databases,
        probes,
        used: Vec::new(),
        marker_topics: BTreeSet::new(),
        faults: &mut faults,
    };
    // The global code's state belongs with the Python that is likeliest to change it.
    let has_python =
        |unit: &Vec<usize>| unit.iter().any(|it| pipeline.spec.nodes[*it].kind.option::<String>("python").is_some());
    let global = pipeline.spec.global_code.as_ref().map(|_| graph.units.iter().position(has_python).unwrap_or(0));
    let units =
        graph.units.iter().enumerate().filter_map(|(place, unit)| planner.unit(unit, global == Some(place))).collect();

    let nodes = || pipeline.spec.nodes.iter().map(|node| &node.kind);
    let is_used = |database: &&Database| planner.used.iter().any(|used| used.name() == database.name());
    let databases: Vec<_> = databases.iter().filter(is_used).cloned().collect();
    let secrets = secrets_of(pipeline, &databases);
    let (storage, replicas) = (pipeline.spec.storage.clone(), pipeline.spec.replicas as usize);
    let streams =
        nodes().filter_map(|node| if let NodeKind::WriteStream(it) = node { Some(it.stream.clone()) } else { None });
    let (doors, ports, streams) = (pipeline.doors(), nodes().filter_map(NodeKind::port).collect(), streams.collect());
    let PipelineSpec { state_memory, global_code, python_timeout: Interval(python_timeout), .. } =
        pipeline.spec.clone();
    faults.or(Plan {
        pipeline: pipeline.clone().into(),
        namespace,
        name,
        storage,
        replicas,
        units,
        databases,
        secrets,
        doors,
        ports,
        streams,
        state_memory,
        global_code,
        python_timeout,
        is_trial: probes.is_some(),
    })
}
