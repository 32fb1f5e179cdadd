//! Plans one unit: follows its columns from its reader to each writer.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
};

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use weir_crds::{
    Column, Database, Diagnostic, Diagnostics, OnBadRecord, Pipeline, ReadWhen, Size, Table, did_you_mean,
    graph::{self, Graph},
    node::{self, BucketAccess, NodeKind, OnChange, Role},
};
use weir_engine::{
    Branch, Intake, OperatorPlan, RejectPolicy, Settings, Source, UnitName, node::Transform, operator::Operator,
};
use weir_formats::Conversion;
use weir_operators::{ApplySchema, Input};

use super::{
    Open, OutputPlan, UnitPlan,
    checks::{check_access, check_columns},
    decoder::has_columns,
    graph::{Brancher, MAX_BRANCHES, Steps},
    query,
    reader::Planned,
};
use crate::trial::Probes;

pub struct Planner<'a> {
    pub namespace: &'a str,
    pub pipeline: &'a Pipeline,
    pub graph: &'a Graph,
    pub databases: &'a [Database],
    pub probes: Option<&'a Probes>,
    /// Those of them that the nodes refer to.
    pub used: Vec<&'a Database>,
    pub marker_topics: BTreeSet<String>,
    pub faults: &'a mut Diagnostics,
}

/// What the nodes of a unit add up to.
#[derive(Default)]
pub(super) struct Found {
    pub unit: String,
    pub outputs: Vec<OutputPlan>,
    pub transforms: Vec<Open<Arc<dyn Transform>>>,
    pub operators: Vec<(OperatorPlan, Open<Box<dyn Operator>>)>,
    pub has_watermark: bool,
    /// In a trial, where each node that gives rows shows them.
    pub taps: HashMap<usize, Branch>,
}

/// What a node gives.
#[derive(Clone)]
struct Given {
    rows: Input,
    /// They were text, in which a time need not name its zone.
    is_from_text: bool,
    is_from_python: bool,
    /// The columns that none of the nodes that it feeds has taken yet.
    untaken: Vec<String>,
}

impl Given {
    fn new(rows: Input, is_from_text: bool) -> Self {
        let is_bound = |name: &String| ["windowStart", "windowEnd"].contains(&name.as_str());
        let untaken = rows.columns.iter().map(|column| column.name.clone()).filter(|name| !is_bound(name)).collect();
        Self { rows, is_from_text, is_from_python: false, untaken }
    }
}

impl<'a> Planner<'a> {
    /// `None` comes with at least one fault.
    pub fn unit(&mut self, members: &[usize], has_global_code: bool) -> Option<UnitPlan> {
        let (spec, unit) = (&self.pipeline.spec, self.pipeline.spec.nodes[members[0]].name.clone());
        let options = spec.units.iter().find(|options| options.name == unit).cloned().unwrap_or_default();
        let (mut found, mut given) = (Found { unit: unit.clone(), ..Found::default() }, HashMap::new());
        if has_global_code {
            found.global_code();
        }
        let readers: Vec<_> = members.iter().filter(|node| spec.nodes[**node].kind.role() == Role::Reader).collect();
        let readers: Vec<_> = readers.into_iter().map(|node| Some((*node, self.reader(*node)?))).collect();
        let readers: Vec<_> = readers.into_iter().collect::<Option<_>>()?;
        for (node, (source, columns, reader)) in &readers {
            let kind = &spec.nodes[*node].kind;
            let (key, is_bounded) =
                (kind.option("key").into_iter().collect(), !reader.is_endless || options.state_per_term);
            let rows = Input { columns: columns.clone(), key, is_windowed: false, is_bounded };
            given.insert(
                *source,
                Given::new(rows, !matches!(kind, NodeKind::ReadDatabase(_) | NodeKind::ReadExpression(_))),
            );
        }
        let (steps, (mut operators, opened)): (_, (Vec<_>, _)) =
            (self.steps(members, &mut given, &mut found)?, std::mem::take(&mut found.operators).into_iter().unzip());
        for (node, Given { rows, .. }) in &given {
            let tap = self.tap(*node, Some(&rows.columns), &mut found);
            found.taps.extend(tap.map(|tap| (*node, tap)));
        }
        let intakes = self.intakes(&readers, (&steps, &found.taps), &mut operators)?;

        let replaces = |node: usize| spec.nodes[node].kind.option("onChange") == Some(OnChange::Replace);
        let only_appends =
            found.outputs.iter().all(|output| output.table.as_ref().is_some_and(|it| it.replaces.is_none()));
        if let Some((node, _)) = readers.iter().find(|(node, _)| replaces(*node))
            && !(readers.len() == 1 && operators.is_empty() && only_appends)
        {
            let fault = "can be `replace` only in a unit with one reader, no node that has state, and no writer but \
                         `writeDatabase` without `overwrite` or `upsertKey`";
            return self.fault(*node, "onChange", fault);
        }
        let is_rejecting = spec.on_bad_record == OnBadRecord::Reject;
        let rejected =
            if is_rejecting || found.has_watermark { Some(self.rejects(&mut found, is_rejecting)?) } else { None };
        let pipeline = self.pipeline.metadata.name.clone().unwrap_or_default();
        let settings = Settings {
            name: UnitName { namespace: self.namespace.into(), pipeline, unit },
            checkpoint_interval: spec.checkpoint_interval.0,
            intakes,
            tables: self.tables(members, &steps)?,
            operators,
            state_memory: Size(0),
            clock: Arc::new(|| chrono::Utc::now().timestamp_nanos_opt().unwrap_or(i64::MAX)),
            roll_on: options.roll_on,
            state_per_term: options.state_per_term,
            ignored_columns: members
                .iter()
                .filter_map(|node| given.remove(node))
                .flat_map(|given| given.untaken)
                .collect(),
            rejects: rejected.filter(|_| is_rejecting).map(|output| RejectPolicy { output, limit: spec.max_rejected }),
            late_output: rejected,
            reclaim: None,
            can_be_shared: false,
        };
        let readers = readers.into_iter().map(|(_, (.., reader))| reader).collect();
        let mut plan =
            UnitPlan { settings, readers, transforms: found.transforms, operators: opened, outputs: found.outputs };
        plan.settings.can_be_shared = plan.can_be_shared();
        Some(plan)
    }

    /// Plans each node that takes rows. One whose input is at fault is passed over.
    fn steps(
        &mut self,
        members: &[usize],
        given: &mut HashMap<usize, Given>,
        found: &mut Found,
    ) -> Option<HashMap<usize, Steps>> {
        let (graph, mut steps, mut is_sound) = (self.graph, HashMap::new(), true);
        for &node in members.iter().filter(|node| !graph.inputs[**node].is_empty()) {
            let inputs: Option<Vec<_>> = graph.inputs[node].iter().map(|input| given.get(input).cloned()).collect();
            let Some(mut inputs) = inputs else { continue };
            let Some((planned, rows)) = self.node(node, &mut inputs, found) else {
                is_sound = false;
                continue;
            };
            let is_from_python =
                inputs[0].is_from_python || self.pipeline.spec.nodes[node].kind.option::<String>("python").is_some();
            given.extend(rows.map(|rows| (node, Given { is_from_python, ..Given::new(rows, inputs[0].is_from_text) })));
            given.extend(graph.inputs[node].iter().copied().zip(inputs));
            steps.insert(node, planned);
        }
        is_sound.then_some(steps)
    }

    fn intakes(
        &mut self,
        readers: &[(usize, Planned)],
        (steps, taps): (&HashMap<usize, Steps>, &HashMap<usize, Branch>),
        operators: &mut [OperatorPlan],
    ) -> Option<Vec<Intake>> {
        let (nodes, mut intakes) = (&self.pipeline.spec.nodes, Vec::new());
        let mut on_request =
            readers.iter().filter(|(node, _)| nodes[*node].kind.option("trigger") == Some(ReadWhen::Api));
        let triggered = on_request.next().or(readers.iter().find(|(_, (.., reader))| reader.takes_triggers));
        if let Some((second, _)) = on_request.next() {
            return self.fault(*second, "trigger", "can be `api` for only one of a unit's readers");
        }
        let mut brancher = Brancher { nodes, graph: self.graph, steps, taps, operators, count: 0 };
        for (number, (node, (source, ..))) in readers.iter().enumerate() {
            let Some(branches) = brancher.after(*source, Source::Reader(number), &[]) else {
                return self.fault(*node, "", format!("its unit has more than {MAX_BRANCHES} ways through it"));
            };
            let takes_triggers = triggered.is_some_and(|(first, _)| first == node);
            intakes.push(Intake {
                reader: nodes[*node].name.clone(),
                first: nodes[*source].name.as_str().into(),
                branches,
                takes_triggers,
            });
        }
        Some(intakes)
    }

    /// In a trial, the branch that shows a node's rows; or with no `columns`, its messages.
    pub(super) fn tap(&self, node: usize, columns: Option<&[Column]>, found: &mut Found) -> Option<Branch> {
        let (number, name) = (found.transform(self.probes?.tap(node, columns)), &self.pipeline.spec.nodes[node].name);
        Some(Branch::Transform { node: name.as_str().into(), number, next: Arc::default() })
    }

    /// The path of a node's options.
    pub(super) fn options_of(&self, node: usize) -> String {
        graph::field(node, &format!(".{}", self.pipeline.spec.nodes[node].kind.describe().0))
    }

    /// The fault's field is one of the node's options, or empty for the node.
    pub(super) fn report(&mut self, node: usize, Diagnostic { field, message }: Diagnostic) {
        self.faults.add(format!("{}.{field}", self.options_of(node)).trim_end_matches('.'), message);
    }

    pub(super) fn check<T>(&mut self, node: usize, outcome: Result<T, Diagnostic>) -> Option<T> {
        outcome.map_err(|fault| self.report(node, fault)).ok()
    }

    /// A group of the node's options, once they have been checked.
    pub(super) fn shared<T: DeserializeOwned + JsonSchema>(
        &mut self,
        node: usize,
        check: impl Fn(&T) -> Result<(), Diagnostic>,
    ) -> Option<T> {
        let options =
            self.pipeline.spec.nodes[node].kind.shared().ok_or_else(|| Diagnostic::new("", "lacks some options"));
        self.check(node, options.and_then(|options| check(&options).map(|()| options)))
    }

    /// How the node reaches a bucket. A fault in that is reported, and planning goes on.
    pub(super) fn bucket_access(&mut self, node: usize) -> Option<BucketAccess> {
        let access = self.shared(node, |_| Ok(()))?;
        check_access(&access, &self.options_of(node), self.faults);
        Some(access)
    }

    pub(super) fn fault<T>(&mut self, node: usize, option: &str, message: impl std::fmt::Display) -> Option<T> {
        self.report(node, Diagnostic::new(option, message));
        None
    }

    /// The columns that a node wants of its input.
    pub(super) fn columns_of(&mut self, node: usize) -> Option<&'a [Column]> {
        match &self.pipeline.spec.nodes[node].kind {
            NodeKind::ApplySchema(node::ApplySchema { columns, database, table }) => {
                match (&columns[..], database, table) {
                    ([_, ..], None, None) => {
                        check_columns(columns, &self.options_of(node), self.faults).then_some(columns)
                    }
                    ([], Some(database), Some(table)) => Some(&self.table(node, database, table)?.1.columns),
                    _ => self.fault(node, "", "needs either `columns`, or `database` and `table`"),
                }
            }
            NodeKind::WriteDatabase(options) => Some(&self.table(node, &options.database, &options.table)?.1.columns),
            kind if keeps_columns(kind)
                && let [taker] = self.graph.outputs[node][..]
                && self.leads_to_schema(taker) =>
            {
                self.columns_of(taker)
            }
            _ => {
                let fault = "needs typed columns: give its decoder or reader `columns`, or put `applySchema` before it";
                let field = self.options_of(node);
                let is_known = self.faults.0.iter().any(|known| known.field == field);
                if is_known { None } else { self.fault(node, "", fault) }
            }
        }
    }

    pub(super) fn leads_to_schema(&self, node: usize) -> bool {
        let kind = &self.pipeline.spec.nodes[node].kind;
        has_columns(kind)
            || (keeps_columns(kind) && matches!(self.graph.outputs[node][..], [taker] if self.leads_to_schema(taker)))
    }

    pub(super) fn table(&mut self, node: usize, database: &str, table: &str) -> Option<(&'a Database, &'a Table)> {
        let found = self.check(node, query::named(database, self.databases))?;
        self.used.push(found);
        let hint = || did_you_mean(table, found.spec.tables.iter().map(|table| table.name.as_str()));
        match found.table(table) {
            Some(table) => Some((found, table)),
            None => self.fault(node, "table", format!("Database `{database}` has no table `{table}`{}", hint())),
        }
    }

    /// With the rows that it gives, unless it ends in writers.
    fn node(&mut self, node: usize, inputs: &mut [Given], found: &mut Found) -> Option<(Steps, Option<Input>)> {
        let node::Node { name, kind, .. } = &self.pipeline.spec.nodes[node];
        let steps = Steps { node: name.as_str().into(), ..Steps::default() };
        if kind.role() == Role::Transform && !matches!(kind, NodeKind::ApplySchema(_)) {
            inputs.iter_mut().for_each(|input| input.untaken.clear());
            let inputs: Vec<_> = inputs.iter().map(|input| input.rows.clone()).collect();
            return self.operator(node, &inputs, found).map(|(steps, rows)| (steps, Some(rows)));
        }
        let Given { rows, is_from_text, is_from_python, untaken } = &mut inputs[0];
        let input = &rows.columns;
        if kind.role() == Role::Encoder {
            return Some((Steps { writers: Some([self.encoder(node, input, untaken, found)?].into()), ..steps }, None));
        } else if kind.role() == Role::Writer && !matches!(kind, NodeKind::WriteDatabase(_)) {
            untaken.clear();
            return Some((Steps { writers: Some([self.writer(node, input, None, found)?].into()), ..steps }, None));
        }
        let columns = self.columns_of(node)?;
        let is_read_as_utc = |to: &&Column| {
            let is_same = |from: &&Column| from.name == to.name || from.name == to.source_name();
            to.timezone.is_some()
                && input.iter().find(is_same).is_some_and(|from| from.timezone.is_none() && from.kind == to.kind)
        };
        if let Some(Column { name, .. }) = columns.iter().find(is_read_as_utc).filter(|_| *is_from_text) {
            return self.fault(
                node,
                "",
                format!("`{name}` has a `timezone` here, but an earlier node has read it as UTC; give it there too"),
            );
        }
        let conversion = match Conversion::new(input, columns) {
            Ok(conversion) => conversion,
            Err(fault) if *is_from_python => {
                return self.fault(
                    node,
                    "",
                    format!("its input {fault}; `returns` can name the columns that Python gives"),
                );
            }
            Err(fault) => return self.fault(node, "", format!("its input {fault}")),
        };
        untaken.retain(|name| conversion.ignored.contains(name));
        let steps = Steps { after: Some(found.transform(Arc::new(ApplySchema(conversion)))), ..steps };
        Some(match kind {
            NodeKind::WriteDatabase(options) => {
                let writer = Branch::Write(self.table_output(node, options, &mut found.outputs)?);
                let writer = self.tap(node, Some(columns), found).unwrap_or(writer);
                (Steps { writers: Some([writer].into()), ..steps }, None)
            }
            _ => (steps, Some(Input { columns: columns.into(), ..rows.clone() })),
        })
    }
}

/// It gives just the columns that it takes, so a decoder before it can have those of a schema after it.
fn keeps_columns(kind: &NodeKind) -> bool {
    use NodeKind::*;
    let is_text = matches!(kind, ToUppercase(_) | ToLowercase(_) | Trim(_) | ReplaceText(_));
    is_text || matches!(kind, Filter(_) | Union(_) | Split(_) | KeyBy(_) | Fill(_) | Deduplicate(_) | DropConstant(_))
}
