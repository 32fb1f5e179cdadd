//! The columns of JSON records. An object's keys become columns, and so do those of the objects within it.

use std::collections::{HashMap, HashSet};

use arrow::array::{AsArray, RecordBatch};
use weir_crds::{Column, ColumnType, node::DecimalMark};

use super::{
    Guess, Hints, Stated,
    text::{Source, guess_all},
};
use crate::{json::parts_of, value::Marks};

/// An object that lies deeper, or has more keys and so is likely a map, is kept whole.
const DEEPEST: usize = 4;
const MOST_KEYS: usize = 64;

pub fn whole_record() -> Column {
    Column { from: Some("$".into()), ..Column::new("value", ColumnType::String) }
}

/// What a typed source's [`whole_record`]s show of its columns.
pub fn stated_by(records: &RecordBatch) -> impl Fn(&str) -> Stated + use<> {
    let members =
        records.column(0).as_string::<i32>().iter().flatten().filter_map(|it| parts_of(it.as_bytes())).flatten();
    let texts: HashSet<_> = members.filter(|(_, value)| value.starts_with(b"\"")).map(|(name, _)| name).collect();
    move |name| if texts.contains(name) { Stated::Text } else { Stated::Nothing }
}

/// A value that is to be a column.
struct Leaf {
    path: Vec<String>,
    is_optional: bool,
    is_list: bool,
    is_nested: bool,
}

/// An error follows the source's name.
pub fn of_records(records: Vec<&[u8]>, hints: &Hints) -> Result<Vec<Guess>, String> {
    let (count, mut found) = (records.len(), Vec::new());
    if count == 0 {
        return Err("has no records".into());
    }
    flatten(Vec::new(), records, count, &mut found);
    if found.iter().all(|(leaf, _)| leaf.path.is_empty()) {
        return Ok(vec![Guess::from(whole_record()).noted("the whole record, since it is no object with keys")]);
    }
    let (leaves, sources): (Vec<_>, _) = found.into_iter().unzip();
    let guess = |(Leaf { path, is_optional, is_list, is_nested }, mut guess): (Leaf, Guess)| {
        (guess.column.from, guess.column.optional) = ((path.len() > 1).then(|| path.join(".")), is_optional);
        if is_list {
            guess.column.kind = ColumnType::List(guess.column.kind.into());
        } else if is_nested {
            (guess.column.kind, guess.note) = (ColumnType::String, Some("as JSON".into()));
        }
        guess
    };
    // A comma within a string is no decimal mark, and `1,234` stays the text that it is.
    let (guesses, _) = guess_all(sources, (Marks::Known(DecimalMark::Point), false), hints)?;
    Ok(leaves.into_iter().zip(guesses).map(guess).collect())
}

/// `values` are those at `path`, in `count` records.
fn flatten(path: Vec<String>, values: Vec<&[u8]>, count: usize, found: &mut Vec<(Leaf, Source)>) {
    let filled = || values.iter().copied().filter(|value| *value != b"null");
    let parts = |open: u8| filled().map(|it| parts_of(it).filter(|_| it[0] == open)).collect::<Option<Vec<_>>>();
    let has_plain_name = path.last().is_none_or(|name| !name.contains(['.', '[']));
    if let Some(objects) = parts(b'{').filter(|_| path.len() < DEEPEST && has_plain_name) {
        let (mut members, mut places) = (Vec::<(String, Vec<_>)>::new(), HashMap::new());
        for (name, value) in objects.into_iter().flatten() {
            let place = *places.entry(name.clone()).or_insert(members.len());
            members.extend((place == members.len()).then(|| (name, Vec::new())));
            members[place].1.push(value);
        }
        if !members.is_empty() && (path.is_empty() || members.len() <= MOST_KEYS) {
            return members
                .into_iter()
                .for_each(|(name, values)| flatten([&path[..], &[name]].concat(), values, count, found));
        }
    }
    let is_nested = |value: &&[u8]| matches!(value, [b'{' | b'[', ..]);
    let items = parts(b'[').map(|lists| lists.into_iter().flatten().map(|(_, item)| item).collect::<Vec<_>>());
    let items = items.filter(|items| !items.is_empty() && !items.iter().any(is_nested));
    let scalars = items.as_ref().unwrap_or(&values);
    let text = |value: &&[u8]| match value {
        [b'"', ..] => serde_json::from_slice::<String>(value).ok().map(String::into_bytes),
        _ => (*value != b"null").then(|| value.to_vec()),
    };
    let missing = std::iter::repeat_n(None, usize::from(values.len() < count));
    let source = Source {
        name: path.join("_"),
        values: scalars.iter().map(text).chain(missing).collect(),
        stated: if scalars.iter().any(|value| value.starts_with(b"\"")) { Stated::Text } else { Stated::Nothing },
    };
    let leaf = Leaf {
        path,
        is_optional: values.len() < count,
        is_list: items.is_some(),
        is_nested: scalars.iter().any(is_nested),
    };
    found.push((leaf, source));
}
