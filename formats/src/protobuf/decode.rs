//! Walks a message, and puts its wanted fields on a sheet.

use prost_reflect::{DynamicMessage, FieldDescriptor, Kind, MessageDescriptor, SerializeOptions};
use weir_crds::ColumnType;

use super::wire::{Raw, SIZED, Type, next_field, pair, wire_type};
use crate::{
    Wanted,
    record::{Binding, Cursor, ROOT, Reason, Sheet},
    value::Span,
};

/// Fields up to this number are found without a search.
const TABLED: usize = 64;

/// One type of message, bound to the columns.
pub struct ProtobufShape {
    root: Fields,
    pub(crate) ignored: Vec<String>,
}

/// The wanted fields of a message, in the order of their numbers.
struct Fields {
    fields: Vec<Field>,
    by_number: [Option<u8>; TABLED],
    /// Those that have more to do once the message has been walked.
    unfinished: Vec<usize>,
}

struct Field {
    descriptor: FieldDescriptor,
    number: u64,
    item: Item,
    columns: Vec<usize>,
    inner: Option<Fields>,
    /// It is a list, a map or a message, which a column takes as JSON.
    is_compound: bool,
    is_required: bool,
    entry: Option<[Item; 2]>,
}

struct Item {
    kind: Type,
    wire: u8,
}

impl Item {
    fn of(field: &FieldDescriptor) -> Self {
        Self { kind: Type::of(field.kind()), wire: wire_type(&field.kind()) }
    }

    fn write_json(&self, raw: Raw, within: &Cursor, items: &ColumnType, sheet: &mut Sheet) -> Result<(), Reason> {
        let Type::Plain(Kind::Message(descriptor)) = &self.kind else {
            return self.kind.datum(raw, within)?.write_json(items, sheet.text, &mut sheet.made);
        };
        let fault = |error: &dyn std::fmt::Display| format!("has a {} that cannot be read: {error}", descriptor.name());
        let message = DynamicMessage::decode(descriptor.clone(), within.bytes(raw.span())).map_err(|e| fault(&e))?;
        let options = SerializeOptions::new().use_proto_field_name(true).stringify_64_bit_integers(false);
        let json = message.serialize_with_options(serde_json::value::Serializer, &options.skip_default_fields(false));
        let mut json = json.map_err(|error| fault(&error))?;
        // A map's order would differ from one reading to the next.
        json.sort_all_objects();
        Ok(serde_json::to_writer(&mut sheet.made, &json).map_err(|error| fault(&error))?)
    }
}

impl ProtobufShape {
    /// An error follows the message's name.
    pub fn new(message: &MessageDescriptor, wanted: &Wanted) -> Result<Self, String> {
        wanted.refuse_binary_lists()?;
        wanted.refuse_whole_record()?;
        let mut binding = Binding::default();
        let root = Fields::bind(message, wanted, ROOT, &mut binding)?;
        binding.require(wanted).map(|()| Self { root, ignored: binding.ignored })
    }

    #[inline]
    pub(crate) fn read(&self, sheet: &mut Sheet, message: Span, record: Span) -> Result<(), Reason> {
        sheet.begin()?;
        self.root.read(sheet, Cursor::new(sheet.text, message)).map(|()| sheet.end(record))
    }
}

impl Fields {
    fn bind(message: &MessageDescriptor, wanted: &Wanted, place: usize, to: &mut Binding) -> Result<Self, String> {
        let mut all: Vec<_> = message.fields().collect();
        // The order in which they are declared, which is the last step of a field's path.
        all.sort_by_key(|field| field.path().last().copied());
        let places = wanted.bind(place, &all.iter().map(FieldDescriptor::name).collect::<Vec<_>>(), to)?;
        let mut fields = Vec::new();
        for (descriptor, place) in all.into_iter().zip(places).filter_map(|(field, place)| Some((field, place?))) {
            let (item, kind, found) = (Item::of(&descriptor), descriptor.kind(), &wanted.places[place]);
            let is_several = descriptor.is_list() || descriptor.is_map();
            if is_several {
                wanted.refuse_path_into(place)?;
            }
            let inner = kind.as_message().filter(|_| !is_several && !found.children.is_empty());
            let entry = kind.as_message().filter(|_| descriptor.is_map());
            fields.push(Field {
                number: descriptor.number().into(),
                columns: found.columns.clone(),
                inner: inner.map(|inner| Self::bind(inner, wanted, place, to)).transpose()?,
                is_compound: is_several || matches!(item.kind, Type::Plain(Kind::Message(_))),
                entry: entry
                    .map(|entry| [entry.map_entry_key_field(), entry.map_entry_value_field()].each_ref().map(Item::of)),
                is_required: descriptor.is_required(),
                item,
                descriptor,
            });
        }
        fields.sort_by_key(|field| field.number);
        let is_unfinished =
            |field: &Field| field.is_compound || field.is_required || !field.descriptor.supports_presence();
        Ok(Self {
            by_number: std::array::from_fn(|n| {
                fields.iter().position(|field| field.number == n as u64).map(|n| n as u8)
            }),
            unfinished: (0..fields.len()).filter(|place| is_unfinished(&fields[*place])).collect(),
            fields,
        })
    }

    fn read(&self, sheet: &mut Sheet, message: Cursor) -> Result<(), Reason> {
        let mut rest = message;
        while !rest.is_done() {
            let (number, wire, raw) = next_field(&mut rest)?;
            let place = match self.by_number.get(number as usize) {
                Some(place) => place.map(usize::from),
                None => self.fields.binary_search_by_key(&number, |field| field.number).ok(),
            };
            let Some(field) = place.map(|place| &self.fields[place]) else { continue };
            if wire != field.item.wire && !(wire == SIZED && field.descriptor.is_list()) {
                let (name, kind) = (field.descriptor.name(), field.descriptor.kind());
                return Err(
                    format!("has a field {number} that is not `{kind:?} {name}`, as its definition says").into()
                );
            }
            if let Some(inner) = &field.inner {
                inner.read(sheet, rest.within(raw.span()))?;
            }
            if !field.is_compound {
                let datum = field.item.kind.datum(raw, &rest)?;
                field.columns.iter().for_each(|column| sheet.put(*column, datum));
            }
        }
        for field in self.unfinished.iter().map(|place| &self.fields[*place]) {
            for &column in &field.columns {
                if field.is_compound {
                    field.put_json(sheet, column, message)?;
                } else if sheet.is_null(column) && field.is_required {
                    return Err(format!("lacks its required field `{}`", field.descriptor.name()).into());
                } else if sheet.is_null(column) {
                    // A field that cannot be absent is left out when it is zero.
                    sheet.put(column, field.item.kind.datum(Raw::default(), &message)?);
                }
            }
        }
        Ok(())
    }
}

impl Field {
    /// A list's items need not lie together, so the message is walked again for them.
    fn put_json(&self, sheet: &mut Sheet, column: usize, mut rest: Cursor) -> Result<(), Reason> {
        let (start, items, mut raws) = (sheet.made.len(), sheet.kind(column).item(), Vec::new());
        while !rest.is_done() {
            match next_field(&mut rest)? {
                (number, ..) if number != self.number => {}
                (_, wire, raw) if wire == self.item.wire => raws.push(raw),
                (.., packed) => {
                    let mut packed = rest.within(packed.span());
                    while !packed.is_done() {
                        raws.push(Raw::read(self.item.wire, &mut packed)?);
                    }
                }
            }
        }
        if self.entry.is_none() && !self.descriptor.is_list() {
            let Some(raw) = raws.pop() else { return Ok(()) };
            self.item.write_json(raw, &rest, items, sheet)?;
        } else {
            let [open, close] = if self.entry.is_some() { *b"{}" } else { *b"[]" };
            sheet.made.push(open);
            for (number, raw) in raws.into_iter().enumerate() {
                sheet.made.extend((number > 0).then_some(b','));
                let Some([key, value]) = &self.entry else {
                    self.item.write_json(raw, &rest, items, sheet)?;
                    continue;
                };
                let [raw_key, raw_value] = pair(rest.within(raw.span()), [key.wire, value.wire])?;
                let quote = (key.wire != SIZED).then_some(b'"');
                sheet.made.extend(quote);
                key.write_json(raw_key, &rest, &ColumnType::String, sheet)?;
                sheet.made.extend(quote.into_iter().chain([b':']));
                value.write_json(raw_value, &rest, &ColumnType::String, sheet)?;
            }
            sheet.made.push(close);
        }
        sheet.set(column, sheet.made_since(start));
        Ok(())
    }
}
