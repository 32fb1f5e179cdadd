//! Plans a unit's decoder, for files or for messages.

use std::{collections::BTreeMap, sync::Arc};

use weir_crds::{
    Column, ColumnType, Diagnostic, did_you_mean,
    node::{DecodeCsv, DecodeProtobuf, Envelope, Header, NodeKind, Payload},
};
use weir_formats::{
    Charset, Framed, Gzip, Lines, Transcoded, Unpacker, Wanted,
    avro::{AvroDecoder, AvroSchema, AvroShape},
    bind,
    columnar::{ArrowFile, ParquetFile},
    csv::CsvFormat,
    json::JsonDecoder,
    message::{FileShape, MessageDecoder, Shape, Unwrap},
    pcap::{PcapFile, packet_columns},
    protobuf::{Definition, ProtobufDecoder, ProtobufShape, fields_as_columns},
};

use super::{checks::check_columns, unit::Planner};

impl Planner<'_> {
    /// From this node on: the one that gives rows, the decoder that does all up to there, and its columns.
    pub(super) fn file_decoder(&mut self, node: usize) -> Option<(usize, Arc<dyn Unpacker>, Vec<Column>)> {
        let kind = &self.pipeline.spec.nodes[node].kind;
        if self.gives_lines(node) {
            let columns = vec![Column::new("line", ColumnType::String)];
            let lines = Framed(Lines(self.check(node, Wanted::new(&columns, &[], false))?.into()));
            return Some((node, Arc::new(Transcoded(None, Arc::new(lines))), columns));
        } else if kind.gives() == Payload::Bytes {
            let (source, inner, columns) = self.file_decoder(*self.graph.outputs[node].first()?)?;
            return Some((
                source,
                if let NodeKind::DecodeGzip(_) = kind { Arc::new(Gzip(inner)) } else { inner },
                columns,
            ));
        }
        let mut columns = self.decoded_columns(node, Vec::new())?;
        let decoder = self.check(node, decoder_of(kind, &mut columns))?;
        Some((node, self.probes.and_then(|probes| probes.decoder.clone()).unwrap_or(decoder), columns))
    }

    fn gives_lines(&self, node: usize) -> bool {
        let nodes = &self.pipeline.spec.nodes;
        nodes[node].kind.gives_lines(self.graph.outputs[node].iter().map(|taker| &nodes[*taker].kind))
    }

    /// Whether a reader's bytes are taken for text in UTF-8.
    pub(super) fn takes_text(&self, reader: usize) -> bool {
        match self.graph.outputs[reader].first().map(|taker| &self.pipeline.spec.nodes[*taker].kind) {
            Some(text @ (NodeKind::DecodeCsv(_) | NodeKind::DecodeJson(_))) => matches!(charset_of(text), Ok(None)),
            _ => self.gives_lines(reader),
        }
    }

    /// For a reader that gives rows of its source's own types.
    pub(super) fn wanted(&mut self, node: usize) -> Option<(Arc<Wanted>, Vec<Column>)> {
        let columns = self.decoded_columns(node, Vec::new())?;
        Some((self.check(node, Wanted::new(&columns, &[], false))?.into(), columns))
    }

    /// The named ones, or all; and of those, only what the next nodes take, in their types.
    fn packet_columns(&mut self, node: usize, names: &[String], envelope: Vec<Column>) -> Option<Vec<Column>> {
        let (mut given, nodes) = (packet_columns(), &self.pipeline.spec.nodes);
        if let Some(unknown) = names.iter().find(|name| given.iter().all(|column| column.name != **name)) {
            let hint = did_you_mean(unknown, given.iter().map(|column| column.name.as_str()));
            return self.fault(node, "columns", format!("a packet has no `{unknown}`{hint}"));
        }
        given.retain(|column| names.is_empty() || names.contains(&column.name));
        given.extend(envelope);
        if !self.graph.outputs[node].iter().all(|taker| has_columns(&nodes[*taker].kind)) {
            return Some(given);
        }
        let mut columns = self.taken_columns(node)?;
        let wanted: Vec<_> = columns.iter().map(|column| (column.source_name(), column.optional)).collect();
        let places = bind(&wanted, &given.iter().map(|column| column.name.as_str()).collect::<Vec<_>>());
        let places =
            places.map_err(|fault| self.report(node, Diagnostic::new("", format!("its output {fault}")))).ok()?;
        for (column, place) in columns.iter_mut().zip(places) {
            column.from = Some(place.map_or(String::new(), |place| given[place].name.clone()));
        }
        Some(columns)
    }

    /// The node that gives rows, which for a reader with a registry is itself; and the decoder that does all up to there.
    pub(super) fn message_decoder(
        &mut self,
        mut node: usize,
        metadata: &BTreeMap<String, Envelope>,
    ) -> Option<(usize, MessageDecoder)> {
        let (nodes, mut unwraps) = (&self.pipeline.spec.nodes, Vec::new());
        while nodes[node].kind.gives() == Payload::Bytes {
            unwraps.extend(matches!(nodes[node].kind, NodeKind::DecodeGzip(_)).then_some(Unwrap::Gzip));
            node = *self.graph.outputs[node].first()?;
        }
        let (kind, envelope): (_, Vec<_>) = (&nodes[node].kind, metadata.keys().map(String::as_str).collect());
        let columns =
            self.decoded_columns(node, metadata.iter().map(|(name, part)| Column::new(name, type_of(part))).collect())?;
        let (stamped, mut fields): (Vec<_>, Vec<_>) =
            columns.iter().cloned().partition(|it| envelope.contains(&it.source_name()));
        let planned = || {
            let mut wanted = Wanted::new(&columns, &envelope, is_by_order(kind))?;
            unwraps.extend(charset_of(kind)?.map(Unwrap::Text));
            let shape = match kind {
                NodeKind::DecodeCsv(options) if options.header == Header::First => {
                    let fault = "must be `always` or `never` for messages, since a topic has no one first";
                    return Err(Diagnostic::new("header", fault));
                }
                NodeKind::DecodeCsv(options) => {
                    let format = CsvFormat::new(options, &fields)?;
                    wanted =
                        Wanted::new(&format.output().chain(&stamped).cloned().collect::<Vec<_>>(), &envelope, false)?;
                    wanted = wanted.with_decimal(options.decimal);
                    Shape::Csv(format.into())
                }
                NodeKind::DecodeJson(options) if options.decode_each => Shape::JsonLines,
                NodeKind::DecodeJson(_) => Shape::Json,
                NodeKind::DecodeProtobuf(options) if options.delimited => {
                    return Err(Diagnostic::new("delimited", "is for files; each message is one Protobuf message"));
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
                NodeKind::ReadKafka(_) => Shape::Registered(Default::default()),
                _ => Shape::File(
                    FileShape::new(decoder_of(kind, &mut fields)?, Wanted::new(&stamped, &envelope, false)?).into(),
                ),
            };
            Ok(MessageDecoder { wanted: wanted.into(), shape, unwraps })
        };
        Some((node, self.check(node, planned())?))
    }

    /// A decoder's own columns or, with none, those that it parses straight into. A definition of its own serves where
    /// the nodes that it feeds do not say.
    fn decoded_columns(&mut self, node: usize, envelope: Vec<Column>) -> Option<Vec<Column>> {
        let (nodes, graph) = (&self.pipeline.spec.nodes, self.graph);
        let (kind, takers) = (&nodes[node].kind, &graph.outputs[node]);
        if let NodeKind::DecodePcap(options) = kind {
            return self.packet_columns(node, &options.columns, envelope);
        } else if let Some(own) = kind.option::<Vec<Column>>("columns") {
            return check_columns(&own, &self.options_of(node), self.faults).then_some(own);
        }
        if let NodeKind::DecodeProtobuf(DecodeProtobuf { definition, message, .. }) = kind
            && !takers.iter().all(|taker| has_columns(&nodes[*taker].kind))
        {
            let (_, message) =
                Definition::message(definition, message).map_err(|fault| self.report(node, fault)).ok()?;
            let columns = [fields_as_columns(&message), envelope].concat();
            return check_columns(&columns, &self.options_of(node), self.faults).then_some(columns);
        }
        self.taken_columns(node)
    }

    /// Those of the node that it feeds. If it feeds several, it decodes what any of them wants, as text where they differ.
    pub(super) fn taken_columns(&mut self, node: usize) -> Option<Vec<Column>> {
        let (kind, takers) = (&self.pipeline.spec.nodes[node].kind, &self.graph.outputs[node]);
        let wanted: Vec<_> = takers.iter().map(|taker| self.columns_of(*taker)).collect();
        match &wanted.into_iter().collect::<Option<Vec<_>>>()?[..] {
            [first, rest @ ..] if rest.iter().all(|columns| columns == first) => Some(first.to_vec()),
            _ if is_by_order(kind) => {
                self.fault(node, "", "has no header and feeds several schemas, so it needs `columns`")
            }
            _ if let NodeKind::DecodeCsv(DecodeCsv { decimal: Some(_), .. }) = kind => {
                self.fault(node, "decimal", "needs `columns`, since the decoder feeds several schemas")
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

/// The decoder of files. `columns` become those that it gives.
pub(crate) fn decoder_of(kind: &NodeKind, columns: &mut Vec<Column>) -> Result<Arc<dyn Unpacker>, Diagnostic> {
    if let NodeKind::DecodeCsv(options) = kind {
        let format = CsvFormat::new(options, columns)?;
        *columns = format.output().cloned().collect();
        return Ok(Arc::new(Transcoded(charset_of(kind)?, Arc::new(Framed(format)))));
    }
    let wanted = Arc::new(Wanted::new(columns, &[], is_by_order(kind))?);
    Ok(match kind {
        NodeKind::DecodeJson(options) => {
            let decoder = JsonDecoder { wanted, decode_each: options.decode_each };
            Arc::new(Transcoded(charset_of(kind)?, Arc::new(Framed(decoder))))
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
        NodeKind::DecodeParquet(_) | NodeKind::ReadParquet(_) => Arc::new(ParquetFile(wanted)),
        _ => return Err(Diagnostic::new("", "decodes no files")),
    })
}

fn charset_of(kind: &NodeKind) -> Result<Option<Charset>, Diagnostic> {
    let charset = kind.option::<String>("encoding").map_or(Ok(None), |label| Charset::named(&label));
    charset.map_err(|fault| Diagnostic::new("encoding", fault))
}

pub(super) fn has_columns(kind: &NodeKind) -> bool {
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
    kind.option("header") == Some(Header::Never) || kind.option("asList") == Some(true)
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
