//! Writes named windows out where they are used. Given `OVER (w ROWS 1 PRECEDING)`, DataFusion would ignore the `w`.

use datafusion::sql::sqlparser::ast::{
    Expr, Function, Ident, NamedWindowDefinition, NamedWindowExpr, WindowSpec, WindowType, visit_expressions,
};

use super::{Visited, invalid};
use std::ops::ControlFlow::{self, Break, Continue};

/// Those of each query that is being visited, the innermost last.
#[derive(Default)]
pub struct NamedWindows(Vec<Vec<(Ident, WindowSpec)>>);

type Found = ControlFlow<datafusion::error::DataFusionError, WindowSpec>;

fn named(known: &[(Ident, WindowSpec)], name: &Ident) -> Found {
    match known.iter().find(|(known, _)| known.value == name.value) {
        Some((_, window)) => Continue(window.clone()),
        None => Break(invalid(format!("the window `{}` is not defined before it is used", name.value))),
    }
}

/// With what it inherits.
fn in_full(known: &[(Ident, WindowSpec)], own: &WindowSpec) -> Found {
    let Some(name) = &own.window_name else { return Continue(own.clone()) };
    let mut window = named(known, name)?;
    if !own.partition_by.is_empty()
        || (!own.order_by.is_empty() && !window.order_by.is_empty())
        || (own.window_frame.is_some() && window.window_frame.is_some())
    {
        return Break(invalid(format!(
            "a window can add to `{}` only an ORDER BY or a frame that it lacks",
            name.value
        )));
    }
    window.order_by.extend(own.order_by.clone());
    window.window_frame = window.window_frame.or(own.window_frame.clone());
    Continue(window)
}

impl NamedWindows {
    pub fn enter(&mut self, definitions: &[NamedWindowDefinition]) -> Visited {
        let mut known = Vec::new();
        for NamedWindowDefinition(name, definition) in definitions {
            // Such windows could each double the size of the one before.
            visit_expressions(definition, |part| match part {
                Expr::Function(Function { over: Some(_), .. }) => {
                    Break(invalid("a window's definition cannot have OVER"))
                }
                _ => Continue(()),
            })?;
            let window = match definition {
                NamedWindowExpr::NamedWindow(other) => named(&known, other)?,
                NamedWindowExpr::WindowSpec(own) => in_full(&known, own)?,
            };
            known.push((name.clone(), window));
        }
        self.0.push(known);
        Continue(())
    }

    pub fn leave(&mut self) -> Visited {
        self.0.pop();
        Continue(())
    }

    pub fn spell_out(&self, expression: &mut Expr) -> Visited {
        if let (Expr::Function(Function { over: Some(over), .. }), Some(known)) = (expression, self.0.last()) {
            *over = WindowType::WindowSpec(match over {
                WindowType::NamedWindow(name) => named(known, name)?,
                WindowType::WindowSpec(own) => in_full(known, own)?,
            });
        }
        Continue(())
    }
}
