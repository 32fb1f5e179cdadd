//! The nodes of a pipeline, and the options of each.

mod decoders;
mod encoders;
mod kafka;
mod parse;
mod readers;
mod statistics;
mod transforms;
mod writers;

pub use decoders::{DecodeAvro, DecodeColumns, DecodeCsv, DecodeGzip, DecodeJson, DecodePcap, DecodeProtobuf, Header};
pub use encoders::{EncodeJson, EncodeProtobuf};
pub use kafka::{Envelope, KafkaAccess, ReadKafka, Registry, StartAt, Until, WriteKafka};
pub use readers::{FileOptions, OnChange, ReadDatabase, ReadFiles, ReadParquet, ReadS3};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
pub use statistics::Sma;
pub use transforms::ApplySchema;
pub use writers::WriteDatabase;

/// A node has a name and exactly one key that says what it is.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
pub struct Node {
    /// Unique in the pipeline. A reader's name becomes its unit's, so it takes lowercase letters, digits and hyphens.
    pub name: String,
    /// The nodes that feed this one. The default is the node above; readers have none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub inputs: Option<Vec<String>>,
    #[serde(flatten)]
    pub kind: NodeKind,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum NodeKind {
    /// Reads files from a disk, each one once, in name order.
    ReadFiles(ReadFiles),
    /// Reads objects from Amazon S3 or a compatible server, each one once, in name order.
    ReadS3(ReadS3),
    /// Reads Parquet files from a disk or from S3, each one once, in name order. It needs no decoder.
    ReadParquet(ReadParquet),
    /// Reads a Kafka topic, exactly once. With a `registry` it decodes each message by its schema, and needs no decoder.
    ReadKafka(Box<ReadKafka>),
    /// Reads the answer to a query of a database, each time that it is triggered.
    ReadDatabase(Box<ReadDatabase>),
    /// Decodes delimited text. Before `applySchema` or `writeDatabase` it parses straight into their types.
    DecodeCsv(DecodeCsv),
    /// Decodes JSON: one document, an array of objects, or one a line.
    DecodeJson(DecodeJson),
    /// Decodes Protocol Buffers.
    DecodeProtobuf(DecodeProtobuf),
    /// Decodes Avro: container files, or messages of one schema.
    DecodeAvro(DecodeAvro),
    /// Decodes Parquet files.
    DecodeParquet(DecodeColumns),
    /// Decodes Arrow's IPC streams and files.
    DecodeArrow(DecodeColumns),
    /// Decodes pcap and pcapng files, a row for each packet.
    DecodePcap(DecodePcap),
    /// Inflates every member of a gzip file, for the decoder that follows.
    DecodeGzip(DecodeGzip),
    /// Picks columns by name and converts them to their types.
    ApplySchema(ApplySchema),
    /// A simple moving average: the mean of a column over each group's last rows. Nulls and NaNs count as rows, not as values.
    Sma(Sma),
    /// Makes each row a JSON object.
    EncodeJson(EncodeJson),
    /// Makes each row a Protocol Buffers message.
    EncodeProtobuf(EncodeProtobuf),
    /// Writes an encoder's messages to a Kafka topic, exactly once for readers at `read_committed`.
    WriteKafka(Box<WriteKafka>),
    /// Writes rows to a table, exactly once.
    WriteDatabase(WriteDatabase),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Reader,
    Decoder,
    Transform,
    Encoder,
    Writer,
}

impl NodeKind {
    /// The manifest's key for this kind, and its place in a graph.
    pub fn describe(&self) -> (&'static str, Role) {
        match self {
            Self::ReadFiles(_) => ("readFiles", Role::Reader),
            Self::ReadS3(_) => ("readS3", Role::Reader),
            Self::ReadDatabase(_) => ("readDatabase", Role::Reader),
            Self::Sma(_) => ("sma", Role::Transform),
            Self::DecodeCsv(_) => ("decodeCsv", Role::Decoder),
            Self::ReadKafka(_) => ("readKafka", Role::Reader),
            Self::DecodeJson(_) => ("decodeJson", Role::Decoder),
            Self::DecodeProtobuf(_) => ("decodeProtobuf", Role::Decoder),
            Self::DecodeAvro(_) => ("decodeAvro", Role::Decoder),
            Self::ReadParquet(_) => ("readParquet", Role::Reader),
            Self::DecodeParquet(_) => ("decodeParquet", Role::Decoder),
            Self::DecodeArrow(_) => ("decodeArrow", Role::Decoder),
            Self::DecodePcap(_) => ("decodePcap", Role::Decoder),
            Self::DecodeGzip(_) => ("decodeGzip", Role::Decoder),
            Self::EncodeJson(_) => ("encodeJson", Role::Encoder),
            Self::EncodeProtobuf(_) => ("encodeProtobuf", Role::Encoder),
            Self::WriteKafka(_) => ("writeKafka", Role::Writer),
            Self::ApplySchema(_) => ("applySchema", Role::Transform),
            Self::WriteDatabase(_) => ("writeDatabase", Role::Writer),
        }
    }

    pub fn role(&self) -> Role {
        self.describe().1
    }

    /// The Secrets that this node's pod must mount.
    pub fn secrets(&self) -> Vec<String> {
        match self {
            Self::ReadS3(ReadS3 { secret_ref, .. }) | Self::ReadParquet(ReadParquet { secret_ref, .. }) => {
                secret_ref.iter().map(|secret| secret.name.clone()).collect()
            }
            Self::ReadKafka(options) => options.access().secrets(),
            Self::WriteKafka(options) => options.access().secrets(),
            _ => Vec::new(),
        }
    }

    pub fn files(&self) -> Option<FileOptions> {
        match self {
            Self::ReadFiles(node) => Some(node.files()),
            Self::ReadS3(node) => Some(node.files()),
            Self::ReadParquet(node) => Some(node.files()),
            _ => None,
        }
    }

    pub fn takes(&self) -> Payload {
        match self {
            Self::WriteKafka(_) => Payload::Encoded,
            _ if self.role() == Role::Decoder => Payload::Bytes,
            _ => Payload::Rows,
        }
    }

    pub fn gives(&self) -> Payload {
        match self {
            Self::ReadFiles(_) | Self::ReadS3(_) | Self::DecodeGzip(_) => Payload::Bytes,
            Self::ReadKafka(options) if options.registry.is_none() => Payload::Bytes,
            _ if self.role() == Role::Encoder => Payload::Encoded,
            _ => Payload::Rows,
        }
    }
}

/// What passes from one node to the next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Payload {
    Bytes,
    Rows,
    Encoded,
}
