//! The rows that a call such as (`upd; `trade; data) carries.

use std::{collections::HashMap, sync::Arc};

use super::{
    Message, Object,
    code::CHAR,
    object::{Part, rows_of},
};
use crate::{
    Mark, Piece, Pieces, Start, Unpacker, Wanted, Work, most_rows,
    record::{Field, Found, Reason, Typed},
};

/// Rows are decoded once their messages have this many bytes.
const GATHERED_BYTES: usize = 1 << 20;
/// A column of this name takes the name that the rows were sent under.
const TABLE_COLUMN: &str = "table";

/// The name that a call sends its rows under: it is (name; data), or (`upd; name; data).
pub fn callback_of(call: &Object) -> Option<&str> {
    match (call.root.items().len(), call.text(&[0])?) {
        (2, name) => Some(name),
        (3, "upd" | ".u.upd") => call.text(&[1]),
        _ => None,
    }
}

/// Binds each call's columns to the wanted ones.
pub struct Binder {
    wanted: Arc<Wanted>,
    /// The columns of each table whose rows may come without their names.
    declared: HashMap<String, Vec<String>>,
    /// The latest names under each, and what was made of them.
    known: HashMap<String, (Vec<String>, Arc<Layout>)>,
}

struct Layout {
    found: Found,
    /// The place of the source's `sym`, and that of the table's own name.
    symbol: Option<usize>,
    name: usize,
}

pub struct Update {
    call: Object,
    layout: Arc<Layout>,
    is_one_row: bool,
    pub rows: usize,
}

/// The lists that hold some data's names, and those that hold its values. A keyed table has two of each.
fn halves(data: &Part) -> [Option<(Option<&Part>, &Part)>; 2] {
    match data {
        Part::Dictionary(pair) if let [Part::Table(keys), Part::Table(rest)] = &**pair => {
            [Some((Some(&keys[0]), &keys[1])), Some((Some(&rest[0]), &rest[1]))]
        }
        Part::Dictionary(pair) | Part::Table(pair) => [Some((Some(&pair[0]), &pair[1])), None],
        values => [Some((None, values)), None],
    }
}

impl Binder {
    pub fn new(wanted: Arc<Wanted>) -> Self {
        Self { wanted, declared: HashMap::new(), known: HashMap::new() }
    }

    /// Takes in what `.u.sub` gave, which is the first item of `answer`: each table's name and schema.
    pub fn declare(&mut self, answer: &Object) -> Result<(), String> {
        let unfit = "its answer to .u.sub has no table";
        for place in 0..answer.part(&[0]).and_then(Part::count).filter(|count| *count > 0).ok_or(unfit)? {
            let names = answer.part(&[0, place, 1]).and_then(|schema| names_in(answer, schema));
            let (table, names) = answer.text(&[0, place, 0]).zip(names).ok_or(unfit)?;
            self.layout(table, &names).map_err(|fault| format!("table `{table}` {fault}"))?;
            self.declared.insert(table.into(), names.into_iter().map(Into::into).collect());
        }
        Ok(())
    }

    pub fn is_declared(&self, table: &str) -> bool {
        self.declared.contains_key(table)
    }

    fn layout(&mut self, table: &str, names: &[&str]) -> Result<Arc<Layout>, String> {
        if let Some((_, layout)) = self.known.get(table).filter(|(known, _)| known == names) {
            return Ok(layout.clone());
        }
        let is_wanted = self.wanted.columns.iter().any(|column| column.source_name() == TABLE_COLUMN);
        let extra = (is_wanted && !names.contains(&TABLE_COLUMN)).then_some(TABLE_COLUMN);
        let found = self.wanted.find(&names.iter().copied().chain(extra).collect::<Vec<_>>())?;
        let layout =
            Arc::new(Layout { found, symbol: names.iter().position(|name| *name == "sym"), name: names.len() });
        self.known.insert(table.into(), (names.iter().map(|name| name.to_string()).collect(), layout.clone()));
        Ok(layout)
    }

    /// An error follows "the message".
    pub fn bind(&mut self, call: Object) -> Result<Update, String> {
        let shapes = "is not (`name; data) or (`upd; `name; data); Weir runs no q";
        let (table, data) = callback_of(&call).zip(call.root.items().last()).ok_or(shapes)?;
        let values = || halves(data).into_iter().flatten().map(|(_, values)| values);
        let width = values()
            .map(Part::count)
            .sum::<Option<usize>>()
            .filter(|_| !values().any(|it| matches!(it, Part::Table(_))));
        let width = width.ok_or("has data that is not a table, a dictionary or a list")?;
        let layout = match (names_in(&call, data), self.declared.get(table)) {
            (Some(names), _) => self.layout(table, &names)?,
            (None, _) if matches!(data, Part::Dictionary(_)) => return Err("has keys that are not symbols".into()),
            (None, Some(declared)) if let Some((_, layout)) = self.known.get(table).filter(|it| it.0 == *declared) => {
                layout.clone()
            }
            (None, declared) => {
                let own = || self.wanted.columns.iter().map(|column| column.source_name().to_owned()).collect();
                self.layout(
                    table,
                    &declared.cloned().unwrap_or_else(own).iter().map(String::as_str).collect::<Vec<_>>(),
                )?
            }
        };
        if layout.name != width {
            return Err(format!("has a list of {width} columns, and `{table}` has {}", layout.name));
        }
        // A row may hold lists, but columns hold no atoms. Nothing but strings is a row too.
        let columns = || values().flat_map(Part::items);
        let is_table = matches!(data, Part::Table(_)) || halves(data)[1].is_some();
        let is_one_row = !is_table
            && (columns().any(|it| it.count().is_none())
                || columns().all(|it| matches!(it, Part::Vector { code: CHAR, .. })));
        let rows = if is_one_row { 1 } else { rows_of(columns()).ok_or("has columns of different lengths")? };
        Ok(Update { call, layout, is_one_row, rows })
    }
}

fn names_in<'a>(object: &'a Object, data: &Part) -> Option<Vec<&'a str>> {
    let names = halves(data).into_iter().flatten().map(|(names, _)| object.names(names?));
    names.collect::<Option<Vec<_>>>().map(|halves| halves.concat())
}

impl Update {
    pub fn table(&self) -> &str {
        callback_of(&self.call).unwrap_or_default()
    }

    pub fn has_symbol(&self, row: usize, is_wanted: impl Fn(&[u8]) -> bool) -> bool {
        let symbol = self.layout.symbol.map(|place| self.value(row, place, &weir_crds::ColumnType::String));
        matches!(symbol, Some(Ok(Field::Text(symbol))) if is_wanted(&symbol))
    }

    #[inline]
    fn value(&self, row: usize, mut place: usize, items: &weir_crds::ColumnType) -> Result<Field<'_>, Reason> {
        for (_, values) in self.call.root.items().last().map(halves).unwrap_or_default().into_iter().flatten() {
            match place.checked_sub(values.count().unwrap_or(0)) {
                Some(further) => place = further,
                None if self.is_one_row => return self.call.item(values, place, items),
                None => return self.call.item(&values.items()[place], row, items),
            }
        }
        Ok(Field::Text(self.table().as_bytes().into()))
    }
}

/// Rows of several updates, to be decoded together.
pub struct Gathered {
    wanted: Arc<Wanted>,
    updates: Vec<Arc<Update>>,
    /// Each one's update, and its place there.
    rows: Vec<(u32, u32)>,
    bytes: usize,
    pub ignored: Vec<String>,
}

impl Gathered {
    pub fn new(binder: &Binder) -> Self {
        Self { wanted: binder.wanted.clone(), updates: Vec::new(), rows: Vec::new(), bytes: 0, ignored: Vec::new() }
    }

    pub fn push(&mut self, update: &Arc<Update>, row: usize) {
        if self.updates.last().is_none_or(|last| !Arc::ptr_eq(last, update)) {
            let new: Vec<_> =
                update.layout.found.ignored.iter().filter(|name| !self.ignored.contains(name)).cloned().collect();
            self.ignored.extend(new.into_iter().take(100usize.saturating_sub(self.ignored.len())));
            self.updates.push(update.clone());
        }
        self.rows.push((self.updates.len() as u32 - 1, row as u32));
        self.bytes += update.call.bytes().div_ceil(update.rows);
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn is_full(&self) -> bool {
        self.bytes >= GATHERED_BYTES || self.rows.len() >= most_rows(&self.wanted.schema)
    }

    pub fn work(self, source: Arc<str>, first_row: u64) -> Work {
        let (wanted, bytes) = (self.wanted.clone(), self.bytes);
        wanted.work(self, bytes, source, first_row)
    }
}

impl Typed for Gathered {
    fn rows(&self) -> usize {
        self.rows.len()
    }

    fn walk<'a>(&'a self, row: usize, mut put: impl FnMut(usize, Field<'a>)) -> Result<(), Reason> {
        let (update, row) = (&self.updates[self.rows[row].0 as usize], self.rows[row].1 as usize);
        for (number, (place, column)) in update.layout.found.places.iter().zip(&self.wanted.columns).enumerate() {
            if let Some(place) = place {
                put(number, update.value(row, *place, column.kind.item())?);
            }
        }
        Ok(())
    }
}

/// A file of such calls, each as it was sent.
pub struct Calls(pub Arc<Wanted>);

impl Unpacker for Calls {
    fn unpack(&self, Start { mut input, name, from, .. }: Start) -> Result<Box<dyn Pieces>, String> {
        // It holds one large message at most, or a few MiB of small ones.
        let bytes = input.read(0..input.size().unwrap_or(0)).map_err(|error| format!("{name}: {error}"))?;
        let (binder, skipped) = (Binder::new(self.0.clone()), from.map_or(0, |mark| mark.offset));
        Ok(Box::new(Called { bytes, at: 0, name, binder, skipped, rows: 0, rest: None, ignored: Vec::new() }))
    }
}

struct Called {
    bytes: bytes::Bytes,
    at: usize,
    name: Arc<str>,
    binder: Binder,
    /// The rows that are in a checkpoint, and those that have been passed.
    skipped: u64,
    rows: u64,
    /// The open update, and its next row.
    rest: Option<(Arc<Update>, usize)>,
    ignored: Vec<String>,
}

impl Called {
    fn next_update(&mut self) -> Result<Update, String> {
        let length = Message::length(&self.bytes[self.at..])?.unwrap_or(usize::MAX).min(self.bytes.len() - self.at);
        let update = self.binder.bind(Message(self.bytes.slice(self.at..self.at + length)).object()?)?;
        self.at += length;
        Ok(update)
    }
}

impl Pieces for Called {
    fn next(&mut self) -> Result<Option<Piece>, String> {
        let mut gathered = Gathered::new(&self.binder);
        while !gathered.is_full() {
            match &mut self.rest {
                Some((update, row)) if *row < update.rows => {
                    if self.rows >= self.skipped {
                        gathered.push(update, *row);
                    }
                    (*row, self.rows) = (*row + 1, self.rows + 1);
                }
                _ if self.at == self.bytes.len() => break,
                _ => {
                    let update = self
                        .next_update()
                        .map_err(|it| format!("{}: the message at byte {} {it}", self.name, self.at))?;
                    self.rest = Some((update.into(), 0));
                }
            }
        }
        self.ignored.append(&mut gathered.ignored);
        let (after, first_row) =
            (Mark { offset: self.rows, line: self.rows + 1 }, self.rows + 1 - gathered.rows() as u64);
        Ok((gathered.rows() > 0).then(|| Piece { after, work: gathered.work(self.name.clone(), first_row) }))
    }

    fn ignored(&self) -> Vec<String> {
        self.ignored.clone()
    }
}
