//! The rules that a manifest's types cannot state. Those here hold for both kinds of resource, or for several nodes.

mod database;
mod pipeline;

pub use database::{check_columns, check_database};
pub use pipeline::check_pipeline;
use weir_crds::{
    Diagnostic, Diagnostics, PodTemplate, SecretRef, Setting, Storage,
    graph::is_dns_label,
    node::{BucketAccess, KafkaAccess, SqlAccess},
};
use weir_storage::{Bucket, check_endpoint};

const LABEL_RULE: &str = "lowercase letters, digits and hyphens, with a letter or digit at each end";

/// It goes into URLs and paths.
pub fn check_name(field: &str, name: &str) -> Result<(), Diagnostic> {
    let fault = || Diagnostic::new(field, format!("`{name}` must be up to 63 letters, digits, `.`, `_` and `-`"));
    if is_plain(name, 63) { Ok(()) } else { Err(fault()) }
}

fn is_plain(name: &str, longest: usize) -> bool {
    let has_only_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c));
    has_only_plain && !name.trim_matches('.').is_empty() && name.len() <= longest
}

pub fn check_sql(access: &SqlAccess) -> Result<(), Diagnostic> {
    let is_host = !access.server.is_empty()
        && !access.server.contains(['/', '\\', '@', ' ', ','])
        && access.server.matches(':').count() != 1;
    if access.port == Some(0) {
        Err(Diagnostic::new("port", "must be from 1 to 65535"))
    } else if is_host {
        Ok(())
    } else {
        Err(Diagnostic::new("server", "must be a host's name or address alone; `port` has the port"))
    }
}

fn check_storage(storage: Option<&Storage>, faults: &mut Diagnostics) {
    let Some(storage) = storage else { return };
    match storage.folder() {
        Some("") => faults.add("spec.storage.url", "is empty"),
        None if Bucket::of(&storage.url).is_err() => {
            faults.add("spec.storage.url", "must be a folder, or start with s3://, gs:// or az:// and a bucket's name")
        }
        _ => {}
    }
    if let Some(Err(fault)) = storage.secret_ref.as_ref().map(|SecretRef { name }| check_secret_name(name)) {
        faults.add("spec.storage.secretRef.name", fault);
    }
    check_access(&storage.access(), "spec.storage", faults);
}

pub fn check_access(access: &BucketAccess, field: &str, faults: &mut Diagnostics) {
    if let Some(Err(fault)) = access.endpoint.as_deref().map(check_endpoint) {
        faults.add(format!("{field}.endpoint"), fault);
    }
    if let Some(Setting::Plain(_)) = access.connection_string {
        faults.add(format!("{field}.connectionString"), "holds a key, so it must come from a Secret, with `valueFrom`");
    }
    match &access.secret_ref {
        Some(_) if access.workload_identity => {
            faults.add(format!("{field}.workloadIdentity"), "cannot be combined with `secretRef`")
        }
        None if access.profile.is_some() => faults.add(format!("{field}.profile"), "needs `secretRef`"),
        _ => {}
    }
}

fn check_secret_name(name: &str) -> Result<(), String> {
    let is_valid = name.len() <= 253 && name.split('.').all(|part| is_dns_label(part, 1..=253));
    if is_valid { Ok(()) } else { Err(format!("`{name}` cannot be the name of a Secret")) }
}

pub fn check_topic(name: &str) -> Result<(), String> {
    let fault = || format!("`{name}` cannot be a topic's name, which has up to 249 letters, digits, `.`, `_` and `-`");
    if is_plain(name, 249) { Ok(()) } else { Err(fault()) }
}

pub fn check_kafka(access: &KafkaAccess) -> Result<(), Diagnostic> {
    let is_address = |broker: &str| !broker.trim().is_empty() && !broker.trim().contains(char::is_whitespace);
    if access.brokers.is_empty() || !access.brokers.iter().flat_map(|brokers| brokers.split(',')).all(is_address) {
        return Err(Diagnostic::new("brokers", "needs at least one broker, and each as host:port"));
    }
    check_topic(&access.topic).map_err(|fault| Diagnostic::new("topic", fault))?;
    if let Some(registry) = &access.registry {
        check_endpoint(&registry.url).map_err(|fault| Diagnostic::new("registry", fault))?;
    }
    weir_kafka::check_options(&access.options)
}

fn check_pod(pod: Option<&PodTemplate>, faults: &mut Diagnostics) {
    let Some(pod) = pod else { return };
    if let Some(key) =
        pod.labels.keys().find(|key| key.starts_with("weir.dev/") || key.starts_with("app.kubernetes.io/component"))
    {
        faults.add("spec.podTemplate.labels", format!("`{key}` is Weir's own"));
    }
    for (index, volume) in pod.volumes.iter().enumerate() {
        let field = format!("spec.podTemplate.volumes[{index}]");
        let sources = [
            volume.persistent_volume_claim.is_some(),
            volume.config_map.is_some(),
            volume.secret.is_some(),
            volume.empty_dir.is_some(),
        ];
        if sources.into_iter().filter(|is_set| *is_set).count() != 1 {
            faults.add(field, "needs exactly one of persistentVolumeClaim, configMap, secret and emptyDir");
        } else if volume.name.starts_with("weir-") {
            faults.add(format!("{field}.name"), "names that start with `weir-` are Weir's own");
        }
    }
    for (index, mount) in pod.volume_mounts.iter().enumerate() {
        if pod.volumes.iter().all(|volume| volume.name != mount.name) {
            faults.add(
                format!("spec.podTemplate.volumeMounts[{index}].name"),
                format!("no volume is named `{}`", mount.name),
            );
        }
    }
}
