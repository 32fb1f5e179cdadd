//! Finds a batch's distinct keys by their bits alone. Equal bits are equal values, even those of a view of text; equal
//! values with other bits are merely looked up twice.

use arrow::{
    array::{Array, ArrayRef, UInt32Array},
    compute::take_arrays,
    datatypes::{ArrowNativeType, DataType},
};
use datafusion::{error::Result, physical_plan::aggregates::group_values::GroupValues};

/// How many distinct values a column may have in a batch, and how many combinations all of them together.
const MOST_VALUES: u32 = 256;
const MOST_COMBINATIONS: u32 = 1 << 14;
const SLOT_BITS: u32 = 10;
const UNSEEN: u32 = u32::MAX;

/// Each row's group.
pub fn intern(known: &mut dyn GroupValues, keys: &[ArrayRef]) -> Result<Vec<usize>> {
    let mut groups = Vec::new();
    let Some(Codes { of_row: mut codes, count }) = Codes::of(keys) else {
        return known.intern(keys, &mut groups).map(|()| groups);
    };
    let (mut places, mut firsts) = (vec![UNSEEN; count as usize], Vec::new());
    if count == 1 {
        firsts.push(0);
    } else {
        for (row, code) in (0..).zip(&mut codes) {
            let place = &mut places[*code as usize];
            if *place == UNSEEN {
                *place = firsts.len() as u32;
                firsts.push(row);
            }
            *code = *place;
        }
    }
    known.intern(&take_arrays(keys, &UInt32Array::from(firsts), None)?, &mut groups)?;
    Ok(if let [only] = groups[..] {
        vec![only; codes.len()]
    } else {
        codes.iter().map(|it| groups[*it as usize]).collect()
    })
}

/// Rows with the same code, which is below `count`, have the same keys.
struct Codes {
    of_row: Vec<u32>,
    count: u32,
}

impl Codes {
    /// `None` if the keys are many, or not of a fixed width.
    fn of(keys: &[ArrayRef]) -> Option<Self> {
        let rows = Some(keys.first()?.len()).filter(|rows| *rows > 0)?;
        let mut codes = Self { of_row: vec![0; rows], count: 1 };
        for key in keys {
            let data = key.to_data();
            match (key.data_type(), key.data_type().primitive_width()) {
                // An interval is aligned only as its parts are.
                (DataType::Interval(_), _) => None,
                (DataType::Utf8View, _) | (_, Some(16)) => codes.refine::<u128>(&data.buffer(0)[..rows]),
                (_, Some(8)) => codes.refine::<u64>(&data.buffer(0)[..rows]),
                (_, Some(4)) => codes.refine::<u32>(&data.buffer(0)[..rows]),
                (_, Some(2)) => codes.refine::<u16>(&data.buffer(0)[..rows]),
                _ => None,
            }?;
            if let Some(nulls) = key.nulls().filter(|nulls| nulls.null_count() > 0) {
                codes.refine(&nulls.iter().map(u8::from).collect::<Vec<_>>())?;
            }
        }
        Some(codes)
    }

    fn refine<T: ArrowNativeType + Into<u128>>(&mut self, values: &[T]) -> Option<()> {
        if values.iter().all(|value| *value == values[0]) {
            return Some(());
        }
        let (mut slots, mut distinct) = ([(T::default(), UNSEEN); 1 << SLOT_BITS], 0);
        for (code, value) in self.of_row.iter_mut().zip(values) {
            let bits: u128 = (*value).into();
            let mixed = (bits as u64 ^ ((bits >> 64) as u64).rotate_left(17)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
            let mut slot = (mixed >> (64 - SLOT_BITS)) as usize;
            while slots[slot].1 != UNSEEN && slots[slot].0 != *value {
                slot = (slot + 1) % slots.len();
            }
            if slots[slot].1 == UNSEEN {
                (slots[slot], distinct) = ((*value, distinct), distinct + 1);
                (distinct <= MOST_VALUES && distinct * self.count <= MOST_COMBINATIONS).then_some(())?;
            }
            *code += slots[slot].1 * self.count;
        }
        self.count *= distinct;
        Some(())
    }
}
