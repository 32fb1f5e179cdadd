//! Rows to messages. Each column is first converted to its field's type, by the rules of any conversion.

use std::sync::Arc;

use arrow::{
    array::{Array, AsArray, BinaryBuilder},
    datatypes::*,
    error::ArrowError,
};
use prost::encoding::encode_varint;
use prost_reflect::{FieldDescriptor, Kind, MessageDescriptor};
use weir_crds::{Column, ColumnType};

use super::{
    definition::{column_type, leaves, path_name},
    wire::{EIGHT_BYTES, FOUR_BYTES, NANOS, SIZED, Type, wire_type},
};
use crate::{
    Conversion, Decoded, Rows,
    bind::bind,
    encode::{Encoder, Joint, Wrapping},
    record::{Reason, Time},
    rows::Flaw,
};

pub struct ProtobufEncoder {
    /// Gives the input's columns, and after them one for each field.
    conversion: Conversion,
    inputs: usize,
    fields: Vec<Field>,
    /// The input's columns that no field takes.
    pub ignored: Vec<String>,
}

struct Field {
    descriptor: FieldDescriptor,
    number: u64,
    content: Content,
}

enum Content {
    Column { column: usize, kind: Type, wire: u8 },
    Fields(Vec<Field>),
}

impl ProtobufEncoder {
    /// An error follows the message's name.
    pub fn new(message: &MessageDescriptor, input: &[Column]) -> Result<Self, String> {
        let (paths, mut columns, mut fields) = (leaves(message), input.to_vec(), Vec::new());
        let names: Vec<_> = paths.iter().map(|path| path_name(path)).collect();
        let present: Vec<_> = input.iter().map(|column| column.name.as_str()).collect();
        let sources = bind(&names.iter().map(|name| (name.as_str(), true)).collect::<Vec<_>>(), &present)?;
        for ((path, name), source) in paths.iter().zip(names).zip(&sources) {
            let Some((field, above)) = path.split_last() else { continue };
            let Some(source) = source.map(|source| &input[source]) else {
                if field.is_required() && above.is_empty() {
                    return Err(format!("requires `{name}`, and no column has that name"));
                }
                continue;
            };
            let kind = match (column_type(&field.kind()).filter(|_| !field.is_map()), source.kind.item()) {
                (None, _) => return Err(format!("has `{name}` as a map or a list of messages, which no column fills")),
                (Some(ColumnType::Long), time @ (ColumnType::Timestamp | ColumnType::Timespan)) => time.clone(),
                (Some(ColumnType::Timestamp), ColumnType::Datetime) => ColumnType::Datetime,
                (Some(kind), _) => kind,
            };
            let kind = if field.is_list() { ColumnType::List(kind.into()) } else { kind };
            let (column, wire) = (columns.len(), wire_type(&field.kind()));
            add(&mut fields, path, Content::Column { column, kind: Type::of(field.kind()), wire });
            columns.push(Column { from: Some(source.name.clone()), ..Column::new(name, kind) });
        }
        if fields.is_empty() {
            return Err("has no field with the name of a column".into());
        }
        let unused = (0..input.len()).filter(|column| !sources.contains(&Some(*column)));
        let ignored = unused.map(|column| input[column].name.clone()).collect();
        Ok(Self { conversion: Conversion::new(input, &columns)?, inputs: input.len(), fields, ignored })
    }
}

fn add(fields: &mut Vec<Field>, path: &[FieldDescriptor], leaf: Content) {
    let [descriptor, rest @ ..] = path else { return };
    let new = |content| Field { descriptor: descriptor.clone(), number: descriptor.number().into(), content };
    if rest.is_empty() {
        return fields.push(new(leaf));
    }
    if fields.last().is_none_or(|last| last.descriptor != *descriptor) {
        fields.push(new(Content::Fields(Vec::new())));
    }
    if let Some(Field { content: Content::Fields(inner), .. }) = fields.last_mut() {
        add(inner, rest, leaf);
    }
}

impl Encoder for ProtobufEncoder {
    fn wrapping(&self) -> Wrapping {
        let content_types = ["application/x-protobuf; delimited=true", "application/x-protobuf"];
        Wrapping { extension: "pb", content_types, joint: Joint::Length, ..Wrapping::default() }
    }

    fn encode(&self, rows: &Rows) -> Result<Decoded, ArrowError> {
        let Decoded { rows, mut bad, .. } = self.conversion.apply(rows)?;
        let (mut messages, mut message, mut flaws) = (BinaryBuilder::new(), Vec::new(), Vec::new());
        for (row, record) in rows.records.iter().enumerate() {
            message.clear();
            if let Err(reason) = self.fields.iter().try_for_each(|it| it.write(rows.batch.columns(), row, &mut message))
            {
                flaws.push(Flaw { record: *record, cell: None, reason: reason.into() });
            }
            messages.append_value(&message);
        }
        let inputs = rows.with_batch(rows.batch.project(&Vec::from_iter(0..self.inputs))?);
        let encoded = inputs.with_messages(messages.finish())?.sift(flaws)?;
        bad.extend(encoded.bad);
        Ok(Decoded { bad, ..encoded })
    }
}

/// Writes a sized value, unless `fill` fails.
fn sized(out: &mut Vec<u8>, fill: impl FnOnce(&mut Vec<u8>) -> Option<()>) -> Option<()> {
    let start = out.len();
    fill(out)?;
    let length = out.len() - start;
    encode_varint(length as u64, out);
    let prefix = out.len() - start - length;
    out[start..].rotate_right(prefix);
    Some(())
}

impl Field {
    /// A null is left out, and so is a message of nothing but nulls.
    fn write(&self, columns: &[Arc<dyn Array>], row: usize, out: &mut Vec<u8>) -> Result<(), Reason> {
        let key = |wire: u8, out: &mut Vec<u8>| encode_varint(self.number << 3 | u64::from(wire), out);
        let (array, kind, wire) = match &self.content {
            Content::Column { column, kind, wire } => (&*columns[*column], kind, *wire),
            Content::Fields(fields) => {
                let mut inner = Vec::new();
                fields.iter().try_for_each(|field| field.write(columns, row, &mut inner))?;
                if !inner.is_empty() {
                    key(SIZED, out);
                    write_bytes(&inner, out);
                }
                return Ok(());
            }
        };
        let keyed = |array: &dyn Array, row, out: &mut Vec<u8>| {
            key(wire, out);
            write_value(kind, array, row, out)
        };
        let written = match array.as_list_opt::<i32>() {
            _ if array.is_null(row) => (!self.descriptor.is_required()).then_some(()),
            None => keyed(array, row, out),
            Some(lists) => {
                let (all, ends) = (&**lists.values(), &lists.offsets()[row..]);
                let mut items = ends[0] as usize..ends[1] as usize;
                if self.descriptor.is_packed() {
                    key(SIZED, out);
                    sized(out, |out| items.try_for_each(|item| write_value(kind, all, item, out)))
                } else {
                    items.try_for_each(|item| keyed(all, item, out))
                }
            }
        };
        let (name, kind) = (self.descriptor.name(), || self.descriptor.kind());
        written
            .ok_or_else(|| format!("has a value, or a null, that the field `{:?} {name}` cannot hold", kind()).into())
    }
}

fn write_bytes(bytes: &[u8], out: &mut Vec<u8>) {
    encode_varint(bytes.len() as u64, out);
    out.extend(bytes);
}

fn whole(array: &dyn Array, row: usize) -> Option<i128> {
    Some(match array.data_type() {
        DataType::Boolean => array.as_boolean().value(row).into(),
        DataType::Int32 => array.as_primitive::<Int32Type>().value(row).into(),
        DataType::Int64 => array.as_primitive::<Int64Type>().value(row).into(),
        DataType::Decimal128(..) => array.as_primitive::<Decimal128Type>().value(row),
        DataType::Timestamp(TimeUnit::Microsecond, _) => {
            i128::from(array.as_primitive::<TimestampMicrosecondType>().value(row)) * 1000
        }
        DataType::Timestamp(..) => array.as_primitive_opt::<TimestampNanosecondType>()?.value(row).into(),
        _ => array.as_primitive_opt::<DurationNanosecondType>()?.value(row).into(),
    })
}

fn write_value(kind: &Type, array: &dyn Array, row: usize, out: &mut Vec<u8>) -> Option<()> {
    match kind {
        _ if array.is_null(row) => None,
        Type::Plain(kind) => write_plain(kind, array, row, out),
        Type::Enum(names) => {
            let text = array.as_string::<i32>().value(row);
            let number =
                names.iter().find(|(_, name)| name == text).map(|(number, _)| *number).or(text.parse().ok())?;
            encode_varint(i64::from(number) as u64, out);
            Some(())
        }
        Type::Time(time) => sized(out, |out| {
            let all = whole(array, row)?;
            // An instant's nanoseconds count forward, and a duration's have its sign.
            let seconds = if *time == Time::Instant { all.div_euclid(NANOS) } else { all / NANOS };
            [1 << 3, seconds, 2 << 3, all - seconds * NANOS]
                .into_iter()
                .for_each(|part| encode_varint(part as u64, out));
            Some(())
        }),
        Type::Wrapper(kind) => sized(out, |out| {
            out.push(1 << 3 | wire_type(kind));
            write_plain(kind, array, row, out)
        }),
    }
}

fn write_plain(kind: &Kind, array: &dyn Array, row: usize, out: &mut Vec<u8>) -> Option<()> {
    let bits = match kind {
        Kind::Double => array.as_primitive::<Float64Type>().value(row).to_bits(),
        Kind::Float => array.as_primitive::<Float32Type>().value(row).to_bits().into(),
        Kind::Uint32 | Kind::Fixed32 => u32::try_from(whole(array, row)?).ok()?.into(),
        Kind::Uint64 | Kind::Fixed64 => u64::try_from(whole(array, row)?).ok()?,
        Kind::Sint32 | Kind::Sint64 => whole(array, row).map(|value| (value << 1 ^ value >> 127) as u64)?,
        Kind::String | Kind::Bytes => {
            let text = array.as_string_opt::<i32>().map(|texts| texts.value(row).as_bytes());
            write_bytes(text.unwrap_or_else(|| array.as_binary::<i32>().value(row)), out);
            return Some(());
        }
        _ => whole(array, row)? as u64,
    };
    match wire_type(kind) {
        EIGHT_BYTES => out.extend(bits.to_le_bytes()),
        FOUR_BYTES => out.extend((bits as u32).to_le_bytes()),
        _ => encode_varint(bits, out),
    }
    Some(())
}
