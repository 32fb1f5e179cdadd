//! Which resources a teardown takes, and whether it may.

use serde_json::Value;
use weir_crds::{
    Database, PACKAGE_LABEL, Pipeline,
    manifest::Resource,
    node::{NodeKind, Role},
};
use weir_worker::{Plan, check_database, plan};

use crate::{ApiError, Doomed, resource::name_of};

impl Doomed {
    pub(crate) fn has(&self, resource: &Value) -> bool {
        match self {
            Self::Package(package) => resource["metadata"]["labels"][PACKAGE_LABEL] == **package,
            Self::Resource(name) => name_of(resource) == *name,
        }
    }

    fn described(&self) -> String {
        match self {
            Self::Package(package) => format!("package `{package}`"),
            Self::Resource(name) => name.clone(),
        }
    }
}

/// `resources` are all those of a namespace.
pub fn check<'a>(resources: impl Iterator<Item = &'a Value>, doomed: &Doomed, with_data: bool) -> Result<(), ApiError> {
    let (mut databases, mut pipelines, mut own_databases, mut is_found) = (Vec::new(), Vec::new(), Vec::new(), false);
    for resource in resources {
        let is_own = doomed.has(resource);
        is_found |= is_own;
        match Resource::parse(resource) {
            Ok(Resource::Pipeline(pipeline)) if is_own || !pipeline.spec.suspend => pipelines.push((*pipeline, is_own)),
            Ok(Resource::Database(database)) if check_database(&database).0.is_empty() => {
                own_databases.extend(is_own.then(|| database.name().to_owned()));
                databases.push(*database);
            }
            _ => {}
        }
    }
    if !is_found {
        return Err(ApiError::not_found(format!("there is no {}", doomed.described())));
    }
    let outside = format!("outside {}", if let Doomed::Package(_) = doomed { "the package" } else { "this teardown" });
    let is_ours = |database: &&str| own_databases.iter().any(|own| own == database);
    let nodes = |is_wanted| {
        pipelines
            .iter()
            .filter(move |(_, is_own)| *is_own == is_wanted)
            .flat_map(|(it, _)| it.spec.nodes.iter().map(move |node| (it, &node.kind)))
    };
    let stream_of = |(pipeline, kind): (&Pipeline, &NodeKind)| {
        Some((pipeline.spec.storage.clone(), kind.option::<String>("stream")?))
    };
    let removed: Vec<_> =
        nodes(true).filter(|(_, kind)| with_data && kind.role() == Role::Writer).filter_map(stream_of).collect();
    if let Some((_, stream)) = nodes(false).filter_map(stream_of).find(|used| removed.contains(used)) {
        return Err(ApiError::conflict(format!(
            "a pipeline {outside} uses its stream `{stream}`; tear that down first, or leave out `--rm-data`"
        )));
    }
    for (pipeline, is_own) in pipelines {
        let Ok(Plan { name, databases, units, .. }) = plan(&pipeline, &databases) else { continue };
        if !is_own && let Some(used) = databases.iter().map(Database::name).find(is_ours) {
            return Err(ApiError::conflict(format!("pipeline `{name}` is {outside}, and needs its database `{used}`")));
        }
        // With its log gone and its rows still there, the pipeline could never run again.
        let mut written = units
            .iter()
            .flat_map(|unit| &unit.outputs)
            .filter(|output| !output.name.is_outside())
            .map(|output| output.name.database.as_str());
        if is_own
            && with_data
            && let Some(written) = written.find(|database| !is_ours(database))
        {
            return Err(ApiError::conflict(format!(
                "pipeline `{name}` writes to database `{written}`, which is {outside}; \
                 tear down without `--rm-data`, or put both in one package"
            )));
        }
    }
    Ok(())
}
