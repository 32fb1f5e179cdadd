//! Finds columns by name among those that a source has.

use std::collections::HashMap;

use weir_crds::did_you_mean;

/// A name without the differences that people do not mean: letter case, spaces, underscores and hyphens.
pub fn loose_name(name: &str) -> String {
    name.chars().filter(|c| !c.is_whitespace() && !matches!(c, '_' | '-')).flat_map(char::to_lowercase).collect()
}

/// For each `(name, optional)` that is wanted, its place among `present`. An exact name beats a loose one.
pub fn bind(wanted: &[(&str, bool)], present: &[&str]) -> Result<Vec<Option<usize>>, String> {
    let mut alike: HashMap<String, Vec<usize>> = HashMap::new();
    for (place, name) in present.iter().enumerate() {
        alike.entry(loose_name(name)).or_default().push(place);
    }
    let find = |&(name, optional): &(&str, bool)| {
        let mut places = alike.get(&loose_name(name)).cloned().unwrap_or_default();
        if places.iter().any(|place| present[*place] == name) {
            places.retain(|place| present[*place] == name);
        } else {
            places.retain(|place| wanted.iter().all(|(other, _)| *other != present[*place]));
        }
        match places[..] {
            [place] => Ok(Some(place)),
            [] if optional => Ok(None),
            [] => Err(format!(
                "has no column `{name}` (it has {}){}",
                listed(present),
                did_you_mean(name, present.iter().copied())
            )),
            _ => Err(format!("has {} columns that could be `{name}`", places.len())),
        }
    };
    wanted.iter().map(find).collect()
}

pub fn listed(names: &[&str]) -> String {
    let shown: Vec<_> = names.iter().take(20).map(|name| format!("`{}`", crate::rows::excerpt(name))).collect();
    format!("{}{}", shown.join(", "), if names.len() > shown.len() { " and more" } else { "" })
}
