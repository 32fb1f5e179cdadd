//! An answer's way over HTTP. It is streamed; if the query fails halfway the connection is broken off, so that what
//! has come cannot be taken for all of it.

use arrow::{
    array::RecordBatch,
    buffer::Buffer,
    datatypes::SchemaRef,
    error::ArrowError,
    ipc::{reader::StreamDecoder, writer::StreamWriter},
};
use axum::{
    BoxError,
    body::Body,
    http::{HeaderMap, StatusCode, header},
    response::{IntoResponse, Response},
};
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::{Value, json};
use weir_formats::answer::{csv_header, csv_rows, json_lines};
use weir_query::{Answer, ErrorKind, QueryError};

use crate::ApiError;

pub const ARROW_STREAM: &str = "application/vnd.apache.arrow.stream";
/// An answer up to this size is sent whole, so that any failure gets a status and a message.
const HELD_BYTES: usize = 256 << 10;

const SPELT_AT_ONCE: usize = 3;

type Speller = fn(&RecordBatch) -> Result<Vec<u8>, ArrowError>;

enum Encoder {
    Json { has_rows: bool },
    Csv,
    Arrow(Box<StreamWriter<Vec<u8>>>),
}

impl Encoder {
    /// The first of the caller's accepted types that there is, its name, and what its answers start with.
    fn start(headers: &HeaderMap, schema: &SchemaRef) -> Result<(Self, &'static str, Vec<u8>), ArrowError> {
        let accepted =
            headers.get(header::ACCEPT).and_then(|value| value.to_str().ok()).unwrap_or_default().to_lowercase();
        let known = |kind: &str| ["json", "csv", "arrow"].into_iter().find(|word| kind.contains(word));
        Ok(match accepted.split(',').find_map(known) {
            Some("csv") => (Self::Csv, "text/csv; charset=utf-8", csv_header(schema)),
            Some("arrow") => {
                (Self::Arrow(Box::new(StreamWriter::try_new(Vec::new(), schema)?)), ARROW_STREAM, Vec::new())
            }
            _ => {
                let column = |(field, name): (&arrow::datatypes::FieldRef, String)| json!({"name": name, "type": weir_formats::column_type(field.data_type()).map(|kind| kind.to_string())});
                let header = json!({"rc": 0, "ac": 0, "ai": "", "columns": schema.fields().iter().zip(weir_formats::answer::json_keys(schema)).map(column).collect::<Vec<_>>()});
                (
                    Self::Json { has_rows: false },
                    "application/json",
                    format!(r#"{{"header":{header},"payload":["#).into(),
                )
            }
        })
    }

    /// The part of the work that can be done for several batches at once.
    fn speller(&self) -> Option<Speller> {
        match self {
            Self::Json { .. } => Some(json_lines),
            Self::Csv => Some(csv_rows),
            Self::Arrow(_) => None,
        }
    }

    /// Takes a batch with its text. `None` ends the answer.
    fn encode(&mut self, batch: Option<(RecordBatch, Vec<u8>)>) -> Result<Vec<u8>, ArrowError> {
        match (self, batch) {
            (Self::Json { has_rows }, Some((_, mut rows))) => {
                // A line break within a value is escaped, so each one here is the end of a row.
                if rows.pop().is_some() && std::mem::replace(has_rows, true) {
                    rows.insert(0, b',');
                }
                rows.iter_mut().for_each(|byte| *byte = if *byte == b'\n' { b',' } else { *byte });
                Ok(rows)
            }
            (Self::Json { .. }, None) => Ok(b"]}\n".into()),
            (Self::Csv, batch) => Ok(batch.map(|(_, rows)| rows).unwrap_or_default()),
            (Self::Arrow(writer), batch) => {
                if let Some((batch, _)) = batch { writer.write(&batch) } else { writer.finish() }?;
                Ok(std::mem::take(writer.get_mut()))
            }
        }
    }
}

pub async fn respond(headers: &HeaderMap, Answer { schema, batches }: Answer) -> Result<Response, ApiError> {
    let (mut encoder, content_type, mut held) = Encoder::start(headers, &schema).map_err(ApiError::bad_request)?;
    let speller = encoder.speller();
    let spell = move |batch: RecordBatch| async move {
        let Some(speller) = speller else { return Ok((batch, Vec::new())) };
        let spelt = tokio::task::spawn_blocking(move || speller(&batch).map(|text| (batch, text)));
        spelt.await.map_err(ApiError::unavailable)?.map_err(ApiError::bad_request)
    };
    let batches = batches.map_err(ApiError::from).map_ok(spell).try_buffered(SPELT_AT_ONCE);
    let batches = batches.map_ok(Some).chain(stream::iter([Ok(None)]));
    let mut pieces = batches.map(move |batch| encoder.encode(batch?).map_err(ApiError::bad_request));
    let content_type = [(header::CONTENT_TYPE, content_type), (header::X_CONTENT_TYPE_OPTIONS, "nosniff")];
    while held.len() < HELD_BYTES {
        let Some(piece) = pieces.try_next().await? else { return Ok((content_type, held).into_response()) };
        held.extend(piece);
    }
    let rest = pieces.inspect_err(|error| tracing::warn!("an answer was broken off: {error}")).map_err(BoxError::from);
    Ok((content_type, Body::from_stream(stream::iter([Ok(held)]).chain(rest))).into_response())
}

/// The response, or the error that another of Weir's servers gave instead.
pub async fn successful(response: reqwest::Response) -> Result<reqwest::Response, ApiError> {
    let status = response.status();
    if status == StatusCode::OK {
        return Ok(response);
    }
    let body: Value = response.json().await.unwrap_or_default();
    Err(ApiError::new(
        status,
        body["error"].as_str().map_or_else(|| format!("the server answered {status}"), Into::into),
    ))
}

/// Reads what [`respond`] sent for [`ARROW_STREAM`], or the error that came instead.
pub async fn read_answer(response: reqwest::Response) -> Result<Answer, ApiError> {
    let response = successful(response).await?;
    let broken = || QueryError {
        kind: ErrorKind::Unavailable,
        message: "the answer was broken off; the database's log says why".into(),
    };
    let mut incoming = Incoming { response, decoder: StreamDecoder::new(), buffer: Buffer::default() };
    let first = incoming.next().await.map_err(|_| broken())?;
    let schema = incoming.decoder.schema().ok_or_else(broken)?;
    let rest = stream::try_unfold(incoming, move |mut incoming| async move {
        Ok(incoming.next().await.map_err(|_| broken())?.map(|batch| (batch, incoming)))
    });
    Ok(Answer { schema, batches: stream::iter(first.map(Ok)).chain(rest).boxed() })
}

struct Incoming {
    response: reqwest::Response,
    decoder: StreamDecoder,
    buffer: Buffer,
}

impl Incoming {
    async fn next(&mut self) -> Result<Option<RecordBatch>, BoxError> {
        loop {
            if let Some(batch) = self.decoder.decode(&mut self.buffer)? {
                return Ok(Some(batch));
            }
            match self.response.chunk().await? {
                Some(bytes) => self.buffer = bytes.into(),
                None => return Ok(self.decoder.finish().map(|()| None)?),
            }
        }
    }
}
