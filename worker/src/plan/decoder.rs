//! Plans a unit's decoder, for files or for messages.

use std::sync::Arc;

use weir_crds::{
    Column, ColumnType, Diagnostic,
    node::{DecodeCsv, DecodeProtobuf, Envelope, Header, NodeKind, ReadKafka},
};
use weir_formats::{
    Decoder, Wanted,
    avro::{AvroDecoder, AvroSchema, AvroShape},
    csv::CsvFormat,
    json::JsonDecoder,
    message::{MessageDecoder, Shape},
    protobuf::{Definition, ProtobufDecoder, ProtobufShape, fields_as_columns},
};

use super::{checks::check_columns, unit::Planner};

impl Planner<'_> {
    /// The decoder at this node, and the columns that it gives.
    pub(super) fn file_decoder(&mut self, node: usize) -> Option<(Arc<dyn Decoder>, Vec<Column>)> {
        let (kind, columns) = (&self.pipeline.spec.nodes[node].kind, self.decoded_columns(node, Vec::new())?);
        let planned = || -> Result<(Arc<dyn Decoder>, _), Diagnostic> {
            let wanted = Arc::new(Wanted::new(&columns, &[], is_by_order(kind))?);
            let decoder: Arc<dyn Decoder> = match kind {
                NodeKind::DecodeCsv(options) => {
                    let format = CsvFormat::new(options, &columns)?;
                    return Ok((Arc::new(format.clone()), format.output().cloned().collect()));
                }
                NodeKind::DecodeProtobuf(options) => {
                    let shape = protobuf_shape(options, &wanted)?;
                    Arc::new(ProtobufDecoder { wanted, shape, is_delimited: options.delimited })
                }
                NodeKind::DecodeAvro(options) if options.schema.is_some() => {
                    return Err(Diagnostic::new("schema", "is for messages; a file carries its own"));
                }
                NodeKind::DecodeAvro(_) => Arc::new(AvroDecoder(wanted)),
                _ => Arc::new(JsonDecoder {
                    wanted,
                    decode_each: matches!(kind, NodeKind::DecodeJson(it) if it.decode_each),
                }),
            };
            Ok((decoder, columns.clone()))
        };
        planned().map_err(|fault| self.report(node, fault)).ok()
    }

    /// The node is a decoder, or else the reader itself, which has a registry.
    pub(super) fn message_decoder(&mut self, node: usize, reader: &ReadKafka) -> Option<MessageDecoder> {
        let envelope: Vec<_> = reader.metadata.keys().map(String::as_str).collect();
        let natural = reader.metadata.iter().map(|(name, part)| Column::new(name, type_of(part))).collect();
        let (kind, columns) = (&self.pipeline.spec.nodes[node].kind, self.decoded_columns(node, natural)?);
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
            _ => &[],
        };
        if !own.is_empty() {
            return check_columns(own, &self.options_of(node), self.faults).then(|| own.into());
        }
        let has_columns =
            |taker: &usize| matches!(nodes[*taker].kind, NodeKind::ApplySchema(_) | NodeKind::WriteDatabase(_));
        if let NodeKind::DecodeProtobuf(DecodeProtobuf { definition, message, .. }) = kind
            && !takers.iter().all(has_columns)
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
