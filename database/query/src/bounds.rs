//! The range of time that a query's filters allow.

use datafusion::{
    logical_expr::{BinaryExpr, Expr, Operator},
    scalar::ScalarValue,
};

pub const MICROS_PER_DAY: i64 = 86_400_000_000;

/// Microseconds since 1970, both ends included. They enclose what the filters allow; the filters still run.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Bounds {
    pub first: i64,
    pub last: i64,
}

impl Bounds {
    pub const ALL: Self = Self { first: i64::MIN, last: i64::MAX };

    pub fn of_all(filters: &[Expr], column: &str) -> Self {
        filters.iter().map(|filter| Self::of(filter, column)).fold(Self::ALL, Self::and)
    }

    fn and(self, other: Self) -> Self {
        Self { first: self.first.max(other.first), last: self.last.min(other.last) }
    }

    fn of(filter: &Expr, column: &str) -> Self {
        let Expr::BinaryExpr(BinaryExpr { left, op, right }) = filter else { return Self::ALL };
        let (op, value) = match (&**left, op, &**right) {
            (_, Operator::And, _) => return Self::of(left, column).and(Self::of(right, column)),
            (_, Operator::Or, _) => {
                let (left, right) = (Self::of(left, column), Self::of(right, column));
                return Self { first: left.first.min(right.first), last: left.last.max(right.last) };
            }
            (Expr::Column(named), _, Expr::Literal(value, _)) if named.name == column => (Some(*op), value),
            (Expr::Literal(value, _), _, Expr::Column(named)) if named.name == column => (op.swap(), value),
            _ => return Self::ALL,
        };
        let micros = match value {
            ScalarValue::TimestampNanosecond(Some(nanos), _) => nanos.div_euclid(1000),
            ScalarValue::TimestampMicrosecond(Some(micros), _) => *micros,
            ScalarValue::Date32(Some(days)) => i64::from(*days).saturating_mul(MICROS_PER_DAY),
            _ => return Self::ALL,
        };
        match op {
            Some(Operator::Gt | Operator::GtEq) => Self { first: micros, ..Self::ALL },
            Some(Operator::Lt | Operator::LtEq) => Self { last: micros, ..Self::ALL },
            Some(Operator::Eq) => Self { first: micros, last: micros },
            _ => Self::ALL,
        }
    }
}
