//! Walks a value, and puts its wanted fields on a sheet.

use weir_crds::ColumnType;

use super::schema::{AvroSchema, Meaning, Type};
use crate::{
    Wanted,
    record::{Binding, Cursor, Datum, MAX_DEPTH, ROOT, Reason, Sheet, too_deep},
    value::Span,
};

/// Some types take no bytes, so a record's length alone does not bound the work that it asks for.
const VALUES_PER_BYTE: usize = 64;
const MAX_DECIMAL_BYTES: usize = 512;
const MAX_STEPS: usize = 1 << 16;

/// One schema, bound to the columns.
pub struct AvroShape {
    types: Vec<Type>,
    /// The fields of records within records follow one another, as their bytes do.
    steps: Vec<Step>,
    pub(crate) ignored: Vec<String>,
}

enum Step {
    /// A value that has no parts, for these columns.
    Simple(Type, Vec<usize>),
    /// One that has, as JSON for these columns; then its parts, if any are wanted.
    Compound(usize, Vec<usize>, Option<Vec<Step>>),
    Union(Vec<Vec<Step>>),
}

struct Planner<'a> {
    types: &'a [Type],
    wanted: &'a Wanted,
    binding: Binding,
    steps: usize,
}

impl Planner<'_> {
    fn plan(&mut self, kind: usize, place: Option<usize>) -> Result<Vec<Step>, String> {
        self.steps += 1;
        if self.steps > MAX_STEPS {
            return Err(format!("has more than {MAX_STEPS} fields and branches"));
        }
        let columns = place.map(|place| self.wanted.places[place].columns.clone()).unwrap_or_default();
        let looked_into = place.filter(|place| !self.wanted.places[*place].children.is_empty());
        Ok(vec![match (&self.types[kind], looked_into) {
            (Type::Union(branches), _) => {
                Step::Union(branches.iter().map(|branch| self.plan(*branch, place)).collect::<Result<_, _>>()?)
            }
            (Type::Record(fields), Some(place)) => {
                let names: Vec<_> = fields.iter().map(|(name, _)| name.as_str()).collect();
                let mut steps = Vec::new();
                for ((_, kind), place) in fields.iter().zip(self.wanted.bind(place, &names, &mut self.binding)?) {
                    steps.extend(self.plan(*kind, place)?);
                }
                if columns.is_empty() {
                    return Ok(steps);
                }
                Step::Compound(kind, columns, Some(steps))
            }
            (Type::Record(_) | Type::Array(_) | Type::Map(_), _) => {
                looked_into.map_or(Ok(()), |place| self.wanted.refuse_path_into(place))?;
                Step::Compound(kind, columns, None)
            }
            (simple, _) => Step::Simple(simple.clone(), columns),
        }])
    }
}

impl AvroShape {
    /// An error follows the schema's name.
    pub fn new(schema: AvroSchema, wanted: &Wanted) -> Result<Self, String> {
        wanted.refuse_binary_lists()?;
        let mut planner = Planner { types: &schema.types, wanted, binding: Binding::default(), steps: 0 };
        let (steps, binding) = (planner.plan(schema.root, Some(ROOT))?, planner.binding);
        binding.require(wanted).map(|()| Self { types: schema.types, steps, ignored: binding.ignored })
    }

    /// Reads the record at `from`. Its row stands for the bytes from `start` on.
    #[inline]
    pub(crate) fn read(&self, sheet: &mut Sheet, from: &mut Cursor, start: usize) -> Result<(), Reason> {
        sheet.begin()?;
        self.take(&self.steps, sheet, from).map(|()| sheet.end(Span::new(start, from.at)))
    }

    fn take(&self, steps: &[Step], sheet: &mut Sheet, from: &mut Cursor) -> Result<(), Reason> {
        for step in steps {
            match step {
                Step::Simple(kind, columns) => {
                    let datum = simple(kind, from)?;
                    columns.iter().for_each(|column| sheet.put(*column, datum));
                }
                Step::Union(branches) => self.take(chosen(branches, from)?, sheet, from)?,
                Step::Compound(kind, columns, parts) => {
                    let first = *from;
                    for column in columns.iter().map(Some).chain(columns.is_empty().then_some(None)) {
                        let (start, items) = (sheet.made.len(), column.map(|column| sheet.kind(*column).item()));
                        *from = first;
                        Whole { types: &self.types, items, sheet, start: first.at, values: 0 }.walk(*kind, from, 0)?;
                        column.inspect(|column| sheet.set(**column, sheet.made_since(start)));
                    }
                    parts.iter().try_for_each(|parts| self.take(parts, sheet, &mut first.clone()))?;
                }
            }
        }
        Ok(())
    }
}

#[inline(always)]
fn chosen<'a, T>(choices: &'a [T], from: &mut Cursor) -> Result<&'a T, Reason> {
    let choice = usize::try_from(from.zigzag()?).ok().and_then(|choice| choices.get(choice));
    choice.ok_or(Reason::Borrowed("picks a branch or a symbol that its schema does not have"))
}

#[inline(always)]
pub(super) fn sized(from: &mut Cursor) -> Result<Span, Reason> {
    let length = from.zigzag()?;
    from.take(length as u64)
}

#[inline(always)]
fn simple<'a>(kind: &'a Type, from: &mut Cursor) -> Result<Datum<'a>, Reason> {
    Ok(match kind {
        Type::Whole(None) => Datum::Whole(from.zigzag()?),
        Type::Whole(Some((time, unit))) => Datum::Time(*time, from.zigzag()?.into(), *unit),
        Type::Float => Datum::Float(f64::from_le_bytes(from.array()?)),
        Type::Real => Datum::Real(f32::from_le_bytes(from.array()?)),
        Type::Text => Datum::Text(sized(from)?),
        Type::Boolean => match from.array()? {
            [value @ (0 | 1)] => Datum::Boolean(value == 1),
            _ => return Err("has a boolean that is neither 0 nor 1".into()),
        },
        Type::Enum(names) => {
            let number = from.clone().zigzag()?;
            Datum::Named(chosen(names, from)?, number)
        }
        Type::Bytes(size, meaning) => {
            let span = if let Some(size) = size { from.take(*size) } else { sized(from) }?;
            let bytes = from.bytes(span);
            match meaning {
                Meaning::None => Datum::Bytes(span),
                Meaning::Guid => Datum::Guid(bytes.iter().fold(0, |bits, byte| bits << 8 | u128::from(*byte))),
                Meaning::Decimal(scale) if bytes.len() <= 16 => {
                    let sign = -i128::from(bytes.first().is_some_and(|byte| *byte >= 0x80));
                    Datum::Decimal(bytes.iter().fold(sign, |digits, byte| digits << 8 | i128::from(*byte)), *scale)
                }
                Meaning::Decimal(scale) if bytes.len() <= MAX_DECIMAL_BYTES => Datum::LongDecimal(span, *scale),
                Meaning::Decimal(_) => {
                    return Err(format!("has a decimal of more than {MAX_DECIMAL_BYTES} bytes").into());
                }
            }
        }
        _ => Datum::Null,
    })
}

/// Shows `item` each item of an array or a map. They come in counted blocks.
pub(super) fn each_item(
    from: &mut Cursor,
    mut item: impl FnMut(&mut Cursor) -> Result<(), Reason>,
) -> Result<(), Reason> {
    loop {
        let count = from.zigzag()?;
        match count {
            0 => return Ok(()),
            ..0 => drop(from.zigzag()?),
            _ => {}
        }
        (0..count.unsigned_abs()).try_for_each(|_| item(from))?;
    }
}

/// Steps over a value; with `items`, it writes its JSON too.
struct Whole<'a, 's> {
    types: &'a [Type],
    items: Option<&'a ColumnType>,
    sheet: &'a mut Sheet<'s>,
    /// Where the value starts, and how many values within it have been met.
    start: usize,
    values: usize,
}

impl Whole<'_, '_> {
    fn mark(&mut self, mark: u8) {
        self.sheet.made.extend(self.items.map(|_| mark));
    }

    /// Takes the place of the comma after the last member, if there was one.
    fn close(&mut self, mark: u8) {
        self.sheet.made.pop_if(|last| self.items.is_some() && *last == b',');
        self.mark(mark);
    }

    fn write(&mut self, datum: Datum, is_key: bool) -> Result<(), Reason> {
        let kind = self.items.map(|items| if is_key { &ColumnType::String } else { items });
        kind.map_or(Ok(()), |kind| datum.write_json(kind, self.sheet.text, &mut self.sheet.made))
    }

    fn member(&mut self, key: Option<Datum>, kind: usize, from: &mut Cursor, depth: usize) -> Result<(), Reason> {
        if let Some(key) = key {
            self.write(key, true)?;
            self.mark(b':');
        }
        self.walk(kind, from, depth + 1).map(|()| self.mark(b','))
    }

    fn walk(&mut self, kind: usize, from: &mut Cursor, depth: usize) -> Result<(), Reason> {
        self.values += 1;
        match &self.types[kind] {
            _ if self.values > VALUES_PER_BYTE * (from.at - self.start + 4) => {
                Err("has far more values than bytes".into())
            }
            _ if depth > MAX_DEPTH => Err(too_deep()),
            Type::Union(branches) => self.walk(*chosen(branches, from)?, from, depth + 1),
            Type::Record(fields) => {
                self.mark(b'{');
                fields
                    .iter()
                    .try_for_each(|(name, kind)| self.member(Some(Datum::Named(name, 0)), *kind, from, depth))?;
                self.close(b'}');
                Ok(())
            }
            Type::Array(item) => {
                self.mark(b'[');
                each_item(from, |from| self.member(None, *item, from, depth)).map(|()| self.close(b']'))
            }
            Type::Map(value) => {
                self.mark(b'{');
                let entries = each_item(from, |from| self.member(Some(Datum::Text(sized(from)?)), *value, from, depth));
                entries.map(|()| self.close(b'}'))
            }
            other => self.write(simple(other, from)?, false),
        }
    }
}
