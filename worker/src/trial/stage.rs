//! Runs a pipeline with the real plan and engine, but with its logs in memory and with probes in place of its writers.

use std::{collections::BTreeMap, sync::Arc};

use async_trait::async_trait;
use futures::{FutureExt, future::join_all};
use serde_json::json;
use tokio_util::task::AbortOnDropHandle;
use weir_connectors::LogStore;
use weir_crds::{
    Database, Failure, MaxRejected, OnBadRecord, Phase, Pipeline, TableName, did_you_mean,
    manifest::typed,
    node::{NodeKind, Role, StartAt, Until},
};
use weir_engine::{Output, Parts, RejectPolicy, Wiring, node::Reader, on_own_thread};
use weir_ledger::Store;
use weir_storage::Place;

use super::{
    File, Probes,
    probes::{Seen, SetAside},
    readers::{Given, PATIENCE, Sampled},
};
use crate::{
    Doors, Plan, Surroundings,
    plan::{Open, plan_for},
    wiring::Site,
};

/// A table to look rows up in is of little use in part.
const TABLE_RECORDS: usize = 1_000_000;

pub struct Stage<'a> {
    pub pipeline: &'a Pipeline,
    pub databases: &'a [Database],
    /// By the node that each stands in for: a reader, or the decoder that gives its rows. They are read whole.
    pub inputs: &'a BTreeMap<String, File>,
    /// How many records each other reader reads.
    pub records: usize,
    pub probes: Probes,
}

/// The same reader, set to read at once, to end, and not to wait out an outage.
fn hurried(kind: &NodeKind) -> NodeKind {
    let mut options = kind.options();
    for (name, value) in [
        ("watch", json!(false)),
        ("trigger", json!("once")),
        ("retryAttempts", json!(0)),
        ("maxRetryAttempts", json!(0)),
    ] {
        options.get_mut(name).into_iter().for_each(|option| *option = value.clone());
    }
    let mut kind = typed(&json!({kind.describe().0: options})).unwrap_or_else(|_| kind.clone());
    if let NodeKind::ReadKafka(options) = &mut kind {
        options.until = Some(Until::End);
        options.offset = if options.offset == StartAt::End { StartAt::Start } else { options.offset };
    }
    kind
}

impl Stage<'_> {
    /// An error means that nothing was run.
    pub async fn run(self, surroundings: &Surroundings) -> Result<Vec<Seen>, String> {
        let plan = self.plan()?;
        let (doors, _) = Doors::open(&plan, surroundings, true);
        let _ending = Ending(doors.clone());
        let rejects = self.pipeline.spec.on_bad_record == OnBadRecord::Reject;
        let wired = |site| Wired { site, probes: self.probes.clone(), rejects };
        join_all(Site::of_each(plan, surroundings, &doors).into_iter().map(|site| wired(site).run())).await;
        Ok(self.probes.take())
    }

    fn plan(&self) -> Result<Plan, String> {
        let mut sampling = self.pipeline.clone();
        let readers = sampling.spec.nodes.iter_mut().filter(|node| node.kind.role() == Role::Reader);
        readers.for_each(|node| node.kind = hurried(&node.kind));
        // The other nodes must be planned as they will be in earnest, when their input may never end.
        let planned =
            |pipeline| plan_for(pipeline, self.databases, Some(&self.probes)).map_err(|faults| faults.to_string());
        let (mut plan, sampling) = (planned(self.pipeline)?, planned(&sampling)?);
        let mut takers = Vec::new();
        for (unit, sampling) in plan.units.iter_mut().zip(sampling.units) {
            unit.readers = sampling.readers;
            for (number, (reader, intake)) in unit.readers.iter_mut().zip(&unit.settings.intakes).enumerate() {
                let place = |name: &str| self.probes.place_of(name).unwrap_or_default();
                let (node, columns) = (place(&intake.reader), self.probes.at(place(&intake.first)).columns.clone());
                let raw = self.inputs.get(&intake.reader).map(|file| (file.clone(), reader.raw.clone()));
                let given = raw.or_else(|| Some((self.inputs.get(&*intake.first)?.clone(), None)));
                let records = match unit.settings.is_table(number) {
                    _ if given.as_ref().is_some_and(|(file, _)| !file.is_cut) => usize::MAX,
                    true => self.records.max(TABLE_RECORDS),
                    false => self.records,
                };
                if given.is_none() && reader.inbox.is_some() && self.pipeline.spec.global_code.is_none() {
                    self.probes
                        .at(node)
                        .notes
                        .push("nothing is sent to it in a test, so give it a file as input".into());
                }
                let open: Open<Box<dyn Reader>> = match given {
                    None => reader.open.clone(),
                    Some((file, raw)) => Arc::new(move |_| {
                        let (file, raw, columns) = (file.clone(), raw.clone(), columns.clone());
                        let open = move || Given::new(&file, raw.as_ref(), &columns).map_err(Failure::Fault);
                        on_own_thread(open).map(|given| Ok(Box::new(given?) as _)).boxed()
                    }),
                };
                let probes = self.probes.clone();
                reader.open = Arc::new(move |site| {
                    let place = (probes.clone(), node);
                    open(site).map(move |inner| Ok(Box::new(Sampled::new(inner?, place, records)) as _)).boxed()
                });
                takers.extend([intake.reader.clone(), intake.first.to_string()]);
            }
        }
        match self.inputs.keys().find(|name| !takers.contains(name)) {
            Some(name) => {
                let hint = did_you_mean(name, takers.iter().map(String::as_str));
                Err(format!("`{name}` is no reader or decoder, so it cannot be given an input{hint}"))
            }
            None => Ok(Plan { replicas: 1, ..plan }),
        }
    }
}

/// Python ends with the trial, even with one whose caller has hung up.
struct Ending(Doors);

impl Drop for Ending {
    fn drop(&mut self) {
        self.0.python.as_ref().inspect(|python| python.stop());
    }
}

struct Wired {
    site: Site,
    probes: Probes,
    rejects: bool,
}

impl Wired {
    async fn run(self) {
        let (mut settings, probes) = (self.site.unit.settings.clone(), self.probes.clone());
        let (reader, limit) = (settings.name.unit.clone(), 2 * PATIENCE + self.site.plan.python_timeout);
        // Its log lines and metrics must not pass for those of the pipeline in earnest.
        (settings.name.pipeline, settings.name.unit) = ("(trial)".into(), "(trial)".into());
        settings.rejects = Some(RejectPolicy { output: 0, limit: Some(MaxRejected::Rows(u64::MAX)) });
        (settings.late_output, settings.roll_on) = (Some(1), None);
        let (unit, task) = weir_engine::start(settings, Box::new(self), Vec::new(), Default::default());
        let (_task, mut views) = (AbortOnDropHandle::new(task), unit.watch());
        let ended = views.wait_for(|view| view.phase == Phase::Finished || !view.message.is_empty());
        let message = match tokio::time::timeout(limit, ended.map(drop)).await {
            Ok(()) => unit.view().message.trim_start_matches("waiting to retry: ").to_owned(),
            Err(_) => format!("it did not end within {} s", limit.as_secs()),
        };
        let blamed = message.split_once(": ").and_then(|(node, cause)| Some((probes.place_of(node)?, cause)));
        if let Some((node, cause)) =
            blamed.or(probes.place_of(&reader).zip(Some(&*message).filter(|it| !it.is_empty())))
        {
            probes.at(node).errors.push(cause.into());
        }
    }
}

#[async_trait]
impl Wiring for Wired {
    async fn log(&self) -> Result<Arc<dyn Store>, Failure> {
        Ok(Arc::new(LogStore(Place::in_memory())))
    }

    async fn parts(&self) -> Result<Parts, Failure> {
        let output = |(name, is_fault)| Output {
            table: TableName::outside("node", name),
            direct: false,
            writer: Box::new(SetAside { probes: self.probes.clone(), is_fault }),
            destination: None,
        };
        self.site.parts_with([("bad", !self.rejects), ("late", false)].map(output).into()).await
    }
}
