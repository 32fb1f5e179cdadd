//! A resource that has a pod of its own.

use std::collections::BTreeMap;

use kube::{
    Resource, ResourceExt,
    api::{ApiResource, DynamicObject},
    runtime::reflector::ObjectRef,
};
use weir_crds::{DATABASE_LABEL, Database, PIPELINE_LABEL, Pipeline};

use crate::context::resource;

/// Marks the pods and Deployments that the controller makes.
pub const MANAGED: (&str, &str) = ("app.kubernetes.io/managed-by", "weir");

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    Pipeline,
    Database,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Owner {
    pub kind: Kind,
    pub namespace: String,
    pub name: String,
}

impl Kind {
    pub fn resource(self) -> ApiResource {
        match self {
            Self::Pipeline => resource::<Pipeline>(),
            Self::Database => resource::<Database>(),
        }
    }

    fn label(self) -> &'static str {
        match self {
            Self::Pipeline => PIPELINE_LABEL,
            Self::Database => DATABASE_LABEL,
        }
    }

    /// The command that its pod runs, which also names the container.
    pub fn command(self) -> &'static str {
        match self {
            Self::Pipeline => "worker",
            Self::Database => "database",
        }
    }
}

impl Owner {
    pub fn new(kind: Kind, object: &DynamicObject) -> Self {
        Self { kind, namespace: object.namespace().unwrap_or_default(), name: object.name_any() }
    }

    /// By a child's labels.
    pub fn of(child: &impl Resource) -> Option<Self> {
        let named = |kind: Kind| Some((kind, child.labels().get(kind.label())?.clone()));
        let (kind, name) = named(Kind::Pipeline).or_else(|| named(Kind::Database))?;
        Some(Self { kind, namespace: child.namespace()?, name })
    }

    pub fn reference(&self) -> ObjectRef<DynamicObject> {
        ObjectRef::new_with(&self.name, self.kind.resource()).within(&self.namespace)
    }

    /// Its children's.
    pub fn labels(&self) -> BTreeMap<String, String> {
        let labels = [(self.kind.label(), &*self.name), ("app.kubernetes.io/component", self.kind.command()), MANAGED];
        labels.map(|(key, value)| (key.into(), value.into())).into()
    }

    pub fn deployment_name(&self) -> String {
        match self.kind {
            Kind::Pipeline => format!("{}-weir-worker", self.name),
            Kind::Database => weir_protocol::database_service(&self.name),
        }
    }
}
