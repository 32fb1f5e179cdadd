//! Plans a unit's encoders, and its writers other than those of tables: an arm for each kind.

use std::sync::Arc;

use serde_json::json;
use weir_connectors::{
    files::Folder,
    http::{self, Endpoint, HttpWriter},
    kdb::{self, KdbWriter},
    live::Console,
    postgres::PostgresTable,
    stream::Stream,
};
use weir_crds::{
    Column, Diagnostic, Failure, Storage, TableName, did_you_mean,
    node::{self, NodeKind},
};
use weir_engine::{Branch, Output, node::Writer};
use weir_formats::{
    ArrowEncoder, CsvEncoder, Encoder, Joint, JsonEncoder, Wrapping, arrow_schema,
    message::header_of,
    protobuf::{Definition, ProtobufEncoder},
};
use weir_kafka::{Schema, TopicDestination};
use weir_ledger::Destination;
use weir_operators::Encode;
use weir_storage::{Bucket, Place};

use super::{
    Open, Plan,
    checks::{check_kafka, check_name, check_sql, check_topic},
    opener,
    table::TablePlan,
    unit::{Found, Planner},
};
use crate::wiring::Site;

type Opened = (Box<dyn Writer>, Option<Arc<dyn Destination>>);

#[derive(Clone)]
pub struct OutputPlan {
    pub name: TableName,
    pub(super) direct: bool,
    /// A later row replaces an earlier one with its key.
    pub(super) upserts: bool,
    /// It must see all of a unit's rows.
    pub(super) is_single: bool,
    pub(super) table: Option<TablePlan>,
    open: Open<Opened>,
}

/// What an encoder gives.
#[derive(Clone)]
pub(super) struct Encoded {
    wrapping: Wrapping,
    /// For a registry: the messages' schema, and for Protobuf the way to their type within it.
    schema: Option<(Schema, Vec<i64>)>,
}

impl OutputPlan {
    /// One whose writer stages files for a destination.
    pub(super) fn staged<W, D, F>(
        name: TableName,
        direct: bool,
        open: impl FnOnce(Site) -> F + Clone + Send + Sync + 'static,
    ) -> Self
    where
        W: Writer + 'static,
        D: Destination + 'static,
        F: Future<Output = Result<(W, D), Failure>> + Send + 'static,
    {
        let open = opener(move |site| async move {
            open(site).await.map(|(writer, destination)| -> Opened { (Box::new(writer), Some(Arc::new(destination))) })
        });
        Self { name, direct, upserts: false, is_single: false, table: None, open }
    }

    /// One whose writer sends rows at once.
    fn sending<W, F>(node: &str, open: impl FnOnce(Site) -> F + Clone + Send + Sync + 'static) -> Self
    where
        W: Writer + 'static,
        F: Future<Output = Result<W, Failure>> + Send + 'static,
    {
        let open =
            opener(move |site| async move { open(site).await.map(|writer| -> Opened { (Box::new(writer), None) }) });
        Self {
            name: TableName::outside("node", node),
            direct: false,
            upserts: false,
            is_single: false,
            table: None,
            open,
        }
    }

    pub(crate) async fn open(&self, site: Site) -> Result<Output, Failure> {
        let (writer, destination) = (self.open)(site).await?;
        Ok(Output { table: self.name.clone(), direct: self.direct, writer, destination })
    }
}

pub(super) fn place_of(field: &str, name: &str, columns: &[Column]) -> Result<usize, Diagnostic> {
    let names = || columns.iter().map(|column| column.name.as_str());
    let fault = || Diagnostic::new(field, format!("its rows have no column `{name}`{}", did_you_mean(name, names())));
    names().position(|known| known == name).ok_or_else(fault)
}

impl Planner<'_> {
    /// An encoder, and the writers that it feeds.
    pub(super) fn encoder(
        &mut self,
        node: usize,
        input: &[Column],
        untaken: &mut Vec<String>,
        found: &mut Found,
    ) -> Option<Branch> {
        let (nodes, mut ignored) = (&self.pipeline.spec.nodes, Vec::new());
        let mut planned = || -> Result<(Box<dyn Encoder>, _), Diagnostic> {
            Ok(match &nodes[node].kind {
                NodeKind::EncodeProtobuf(node::EncodeProtobuf { message, definition }) => {
                    let (path, descriptor) = Definition::message(definition, message)?;
                    let encoder = ProtobufEncoder::new(&descriptor, input);
                    let encoder =
                        encoder.map_err(|fault| Diagnostic::new("message", format!("`{message}` {fault}")))?;
                    ignored = encoder.ignored.clone();
                    (Box::new(encoder), Some((Schema::new("PROTOBUF", Definition::with_syntax(definition)), path)))
                }
                NodeKind::EncodeCsv(options) => (Box::new(CsvEncoder::new(options, input)?), None),
                NodeKind::EncodeArrow(_) => (
                    Box::new(ArrowEncoder::new(arrow_schema(input)).map_err(|error| Diagnostic::new("", error))?),
                    None,
                ),
                NodeKind::EncodeJson(_) => {
                    (Box::new(JsonEncoder), Some((Schema::new("JSON", json_schema(input)), Vec::new())))
                }
                _ => return Err(Diagnostic::new("", "encodes no rows")),
            })
        };
        let (encoder, schema) = self.check(node, planned())?;
        let encoded = Encoded { wrapping: encoder.wrapping(), schema };
        let mut next = Vec::from_iter(self.tap(node, None, found));
        for &writer in &self.graph.outputs[node] {
            next.push(self.writer(writer, input, Some(encoded.clone()), found)?);
            ignored.retain(|name| nodes[writer].kind.option::<String>("key").as_ref() != Some(name));
        }
        untaken.retain(|name| ignored.contains(name));
        Some(Branch::Transform {
            node: nodes[node].name.as_str().into(),
            number: found.transform(Arc::new(Encode(encoder))),
            next: next.into(),
        })
    }

    pub(super) fn writer(
        &mut self,
        node: usize,
        input: &[Column],
        encoded: Option<Encoded>,
        found: &mut Found,
    ) -> Option<Branch> {
        let tap = self.tap(node, encoded.is_none().then_some(input), found);
        let output = self.output(node, input.into(), encoded, &found.unit)?;
        if found.outputs.iter().any(|other| other.name == output.name) {
            return self.fault(
                node,
                "",
                format!("writes {}, as another of the unit's nodes does", output.name.described()),
            );
        }
        found.outputs.push(output);
        tap.or(Some(Branch::Write(found.outputs.len() - 1)))
    }

    fn output(&mut self, node: usize, input: Vec<Column>, encoded: Option<Encoded>, unit: &str) -> Option<OutputPlan> {
        let node::Node { name, kind, .. } = self.pipeline.spec.nodes[node].clone();
        Some(match kind {
            NodeKind::WriteKafka(options) => {
                let (access, Encoded { wrapping, schema }) = (self.shared(node, check_kafka)?, encoded?);
                let pipeline = self.pipeline.metadata.name.as_deref().unwrap_or_default();
                let marker_topic = options
                    .marker_topic
                    .unwrap_or(format!("weir.{}.{pipeline}.{unit}.{}", self.namespace, access.topic));
                self.check(node, check_topic(&marker_topic).map_err(|fault| Diagnostic::new("markerTopic", fault)))?;
                let key = self.check(node, options.key.map(|key| place_of("key", &key, &input)).transpose())?;
                if marker_topic == access.topic || !self.marker_topics.insert(marker_topic.clone()) {
                    return self.fault(
                        node,
                        "topic",
                        "must differ from the unit's other topics, and so must its marker topic",
                    );
                } else if access.registry.is_some() && schema.is_none() {
                    return self.fault(
                        node,
                        "registry",
                        "takes the schemas of `encodeJson` and `encodeProtobuf` alone",
                    );
                } else if key.is_some() && wrapping.joint == Joint::None {
                    return self.fault(node, "key", "cannot go with `encodeArrow`, whose messages have many rows");
                }
                let name = TableName::outside("topic", &access.topic);
                OutputPlan::staged(name.clone(), false, move |site| async move {
                    let ((to, registry), place) = (site.kafka(&access)?, site.outbox(&name).await?);
                    let destination = TopicDestination::open(to, marker_topic, place.clone()).await?;
                    let header = match registry.zip(schema) {
                        Some((registry, (schema, path))) => {
                            header_of(registry.register(&access.topic, &schema).await?, &path)
                        }
                        None => Vec::new(),
                    };
                    Ok((weir_kafka::outbox(place, key, header, wrapping), destination))
                })
            }
            NodeKind::WriteFiles(options) => {
                let (access, storage) = (self.bucket_access(node)?, Storage::at(&options.path));
                if storage.folder().map_or(Bucket::of(&storage.url).is_err(), |folder| folder.trim().is_empty()) {
                    return self.fault(
                        node,
                        "path",
                        "must be a folder, or start with s3://, gs:// or az:// and a bucket's name",
                    );
                }
                let parts = storage.folder().unwrap_or(&storage.url).split('/').enumerate();
                let tidy: Vec<_> = parts
                    .filter(|(place, part)| *part != "." && (*place < 2 || !part.is_empty()))
                    .map(|(_, part)| part)
                    .collect();
                OutputPlan::staged(
                    TableName::outside("folder", tidy.join("/").trim_end_matches('/')),
                    options.direct_write,
                    move |site| async move {
                        let storage = storage.folder().map_or(storage.clone(), |folder| Storage::at(site.path(folder)));
                        let folder = Folder(Place::open_with(&storage, &site.bucket(access), site.secrets())?);
                        Ok((folder.writer(encoded.map(|encoded| encoded.wrapping)), folder))
                    },
                )
            }
            NodeKind::WriteStream(node::WriteStream { stream, table, direct_write }) => {
                self.check(
                    node,
                    check_name("stream", &stream).and(table.as_ref().map_or(Ok(()), |it| check_name("table", it))),
                )?;
                let name = TableName::outside(
                    "stream",
                    &table.iter().fold(stream.clone(), |name, table| format!("{name}/{table}")),
                );
                OutputPlan::staged(name, direct_write, move |site| async move {
                    Ok(Stream::open(site.stored(&Plan::stream(&stream)).await?).await?.writer(table))
                })
            }
            NodeKind::WritePostgres(options) => {
                self.check(
                    node,
                    options.upsert_key.iter().try_for_each(|key| place_of("upsertKey", key, &input).map(drop)),
                )?;
                let (access, upserts) = (self.shared(node, check_sql)?, !options.upsert_key.is_empty());
                let name = TableName::outside("PostgreSQL table", &format!("{}/{}", options.database, options.table));
                let plan = OutputPlan::staged(name.clone(), options.direct_write, move |site| async move {
                    PostgresTable::open(
                        (&access, &options),
                        &input,
                        site.name(),
                        site.outbox(&name).await?,
                        site.secrets(),
                    )
                    .await
                });
                OutputPlan { upserts, ..plan }
            }
            NodeKind::WriteKdb(options) => {
                let access = self.shared(node, |it| kdb::check(it).map(drop))?;
                if options.function.is_none() && options.table.is_none() {
                    return self.fault(node, "", "needs `function`, `table` or both");
                }
                OutputPlan::sending(&name, move |site| async move {
                    KdbWriter::open(&access, &options, &input, site.secrets()).await
                })
            }
            NodeKind::WriteHttp(options) => {
                let (access, wrapping) = (self.shared(node, |it| http::check(it).map(drop))?, encoded?.wrapping);
                if options.batch_size == Some(0) {
                    return self.fault(node, "batchSize", "must be at least 1");
                }
                OutputPlan::sending(&name, move |site| async move {
                    Ok(HttpWriter::new(Endpoint::open(&access, site.secrets())?, &options, wrapping))
                })
            }
            NodeKind::WriteSubscriber(options) => {
                let open = move |site: Site| async move {
                    Ok(site.doors.subscribers.get(&options.endpoint).cloned().unwrap_or_default())
                };
                OutputPlan { is_single: true, ..OutputPlan::sending(&name, open) }
            }
            NodeKind::WriteConsole(options) => OutputPlan::sending(&name, move |_| async move { Ok(Console(options)) }),
            _ => return self.fault(node, "", "takes rows, and not an encoder's messages"),
        })
    }
}

/// The JSON Schema of what `encodeJson` writes.
fn json_schema(columns: &[Column]) -> String {
    let property = |column: &Column| {
        let kind = match weir_formats::arrow_type(&column.kind) {
            kind if kind.is_integer() => "integer",
            kind if kind.is_numeric() => "number",
            kind if kind.is_nested() => "array",
            _ if column.kind == weir_crds::ColumnType::Boolean => "boolean",
            _ => "string",
        };
        (column.name.clone(), json!({"type": [kind, "null"]}))
    };
    let properties: serde_json::Map<_, _> = columns.iter().map(property).collect();
    // Closed, so that a registry takes a new column for a compatible change.
    json!({"type": "object", "properties": properties, "additionalProperties": false}).to_string()
}
