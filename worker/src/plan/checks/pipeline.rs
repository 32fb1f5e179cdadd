use weir_crds::{
    Diagnostics, Door, DoorKind, OnBadRecord, Pipeline, PipelineSpec, RollOn, SecretRef, UnitOptions, did_you_mean,
    graph::{self, is_dns_label},
    node::Role,
};

use super::{LABEL_RULE, check_name, check_pod, check_secret_name, check_storage};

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
