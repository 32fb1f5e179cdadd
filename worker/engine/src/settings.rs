//! What the engine is given to run a unit.

use std::{collections::BTreeSet, fmt, sync::Arc, time::Duration};

use async_trait::async_trait;
use futures::{FutureExt, future::BoxFuture};
use tokio::sync::watch;
use weir_crds::{Failure, RollOn, Size, TableName};
use weir_ledger::{Destination, Destinations, Store};

use crate::{
    Intake, OperatorPlan, RejectPolicy,
    node::{Reader, Transform, Writer},
    operator::Operator,
};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct UnitName {
    pub namespace: String,
    pub pipeline: String,
    pub unit: String,
}

impl fmt::Display for UnitName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.pipeline, self.unit)
    }
}

#[derive(Clone)]
pub struct Settings {
    pub name: UnitName,
    pub checkpoint_interval: Duration,
    /// The unit is named after the first.
    pub intakes: Vec<Intake>,
    pub operators: Vec<OperatorPlan>,
    /// The readers of each table that rows are looked up in, in the order that they are to be read.
    pub tables: Vec<BTreeSet<usize>>,
    pub state_memory: Size,
    /// Operators' time, in nanoseconds since 1970.
    pub clock: Arc<dyn Fn() -> i64 + Send + Sync>,
    pub roll_on: Option<RollOn>,
    pub state_per_term: bool,
    /// Columns that the plan already knows to be dropped.
    pub ignored_columns: Vec<String>,
    /// Without one, a bad record stops the unit.
    pub rejects: Option<RejectPolicy>,
    /// The number of the output for late rows.
    pub late_output: Option<usize>,
    /// When another worker claims the unit, claim it back after a while, as soon as this is true. For where only one
    /// worker is meant to lead.
    pub reclaim: Option<watch::Receiver<bool>>,
    /// Several workers could each take a part.
    pub can_be_shared: bool,
}

impl Settings {
    pub fn is_table(&self, reader: usize) -> bool {
        self.tables.iter().any(|table| table.contains(&reader))
    }

    /// The unit loop must see each file end before the next begins.
    pub(crate) fn is_in_step(&self) -> bool {
        self.roll_on.as_ref().is_some_and(|on| on.rows.is_some())
    }
}

/// Opens a unit's connections, afresh for each attempt.
#[async_trait]
pub trait Wiring: Send + Sync {
    async fn log(&self) -> Result<Arc<dyn Store>, Failure>;
    async fn parts(&self) -> Result<Parts, Failure>;

    /// Ends when what is opened from now on has become out of date, as when its credentials have changed.
    fn outdated(&self) -> BoxFuture<'static, ()> {
        std::future::pending().boxed()
    }

    /// The unit has been reset, and will start again when this ends.
    async fn was_reset(&self) {}
}

/// Each in the order of the numbers that [`Settings`] gives them.
pub struct Parts {
    pub readers: Vec<Box<dyn Reader>>,
    pub transforms: Vec<Arc<dyn Transform>>,
    pub operators: Vec<Box<dyn Operator>>,
    pub outputs: Vec<Output>,
}

impl Parts {
    pub(crate) fn destinations(&self) -> Destinations {
        self.outputs.iter().filter_map(|output| Some((output.table.clone(), output.destination.clone()?))).collect()
    }
}

pub struct Output {
    pub table: TableName,
    pub direct: bool,
    pub writer: Box<dyn Writer>,
    pub destination: Option<Arc<dyn Destination>>,
}
