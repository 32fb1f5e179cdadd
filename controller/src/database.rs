//! A Database becomes a Deployment that queries and maintains its tables, and a Service by which the gateway finds it.

use std::sync::Arc;

use kube::{api::DynamicObject, runtime::controller::Action};
use weir_crds::{Database, Diagnostics};
use weir_worker::check_database;

use crate::{
    context::{Context, parse},
    deployment::service,
    owner::{Kind, Owner},
    workload::{self, Wanted},
};

pub fn checked(object: &DynamicObject) -> Result<Database, Diagnostics> {
    let database = parse(object)?;
    check_database(&database).or(database)
}

pub async fn reconcile(object: Arc<DynamicObject>, context: Arc<Context>) -> kube::Result<Action> {
    context.listed().await;
    let owner = Owner::new(Kind::Database, &object);
    let wanted = checked(&object).map(|database| Wanted {
        template: database.spec.pod_template.clone().unwrap_or_default(),
        secrets: database
            .spec
            .storage
            .iter()
            .filter_map(|storage| Some(storage.secret_ref.as_ref()?.name.clone()))
            .collect(),
        pipeline: None,
        databases: vec![database],
        is_trial: false,
    });
    let service = async |metadata| context.apply(&service(metadata, &Default::default())).await;
    workload::reconcile(&owner, &object, wanted, service, &context).await
}
