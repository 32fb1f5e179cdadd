use std::{
    collections::{BTreeMap, BTreeSet},
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    time::{Duration, Instant},
};

use k8s_openapi::api::{apps::v1::Deployment, core::v1::Pod};
use kube::{
    Api, Client, Resource,
    api::{ApiResource, DynamicObject, Patch, PatchParams},
    runtime::{
        events::{Event, EventType, Recorder},
        reflector::Store,
    },
};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::json;
use weir_crds::{API_VERSION, Diagnostic, Storage, manifest::typed};

use crate::{
    hub::Hub,
    owner::{Kind, Owner},
};

const MANAGER: &str = "weir-controller";
/// Workers need a moment to find a controller that has just started. Until then their silence means nothing.
const RECONNECTION: Duration = Duration::from_secs(10);

/// What the chart decides.
#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Installation {
    /// The controller's own namespace.
    pub namespace: String,
    /// Those that it serves. With none, it serves them all.
    #[serde(default)]
    pub namespaces: BTreeSet<String>,
    /// Variables for every worker's and database's pod.
    #[serde(default)]
    pub env: BTreeMap<String, String>,
    pub image: String,
    pub image_pull_policy: String,
    #[serde(default)]
    pub image_pull_secrets: Vec<k8s_openapi::api::core::v1::LocalObjectReference>,
    /// Each namespace gets a folder in it. Without it, each gets a volume claim.
    pub storage: Option<Storage>,
    pub claim_size: String,
    pub claim_class: Option<String>,
    /// How workers reach the controller, and the certificate that signed the controller's.
    pub controller_url: String,
    #[serde(skip)]
    pub authority: String,
    /// The Secret that holds the controller's key, which no pipeline may mount.
    pub tls_secret: String,
    pub gateway_account: String,
}

pub struct Context {
    pub client: Client,
    pub installation: Installation,
    pub hub: Hub,
    pub pipelines: Store<DynamicObject>,
    pub databases: Store<DynamicObject>,
    pub units: Store<DynamicObject>,
    pub pods: Store<Pod>,
    pub deployments: Store<Deployment>,
    recorder: Recorder,
    started: Instant,
}

pub fn resource<K: Resource<DynamicType = ()>>() -> ApiResource {
    ApiResource::erase::<K>(&())
}

/// An object's metadata and spec. Its status is left out, so that a broken one can still be replaced.
pub fn parse<K: DeserializeOwned>(object: &DynamicObject) -> Result<K, Diagnostic> {
    typed(&json!({"metadata": object.metadata, "spec": object.data["spec"]}))
}

/// An object's status, or an empty one if it has none that parses.
pub fn status_of<S: DeserializeOwned + Default>(object: &DynamicObject) -> S {
    S::deserialize(&object.data["status"]).unwrap_or_default()
}

impl Context {
    pub fn new(
        client: Client,
        installation: Installation,
        hub: Hub,
        stores: [Store<DynamicObject>; 3],
        pods: Store<Pod>,
        deployments: Store<Deployment>,
    ) -> Self {
        let ([pipelines, databases, units], recorder) = (stores, Recorder::new(client.clone(), MANAGER.into()));
        Self {
            client,
            installation,
            hub,
            pipelines,
            databases,
            units,
            pods,
            deployments,
            recorder,
            started: Instant::now(),
        }
    }

    /// Waits until each cache has been filled.
    pub async fn listed(&self) {
        for store in [&self.pipelines, &self.databases, &self.units] {
            let _ = store.wait_until_ready().await;
        }
        let _ = self.pods.wait_until_ready().await;
        let _ = self.deployments.wait_until_ready().await;
    }

    pub fn exists(&self, owner: &Owner) -> bool {
        if owner.kind == Kind::Pipeline { &self.pipelines } else { &self.databases }.get(&owner.reference()).is_some()
    }

    /// How much longer a missing worker is given the benefit of the doubt.
    pub fn grace(&self) -> Option<Duration> {
        RECONNECTION.checked_sub(self.started.elapsed())
    }

    pub fn api<K: Resource<DynamicType = ()>>(&self, namespace: &str) -> Api<DynamicObject> {
        Api::namespaced_with(self.client.clone(), namespace, &resource::<K>())
    }

    pub async fn apply<K: Resource<DynamicType = ()> + Serialize>(&self, object: &K) -> kube::Result<()> {
        let (namespace, name) = (object.meta().namespace.as_deref(), object.meta().name.as_deref());
        let (params, patch) = (PatchParams::apply(MANAGER).force(), Patch::Apply(json!(object)));
        self.api::<K>(namespace.unwrap_or_default()).patch(name.unwrap_or_default(), &params, &patch).await.map(drop)
    }

    /// `status` must be all that the controller owns: server-side apply removes what it leaves out.
    pub async fn apply_status(
        &self,
        kind: &ApiResource,
        object: &DynamicObject,
        status: &impl Serialize,
    ) -> kube::Result<()> {
        let (namespace, name) = (object.metadata.namespace.as_deref(), object.metadata.name.as_deref());
        let patch = Patch::Apply(json!({"apiVersion": API_VERSION, "kind": kind.kind, "status": status}));
        let params = PatchParams::apply(MANAGER).force();
        let api = Api::<DynamicObject>::namespaced_with(self.client.clone(), namespace.unwrap_or_default(), kind);
        match api.patch_status(name.unwrap_or_default(), &params, &patch).await {
            Err(kube::Error::Api(status)) if status.code == 404 => Ok(()),
            applied => applied.map(drop),
        }
    }

    /// Events are a courtesy: one that cannot be written is only logged.
    pub async fn announce(&self, kind: &ApiResource, object: &DynamicObject, is_good: bool, reason: &str, note: &str) {
        // Events with the same action are folded into a series that shows only the first one's note.
        let action = format!("{reason}-{:x}", BuildHasherDefault::<DefaultHasher>::default().hash_one(note));
        let event = Event {
            type_: if is_good { EventType::Normal } else { EventType::Warning },
            reason: reason.into(),
            note: Some(note[..note.floor_char_boundary(1000)].into()),
            action,
            secondary: None,
        };
        if let Err(error) = self.recorder.publish(&event, &object.object_ref(kind)).await {
            let cause = if let kube::Error::Api(status) = &error { status.message.clone() } else { error.to_string() };
            tracing::warn!("an Event was not written: {cause}");
        }
    }
}
