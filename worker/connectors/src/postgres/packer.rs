//! Rows as the CSV that COPY takes. PostgreSQL would round what does not fit, so that is refused here.

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use rayon::prelude::*;
use tokio_postgres::types::{Kind, Type};
use weir_crds::{Column, ColumnType, Failure};
use weir_formats::{Datum, Spelt, Time, quote};

use crate::staging::Packer;

const DAY: i128 = 86_400_000_000_000;
/// A batch is shared among the cores, in stretches of this many rows.
const STRETCH: usize = 4096;

/// How one column's values are written.
#[derive(Clone)]
pub struct Target {
    column: Column,
    /// A list goes to an array, and not to JSON or text.
    is_array: bool,
    is_interval: bool,
    is_time_of_day: bool,
    is_bytes: bool,
    /// The finest time that it keeps, in nanoseconds.
    step: i128,
}

impl Target {
    /// `modifier` holds a number's scale, or a time's precision; or it is negative.
    pub fn new(column: &Column, kind: &Type, modifier: i32) -> Option<Self> {
        use ColumnType::*;
        let (item, is_array) = match (kind.kind(), &column.kind) {
            (Kind::Array(item), List(_)) => (item, true),
            (Kind::Array(item), String | Symbol) => (item, false),
            (Kind::Simple | Kind::Enum(_), _) => (kind, false),
            (_, String | Symbol) => (kind, false),
            _ => return None,
        };
        let (ours, digits) = (
            if is_array { column.kind.item() } else { &column.kind },
            Some(modifier & 0xffff).filter(|it| modifier >= 0 && *it <= 6),
        );
        let is_whole = matches!(ours, Byte | Short | Int | Long);
        let scale = (modifier >= 4).then(|| (((modifier - 4) & 0x7ff) ^ 1024) - 1024);
        let fits = match (item.clone(), ours) {
            (Type::TEXT | Type::VARCHAR | Type::BPCHAR, _) | (Type::BOOL, Boolean) => true,
            (Type::JSON | Type::JSONB, _) => matches!(ours, List(_) | String),
            (Type::INT2 | Type::INT4 | Type::INT8, _) => is_whole,
            (Type::FLOAT4, _) => matches!(ours, Byte | Short | Real),
            (Type::FLOAT8, _) => matches!(ours, Byte | Short | Int | Real | Float),
            (Type::NUMERIC, Decimal { scale: given, .. }) => scale.is_none_or(|scale| scale >= (*given).into()),
            (Type::NUMERIC, Real | Float) => scale.is_none(),
            (Type::NUMERIC, _) => is_whole && scale >= scale.and(Some(0)),
            (Type::TIMESTAMP | Type::TIMESTAMPTZ, _) => matches!(ours, Timestamp | Datetime | Date | Month),
            (Type::DATE, _) => matches!(ours, Date | Month),
            (Type::TIME, _) => matches!(ours, Timespan | Minute | Second | Time),
            // One that is limited to some fields drops the rest.
            (Type::INTERVAL, _) => {
                matches!(ours, Timespan | Minute | Second | Time) && (modifier < 0 || modifier >> 16 == 0x7fff)
            }
            (Type::BYTEA, _) => *ours == Binary,
            (Type::MONEY | Type::TIMETZ | Type::NAME | Type::CHAR, _) => false,
            // The server does not say how an array's domain limits its base.
            _ if matches!(item.kind(), Kind::Domain(base) if *base != Type::TEXT) => false,
            _ => matches!(ours, String | Symbol | Char | Guid),
        };
        let is_text = matches!(*item, Type::TEXT | Type::VARCHAR | Type::BPCHAR | Type::JSON | Type::JSONB);
        let step = if is_text { 1 } else { 10i128.pow(9 - digits.unwrap_or(6) as u32) };
        fits.then(|| Self {
            column: column.clone(),
            is_array,
            is_interval: *item == Type::INTERVAL,
            is_time_of_day: *item == Type::TIME,
            is_bytes: *item == Type::BYTEA,
            step,
        })
    }

    fn spelt(&self, array: &ArrayRef) -> Result<Spelt, Failure> {
        let (values, kind) = match array.as_list_opt::<i32>().filter(|_| self.is_array) {
            Some(lists) => (lists.values(), self.column.kind.item()),
            None => (array, &self.column.kind),
        };
        Spelt::new(values, if *kind == ColumnType::Byte { &ColumnType::Short } else { kind }).map_err(Failure::fault)
    }

    fn write(&self, values: &Spelt, row: usize, out: &mut Vec<u8>) -> Result<(), Failure> {
        let start = out.len();
        out.extend(if self.is_bytes { &b"\\x"[..] } else { b"" });
        values.write(row, out);
        let fault = match values.get(row) {
            Datum::Time(_, count, unit) if self.step > 1 && count * i128::from(unit) % self.step != 0 => {
                "is finer than its PostgreSQL column keeps"
            }
            Datum::Time(_, count, unit) if self.is_time_of_day => match count * i128::from(unit) {
                0..DAY => return Ok(()),
                DAY => {
                    out.splice(start.., *b"24:00:00");
                    return Ok(());
                }
                _ => "is no time of day",
            },
            Datum::Time(Time::Length, count, unit) if self.is_interval => {
                out.splice(start.., format!("{} microseconds", count * i128::from(unit) / 1000).into_bytes());
                return Ok(());
            }
            Datum::Text(_) if out[start..].contains(&0) => "has a NUL, which PostgreSQL's text cannot",
            _ => return Ok(()),
        };
        let value: String = String::from_utf8_lossy(&out[start..]).escape_debug().take(80).collect();
        Err(Failure::Fault(format!("column `{}`: `{value}` {fault}", self.column.name)))
    }

    fn write_array(&self, items: &Spelt, rows: std::ops::Range<usize>, out: &mut Vec<u8>) -> Result<(), Failure> {
        out.push(b'{');
        for row in rows.clone() {
            out.extend((row > rows.start).then_some(b','));
            if let Datum::Null = items.get(row) {
                out.extend(b"NULL");
                continue;
            }
            let mut item = Vec::new();
            self.write(items, row, &mut item)?;
            let escaped =
                item.into_iter().flat_map(|byte| b"\"\\".contains(&byte).then_some(b'\\').into_iter().chain([byte]));
            out.extend([b'"'].into_iter().chain(escaped).chain([b'"']));
        }
        out.push(b'}');
        Ok(())
    }
}

/// A file's first line has its columns' names in JSON, so that it can be published whatever the spec says by then.
pub struct CopyPacker {
    pub targets: Vec<Target>,
    pub names: Vec<String>,
    pub file: Vec<u8>,
}

impl CopyPacker {
    fn lines(&self, batch: &RecordBatch) -> Result<Vec<u8>, Failure> {
        let (targets, file) = (&self.targets, &mut Vec::new());
        let columns =
            targets.iter().zip(batch.columns()).map(|(target, array)| Ok((target, array, target.spelt(array)?)));
        let columns = columns.collect::<Result<Vec<_>, Failure>>()?;
        for row in 0..batch.num_rows() {
            for (place, (target, array, values)) in columns.iter().enumerate() {
                let start = file.len();
                if array.is_valid(row) {
                    match array.as_list_opt::<i32>().filter(|_| target.is_array).map(|lists| lists.offsets()) {
                        Some(ends) => target.write_array(values, ends[row] as usize..ends[row + 1] as usize, file)?,
                        None => target.write(values, row, file)?,
                    }
                    quote(file, start, b',');
                }
                file.push(if place + 1 < columns.len() { b',' } else { b'\n' });
            }
        }
        Ok(std::mem::take(file))
    }
}

impl Packer for CopyPacker {
    fn add(&mut self, batch: &RecordBatch) -> Result<usize, Failure> {
        if self.file.is_empty() {
            self.file.extend(format!("{}\n", serde_json::json!(self.names)).as_bytes());
        }
        let stretch = |start: usize| self.lines(&batch.slice(start, STRETCH.min(batch.num_rows() - start)));
        let stretches: Vec<_> = (0..batch.num_rows()).into_par_iter().step_by(STRETCH).map(stretch).collect();
        stretches.into_iter().try_for_each(|lines| lines.map(|lines| self.file.extend(lines)))?;
        Ok(self.file.len())
    }

    fn finish(&mut self) -> Result<Vec<u8>, Failure> {
        Ok(std::mem::take(&mut self.file))
    }
}
