//! `first_value` and `last_value`, as the rows came or by one time or whole number. Unlike DataFusion's, they settle a
//! tie by which row came first, and make no object for each group.

use arrow::{
    array::{Array, ArrayRef, AsArray, BooleanArray, Int64Array, new_null_array},
    compute::{SortOptions, can_cast_types, cast, interleave},
    datatypes::{DataType, Int64Type, Schema},
};
use datafusion::{
    common::not_impl_err,
    error::Result,
    logical_expr::{EmitTo, GroupsAccumulator},
    physical_expr::aggregate::AggregateFunctionExpr,
};

/// The values of rows that have lost are kept until they pass the groups by this many.
const SLACK: usize = 1 << 16;

#[derive(Clone)]
pub struct Pick {
    is_last: bool,
    ignores_nulls: bool,
    order: SortOptions,
    /// The first is one null, for the groups that have had no row.
    values: Vec<ArrayRef>,
    rows: usize,
    bytes: usize,
    best: Vec<Best>,
}

#[derive(Clone, Copy, Default)]
struct Best {
    rank: i64,
    array: u32,
    row: u32,
}

impl Pick {
    pub fn of(function: &AggregateFunctionExpr, rows: &Schema) -> Option<Self> {
        let is_last = ["first_value", "last_value"].iter().position(|name| *name == function.fun().name())? == 1;
        let is_rank = |kind: DataType| {
            (kind.is_signed_integer() || kind.is_temporal()) && can_cast_types(&kind, &DataType::Int64)
        };
        let order = match function.order_bys() {
            [] => SortOptions::default(),
            [sort] if is_rank(sort.expr.data_type(rows).ok()?) => sort.options,
            _ => return None,
        };
        let values = vec![new_null_array(function.field().data_type(), 1)];
        Some(Self {
            is_last,
            ignores_nulls: function.ignore_nulls(),
            order,
            values,
            rows: 0,
            bytes: 0,
            best: Vec::new(),
        })
    }

    /// A row with no rank takes no part.
    fn offer(
        &mut self,
        values: &ArrayRef,
        groups: &[usize],
        count: usize,
        rank: impl Fn(usize) -> Option<i64>,
    ) -> Result<()> {
        self.best.resize(count, Best::default());
        let array = self.values.len() as u32;
        for (row, group) in groups.iter().enumerate() {
            let best = &mut self.best[*group];
            if let Some(rank) = rank(row).filter(|rank| best.array == 0 || (*rank >= best.rank) == self.is_last) {
                *best = Best { rank, array, row: row as u32 };
            }
        }
        self.keep(values.clone());
        if self.rows > 2 * count + SLACK {
            let winners = self.values_of(&self.best)?;
            self.values.truncate(1);
            (self.rows, self.bytes) = (0, 0);
            self.keep(winners);
            (0..)
                .zip(&mut self.best)
                .filter(|(_, it)| it.array > 0)
                .for_each(|(row, it)| (it.array, it.row) = (1, row));
        }
        Ok(())
    }

    fn keep(&mut self, values: ArrayRef) {
        // A tiny array takes as much as this many rows.
        self.rows += values.len().max(64);
        self.bytes += values.to_data().get_slice_memory_size().unwrap_or(0);
        self.values.push(values);
    }

    fn values_of(&self, best: &[Best]) -> Result<ArrayRef> {
        let places: Vec<_> = best.iter().map(|best| (best.array as usize, best.row as usize)).collect();
        Ok(interleave(&self.values.iter().map(AsRef::as_ref).collect::<Vec<_>>(), &places)?)
    }
}

impl GroupsAccumulator for Pick {
    fn update_batch(
        &mut self,
        values: &[ArrayRef],
        groups: &[usize],
        filter: Option<&BooleanArray>,
        count: usize,
    ) -> Result<()> {
        let ranks = values.get(1).map(|ranks| cast(ranks, &DataType::Int64)).transpose()?;
        let (ranks, order) = (ranks.as_ref().map(|ranks| ranks.as_primitive::<Int64Type>()), self.order);
        let nulls = values[0].logical_nulls().filter(|_| self.ignores_nulls);
        self.offer(&values[0], groups, count, |row| match ranks {
            _ if filter.is_some_and(|filter| filter.is_null(row) || !filter.value(row)) => None,
            _ if nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) => None,
            None => Some(0),
            Some(ranks) if ranks.is_null(row) => Some(if order.nulls_first { i64::MIN } else { i64::MAX }),
            Some(ranks) => Some(if order.descending { !ranks.value(row) } else { ranks.value(row) }),
        })
    }

    fn merge_batch(&mut self, states: &[ArrayRef], groups: &[usize], count: usize) -> Result<()> {
        let ranks = states[1].as_primitive::<Int64Type>();
        self.offer(&states[0], groups, count, |row| ranks.is_valid(row).then(|| ranks.value(row)))
    }

    fn evaluate(&mut self, emit: EmitTo) -> Result<ArrayRef> {
        let best = emit.take_needed(&mut self.best);
        self.values_of(&best)
    }

    fn state(&mut self, emit: EmitTo) -> Result<Vec<ArrayRef>> {
        let best = emit.take_needed(&mut self.best);
        let ranks: Int64Array = best.iter().map(|best| (best.array > 0).then_some(best.rank)).collect();
        Ok(vec![self.values_of(&best)?, std::sync::Arc::new(ranks)])
    }

    fn convert_to_state(&self, _: &[ArrayRef], _: Option<&BooleanArray>) -> Result<Vec<ArrayRef>> {
        not_impl_err!("rows are always grouped first")
    }

    fn size(&self) -> usize {
        self.bytes + self.best.capacity() * size_of::<Best>()
    }
}
