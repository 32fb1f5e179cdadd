//! Splits aggregates into what is worked out for each row, what is accumulated, and what is worked out from that.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::{
    common::{
        DFSchema, plan_err,
        tree_node::{Transformed, TreeNode},
    },
    error::Result,
    functions_aggregate::{array_agg::array_agg_udaf, count::count},
    functions_nested::expr_fn::array_element,
    logical_expr::{
        Expr, GroupsAccumulator,
        expr::{AggregateFunction, AggregateFunctionParams},
        ident, lit,
        physical_planning_context::PhysicalPlanningContext,
        utils::AggregateOrderSensitivity,
    },
    physical_expr::{
        GroupsAccumulatorAdapter, PhysicalExprRef,
        aggregate::{AggregateFunctionExpr, LoweredAggregate, LoweredAggregateBuilder},
    },
};
use weir_crds::Diagnostic;

use super::{Projection, SESSION, Scope, at, hidden, pick::Pick, projection::simplify};

/// Its rows, states and results all start with the columns that make a group: a number, and then the keys.
pub struct Aggregation {
    pub(super) group: SchemaRef,
    /// The last counts the rows.
    pub(super) calls: Vec<Call>,
    pub states: SchemaRef,
    pub results: SchemaRef,
    /// What its states mean.
    pub described: String,
}

pub(super) struct Call {
    function: Arc<AggregateFunctionExpr>,
    pick: Option<Pick>,
    pub arguments: Vec<PhysicalExprRef>,
    pub filter: Option<PhysicalExprRef>,
    /// How many columns its state has.
    pub states: usize,
}

/// An item of `aggregates`: the field that holds it, its name and its expression.
pub type Item = (String, String, Expr);

impl Aggregation {
    /// `group` starts the rows, and gets what the aggregates read. Each item comes to read the results instead.
    pub fn new(
        scope: &Scope,
        group: Vec<(String, Expr)>,
        items: &mut [Item],
    ) -> Result<(Projection, Self), Diagnostic> {
        let (width, mut read, mut calls) = (group.len(), group, Vec::new());
        for (field, _, expression) in items.iter_mut() {
            let split = |part: Expr| match part {
                Expr::AggregateFunction(call) => {
                    let call = Expr::AggregateFunction(over_columns(call, scope, &mut read)?);
                    Ok(Transformed::yes(ident(result_name(place_in(&mut calls, (field.clone(), call))))))
                }
                Expr::WindowFunction(_) => plan_err!("`OVER` needs rows in order; that takes `rolling` or `sql`"),
                other => Ok(Transformed::no(other)),
            };
            let whole = expression.clone().transform_up(sorts_for_itself).and_then(|it| it.data.transform_down(split));
            *expression = whole.map_err(at(field))?.data;
            let is_known = |name: &str| {
                read[1..width].iter().any(|(key, _)| key == name) || (0..calls.len()).any(|it| result_name(it) == name)
            };
            if let Some(loose) = expression.column_refs().iter().map(|it| &it.name).filter(|it| !is_known(it)).min() {
                return Err(Diagnostic::new(
                    &*field,
                    format!("`{loose}` must be within an aggregate, or in `groupBy`"),
                ));
            }
        }
        let described = calls.iter().map(|(_, call)| call.human_display().to_string()).collect::<Vec<_>>().join(", ");
        calls.push((String::new(), count(lit(1i64))));
        let rows = Projection::of_any(&scope.schema, read).map_err(at("aggregates"))?;
        let group = &rows.schema.fields()[..width];
        let (mut planned, mut states, mut results) = (Vec::new(), group.to_vec(), group.to_vec());
        for (place, (field, call)) in calls.iter().enumerate() {
            let (call, kinds) = Call::new(call, &rows.schema).map_err(at(field))?;
            for kind in kinds {
                states.push(Arc::new(Field::new(hidden(states.len()), kind, true)));
            }
            results.push(Arc::new(Field::new(result_name(place), call.function.field().data_type().clone(), true)));
            planned.push(call);
        }
        let [group, states, results] = [group.to_vec(), states, results].map(|fields| Arc::new(Schema::new(fields)));
        Ok((rows, Self { group, calls: planned, states, results, described }))
    }
}

fn result_name(place: usize) -> String {
    format!("(aggregate {place})")
}

/// Adds an item, unless an earlier one has the same expression.
fn place_in(all: &mut Vec<(String, Expr)>, item: (String, Expr)) -> usize {
    all.iter().position(|(_, known)| *known == item.1).unwrap_or_else(|| {
        all.push(item);
        all.len() - 1
    })
}

/// `nth_value` expects its rows to have been sorted, which `array_agg` does not.
fn sorts_for_itself(part: Expr) -> Result<Transformed<Expr>> {
    Ok(match part {
        Expr::AggregateFunction(AggregateFunction { func, mut params }) if func.name() == "nth_value" => {
            let place = params.args.pop().unwrap_or(lit(1i64));
            let all = Expr::AggregateFunction(AggregateFunction { func: array_agg_udaf(), params });
            Transformed::yes(array_element(all, place))
        }
        other => Transformed::no(other),
    })
}

/// The same call, of constants and of columns of `read`.
fn over_columns(
    mut call: AggregateFunction,
    scope: &Scope,
    read: &mut Vec<(String, Expr)>,
) -> Result<AggregateFunction> {
    let AggregateFunctionParams { args, filter, order_by, .. } = &mut call.params;
    for part in args.iter_mut().chain(filter.as_deref_mut()).chain(order_by.iter_mut().map(|sort| &mut sort.expr)) {
        if part.exists(|inner| Ok(matches!(inner, Expr::AggregateFunction(_) | Expr::WindowFunction(_))))? {
            return plan_err!("an aggregate cannot be within another");
        }
        *part = match simplify(part.clone(), &scope.schema)? {
            constant @ Expr::Literal(..) if !super::reads_clock(part) => constant,
            _ => {
                // The group's number takes the place of the first.
                let mut others = read.split_off(1);
                let name = part.try_as_col().map_or(format!("({})", part.human_display()), |it| it.name.clone());
                let name = if others.iter().any(|(known, _)| *known == name) { hidden(others.len() + 1) } else { name };
                let place = place_in(&mut others, (name, part.clone()));
                read.append(&mut others);
                ident(&read[place + 1].0)
            }
        };
    }
    Ok(call)
}

impl Call {
    /// With the types of its state.
    fn new(call: &Expr, rows: &SchemaRef) -> Result<(Self, Vec<DataType>)> {
        let (logical, context) = (DFSchema::try_from(rows.clone())?, PhysicalPlanningContext::default());
        let LoweredAggregate { aggregate: function, filter, .. } =
            LoweredAggregateBuilder::new(call, &logical, rows, SESSION.execution_props(), &context).build()?;
        // These ask for sorted rows only because that is the default.
        let sorts = function.fun().name() == "string_agg" || function.fun().supports_within_group_clause();
        if function.order_sensitivity() == AggregateOrderSensitivity::HardRequirement && !sorts {
            return plan_err!("`{}` cannot take an `ORDER BY` here", function.fun().name());
        }
        let order = function.order_bys().iter().map(|sort| sort.expr.clone());
        let arguments = function.expressions().into_iter().chain(order).collect();
        let pick = Pick::of(&function, rows);
        let kinds = match pick {
            Some(_) => vec![function.field().data_type().clone(), DataType::Int64],
            None => function.state_fields()?.iter().map(|field| field.data_type().clone()).collect(),
        };
        function.create_accumulator()?;
        Ok((Self { function, pick, arguments, filter, states: kinds.len() }, kinds))
    }

    pub fn accumulator(&self) -> Result<Box<dyn GroupsAccumulator>> {
        let function = self.function.clone();
        // Its accumulator for many groups takes no notice of `DISTINCT`.
        let is_amiss = function.is_distinct() && function.fun().name() == "bit_xor";
        match &self.pick {
            Some(pick) => Ok(Box::new(pick.clone())),
            None if function.groups_accumulator_supported() && !is_amiss => function.create_groups_accumulator(),
            None => Ok(Box::new(GroupsAccumulatorAdapter::new(move || function.create_accumulator()))),
        }
    }
}
