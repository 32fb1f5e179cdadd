//! Arithmetic on integers fails where DataFusion's would wrap around.

use arrow::{compute::kernels::numeric, datatypes::DataType};
use datafusion::{
    common::{
        DFSchema,
        config::ConfigOptions,
        exec_datafusion_err,
        tree_node::{Transformed, TreeNode},
    },
    error::Result,
    logical_expr::{
        BinaryExpr, ColumnarValue, Expr, ExprSchemable, LogicalPlan, Operator, ScalarFunctionArgs, ScalarUDF,
        ScalarUDFImpl, Signature, Volatility, expr_rewriter::NamePreserver, lit, utils::merge_schema,
    },
    optimizer::AnalyzerRule,
    physical_expr_common::datum::apply,
    scalar::ScalarValue,
};

/// It comes after the rule that gives both sides of an operator one type.
#[derive(Debug)]
pub struct CheckArithmetic;

impl AnalyzerRule for CheckArithmetic {
    fn name(&self) -> &str {
        "check_arithmetic"
    }

    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
        let checked = plan.transform_up_with_subqueries(|plan| {
            let (mut schema, names) = (merge_schema(&plan.inputs()), NamePreserver::new(&plan));
            schema.merge(plan.schema());
            let named = |expression: Expr| {
                let name = names.save(&expression);
                Ok(expression.transform_up(|part| check(part, &schema))?.update_data(|whole| name.restore(whole)))
            };
            plan.map_expressions(|it| if let Expr::GroupingSet(_) = it { it.map_children(named) } else { named(it) })
        });
        Ok(checked?.data)
    }
}

fn check(expression: Expr, schema: &DFSchema) -> Result<Transformed<Expr>> {
    let whole = |side: &Expr| side.get_type(schema).ok().filter(DataType::is_integer);
    let (operator, sides) = match expression {
        Expr::BinaryExpr(BinaryExpr {
            left,
            op: op @ (Operator::Plus | Operator::Minus | Operator::Multiply),
            right,
        }) if whole(&left).is_some_and(|kind| Some(kind) == whole(&right)) => (op, [*left, *right]),
        Expr::Negative(value) if let Some(kind) = whole(&value) => {
            (Operator::Minus, [lit(ScalarValue::new_zero(&kind)?), *value])
        }
        other => return Ok(Transformed::no(other)),
    };
    Ok(Transformed::yes(
        ScalarUDF::from(Checked(operator, Signature::any(2, Volatility::Immutable))).call(sides.into()),
    ))
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Checked(Operator, Signature);

impl ScalarUDFImpl for Checked {
    fn name(&self) -> &str {
        match self.0 {
            Operator::Plus => "add",
            Operator::Minus => "subtract",
            _ => "multiply",
        }
    }

    fn signature(&self) -> &Signature {
        &self.1
    }

    fn return_type(&self, sides: &[DataType]) -> Result<DataType> {
        Ok(sides[0].clone())
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let kernel = match self.0 {
            Operator::Plus => numeric::add,
            Operator::Minus => numeric::sub,
            _ => numeric::mul,
        };
        apply(&call.args[0], &call.args[1], kernel)
            .map_err(|error| exec_datafusion_err!("{}; cast to a wider type, or to a float", error.message()))
    }
}
