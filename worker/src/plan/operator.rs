//! Plans the nodes between a unit's decoders and its writers. Most need nothing from outside, and are planned by
//! `weir_operators`; Python and models are planned here.

use std::sync::Arc;

use weir_crds::{Column, Diagnostic, Failure, Storage, node::NodeKind};
use weir_engine::{OperatorPlan, node::Transform, on_pool, operator::Operator};
use weir_formats::Wanted;
use weir_operators::{
    Gives, Input, Planned, Prediction, Stateful,
    python::{Code, Entry, Table},
};
use weir_storage::{Bucket, Place};

use super::{
    Open,
    checks::check_columns,
    graph::Steps,
    opener,
    unit::{Found, Planner},
};

const GLOBAL_CODE: &str = "globalCode";
const PYTHON_STATE: &str = "Python's";

impl Found {
    pub fn transform(&mut self, transform: Arc<dyn Transform>) -> usize {
        self.transforms.push(opener(move |_| async move { Ok(transform) }));
        self.transforms.len() - 1
    }

    fn operator(&mut self, node: &str, schema: String, gives: Gives, open: Open<Box<dyn Operator>>) -> (usize, Gives) {
        let has_table = gives == Gives::LookedUp;
        self.operators
            .push((OperatorPlan { node: node.into(), schema, inlets: Vec::new(), next: None, has_table }, open));
        (self.operators.len() - 1, gives)
    }

    fn python(&mut self, code: Code) -> (usize, Gives) {
        let schema = format!("{PYTHON_STATE}{}", code.table.as_ref().map_or("", |table| &table.described));
        let (node, gives) = (code.node.clone(), if code.table.is_some() { Gives::LookedUp } else { Gives::Same });
        self.operator(&node, schema, gives, opener(move |site| async move { Ok(code.operator(site.python()?)) }))
    }

    /// Gives the global code's hooks and state a place in this unit.
    pub fn global_code(&mut self) {
        self.python(Code {
            node: GLOBAL_CODE.into(),
            text: String::new(),
            entry: Entry::Global,
            wanted: None,
            is_guess: false,
            table: None,
        });
    }
}

/// Whether it takes whatever columns it is given.
fn takes_any(kind: &NodeKind) -> bool {
    kind.option::<String>("python").is_some() && !matches!(kind, NodeKind::Merge(_))
}

pub(super) fn check_python(code: &str) -> Result<(), Diagnostic> {
    let has_function = code.lines().any(|line| line.starts_with("def "));
    if has_function {
        Ok(())
    } else {
        Err(Diagnostic::new("python", "must define a function, with `def` at the start of a line"))
    }
}

impl Planner<'_> {
    pub(super) fn operator(&mut self, node: usize, inputs: &[Input], found: &mut Found) -> Option<(Steps, Input)> {
        let weir_crds::node::Node { name, kind, .. } = &self.pipeline.spec.nodes[node];
        let mut steps = Steps { node: name.as_str().into(), ..Steps::default() };
        let named = |fault: Diagnostic| Diagnostic { message: format!("node `{name}`: {}", fault.message), ..fault };
        let mut output = match (kind, kind.option::<String>("python")) {
            (_, Some(text)) => {
                let (code, output) = self.python(node, text, inputs)?;
                steps.operator = Some(found.python(code));
                output
            }
            (NodeKind::Apply(_), None) => return self.fault(node, "", "needs `python`"),
            _ if kind.option::<Vec<Column>>("returns").is_some() => {
                return self.fault(node, "returns", "is for `python`");
            }
            (NodeKind::Predict(options), _) => {
                let prediction = Arc::new(self.check(node, Prediction::plan(options, &inputs[0]).map_err(named))?);
                let output = prediction.output.clone();
                found.transforms.push(self.model(node, &options.model, prediction)?);
                steps.after = Some(found.transforms.len() - 1);
                output
            }
            _ => {
                let Planned { before, stateful, after, output } =
                    self.check(node, weir_operators::plan(kind, inputs).map_err(named))?;
                steps.before = before.into_iter().map(|transform| found.transform(transform)).collect();
                steps.after = after.map(|transform| found.transform(transform));
                steps.operator = stateful.map(|Stateful { schema, make, gives, has_watermark }| {
                    found.has_watermark |= has_watermark;
                    found.operator(name, schema, gives, opener(move |_| async move { Ok(make()) }))
                });
                output
            }
        };
        // A lookup's rows end with its first input; any other node's, with the last of them all.
        if !matches!(steps.operator, Some((_, Gives::LookedUp))) {
            output.is_bounded = inputs.iter().all(|input| input.is_bounded);
        }
        let columns = &output.columns;
        match columns
            .iter()
            .enumerate()
            .find(|(place, it)| columns[..*place].iter().any(|earlier| earlier.name == it.name))
        {
            Some((_, twice)) => {
                self.fault(node, "", format!("node `{name}` would give two columns named `{}`", twice.name))
            }
            None => Some((steps, output)),
        }
    }

    /// Rows from one piece of Python to the next have no planned columns.
    fn python(&mut self, node: usize, text: String, inputs: &[Input]) -> Option<(Code, Input)> {
        let (nodes, input) = (&self.pipeline.spec.nodes, &inputs[0]);
        let (kind, takers) = (&nodes[node].kind, &self.graph.outputs[node]);
        self.check(node, check_python(&text))?;
        if let Some(other) =
            ["columns", "where", "timeColumn", "tolerance"].into_iter().find(|it| !kind.options()[it].is_null())
        {
            return self.fault(node, other, "cannot be combined with `python`");
        }
        let (entry, table) = match kind {
            NodeKind::Filter(_) => (Entry::Filter, None),
            NodeKind::Merge(options) => (Entry::Merge, Some(self.check(node, Table::plan(options, &inputs[1]))?)),
            _ => (Entry::Rows, None),
        };
        let (schema, mut is_guess) = (takers.iter().find(|taker| self.leads_to_schema(**taker)), false);
        let columns = match kind.option::<Vec<Column>>("returns") {
            Some(own) => check_columns(&own, &self.options_of(node), self.faults).then_some(own)?,
            None if entry == Entry::Filter && !input.columns.is_empty() => input.columns.clone(),
            None if takers.iter().all(|taker| takes_any(&nodes[*taker].kind)) => Vec::new(),
            None if takers.iter().all(|taker| super::decoder::has_columns(&nodes[*taker].kind)) => {
                self.taken_columns(node)?
            }
            None if let Some(schema) = schema => self.columns_of(*schema)?.into(),
            None if input.columns.is_empty() => {
                return self.fault(node, "", "follows Python, so it or that node needs `returns`");
            }
            None => {
                is_guess = true;
                input.columns.clone()
            }
        };
        // Those that an earlier node has renamed already come under their own names.
        let is_renamed =
            |column: &Column| input.columns.is_empty() || input.columns.iter().any(|own| own.name == column.name);
        let read: Vec<_> = columns
            .iter()
            .map(|it| Column { from: it.from.clone().filter(|_| !is_renamed(it)), ..it.clone() })
            .collect();
        let wanted =
            self.check(node, (!read.is_empty()).then(|| Wanted::new(&read, &[], false).map(Arc::new)).transpose())?;
        let output = Input { columns, ..input.clone() };
        Some((Code { node: nodes[node].name.clone(), text, entry, wanted, is_guess, table }, output))
    }

    fn model(&mut self, node: usize, path: &str, prediction: Arc<Prediction>) -> Option<Open<Arc<dyn Transform>>> {
        let (access, name) = (self.bucket_access(node)?, self.pipeline.spec.nodes[node].name.clone());
        if path.trim().is_empty() || (path.contains("://") && Bucket::of(path).is_err()) {
            return self.fault(
                node,
                "model",
                "must be a path, or start with s3://, gs:// or az:// and a bucket's name",
            );
        }
        let path = path.to_owned();
        Some(opener(move |site| async move {
            let path = if path.contains("://") { path } else { site.path(&path) };
            let load = async {
                let (folder, file) = path.rsplit_once('/').unwrap_or_default();
                let place = Place::open_with(&Storage::at(format!("{folder}/")), &site.bucket(access), site.secrets())?;
                let bytes = place.get(file).await?.ok_or_else(|| Failure::fault("there is no such file"))?;
                on_pool(move || prediction.load(&bytes).map_err(|error| Failure::Fault(format!("{error:#}")))).await
            };
            load.await.map_err(|failure| failure.during(format_args!("{name}: the model {path}")))
        }))
    }
}
