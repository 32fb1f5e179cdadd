//! The rules that a manifest's types cannot state.

use std::collections::HashSet;

use weir_crds::{
    Column, Database, Diagnostic, Diagnostics, Door, DoorKind, OnBadRecord, Pipeline, PipelineSpec, PodTemplate,
    RollOn, SecretRef, Setting, Storage, Table, UnitOptions, did_you_mean,
    graph::{self, is_dns_label},
    node::{BucketAccess, KafkaAccess, Role, SqlAccess},
};
use weir_formats::ValueParser;
use weir_storage::{Bucket, check_endpoint};
use weir_tables::Layout;

const MAX_COLUMNS: usize = 4096;
const LABEL_RULE: &str = "lowercase letters, digits and hyphens, with a letter or digit at each end";

pub fn check_database(database: &Database) -> Diagnostics {
    let mut faults = Diagnostics::default();
    if !is_dns_label(database.metadata.name.as_deref().unwrap_or_default(), 1..=48) {
        faults.add("metadata.name", format!("must be 1 to 48 {LABEL_RULE}"));
    }
    check_storage(database.spec.storage.as_ref(), &mut faults);
    let mut names = HashSet::new();
    for (index, table) in database.spec.tables.iter().enumerate() {
        let field = format!("spec.tables[{index}]");
        if !names.insert(table.name.to_lowercase()) {
            faults.add(format!("{field}.name"), format!("`{}` is the name of an earlier table", table.name));
        }
        check_table(table, &field, &mut faults);
    }
    check_pod(database.spec.pod_template.as_ref(), &mut faults);
    if faults.0.is_empty() {
        check_analytics(database, &mut faults);
    }
    faults
}

fn check_analytics(database: &Database, faults: &mut Diagnostics) {
    for (index, analytic) in database.spec.analytics.iter().enumerate() {
        let field = format!("spec.analytics[{index}]");
        let is_named = |name: &str, marks: &str| {
            !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || marks.contains(c))
        };
        if !is_named(&analytic.name, "_-.")
            || database.spec.analytics[..index].iter().any(|earlier| earlier.name == analytic.name)
        {
            faults.add(
                format!("{field}.name"),
                "must be letters, digits, `_`, `-` and `.`, and not an earlier analytic's",
            );
        } else if let Some(place) = analytic.params.iter().position(|param| !is_named(&param.name, "_")) {
            faults.add(format!("{field}.params[{place}].name"), "must be letters, digits and `_`");
        } else if let Err(fault) = weir_query::check_analytic(database, analytic) {
            faults.add(format!("{field}.sql"), fault);
        }
    }
}

fn check_table(table: &Table, field: &str, faults: &mut Diagnostics) {
    let is_plain = table.name.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '_' | '-'));
    if !is_plain || !table.name.starts_with(|c: char| c.is_ascii_alphanumeric()) || table.name.len() > 128 {
        faults.add(
            format!("{field}.name"),
            "must be up to 128 letters, digits, `_` and `-`, starting with a letter or digit",
        );
    }
    check_columns(&table.columns, field, faults);
    let find = |name: &str| {
        let hint = || did_you_mean(name, table.columns.iter().map(|column| column.name.as_str()));
        table
            .columns
            .iter()
            .find(|column| column.name == name)
            .ok_or_else(|| format!("the table has no column `{name}`{}", hint()))
    };
    match table.time_column.as_deref().map(find) {
        None => {}
        Some(Ok(column)) if column.kind.has_date() => {}
        Some(Ok(Column { name, kind, .. })) => faults
            .add(format!("{field}.timeColumn"), format!("`{name}` is a {kind}, and must be a timestamp or a date")),
        Some(Err(fault)) => faults.add(format!("{field}.timeColumn"), fault),
    }
    for (index, fault) in table.sort_by.iter().enumerate().filter_map(|(index, name)| Some((index, find(name).err()?)))
    {
        faults.add(format!("{field}.sortBy[{index}]"), fault);
    }
    if table.retention.is_some() && table.time_column.is_none() {
        faults.add(format!("{field}.retention"), "needs a `timeColumn`");
    }
    let layout = Layout::of(table);
    for derived in layout.companions().map(|column| column.name).chain(layout.partition_column()) {
        if let Some(index) =
            table.columns.iter().position(|column| column.name.to_lowercase() == derived.to_lowercase())
        {
            faults.add(
                format!("{field}.columns[{index}].name"),
                format!("`{derived}` is the name of a column that Weir adds"),
            );
        }
    }
}

/// `field` is what holds the `columns`. Returns whether they are sound.
pub fn check_columns(columns: &[Column], field: &str, faults: &mut Diagnostics) -> bool {
    let before = faults.0.len();
    if !(1..=MAX_COLUMNS).contains(&columns.len()) {
        faults.add(format!("{field}.columns"), format!("must have 1 to {MAX_COLUMNS} columns"));
    }
    let mut names = HashSet::new();
    for (index, column) in columns.iter().enumerate() {
        let field = format!("{field}.columns[{index}]");
        if column.name.trim().is_empty() {
            faults.add(format!("{field}.name"), "is empty");
        } else if !names.insert(column.name.to_lowercase()) {
            faults.add(
                format!("{field}.name"),
                format!("`{}` is the name of an earlier column, letter case aside", column.name),
            );
        }
        if let Err(fault) = ValueParser::new(column) {
            faults.add(format!("{field}.{}", fault.field), fault.message);
        }
    }
    faults.0.len() == before
}

pub fn check_pipeline(pipeline: &Pipeline) -> Diagnostics {
    let mut faults = Diagnostics::default();
    if !is_dns_label(pipeline.metadata.name.as_deref().unwrap_or_default(), 2..=32) {
        faults.add("metadata.name", format!("must be 2 to 32 {LABEL_RULE}"));
    }
    if pipeline.metadata.namespace.as_ref().is_some_and(|namespace| !is_dns_label(namespace, 1..=63)) {
        faults.add("metadata.namespace", format!("must be 1 to 63 {LABEL_RULE}"));
    }
    if pipeline.spec.max_rejected.is_some() && pipeline.spec.on_bad_record != OnBadRecord::Reject {
        faults.add("spec.maxRejected", "has no effect without `onBadRecord: reject`");
    }
    if pipeline.spec.replicas > PipelineSpec::MAX_REPLICAS {
        faults.add("spec.replicas", format!("must be at most {}", PipelineSpec::MAX_REPLICAS));
    }
    if let Some(scale) = &pipeline.spec.autoscale {
        if !(1..=scale.max_replicas).contains(&scale.min_replicas) || scale.max_replicas > PipelineSpec::MAX_REPLICAS {
            let most = PipelineSpec::MAX_REPLICAS;
            faults.add("spec.autoscale", format!("needs 1 <= minReplicas <= maxReplicas <= {most}"));
        } else if scale.lag_per_worker == 0 || scale.backlog_per_worker.0 == 0 {
            faults.add("spec.autoscale", "needs lagPerWorker and backlogPerWorker above 0");
        }
    }
    let readers = || {
        let all =
            pipeline.spec.nodes.iter().filter(|node| node.kind.role() == Role::Reader).map(|node| node.name.as_str());
        all.filter(|reader| pipeline.unit_of(reader).is_none_or(|unit| unit == *reader))
    };
    for (index, UnitOptions { name, roll_on, .. }) in pipeline.spec.units.iter().enumerate() {
        let field = format!("spec.units[{index}]");
        if readers().all(|reader| reader != name)
            || pipeline.spec.units[..index].iter().any(|earlier| earlier.name == *name)
        {
            faults.add(
                format!("{field}.name"),
                format!("`{name}` must name a unit's first reader, once{}", did_you_mean(name, readers())),
            );
        }
        match roll_on.as_ref().map(|on| (on, on.schedule().map(|schedule| schedule.next_after(Default::default())))) {
            Some((_, Some(Err(fault)))) => faults.add(format!("{field}.rollOn"), fault),
            Some((on, _)) if *on == RollOn::default() || on.rows == Some(0) => {
                faults.add(format!("{field}.rollOn"), "needs `every`, `cron`, `idle`, or `rows` above 0")
            }
            _ => {}
        }
    }
    check_nodes(pipeline, &mut faults);
    check_storage(pipeline.spec.storage.as_ref(), &mut faults);
    check_pod(pipeline.spec.pod_template.as_ref(), &mut faults);
    faults
}

/// What holds for nodes of any kind.
fn check_nodes(pipeline: &Pipeline, faults: &mut Diagnostics) {
    let field =
        |node: usize, rest| graph::field(node, &format!(".{}{rest}", pipeline.spec.nodes[node].kind.describe().0));
    for (index, node) in pipeline.spec.nodes.iter().enumerate() {
        if node.name == "globalCode" {
            faults.add(graph::field(index, ".name"), "`globalCode` is the name that the global code goes by");
        }
        for (name, fault) in node.kind.secrets().iter().filter_map(|name| Some((name, check_secret_name(name).err()?)))
        {
            let is_own = node.kind.option("secretRef") == Some(SecretRef { name: name.clone() });
            faults.add(field(index, if is_own { ".secretRef.name" } else { "" }), fault);
        }
    }
    let doors = pipeline.doors();
    for (place, Door { kind, name, node, tables, .. }) in doors.iter().enumerate() {
        // Uploads that share an endpoint are told apart by their tables.
        let clashes = |other: &Door| {
            (other.kind, &other.name) == (*kind, name) && (*kind != DoorKind::Upload || other.tables == *tables)
        };
        if let Err(fault) = check_name("", name) {
            faults.add(field(*node, ""), fault.message);
        } else if doors[..place].iter().any(clashes) {
            faults.add(field(*node, ""), format!("`{name}` is taken by an earlier node"));
        }
    }
}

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
