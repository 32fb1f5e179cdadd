//! Weir's resources. Each commented type here is at once the parser, the CRD schema and the reference page.

mod column;
mod database;
mod diagnostic;
mod door;
mod failure;
pub mod graph;
pub mod manifest;
pub mod node;
mod pipeline;
mod pod;
mod quantity;
mod query;
mod rejected;
mod request;
mod schedule;
mod schema;
mod secret;
mod status;
mod storage;
mod stored;
mod term;
mod unit;

pub use column::{Column, ColumnType};
pub use database::{Analytic, Database, DatabaseSpec, Maintenance, PartitionBy, QueryLimits, Table};
pub use diagnostic::{Diagnostic, Diagnostics, did_you_mean};
pub use door::{Door, DoorKind};
pub use failure::Failure;
pub use pipeline::{Autoscale, MaxRejected, OnBadRecord, Pipeline, PipelineSpec, UnitOptions};
pub use pod::{PodTemplate, Volume};
pub use quantity::{Interval, Lapse, Size};
pub use query::{Fill, GetData, Json, Query, Question, Temporality, one_or_many};
pub use rejected::{REJECTED, rejected_table};
pub use request::{
    Expect, Repair, RepairAction, RepairAnswer, RepairOutcome, Roll, RollAnswer, RollOutcome, Trigger, TriggerAnswer,
    TriggerOutcome, check_key,
};
pub use schedule::{ReadWhen, RollOn, Schedule};
pub use schema::manifest_schema;
pub use secret::{SecretRef, Setting, Tls, names_a_credential};
pub use status::Status;
pub use storage::Storage;
pub use stored::read_stored;
pub use term::{Offsets, TableName, TableVersion, Term, TermState, TermsPage};
pub use unit::{Phase, PipelineUnit, PipelineUnitSpec, UnitStatus, UnitView};

pub const API_VERSION: &str = "weir.dev/v1alpha1";
/// Names the pipeline that a pod, Deployment or unit belongs to.
pub const PIPELINE_LABEL: &str = "weir.dev/pipeline";
/// Names the database that a pod, Deployment or Service belongs to.
pub const DATABASE_LABEL: &str = "weir.dev/database";
/// Manifests that share this label's value are a package.
pub const PACKAGE_LABEL: &str = "weir.dev/package";
/// `weir teardown --rm-data` sets this to have a resource's own pod delete its data.
pub const REMOVE_DATA_ANNOTATION: &str = "weir.dev/remove-data";
/// Marks a Pipeline that exists only to give a test or an import a pod.
pub const TRIAL_ANNOTATION: &str = "weir.dev/trial";
