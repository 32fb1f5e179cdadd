//! Reads manifests from files, and plans them. A faulty resource is reported and left out; the rest stand.

use std::path::{Path, PathBuf};

use anyhow::Context;
use serde_json::{Value, json};
use walkdir::WalkDir;
use weir_crds::{
    Database, Diagnostic, Diagnostics, Storage,
    manifest::{Document, Lines, Resource, documents},
};
use weir_gateway::FOLDER_ANNOTATION;
use weir_worker::{Plan, check_database, plan};

use crate::output::note;

const MAX_MANIFEST: u64 = 16 << 20;

#[derive(Default)]
pub struct Manifests {
    pub databases: Vec<Database>,
    /// Each with the folder of its manifest.
    pub plans: Vec<(Plan, PathBuf)>,
    /// The valid resources as they were written, and as a server on this machine needs them: with their folders.
    pub resources: Vec<Value>,
    pub anchored: Vec<Value>,
    /// Each as `file:line: field: message`.
    pub faults: Vec<String>,
}

/// Where a resource was written.
struct Origin {
    file: PathBuf,
    folder: PathBuf,
    lines: Lines,
    value: Value,
}

impl Origin {
    fn describe(&self, faults: impl Into<Diagnostics>) -> Vec<String> {
        let describe = |fault: &Diagnostic| format!("{}:{}: {fault}", self.file.display(), self.lines.of(&fault.field));
        faults.into().0.iter().map(describe).collect()
    }

    /// Makes a relative folder start from the manifest's.
    fn anchor(&self, storage: &mut Option<Storage>) {
        if let Some(storage) = storage
            && let Some(folder) = storage.folder().filter(|folder| !folder.is_empty())
        {
            storage.url = self.folder.join(folder).to_string_lossy().into_owned();
        }
    }
}

impl Manifests {
    pub fn load(paths: &[PathBuf]) -> anyhow::Result<Self> {
        Self::load_with(paths, false)
    }

    /// For a running Weir, which may have Databases that these manifests lack: it alone can judge a pipeline that needs one.
    pub fn load_for_deploy(paths: &[PathBuf]) -> anyhow::Result<Self> {
        Self::load_with(paths, true)
    }

    fn load_with(paths: &[PathBuf], has_other_databases: bool) -> anyhow::Result<Self> {
        let (mut loaded, mut pipelines, mut names) = (Self::default(), Vec::new(), Vec::new());
        for file in files(paths)? {
            for (resource, origin) in loaded.read(&file)? {
                let name = match &resource {
                    Resource::Pipeline(pipeline) => ("Pipeline", pipeline.metadata.name.clone()),
                    Resource::Database(database) => ("Database", database.metadata.name.clone()),
                    Resource::Foreign => continue,
                };
                if names.contains(&name) {
                    loaded.faults.extend(
                        origin.describe(Diagnostic::new(
                            "metadata.name",
                            format!("is the name of an earlier {}", name.0),
                        )),
                    );
                    continue;
                }
                names.push(name);
                match resource {
                    Resource::Database(mut database) => {
                        origin.anchor(&mut database.spec.storage);
                        match check_database(&database).or(database) {
                            Ok(database) => {
                                loaded.keep(&origin, &database.spec.storage);
                                loaded.databases.push(*database);
                            }
                            Err(faults) => loaded.faults.extend(origin.describe(faults)),
                        }
                    }
                    Resource::Pipeline(pipeline) => pipelines.push((pipeline, origin)),
                    Resource::Foreign => {}
                }
            }
        }
        anyhow::ensure!(
            paths.is_empty() || !names.is_empty() || !loaded.faults.is_empty(),
            "found no Pipeline or Database there"
        );
        for (mut pipeline, origin) in pipelines {
            origin.anchor(&mut pipeline.spec.storage);
            match plan(&pipeline, &loaded.databases) {
                Ok(plan) => {
                    loaded.keep(&origin, &plan.storage);
                    if pipeline.spec.suspend {
                        note(format_args!("pipeline `{}` is suspended, and does not run", plan.name));
                    } else {
                        loaded.plans.push((plan, origin.folder));
                    }
                }
                Err(faults)
                    if has_other_databases
                        && faults
                            .0
                            .iter()
                            .all(|fault| fault.field.ends_with(".database") || fault.field.ends_with(".labels")) =>
                {
                    loaded.keep(&origin, &pipeline.spec.storage)
                }
                Err(faults) => loaded.faults.extend(origin.describe(faults)),
            }
        }
        loaded.faults.iter().for_each(note);
        Ok(loaded)
    }

    fn keep(&mut self, origin: &Origin, storage: &Option<Storage>) {
        let mut anchored = origin.value.clone();
        anchored["metadata"]["annotations"][FOLDER_ANNOTATION] = origin.folder.to_string_lossy().into();
        if storage.is_some() {
            anchored["spec"]["storage"] = json!(storage);
        }
        self.resources.push(origin.value.clone());
        self.anchored.push(anchored);
    }

    fn read(&mut self, file: &Path) -> anyhow::Result<Vec<(Resource, Origin)>> {
        let reading = || format!("cannot read {}", file.display());
        anyhow::ensure!(
            file.metadata().with_context(reading)?.len() <= MAX_MANIFEST,
            "{} is too large for a manifest",
            file.display()
        );
        let bytes = std::fs::read(file).with_context(reading)?;
        let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
        anyhow::ensure!(!is_malformed, "{} is not UTF-8 text; save it so", file.display());
        // A pipe such as /dev/stdin has no folder of its own.
        let folder = file
            .parent()
            .filter(|folder| file.is_file() && !folder.as_os_str().is_empty() && !folder.starts_with("/dev"));
        let folder = folder.unwrap_or(Path::new(".")).canonicalize().with_context(reading)?;
        let mut resources = Vec::new();
        match documents(&text) {
            Err(error) => self.faults.push(format!("{}:{}: {}", file.display(), error.line, error.message)),
            Ok(documents) => {
                for Document { mut value, lines } in documents {
                    // A file says what is to be, whichever version it was saved from.
                    value
                        .get_mut("metadata")
                        .and_then(Value::as_object_mut)
                        .map(|it| it.shift_remove("resourceVersion"));
                    let origin = Origin { file: file.into(), folder: folder.clone(), lines, value };
                    match Resource::parse(&origin.value) {
                        Ok(resource) => resources.push((resource, origin)),
                        Err(fault) => self.faults.extend(origin.describe(fault)),
                    }
                }
            }
        }
        Ok(resources)
    }
}

/// The files that were named, and the YAML files directly within the folders that were.
fn files(paths: &[PathBuf]) -> anyhow::Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for path in paths {
        for entry in WalkDir::new(path).max_depth(1).sort_by_file_name() {
            let entry = entry.map_err(|error| {
                anyhow::anyhow!("cannot read {}: {}", path.display(), std::io::Error::from(error).kind())
            })?;
            let name = entry.file_name().to_string_lossy().to_lowercase();
            let is_yaml = (name.ends_with(".yaml") || name.ends_with(".yml")) && !name.starts_with('.');
            if !entry.path().is_dir()
                && (entry.depth() == 0 || is_yaml)
                && !files.iter().any(|file| file == entry.path())
            {
                files.push(entry.into_path());
            }
        }
    }
    Ok(files)
}
