//! Plans a unit's decoder, for files or for messages.

use std::sync::Arc;

use weir_crds::{
    Column, ColumnType, Diagnostic, did_you_mean,
    node::{DecodeCsv, DecodeProtobuf, Envelope, Header, NodeKind, Payload, ReadKafka},
};
use weir_formats::{
    Framed, Gzip, Unpacker, Wanted,
    avro::{AvroDecoder, AvroSchema, AvroShape},
    bind,
    columnar::{ArrowFile, ParquetFile},
    csv::CsvFormat,
    json::JsonDecoder,
    message::{MessageDecoder, Shape},
    pcap::{PcapFile, packet_columns},
    protobuf::{Definition, ProtobufDecoder, ProtobufShape, fields_as_columns},
};

use super::{checks::check_columns, unit::Planner};

impl Planner<'_> {
    /// From this node on: the one that gives rows, the decoder that does all up to there, and its columns.
    pub(super) fn file_decoder(&mut self, node: usize) -> Option<(usize, Arc<dyn Unpacker>, Vec<Column>)> {
        let kind = &self.pipeline.spec.nodes[node].kind;
        if kind.gives() == Payload::Bytes {
            let (source, inner, columns) = self.file_decoder(*self.graph.outputs[node].first()?)?;
            return Some((
                source,
                if let NodeKind::DecodeGzip(_) = kind { Arc::new(Gzip(inner)) } else { inner },
                columns,
            ));
        }
        let mut columns = match kind {
            NodeKind::DecodePcap(options) => self.packet_columns(node, &options.columns)?,
            _ => self.decoded_columns(node, Vec::new())?,
        };
        let mut planned = || -> Result<Arc<dyn Unpacker>, Diagnostic> {
            let wanted = Arc::new(Wanted::new(&columns, &[], is_by_order(kind))?);
            Ok(match kind {
                NodeKind::DecodeCsv(options) => {
                    let format = CsvFormat::new(options, &columns)?;
                    columns = format.output().cloned().collect();
                    Arc::new(Framed(format))
                }
                NodeKind::DecodeJson(options) => {
                    Arc::new(Framed(JsonDecoder { wanted, decode_each: options.decode_each }))
                }
                NodeKind::DecodeProtobuf(options) => {
                    let shape = protobuf_shape(options, &wanted)?;
                    Arc::new(Framed(ProtobufDecoder { wanted, shape, is_delimited: options.delimited }))
                }
                NodeKind::DecodeAvro(options) if options.schema.is_some() => {
                    return Err(Diagnostic::new("schema", "is for messages; a file carries its own"));
                }
                NodeKind::DecodeAvro(_) => Arc::new(Framed(AvroDecoder(wanted))),
                NodeKind::DecodeArrow(_) => Arc::new(ArrowFile(wanted)),
                NodeKind::DecodePcap(_) => Arc::new(PcapFile(wanted)),
                _ => Arc::new(ParquetFile(wanted)),
            })
        };
        let decoder = planned().map_err(|fault| self.report(node, fault)).ok()?;
        Some((node, decoder, columns))
    }

    /// The named ones, or all; and of those, only what the next nodes take, in their types.
    fn packet_columns(&mut self, node: usize, names: &[String]) -> Option<Vec<Column>> {
        let (mut given, nodes) = (packet_columns(), &self.pipeline.spec.nodes);
        if let Some(unknown) = names.iter().find(|name| given.iter().all(|column| column.name != **name)) {
            let hint = did_you_mean(unknown, given.iter().map(|column| column.name.as_str()));
            return self.fault(node, "columns", format!("a packet has no `{unknown}`{hint}"));
        }
        given.retain(|column| names.is_empty() || names.contains(&column.name));
        if !self.graph.outputs[node].iter().all(|taker| has_columns(&nodes[*taker].kind)) {
            return Some(given);
        }
        let mut columns = self.decoded_columns(node, Vec::new())?;
        let wanted: Vec<_> = columns.iter().map(|column| (column.source_name(), column.optional)).collect();
        let places = bind(&wanted, &given.iter().map(|column| column.name.as_str()).collect::<Vec<_>>());
        let places =
            places.map_err(|fault| self.report(node, Diagnostic::new("", format!("its output {fault}")))).ok()?;
        for (column, place) in columns.iter_mut().zip(places) {
            column.from = Some(place.map_or(String::new(), |place| given[place].name.clone()));
        }
        Some(columns)
    }

    /// The node is a decoder, or else the reader itself, which has a registry.
    pub(super) fn message_decoder(&mut self, node: usize, reader: &ReadKafka) -> Option<MessageDecoder> {
        let envelope: Vec<_> = reader.metadata.keys().map(String::as_str).collect();
        let natural = reader.metadata.iter().map(|(name, part)| Column::new(name, type_of(part))).collect();
        let kind = &self.pipeline.spec.nodes[node].kind;
        if matches!(
            kind,
            NodeKind::DecodeGzip(_) | NodeKind::DecodeParquet(_) | NodeKind::DecodeArrow(_) | NodeKind::DecodePcap(_)
        ) {
            return self.fault(node, "", "decodes files, and not messages");
        }
        let columns = self.decoded_columns(node, natural)?;
        let planned = || {
            let wanted = Wanted::new(&columns, &envelope, is_by_order(kind))?;
            let shape = match kind {
                NodeKind::DecodeCsv(options) => return csv_messages(options, &columns, &envelope),
                NodeKind::DecodeJson(options) if options.decode_each => Shape::JsonLines,
                NodeKind::DecodeJson(_) => Shape::Json,
                NodeKind::DecodeProtobuf(options) if options.delimited => {
                    return Err(Diagnostic::new(
                        "delimited",
                        "is for files; each Kafka message is one Protobuf message",
                    ));
                }
                NodeKind::DecodeProtobuf(options) => Shape::Protobuf(protobuf_shape(options, &wanted)?),
                NodeKind::DecodeAvro(options) => {
                    let needed =
                        "is needed for messages; if they name a registry's schemas, give the reader `registry`";
                    let schema =
                        options.schema.as_deref().ok_or(needed.into()).and_then(|text| AvroSchema::parse([text]));
                    let shape = schema.and_then(|schema| AvroShape::new(schema, &wanted));
                    Shape::Avro(shape.map_err(|fault| Diagnostic::new("schema", fault))?.into())
                }
                _ => Shape::Registered(Default::default()),
            };
            Ok(MessageDecoder { wanted: wanted.into(), shape })
        };
        planned().map_err(|fault| self.report(node, fault)).ok()
    }

    /// A decoder with no columns of its own parses straight into those of the node that it feeds. If it feeds
    /// several, it decodes what any of them wants, as text where they differ. A definition of its own serves where they do not say.
    fn decoded_columns(&mut self, node: usize, envelope: Vec<Column>) -> Option<Vec<Column>> {
        let (nodes, graph) = (&self.pipeline.spec.nodes, self.graph);
        let (kind, takers) = (&nodes[node].kind, &graph.outputs[node]);
        let own = match kind {
            NodeKind::DecodeCsv(options) => &options.columns[..],
            NodeKind::DecodeJson(options) => &options.columns,
            NodeKind::DecodeProtobuf(options) => &options.columns,
            NodeKind::DecodeAvro(options) => &options.columns,
            NodeKind::DecodeParquet(options) | NodeKind::DecodeArrow(options) => &options.columns,
            NodeKind::ReadParquet(options) => &options.columns,
            _ => &[],
        };
        if !own.is_empty() {
            return check_columns(own, &self.options_of(node), self.faults).then(|| own.into());
        }
        if let NodeKind::DecodeProtobuf(DecodeProtobuf { definition, message, .. }) = kind
            && !takers.iter().all(|taker| has_columns(&nodes[*taker].kind))
        {
            let (_, message) =
                Definition::message(definition, message).map_err(|fault| self.report(node, fault)).ok()?;
            let columns = [fields_as_columns(&message), envelope].concat();
            return check_columns(&columns, &self.options_of(node), self.faults).then_some(columns);
        }
        let wanted: Vec<_> = takers.iter().map(|taker| self.columns_of(*taker)).collect();
        match &wanted.into_iter().collect::<Option<Vec<_>>>()?[..] {
            [first, rest @ ..] if rest.iter().all(|columns| columns == first) => Some(first.to_vec()),
            _ if is_by_order(kind) => {
                self.fault(node, "", "has no header and feeds several schemas, so it needs `columns`")
            }
            several if let NodeKind::DecodeCsv(_) = kind => Some(as_text(several.iter().copied().flatten())),
            several => {
                let all = several.concat();
                let (agreed, disputed): (Vec<_>, Vec<_>) = all.iter().partition(|column| !is_disputed(column, &all));
                if let Some(column) = disputed.iter().find(|column| !is_same_from_text(&column.kind)) {
                    let fault = format!("feeds schemas that differ on `{}`, so it needs `columns`", column.name);
                    return self.fault(node, "", fault);
                }
                let mut columns = as_text(disputed.into_iter());
                agreed.into_iter().for_each(|column| add_once(&mut columns, column.clone()));
                Some(columns)
            }
        }
    }
}

fn has_columns(kind: &NodeKind) -> bool {
    matches!(kind, NodeKind::ApplySchema(_) | NodeKind::WriteDatabase(_))
}

fn is_disputed(column: &Column, all: &[Column]) -> bool {
    let names = [&column.name, column.source_name()];
    let differs = |other: &Column| Column { optional: column.optional, ..other.clone() } != *column;
    all.iter().any(|other| differs(other) && (names.contains(&&*other.name) || names.contains(&other.source_name())))
}

/// Whether a typed value means to such a column just what its text does.
fn is_same_from_text(kind: &ColumnType) -> bool {
    !matches!(kind, ColumnType::Byte | ColumnType::Binary | ColumnType::List(_))
}

fn is_by_order(kind: &NodeKind) -> bool {
    match kind {
        NodeKind::DecodeCsv(options) => options.header == Header::Never,
        NodeKind::DecodeProtobuf(options) => options.as_list,
        NodeKind::DecodeAvro(options) => options.as_list,
        NodeKind::ReadKafka(options) => options.as_list,
        NodeKind::ReadParquet(options) => options.as_list,
        NodeKind::DecodeParquet(options) | NodeKind::DecodeArrow(options) => options.as_list,
        _ => false,
    }
}

fn type_of(part: &Envelope) -> ColumnType {
    match part {
        Envelope::Topic => ColumnType::Symbol,
        Envelope::Partition => ColumnType::Int,
        Envelope::Offset => ColumnType::Long,
        Envelope::Timestamp => ColumnType::Timestamp,
        Envelope::Key | Envelope::Header(_) => ColumnType::String,
    }
}

fn protobuf_shape(options: &DecodeProtobuf, wanted: &Wanted) -> Result<Arc<ProtobufShape>, Diagnostic> {
    let (_, message) = Definition::message(&options.definition, &options.message)?;
    let unfit = |fault| Diagnostic::new("message", format!("`{}` {fault}", options.message));
    ProtobufShape::new(&message, wanted).map(Arc::new).map_err(unfit)
}

fn csv_messages(options: &DecodeCsv, columns: &[Column], envelope: &[&str]) -> Result<MessageDecoder, Diagnostic> {
    if options.header == Header::First {
        return Err(Diagnostic::new(
            "header",
            "must be `always` or `never` for messages, since a topic has no one first",
        ));
    }
    let (stamped, fields): (Vec<_>, Vec<_>) =
        columns.iter().cloned().partition(|it| envelope.contains(&it.source_name()));
    let format = CsvFormat::new(options, &fields)?;
    let wanted = Wanted::new(&format.output().chain(&stamped).cloned().collect::<Vec<_>>(), envelope, false)?;
    Ok(MessageDecoder { wanted: wanted.into(), shape: Shape::Csv(format.into()) })
}

/// A text column for each source column that is wanted.
fn as_text<'c>(wanted: impl Iterator<Item = &'c Column>) -> Vec<Column> {
    let mut columns = Vec::new();
    for column in wanted {
        add_once(
            &mut columns,
            Column { optional: column.optional, ..Column::new(column.source_name(), ColumnType::String) },
        );
    }
    columns
}

/// A column is optional if it is to all who want it.
fn add_once(columns: &mut Vec<Column>, column: Column) {
    match columns.iter_mut().find(|known| known.name == column.name) {
        Some(known) => known.optional &= column.optional,
        None => columns.push(column),
    }
}
