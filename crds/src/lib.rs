//! Weir's resources. Each commented type here is at once the parser, the CRD schema and the reference page.

mod column;
mod database;
mod diagnostic;
mod failure;
pub mod graph;
pub mod manifest;
pub mod node;
mod pipeline;
mod pod;
mod quantity;
mod status;
mod storage;
mod term;
mod unit;

pub use column::{Column, ColumnType};
pub use database::{Database, DatabaseSpec, PartitionBy, Table};
pub use diagnostic::{Diagnostic, Diagnostics, did_you_mean};
pub use failure::Failure;
pub use pipeline::{MaxRejected, OnBadRecord, Pipeline, PipelineSpec};
pub use pod::{PodTemplate, Volume};
pub use quantity::{Interval, Size};
pub use status::Status;
pub use storage::{SecretRef, Storage};
pub use term::{TableName, TableVersion, Term, TermState, TermsPage};
pub use unit::{Expect, Phase, PipelineUnit, PipelineUnitSpec, Roll, RollAnswer, RollOutcome, UnitStatus, UnitView};

pub const API_VERSION: &str = "weir.dev/v1alpha1";
/// Names the pipeline that a pod, Deployment or unit belongs to.
pub const PIPELINE_LABEL: &str = "weir.dev/pipeline";
