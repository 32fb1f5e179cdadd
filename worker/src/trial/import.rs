//! From a source to manifests. It is sampled by the reader that will read it.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, PoisonError},
};

use arrow::{
    array::{AsArray, RecordBatch},
    compute::concat_batches,
};
use bytes::Bytes;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use weir_connectors::{SqlServerFetch, postgres};
use weir_crds::{
    Column, Failure, Pipeline,
    manifest::{documents, typed},
    node::{NodeKind, Payload, Role},
};
use weir_formats::{
    NoPieces, Pieces, Sort, Start, Unpacker, Wanted, arrow_schema,
    infer::{self, Guess, Hints, Inferred, Stated},
};

use super::{File, Probes, Table, Test, manifest::Draft, probes::Seen, stage::Stage};
use crate::Surroundings;

/// How many messages or rows are looked at. Of a file it is the first MiB.
const RECORDS: usize = 10_000;

type Options = Map<String, Value>;

#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Import {
    /// A reader's kind and options, such as `{"readS3": {"paths": [...]}}`. Give this or `file`.
    pub reader: Option<Options>,
    /// A file that will be uploaded.
    pub file: Option<File>,
    /// A decoder's kind, and options that are not to be guessed.
    pub decoder: Option<Options>,
    /// Such options for whichever decoder is found.
    #[serde(default)]
    pub options: Options,
    /// The default comes from the source's name.
    pub table: Option<String>,
    /// `dayFirst` or `monthFirst`, for dates that do not show which.
    pub dates: Option<String>,
    /// Set bad records aside, instead of stopping at them.
    #[serde(default)]
    pub reject: bool,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Imported {
    /// Both resources as YAML, with comments.
    pub manifest: String,
    pub database: Value,
    pub pipeline: Value,
    /// The first rows that the table would have.
    pub preview: Table,
}

/// A kind's key and options.
fn only_entry(what: &str, node: &Options) -> Result<(String, Options), String> {
    match Vec::from_iter(node.clone()).as_slice() {
        [(key, Value::Object(options))] => Ok((key.clone(), options.clone())),
        _ => Err(format!("`{what}` must have one key, which is its kind, with a map of options")),
    }
}

impl Import {
    /// The reader's key and options, and the same as a kind.
    pub fn reader(&self) -> Result<((String, Options), NodeKind), String> {
        let (key, mut options) = match (&self.reader, &self.file) {
            (Some(reader), None) => only_entry("reader", reader)?,
            (None, Some(file)) => {
                let endpoint = Draft::name_for(self.table.as_deref().unwrap_or(&Draft::table_for(&file.name)));
                ("readUpload".into(), Map::from_iter([("endpoint".into(), endpoint.into())]))
            }
            _ => return Err("an import needs either `reader` or `file`".into()),
        };
        if key == "readKafka" {
            options.entry("offset").or_insert("start".into());
        }
        let kind: NodeKind = typed(&json!({&key: options})).map_err(|fault| fault.to_string())?;
        let is_reader = kind.role() == Role::Reader;
        is_reader.then(|| ((key.clone(), options), kind)).ok_or(format!("`{key}` is not a reader"))
    }

    pub async fn manifest(&self, surroundings: &Surroundings) -> Result<String, String> {
        let ((reader, kind), given) = (self.reader()?, self.decoder.as_ref().map(|it| only_entry("decoder", it)));
        let (decoder, options) = given.transpose()?.unzip();
        let options = options.into_iter().flatten().chain(self.options.clone()).collect();
        if self.dates.as_deref().is_some_and(|order| !["dayFirst", "monthFirst"].contains(&order)) {
            return Err("`dates` must be dayFirst or monthFirst".into());
        }
        let hints = Hints { decoder, options, dates: self.dates.clone(), rejects: self.reject };
        let inputs = self.inputs();
        let sampler = Sampler { reader: json!({&reader.0: reader.1}), inputs: &inputs, hints, surroundings };
        let Inferred { decoders, mut columns } = sampler.infer(&kind).await?;
        let is_by_order =
            |options: &Options| options.contains_key("asList") || options.get("header").is_some_and(|it| it == "never");
        infer::name_columns(&mut columns, !decoders.iter().any(|(_, options)| is_by_order(options)));
        let source = self.file.as_ref().map_or_else(|| name_of(&kind), |file| file.name.clone());
        let table = self.table.clone().unwrap_or_else(|| Draft::table_for(&source));
        let manifest = Draft { table, reader, decoders, columns, rejects: self.reject }.to_string();
        let (pipeline, databases) = Test::of(resources_in(&manifest)?).parse()?;
        crate::plan(&pipeline, &databases).map_err(|faults| faults.to_string())?;
        Ok(manifest)
    }

    pub async fn with_preview(self, surroundings: &Surroundings) -> Result<Imported, String> {
        let manifest = self.manifest(surroundings).await?;
        let resources = resources_in(&manifest)?;
        let (database, pipeline) = (resources[0].clone(), resources[1].clone());
        let mut report = Test { inputs: self.inputs(), ..Test::of(resources) }.run(surroundings).await?;
        Ok(Imported {
            manifest,
            database,
            pipeline,
            preview: report.nodes.pop().map(|it| it.table).unwrap_or_default(),
        })
    }

    fn inputs(&self) -> BTreeMap<String, File> {
        self.file.iter().map(|file| ("read".into(), file.clone())).collect()
    }
}

fn resources_in(manifest: &str) -> Result<Vec<Value>, String> {
    Ok(documents(manifest).map_err(|error| error.message)?.into_iter().map(|document| document.value).collect())
}

fn named_once<'a>(mut names: impl Iterator<Item = &'a String>) -> Result<(), String> {
    let mut seen = std::collections::HashSet::new();
    let twice = names.find(|name| !seen.insert(*name));
    twice.map_or(Ok(()), |name| Err(format!("the query gives two columns named `{name}`; name one otherwise, with AS")))
}

/// What to name a table after.
fn name_of(reader: &NodeKind) -> String {
    let after_from = |query: String| {
        let mut words = query.split_whitespace().skip_while(|word| !word.eq_ignore_ascii_case("from")).skip(1);
        Some(words.next()?.rsplit('.').next()?.to_owned())
    };
    let path = || Some(reader.option::<Vec<String>>("paths")?.first()?.clone());
    let url = || Some(reader.option::<String>("url")?.split(['?', '#']).next()?.to_owned());
    let topic = || Some(reader.option::<String>("topic")?.replace('.', "_"));
    path().or_else(url).or_else(topic).or_else(|| after_from(reader.option("query")?)).unwrap_or_default()
}

struct Sampler<'a> {
    reader: Value,
    inputs: &'a BTreeMap<String, File>,
    hints: Hints,
    surroundings: &'a Surroundings,
}

/// Stands in for a decoder, to be shown the first file that has values.
/// Files are opened several at once, so it keeps what each showed by name; `None` if it could not be read.
struct Glance(Hints, Mutex<BTreeMap<Arc<str>, Option<Inferred>>>);

impl Unpacker for Glance {
    fn unpack(&self, start: Start) -> Result<Box<dyn Pieces>, String> {
        let name = start.name.clone();
        let Some(shown) = infer::of_file(start, false, &self.0).transpose() else { return Ok(Box::new(NoPieces)) };
        let outcome = match &shown {
            Ok(inferred) if inferred.is_blank() => Ok(Box::new(NoPieces) as _),
            Ok(_) => Err("the rest is not needed".into()),
            Err(fault) => Err(fault.clone()),
        };
        self.1.lock().unwrap_or_else(PoisonError::into_inner).insert(name, shown.ok());
        outcome
    }
}

impl Glance {
    /// If all the files are blank, it is the last.
    fn first_with_values(&self) -> Option<Inferred> {
        let shown = std::mem::take(&mut *self.1.lock().unwrap_or_else(PoisonError::into_inner));
        shown
            .into_values()
            .reduce(|first, next| if first.as_ref().is_some_and(Inferred::is_blank) { next } else { first })?
    }
}

impl Sampler<'_> {
    async fn infer(&self, kind: &NodeKind) -> Result<Inferred, String> {
        let (secrets, failed) = (&self.surroundings.secrets, |failure: Failure| failure.to_string());
        let access = || kind.shared().ok_or("it lacks some options");
        let mut inferred = match kind {
            NodeKind::ReadPostgres(options) => {
                let columns = postgres::columns_of(&access()?, &options.query, secrets).await.map_err(failed)?;
                named_once(columns.iter().map(|column| &column.name))?;
                Inferred { decoders: Vec::new(), columns: columns.into_iter().map(Guess::from).collect() }
            }
            NodeKind::ReadSqlServer(options) => {
                let (query, wanted) =
                    (options.query.clone(), Wanted::new(&[], &[], false).map_err(|it| it.message)?.into());
                let fetch = SqlServerFetch { access: access()?, query, wanted, secrets: secrets.clone() };
                let columns = fetch.columns().await.map_err(failed)?;
                named_once(columns.iter().map(|(name, _)| name))?;
                let stated = |name: &str| columns.iter().find(|it| it.0 == name).map_or(Stated::Nothing, |it| it.1);
                let names = columns.iter().map(|(name, _)| name.clone()).collect();
                Inferred { decoders: Vec::new(), columns: self.of_named(&[], names, stated).await? }
            }
            NodeKind::ReadParquet(_) => Inferred { decoders: Vec::new(), ..self.of_files(kind, &[]).await? },
            _ if kind.gives() == Payload::Rows => Inferred::default(),
            NodeKind::ReadKafka(_) | NodeKind::ReadMqtt(_) => self.of_messages().await?,
            _ => self.of_files(kind, &[("decodeJson".into(), Map::new())]).await?,
        };
        if inferred.columns.is_empty() {
            inferred.columns = self.of_typed(&inferred.decoders).await?;
        }
        Ok(inferred)
    }

    /// What the reader and the last node saw. With no `columns`, the source must state its own.
    async fn sample(
        &self,
        decoders: &[(String, Options)],
        columns: &[Column],
        glance: Option<Arc<Glance>>,
    ) -> Result<(Seen, Seen), String> {
        let schema = (!columns.is_empty()).then(|| json!({"applySchema": {"columns": columns}}));
        let kinds = decoders.iter().map(|(key, options)| json!({key: options})).chain(schema);
        let mut nodes: Vec<_> =
            [self.reader.clone()].into_iter().chain(kinds).chain([json!({"writeConsole": {}})]).collect();
        for (place, node) in nodes.iter_mut().enumerate() {
            node["name"] = if place == 0 { "read".into() } else { place.to_string().into() };
        }
        let pipeline = Pipeline::new("import", typed(&json!({"nodes": nodes})).map_err(|fault| fault.to_string())?);
        let mut probes = Probes::new(&pipeline, RECORDS);
        probes.decoder = glance.map(|glance| glance as _);
        let stage = Stage { pipeline: &pipeline, databases: &[], inputs: self.inputs, records: RECORDS, probes };
        let mut seen = stage.run(self.surroundings).await?;
        let last = seen.pop().unwrap_or_default();
        Ok((seen.swap_remove(0), last))
    }

    async fn of_files(&self, kind: &NodeKind, any_decoder: &[(String, Options)]) -> Result<Inferred, String> {
        let empty =
            |name: &str| format!("{name} is empty, so it shows no columns; import a file that has a header or a row");
        if let Some(File { name, content, is_cut }) = self.inputs.values().next().cloned() {
            let (start, hints) = (Start::of(content, &name), self.hints.clone());
            let inferred = tokio::task::spawn_blocking(move || infer::of_file(start, is_cut, &hints)).await;
            return inferred.map_err(|error| error.to_string())??.ok_or_else(|| empty(&name));
        }
        let glance = Arc::new(Glance(self.hints.clone(), Mutex::default()));
        let (mut reader, _) = self.sample(any_decoder, &[infer::whole_record()][..], Some(glance.clone())).await?;
        glance.first_with_values().ok_or_else(|| reader.errors.pop().unwrap_or_else(|| empty(&name_of(kind))))
    }

    /// They are taken for JSON, and those that are not show what they are.
    async fn of_messages(&self) -> Result<Inferred, String> {
        let (given, options) = (self.hints.decoder.as_deref(), self.hints.options.clone());
        if let Some(key) = given.filter(|key| !["decodeJson", "decodeCsv", "decodeGzip"].contains(key)) {
            return Ok(Inferred { decoders: vec![(key.into(), options)], columns: Vec::new() });
        }
        let mut decoders =
            vec![("decodeJson".to_owned(), if given == Some("decodeJson") { options } else { Map::new() })];
        loop {
            let (rows, reader) = self.rows(&decoders, &[infer::whole_record()]).await?;
            let is_json = given != Some("decodeCsv") && rows.num_rows() > reader.undecoded.len();
            let Some(first) = reader.undecoded.first().filter(|_| !(is_json && self.hints.rejects)) else {
                let records = rows.column(0).as_string::<i32>().iter().flatten().map(str::as_bytes).collect();
                let columns = infer::of_records(records, &self.hints).map_err(|fault| format!("the topic {fault}"))?;
                return Ok(Inferred { decoders, columns });
            };
            match Sort::of(&first.raw) {
                Sort::Gzip if decoders.len() == 1 => decoders.insert(0, ("decodeGzip".into(), Map::new())),
                Sort::Text if !is_json && !first.raw.starts_with(b"{") => {
                    let lines: Vec<_> = reader.undecoded.iter().map(|record| &record.raw[..]).collect();
                    let mut hints = Hints { decoder: Some("decodeCsv".into()), ..self.hints.clone() };
                    hints.options.insert("header".into(), "never".into());
                    let found = infer::of_file(Start::of(Bytes::from(lines.join(&b'\n')), "the topic"), false, &hints)?;
                    let Inferred { decoders: own, columns } = found.ok_or("the topic's messages are empty")?;
                    decoders.splice(decoders.len() - 1.., own);
                    return Ok(Inferred { decoders, columns });
                }
                _ => {
                    return Err(format!(
                        "{first}. Give a schema registry with `--set registry=URL`, or have such messages set aside with `--reject`"
                    ));
                }
            }
        }
    }

    /// For a source that has typed its values. If the plan cannot tell its columns, it is asked for one that it lacks,
    /// and so names those that it has.
    async fn of_typed(&self, decoders: &[(String, Options)]) -> Result<Vec<Guess>, String> {
        if let Ok((_, last)) = self.sample(decoders, &[], None).await {
            return Ok(last.columns.into_iter().map(Guess::from).collect());
        }
        let (_, reader) = self.rows(decoders, &[infer::no_column()]).await?;
        match reader
            .undecoded
            .first()
            .map_or("the source has no rows, so it shows no columns".into(), ToString::to_string)
        {
            fault if reader.ignored.is_empty() => Err(fault),
            _ => match self.rows(decoders, &[infer::whole_record()]).await {
                Ok((records, _)) => self.of_named(decoders, reader.ignored, infer::stated_by(&records)).await,
                Err(_) => self.of_named(decoders, reader.ignored, |_| Stated::Nothing).await,
            },
        }
    }

    async fn of_named(
        &self,
        decoders: &[(String, Options)],
        names: Vec<String>,
        stated: impl Fn(&str) -> Stated,
    ) -> Result<Vec<Guess>, String> {
        let (rows, _) = self.rows(decoders, &infer::as_written(names)).await?;
        infer::of_texts(&rows, &stated, &self.hints).map_err(|fault| format!("the source {fault}"))
    }

    async fn rows(&self, decoders: &[(String, Options)], columns: &[Column]) -> Result<(RecordBatch, Seen), String> {
        let (mut reader, last) = self.sample(decoders, columns, None).await?;
        reader.errors.drain(..).next().filter(|_| reader.undecoded.is_empty()).map_or(Ok(()), Err)?;
        Ok((concat_batches(&arrow_schema(columns), &last.batches).map_err(|error| error.to_string())?, reader))
    }
}
