//! The rules that keep the crates apart.

use std::{fs, path::Path};

const NO_IO: &[&str] = &["tokio", "object_store", "reqwest", "tonic", "weir-storage"];

/// What each crate must not be built on, by the starts of the names: neither itself, nor through another of Weir's.
const BANNED: [(&str, &[&str]); 4] = [
    ("worker/engine", &["datafusion", "delta"]),
    ("worker/ledger", NO_IO),
    ("formats", NO_IO),
    ("crds", &["arrow", "parquet", "datafusion"]),
];

fn manifest(folder: &str) -> String {
    fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(folder).join("Cargo.toml")).unwrap()
}

/// The lines after `start`, up to one that starts with a bracket.
fn lines_after<'a>(manifest: &'a str, start: &str) -> impl Iterator<Item = &'a str> {
    manifest.split_once(start).unwrap().1.lines().take_while(|line| !line.starts_with(['[', ']'])).map(str::trim)
}

fn members() -> Vec<String> {
    lines_after(&manifest("."), "members = [\n").map(|line| line.trim_matches(['"', ',']).into()).collect()
}

fn dependencies(folder: &str) -> Vec<String> {
    let name = |line: &str| line.split_once(['.', ' ']).map(|(name, _)| name.into());
    lines_after(&manifest(folder), "[dependencies]\n").filter_map(name).collect()
}

/// `None` for a library.
fn folder_of(name: &str) -> Option<String> {
    members().into_iter().find(|folder| manifest(folder).contains(&format!("\nname = \"{name}\"\n")))
}

fn built_on(folder: &str) -> Vec<String> {
    let own = dependencies(folder);
    own.iter().filter_map(|name| folder_of(name)).flat_map(|below| built_on(&below)).chain(own.clone()).collect()
}

#[test]
fn dependencies_point_down_the_list() {
    let members = members();
    assert!(dependencies(&members[0]).iter().any(|name| folder_of(name).is_some()));
    for (place, folder) in members.iter().enumerate() {
        for used in dependencies(folder).iter().filter_map(|name| folder_of(name)) {
            assert!(members[place..].contains(&used), "{folder} depends on {used}, which is above it");
        }
    }
}

#[test]
fn the_core_crates_keep_their_limits() {
    for (folder, banned) in BANNED {
        let found = built_on(folder).into_iter().find(|name| banned.iter().any(|start| name.starts_with(start)));
        assert_eq!(found, None, "in {folder}");
    }
    // Every crate has the resource types, which derive from kube; only these three may call Kubernetes.
    let mut callers = members();
    callers.retain(|folder| folder != "crds" && dependencies(folder).contains(&"kube".into()));
    assert_eq!(callers, ["cli", "gateway", "controller"]);
}
