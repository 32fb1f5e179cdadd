//! The gRPC contract between the controller, its workers and the gateway.

mod client;
mod messages;

pub use client::{Authority, Controller};
pub use messages::{Assignment, Member, Reply, Report, Request, UnitRequest, from_json, to_json};

pub mod wire {
    tonic::include_proto!("weir.v1");
}

/// The audience of the projected tokens that the controller accepts. The API server accepts no such token.
pub const AUDIENCE: &str = "weir-controller";
/// Where a pod has its projected token, and its Secrets.
pub const TOKEN_FOLDER: &str = "/var/run/weir/identity";
pub const TOKEN_FILE: &str = "token";
pub const SECRETS_FOLDER: &str = "/var/run/weir/secrets";
/// The largest message: room for a term's list of a few hundred thousand files.
pub const MAX_MESSAGE_BYTES: usize = 32 << 20;
/// Where a worker's or a database's pod serves HTTP.
pub const POD_PORT: u16 = 8080;

/// The name of a database's Deployment and Service.
pub fn database_service(database: &str) -> String {
    format!("weir-database-{database}")
}

/// The name of the Service of a pipeline that has nodes for others to call.
pub fn pipeline_service(pipeline: &str) -> String {
    format!("weir-worker-{pipeline}")
}
