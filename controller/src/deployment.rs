//! The pod that runs a pipeline or a database, and the storage that it needs.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::{
    api::{
        apps::v1::{Deployment, DeploymentSpec, DeploymentStrategy},
        core::v1::*,
    },
    apimachinery::pkg::{
        api::resource::Quantity,
        apis::meta::v1::{LabelSelector, ObjectMeta},
        util::intstr::IntOrString,
    },
};
use weir_crds::{PodTemplate, Storage};
use weir_protocol::{AUDIENCE, POD_PORT, SECRETS_FOLDER, TOKEN_FILE, TOKEN_FOLDER};

use crate::{Installation, owner::Kind};

/// Tells a resource's pod from that of a deleted one with the same name, which may still be running.
pub const OWNER_UID: &str = "weir.dev/owner-uid";
/// The claim that stands in for a bucket in each namespace, and where pods mount it.
pub const CLAIM: &str = "weir-data";
const CLAIM_FOLDER: &str = "/var/lib/weir";
/// Marks the pods that mount the claim, which must share a node.
const CLAIM_LABEL: &str = "weir.dev/claim";
const USER: i64 = 65532;

impl Installation {
    /// The storage of a namespace's resources that name none.
    pub fn storage_of(&self, namespace: &str) -> Storage {
        match &self.storage {
            Some(storage) => {
                Storage { url: format!("{}/{namespace}", storage.url.trim_end_matches('/')), ..storage.clone() }
            }
            None => Storage::at(CLAIM_FOLDER),
        }
    }

    /// It has no owner, because deleting a resource never deletes data.
    pub fn claim(&self, namespace: &str) -> PersistentVolumeClaim {
        let requests = Some([("storage".into(), Quantity(self.claim_size.clone()))].into());
        PersistentVolumeClaim {
            metadata: ObjectMeta { name: Some(CLAIM.into()), namespace: Some(namespace.into()), ..Default::default() },
            spec: Some(PersistentVolumeClaimSpec {
                access_modes: Some(vec!["ReadWriteOnce".into()]),
                storage_class_name: self.claim_class.clone(),
                resources: Some(VolumeResourceRequirements { requests, limits: None }),
                ..Default::default()
            }),
            status: None,
        }
    }
}

pub struct Workload<'a> {
    pub kind: Kind,
    /// The Deployment's name, namespace, owner and labels.
    pub metadata: ObjectMeta,
    pub replicas: u32,
    pub template: PodTemplate,
    pub secrets: &'a BTreeSet<String>,
    pub mounts_claim: bool,
}

impl Workload<'_> {
    pub fn deployment(self, installation: &Installation) -> Deployment {
        let (mut volumes, mut mounts): (Vec<_>, Vec<_>) = self.own_volumes().into_iter().unzip();
        let Self { kind, metadata, replicas, template, mounts_claim, .. } = self;
        volumes.extend(template.volumes.into_iter().map(Into::into));
        mounts.extend(template.volume_mounts);
        let (mut labels, mut affinity) = (template.labels, template.affinity);
        labels.extend(metadata.labels.clone().unwrap_or_default());
        if mounts_claim {
            let match_labels = BTreeMap::from([(CLAIM_LABEL.to_owned(), CLAIM.to_owned())]);
            labels.extend(match_labels.clone());
            let together = affinity.get_or_insert_default().pod_affinity.get_or_insert_default();
            together.required_during_scheduling_ignored_during_execution.get_or_insert_default().push(
                PodAffinityTerm {
                    label_selector: Some(LabelSelector { match_labels: Some(match_labels), ..Default::default() }),
                    topology_key: "kubernetes.io/hostname".into(),
                    ..Default::default()
                },
            );
        }
        let pod = PodSpec {
            containers: vec![container(kind, installation, template.image, template.resources, mounts)],
            volumes: Some(volumes),
            affinity,
            node_selector: template.node_selector,
            tolerations: template.tolerations,
            service_account_name: template.service_account_name,
            automount_service_account_token: Some(false),
            enable_service_links: Some(false),
            image_pull_secrets: Some(installation.image_pull_secrets.clone()).filter(|secrets| !secrets.is_empty()),
            security_context: Some(PodSecurityContext {
                run_as_non_root: Some(true),
                run_as_user: Some(USER),
                run_as_group: Some(USER),
                fs_group: Some(USER),
                fs_group_change_policy: Some("OnRootMismatch".into()),
                seccomp_profile: Some(SeccompProfile { type_: "RuntimeDefault".into(), localhost_profile: None }),
                ..Default::default()
            }),
            ..Default::default()
        };
        let mut annotations = template.annotations;
        annotations
            .extend(metadata.owner_references.iter().flatten().map(|owner| (OWNER_UID.into(), owner.uid.clone())));
        let pod_metadata = ObjectMeta { labels: Some(labels), annotations: Some(annotations), ..Default::default() };
        let spec = DeploymentSpec {
            replicas: Some(replicas as i32),
            // Workers of two versions must not share a unit.
            strategy: Some(DeploymentStrategy { type_: Some("Recreate".into()), rolling_update: None }),
            revision_history_limit: Some(1),
            selector: LabelSelector { match_labels: metadata.labels.clone(), ..Default::default() },
            template: PodTemplateSpec { metadata: Some(pod_metadata), spec: Some(pod) },
            ..Default::default()
        };
        Deployment { metadata, spec: Some(spec), status: None }
    }

    fn own_volumes(&self) -> Vec<(Volume, VolumeMount)> {
        let mounted = |name: &str, path: &str, volume: Volume| {
            let name = format!("weir-{name}");
            (
                Volume { name: name.clone(), ..volume },
                VolumeMount { name, mount_path: path.into(), ..Default::default() },
            )
        };
        let token = ServiceAccountTokenProjection {
            audience: Some(AUDIENCE.into()),
            path: TOKEN_FILE.into(),
            expiration_seconds: Some(3600),
        };
        let sources = Some(vec![VolumeProjection { service_account_token: Some(token), ..Default::default() }]);
        let projected = Some(ProjectedVolumeSource { sources, default_mode: None });
        let mut volumes = vec![
            mounted("identity", TOKEN_FOLDER, Volume { projected, ..Default::default() }),
            mounted("scratch", "/tmp", Volume { empty_dir: Some(Default::default()), ..Default::default() }),
        ];
        for (number, name) in self.secrets.iter().enumerate() {
            // Optional, so that a missing Secret stops only the units that need it, and they can name it. The
            // controller then needs no right to read Secrets.
            let secret = Some(SecretVolumeSource {
                secret_name: Some(name.clone()),
                optional: Some(true),
                ..Default::default()
            });
            volumes.push(mounted(
                &format!("secret-{number}"),
                &format!("{SECRETS_FOLDER}/{name}"),
                Volume { secret, ..Default::default() },
            ));
        }
        if self.mounts_claim {
            let persistent_volume_claim =
                Some(PersistentVolumeClaimVolumeSource { claim_name: CLAIM.into(), read_only: None });
            volumes.push(mounted("data", CLAIM_FOLDER, Volume { persistent_volume_claim, ..Default::default() }));
        }
        volumes
    }
}

/// It leads to the pods with these labels, on Weir's own port and those of their nodes.
pub fn service(metadata: ObjectMeta, ports: &BTreeSet<u16>) -> Service {
    let port = |name: String, port: u16| ServicePort { name: Some(name), port: port.into(), ..Default::default() };
    let ports = [port("http".into(), POD_PORT)]
        .into_iter()
        .chain(ports.iter().map(|number| port(format!("tcp-{number}"), *number)));
    // The gateway hears from a pod itself when it is not ready, sooner than Kubernetes would say that it is.
    let spec = ServiceSpec {
        selector: metadata.labels.clone(),
        ports: Some(ports.collect()),
        publish_not_ready_addresses: Some(true),
        ..Default::default()
    };
    Service { metadata, spec: Some(spec), status: None }
}

fn container(
    kind: Kind,
    installation: &Installation,
    image: Option<String>,
    resources: Option<ResourceRequirements>,
    mounts: Vec<VolumeMount>,
) -> Container {
    let variable = |name: &str, value: &str| EnvVar { name: name.into(), value: Some(value.into()), value_from: None };
    let probe = |path: &str, period| Probe {
        http_get: Some(HTTPGetAction {
            path: Some(path.into()),
            port: IntOrString::Int(POD_PORT.into()),
            ..Default::default()
        }),
        period_seconds: Some(period),
        timeout_seconds: Some(5),
        failure_threshold: Some(6),
        ..Default::default()
    };
    let own = [
        variable("WEIR_CONTROLLER", &installation.controller_url),
        variable("WEIR_CONTROLLER_CA", &installation.authority),
    ];
    let requests = [("cpu", "50m"), ("memory", "256Mi")].map(|(name, amount)| (name.into(), Quantity(amount.into())));
    Container {
        name: kind.command().into(),
        image: Some(image.unwrap_or_else(|| installation.image.clone())),
        image_pull_policy: Some(installation.image_pull_policy.clone()),
        args: Some(vec![kind.command().into(), format!("--listen=0.0.0.0:{POD_PORT}")]),
        env: Some(own.into_iter().chain(installation.env.iter().map(|(name, value)| variable(name, value))).collect()),
        ports: Some(vec![ContainerPort {
            name: Some("http".into()),
            container_port: POD_PORT.into(),
            ..Default::default()
        }]),
        readiness_probe: Some(probe("/readyz", 2)),
        liveness_probe: Some(probe("/healthz", 10)),
        resources: Some(
            resources.unwrap_or(ResourceRequirements { requests: Some(requests.into()), ..Default::default() }),
        ),
        volume_mounts: Some(mounts),
        termination_message_policy: Some("FallbackToLogsOnError".into()),
        security_context: Some(SecurityContext {
            allow_privilege_escalation: Some(false),
            read_only_root_filesystem: Some(true),
            capabilities: Some(Capabilities { drop: Some(vec!["ALL".into()]), add: None }),
            ..Default::default()
        }),
        ..Default::default()
    }
}
