use std::sync::Arc;

use kube::{api::DynamicObject, runtime::controller::Action};
use weir_crds::{Database, Diagnostics};
use weir_worker::check_database;

use crate::{
    context::{Context, parse},
    status::Readiness,
};

pub fn checked(object: &DynamicObject) -> Result<Database, Diagnostics> {
    let database = parse(object)?;
    check_database(&database).or(database)
}

pub async fn reconcile(object: Arc<DynamicObject>, context: Arc<Context>) -> kube::Result<Action> {
    let readiness = match checked(&object) {
        Ok(_) => Readiness::ready("Valid", "pipelines can write to it"),
        Err(faults) => Readiness::not("InvalidSpec", faults),
    };
    readiness.record::<Database>(&object, &context).await?;
    Ok(Action::await_change())
}
