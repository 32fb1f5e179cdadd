//! Column types, text to value, decoders and encoders. Nothing here does I/O.

pub mod answer;
pub mod avro;
mod bind;
pub mod columnar;
mod convert;
pub mod csv;
mod encode;
mod file;
pub mod infer;
pub mod json;
pub mod kdb;
pub mod message;
pub mod pcap;
pub mod protobuf;
mod record;
mod rows;
mod types;
mod value;

pub use bind::{bind, listed, loose_name};
pub use convert::Conversion;
pub use encode::{ArrowEncoder, CsvEncoder, Encoder, Joint, JsonEncoder, Spelt, Wrapping, messages_of, quote};
pub use file::{
    Charset, CutShort, Decoder, Format, Frame, Framed, Gzip, Input, Lines, Mark, NoPieces, Offset, Opened, Piece,
    Pieces, Sort, Start, Transcoded, Unpacker, Work, most_rows,
};
pub use record::{Datum, Field, Found, Reason, Time, Typed, Wanted};
pub use rows::{BadRecord, Chunk, Decoded, Rows};
pub use types::{TYPE_KEY, arrow_field, arrow_schema, arrow_type, column_type, list_of};
pub use value::ValueParser;
