//! The columns that a decoder is to fill, and where each lies in a record.

use arrow::datatypes::SchemaRef;
use foldhash::HashMap;
use indexmap::IndexSet;
use weir_crds::{Column, ColumnType, Diagnostic, did_you_mean, node::DecimalMark};

use crate::{
    ValueParser, arrow_schema,
    bind::{bind, listed},
    loose_name,
    value::Marks,
};

/// The record itself, which a column takes with `from: $`.
pub const ROOT: usize = 0;

#[derive(Debug)]
pub struct Wanted {
    pub(crate) columns: Vec<Column>,
    pub(crate) parsers: Vec<ValueParser>,
    pub(crate) schema: SchemaRef,
    /// The columns that a message's envelope fills, each with the number of its part.
    pub(crate) envelope: Vec<(usize, usize)>,
    pub(crate) places: Vec<Place>,
    is_by_order: bool,
}

/// A value within a record.
#[derive(Debug, Default)]
pub struct Place {
    /// Its name within its parent, and its whole path with a dot at the end.
    name: String,
    prefix: String,
    /// The columns that take it whole.
    pub columns: Vec<usize>,
    /// The places within it that are wanted.
    pub children: Vec<usize>,
    /// Those by name, and by loose name where just one has it.
    by_name: HashMap<String, usize>,
    by_loose_name: HashMap<String, Option<usize>>,
}

/// What a schema, or some records, turned out to have.
#[derive(Default)]
pub struct Binding {
    found: Vec<bool>,
    present: IndexSet<String, foldhash::fast::RandomState>,
    pub ignored: Vec<String>,
}

/// A path's first step and the rest: `a.b`, `a[0]` and `[0].b` have two.
fn first_step(path: &str) -> Option<(&str, &str)> {
    if let Some((index, rest)) = path.strip_prefix('[').and_then(|path| path.split_once(']')) {
        return index.parse::<usize>().is_ok().then(|| (index, rest.strip_prefix('.').unwrap_or(rest)));
    }
    let (step, rest) = path.split_at(path.find(['.', '['])?);
    Some((step, rest.strip_prefix('.').unwrap_or(rest)))
}

impl Wanted {
    /// `envelope` names the parts that a reader adds to each message. `is_by_order` makes a schema's names not matter.
    pub fn new(columns: &[Column], envelope: &[&str], is_by_order: bool) -> Result<Self, Diagnostic> {
        let mut wanted = Self {
            columns: columns.into(),
            parsers: columns.iter().map(ValueParser::new).collect::<Result<_, _>>()?,
            schema: arrow_schema(columns),
            envelope: Vec::new(),
            places: vec![Place::default()],
            is_by_order,
        };
        for (number, column) in columns.iter().enumerate() {
            match (column.source_name(), envelope.iter().position(|part| *part == column.source_name())) {
                (_, Some(part)) => wanted.envelope.push((number, part)),
                _ if is_by_order => wanted.add(&column.name.replace(['.', '['], " "), number),
                ("$", _) => wanted.places[ROOT].columns.push(number),
                (path, _) => wanted.add(path.strip_prefix("$.").unwrap_or(path), number),
            }
        }
        Ok(wanted)
    }

    /// For text that has this decimal mark.
    pub fn with_decimal(mut self, mark: Option<DecimalMark>) -> Self {
        self.parsers =
            self.parsers.into_iter().map(|it| it.with_marks(mark.map_or(Marks::Usual, Marks::Known))).collect();
        self
    }

    pub fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    pub fn columns(&self) -> &[Column] {
        &self.columns
    }

    /// A key may itself have dots in it, so at each step the rest of the path is wanted as a name too.
    fn add(&mut self, mut path: &str, column: usize) {
        let mut parent = ROOT;
        for _ in 0..super::MAX_DEPTH {
            let step = first_step(path);
            let whole = self.child(parent, step.filter(|(_, rest)| rest.is_empty()).map_or(path, |(last, _)| last));
            self.places[whole].columns.push(column);
            let Some((step, rest)) = step.filter(|(_, rest)| !rest.is_empty()) else { break };
            (parent, path) = (self.child(parent, step), rest);
        }
    }

    fn child(&mut self, parent: usize, name: &str) -> usize {
        self.named(parent, name).unwrap_or_else(|| {
            let (child, prefix) = (self.places.len(), format!("{}{name}.", self.places[parent].prefix));
            self.places.push(Place { name: name.into(), prefix, ..Place::default() });
            let Place { children, by_name, by_loose_name, .. } = &mut self.places[parent];
            children.push(child);
            by_name.insert(name.into(), child);
            by_loose_name.entry(loose_name(name)).and_modify(|only| *only = None).or_insert(Some(child));
            child
        })
    }

    pub(crate) fn named(&self, parent: usize, name: &str) -> Option<usize> {
        self.places[parent].by_name.get(name).copied()
    }

    /// The one place whose name is like this one.
    pub(crate) fn loosely_named(&self, parent: usize, name: &str) -> Option<usize> {
        *self.places[parent].by_loose_name.get(&loose_name(name))?
    }

    /// The place, if it is wanted, of each field that a schema has within `parent`.
    pub(crate) fn bind(&self, parent: usize, fields: &[&str], to: &mut Binding) -> Result<Vec<Option<usize>>, String> {
        let children = &self.places[parent].children;
        let names: Vec<_> = children.iter().map(|child| (self.places[*child].name.as_str(), true)).collect();
        let found = if self.is_by_order { (0..children.len()).map(Some).collect() } else { bind(&names, fields)? };
        let place = |(field, name): (usize, &&str)| {
            let place = found.iter().position(|found| *found == Some(field)).map(|child| children[child]);
            to.note(self, parent, name, place);
            place
        };
        Ok(fields.iter().enumerate().map(place).collect())
    }

    pub(crate) fn is_by_index(&self) -> bool {
        self.columns
            .iter()
            .filter_map(|column| column.from.as_ref())
            .any(|path| path.starts_with('[') && first_step(path).is_some())
    }

    /// For a list or a map of a binary format.
    pub(crate) fn refuse_path_into(&self, place: usize) -> Result<(), String> {
        let Place { prefix, children, .. } = &self.places[place];
        let name = prefix.trim_end_matches('.');
        let fault = || format!("has `{name}` as a list or a map, which a column can take only whole");
        if children.is_empty() { Ok(()) } else { Err(fault()) }
    }

    pub(crate) fn refuse_whole_record(&self) -> Result<(), String> {
        let fault = "cannot be taken whole, with `from: $`; name its fields";
        if self.places[ROOT].columns.is_empty() { Ok(()) } else { Err(fault.into()) }
    }

    /// Within a list, a binary format's bytes would be taken for the text that spells them.
    pub(crate) fn refuse_binary_lists(&self) -> Result<(), String> {
        let found = self.columns.iter().find(|column| column.kind == ColumnType::List(ColumnType::Binary.into()));
        found.map_or(Ok(()), |column| {
            Err(format!("cannot give `{}` as a list of binary; make it a string", column.name))
        })
    }
}

impl Binding {
    pub fn note(&mut self, wanted: &Wanted, parent: usize, name: &str, place: Option<usize>) {
        const MOST_NAMES: usize = 1000;
        let (Place { prefix, columns, .. }, is_new) = (&wanted.places[parent], self.present.len() < MOST_NAMES);
        place.inspect(|place| self.found(wanted, *place));
        if let Some(path) = is_new.then(|| format!("{prefix}{name}")).filter(|path| !self.present.contains(path)) {
            self.ignored.extend((place.is_none() && columns.is_empty()).then(|| path.clone()));
            self.present.insert(path);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.present.is_empty()
    }

    pub fn found(&mut self, wanted: &Wanted, place: usize) {
        self.found.resize(wanted.columns.len(), false);
        wanted.places[place].columns.iter().for_each(|column| self.found[*column] = true);
    }

    /// Fails on the first column that is not optional and was not found.
    pub fn require(&self, wanted: &Wanted) -> Result<(), String> {
        let given = wanted.envelope.iter().map(|(column, _)| column).chain(&wanted.places[ROOT].columns);
        let mut is_found = self.found.clone();
        is_found.resize(wanted.columns.len(), false);
        given.for_each(|column| is_found[*column] = true);
        let Some((column, _)) = wanted.columns.iter().zip(is_found).find(|(column, found)| !found && !column.optional)
        else {
            return Ok(());
        };
        let (name, present): (_, Vec<_>) = (column.source_name(), self.present.iter().map(String::as_str).collect());
        Err(format!(
            "has no column `{name}`, which is not `optional` (it has {}){}",
            listed(&present),
            did_you_mean(name, present.iter().copied())
        ))
    }
}
