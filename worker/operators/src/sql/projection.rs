//! Works out expressions for each row. A row for which one fails is a bad record.

use std::sync::Arc;

use arrow::{
    array::{ArrayRef, RecordBatch},
    compute::{CastOptions, cast_with_options},
    datatypes::{DataType, Field, Schema, SchemaRef},
};
use datafusion::{
    common::{DFSchemaRef, internal_err},
    error::Result,
    logical_expr::{EmptyRelation, Expr, ExprSchemable, LogicalPlan, LogicalPlanBuilder, simplify::SimplifyContext},
    optimizer::simplify_expressions::ExprSimplifier,
    physical_expr::PhysicalExprRef,
};
use weir_engine::node::Transform;
use weir_formats::{Decoded, Rows};

use super::{SESSION, cause, reads_clock};

pub struct Projection {
    input: DFSchemaRef,
    expressions: Vec<Expr>,
    /// `None` if they read the clock, and so are compiled for each batch.
    compiled: Option<Vec<PhysicalExprRef>>,
    pub schema: SchemaRef,
}

pub fn simplify(expression: Expr, input: &DFSchemaRef) -> Result<Expr> {
    let context = SimplifyContext::builder().with_schema(input.clone()).with_current_time();
    ExprSimplifier::new(context.with_config_options(SESSION.config_options().clone()).build()).simplify(expression)
}

/// Fails where a value does not fit.
pub fn exactly(array: &ArrayRef, kind: &DataType) -> Result<ArrayRef> {
    Ok(cast_with_options(array, kind, &CastOptions { safe: false, ..Default::default() })?)
}

impl Projection {
    /// The results are cast to the types of `schema`.
    pub fn new(input: &DFSchemaRef, expressions: Vec<Expr>, schema: SchemaRef) -> Result<Self> {
        let rows = LogicalPlan::EmptyRelation(EmptyRelation { produce_one_row: false, schema: input.clone() });
        let named = expressions.into_iter().enumerate().map(|(place, it)| it.unalias().alias(place.to_string()));
        let plan = LogicalPlanBuilder::from(rows).project(named)?.build()?;
        let LogicalPlan::Projection(checked) =
            SESSION.analyzer().execute_and_check(plan, SESSION.config_options(), |_, _| {})?
        else {
            return internal_err!("a projection has become something else");
        };
        let projection = Self { input: input.clone(), expressions: checked.expr, compiled: None, schema };
        let compiled = Some(projection.compile()?).filter(|_| !projection.expressions.iter().any(reads_clock));
        Ok(Self { compiled, ..projection })
    }

    /// The results keep their own types.
    pub fn of_any(input: &DFSchemaRef, named: Vec<(String, Expr)>) -> Result<Self> {
        let field = |(name, it): &(String, Expr)| Ok(Field::new(name, it.get_type(input)?, true));
        let schema = Arc::new(Schema::new(named.iter().map(field).collect::<Result<Vec<_>>>()?));
        Self::new(input, named.into_iter().map(|(_, expression)| expression).collect(), schema)
    }

    fn compile(&self) -> Result<Vec<PhysicalExprRef>> {
        let compile = |it: &Expr| SESSION.create_physical_expr(simplify(it.clone(), &self.input)?, &self.input);
        self.expressions.iter().map(compile).collect()
    }

    fn run(&self, compiled: &[PhysicalExprRef], batch: &RecordBatch) -> Result<Vec<ArrayRef>, String> {
        let run = |(expression, field): (&PhysicalExprRef, &Arc<Field>)| {
            let values = expression.evaluate(batch).and_then(|values| values.into_array(batch.num_rows()));
            let values = values.and_then(|values| exactly(&values, field.data_type()));
            values.map_err(|error| format!("cannot give `{}`: {}", field.name(), cause(&error)))
        };
        compiled.iter().zip(self.schema.fields()).map(run).collect()
    }

    /// Halves the batch until each failure is one row's.
    fn find_faults(&self, compiled: &[PhysicalExprRef], batch: &RecordBatch, first: usize) -> Vec<(usize, Arc<str>)> {
        match (self.run(compiled, batch), batch.num_rows()) {
            (Ok(_), _) | (_, 0) => Vec::new(),
            (Err(reason), 1) => vec![(first, reason.into())],
            (_, rows) => [(0, rows / 2), (rows / 2, rows - rows / 2)]
                .into_iter()
                .flat_map(|(start, rows)| self.find_faults(compiled, &batch.slice(start, rows), first + start))
                .collect(),
        }
    }

    /// The rows that have results, and those results.
    pub fn evaluate(&self, rows: &Rows) -> anyhow::Result<(Decoded, Vec<ArrayRef>)> {
        let compiled = self.compiled.clone().map_or_else(|| self.compile(), Ok)?;
        if let Ok(results) = self.run(&compiled, &rows.batch) {
            return Ok((rows.clone().into(), results));
        }
        let sound = rows.refuse(self.find_faults(&compiled, &rows.batch, 0))?;
        let results = self.run(&compiled, &sound.rows.batch).map_err(anyhow::Error::msg)?;
        Ok((sound, results))
    }
}

impl Transform for Projection {
    fn apply(&self, rows: &Rows) -> anyhow::Result<Decoded> {
        let (mut sound, results) = self.evaluate(rows)?;
        sound.rows.batch = RecordBatch::try_new(self.schema.clone(), results)?;
        Ok(sound)
    }
}
