//! A file's compression, format and dialect.

use std::{
    io,
    ops::Range,
    sync::{Arc, Mutex, PoisonError},
};

use arrow::{
    array::{AsArray, RecordBatch},
    compute::concat_batches,
    datatypes::SchemaRef,
};
use bytes::Bytes;
use serde_json::{Map, Value, json};
use weir_crds::{
    Column,
    manifest::typed,
    node::{DecodeCsv, DecodeJson},
};

use super::{Guess, Hints, Inferred, Stated, columnar, json, text};
use crate::{
    BadRecord, Charset, CutShort, Framed, Input, Sort, Start, Unpacker, Wanted, arrow_schema,
    avro::AvroDecoder,
    csv::{CsvFormat, Dialect},
    file::{HEAD_BYTES, MAX_RECORD, in_utf8, inflated, mark_length},
    json::JsonDecoder,
    rows::count_lines,
    value::Marks,
};

/// A file, or its start, that can be decoded again and again.
#[derive(Clone)]
pub(super) struct Sample {
    input: Arc<Mutex<Box<dyn Input>>>,
    pub name: Arc<str>,
    is_cut: bool,
}

impl Input for Sample {
    fn read(&mut self, range: Range<u64>) -> io::Result<Bytes> {
        self.input.lock().unwrap_or_else(PoisonError::into_inner).read(range)
    }

    fn settle(&mut self, _: u64) -> io::Result<()> {
        Ok(())
    }

    fn size(&self) -> Option<u64> {
        self.input.lock().unwrap_or_else(PoisonError::into_inner).size()
    }
}

impl Sample {
    fn of(&self, input: Box<dyn Input>) -> Self {
        Self { input: Arc::new(input.into()), ..self.clone() }
    }

    /// The first bytes, and those as a sample of their own.
    fn head(&self, length: usize) -> Result<(Bytes, Self), String> {
        let mut head = self.clone().read(0..length as u64 + 1).map_err(|error| format!("{}: {error}", self.name))?;
        let is_cut = self.is_cut || head.len() > length;
        head.truncate(length);
        Ok((head.clone(), Self { is_cut, ..self.of(Box::new(head)) }))
    }

    pub fn start(&self) -> Start {
        Start::of(self.clone(), &self.name)
    }

    /// The rows of the first pieces, until those come to `most_bytes`.
    pub fn decode(
        &self,
        (decoder, schema): (Arc<dyn Unpacker>, SchemaRef),
        most_bytes: usize,
    ) -> Result<(RecordBatch, Vec<BadRecord>), String> {
        let decoder = if self.is_cut { Arc::new(CutShort(decoder)) } else { decoder };
        let (mut pieces, mut batches, mut bad, mut bytes) = (decoder.unpack(self.start())?, Vec::new(), Vec::new(), 0);
        let unreadable = |error| format!("{} cannot be read: {error}", self.name);
        while bytes < most_bytes
            && let Some(piece) = pieces.next()?
        {
            bytes += piece.work.bytes;
            let decoded = (piece.work.decode)().map_err(unreadable)?;
            batches.push(decoded.rows.batch);
            bad.extend(decoded.bad);
        }
        Ok((concat_batches(&schema, &batches).map_err(unreadable)?, bad))
    }

    fn rows(&self, decoder: (Arc<dyn Unpacker>, SchemaRef), hints: &Hints) -> Result<RecordBatch, String> {
        let (rows, bad) = self.decode(decoder, usize::MAX)?;
        match bad.first().filter(|_| !hints.rejects || rows.num_rows() == 0) {
            Some(first) => Err(format!("{first}. Mend the file, or have such records set aside with `--reject`")),
            None => Ok(rows),
        }
    }
}

/// `None` if the file is empty. With `is_cut`, it is only the start of one. An error is a whole sentence.
pub fn of_file(Start { input, name, .. }: Start, is_cut: bool, hints: &Hints) -> Result<Option<Inferred>, String> {
    let (mut file, mut decoders) = (Sample { input: Arc::new(input.into()), name, is_cut }, Vec::new());
    let mut sort = Sort::of(&file.head(HEAD_BYTES)?.0);
    if sort == Sort::Gzip {
        file = file.of(inflated(Box::new(file.clone())));
        sort = Sort::of(&file.head(HEAD_BYTES)?.0);
        decoders.push(("decodeGzip".into(), Map::new()));
    }
    let (name, mut options) = (file.name.clone(), hints.options.clone());
    let key = match (hints.decoder.as_deref().filter(|key| *key != "decodeGzip"), sort) {
        _ if file.head(HEAD_BYTES)?.0.is_empty() => return Ok(None),
        (Some("decodeCsv" | "decodeJson"), _) | (None, Sort::Text) => None,
        (Some(key), _) => Some(key),
        (_, Sort::Parquet) => Some("decodeParquet"),
        (_, Sort::Arrow) => Some("decodeArrow"),
        (_, Sort::Avro) => Some("decodeAvro"),
        (_, Sort::Pcap) => Some("decodePcap"),
        _ if options.contains_key("encoding") => None,
        (_, Sort::Gzip) => return Err(format!("{name} is gzip within gzip; inflate it once")),
        (_, Sort::Unreadable(what)) => return Err(format!("{name} is {what}")),
    };
    let (key, columns) = match key {
        None => match of_text(&file, hints, &mut options)? {
            Some(found) => found,
            None => return Ok(None),
        },
        Some(key @ ("decodeParquet" | "decodeArrow")) => {
            // What is being inflated cannot be read twice.
            let file = if file.size().is_none() && key == "decodeArrow" { file.head(MAX_RECORD)?.1 } else { file };
            (key, columnar::columns(&file, key == "decodeParquet", &mut options)?)
        }
        Some(key @ "decodeAvro") => (key, of_avro(&file.head(MAX_RECORD + HEAD_BYTES)?.1, hints)?),
        Some(key) => (key, Vec::new()),
    };
    decoders.push((key.into(), options));
    Ok(Some(Inferred { decoders, columns }))
}

/// Asked for a column that it lacks, it names those that it has.
fn of_avro(sample: &Sample, hints: &Hints) -> Result<Vec<Guess>, String> {
    let decoder = |columns: &[Column]| {
        let wanted = Wanted::new(columns, &[], false).map_err(|fault| fault.message)?;
        Ok::<_, String>((Arc::new(Framed(AvroDecoder(wanted.into()))) as Arc<dyn Unpacker>, arrow_schema(columns)))
    };
    let names = decoder(&[text::no_column()])?.0.unpack(sample.start())?.ignored();
    let (rows, _) = sample.decode(decoder(&text::as_written(names))?, HEAD_BYTES)?;
    let (records, _) = sample.decode(decoder(&[json::whole_record()])?, HEAD_BYTES)?;
    text::of_texts(&rows, &json::stated_by(&records), hints).map_err(|fault| format!("{} {fault}", sample.name))
}

type Found = (&'static str, Vec<Guess>);

fn of_text(file: &Sample, hints: &Hints, options: &mut Map<String, Value>) -> Result<Option<Found>, String> {
    let (name, charset) = (&file.name, options.get("encoding").and_then(Value::as_str).map(Charset::named));
    let text = in_utf8(Box::new(file.clone()), charset.transpose()?.flatten());
    let file = file.of(text.map_err(|error| format!("{name}: {error}"))?);
    let (head, sample) = file.head(HEAD_BYTES)?;
    Sort::require_text(&head).map_err(|fault| format!("{name} {fault}"))?;
    if let Err(error) = str::from_utf8(&head)
        && (error.error_len().is_some() || !sample.is_cut)
    {
        let line = 1 + count_lines(&head[..error.valid_up_to()]);
        return Err(format!("{name}, line {line}, is not UTF-8; give its `--encoding`, such as windows-1252"));
    }
    let start = head[mark_length(&head)..].trim_ascii_start();
    let is_json = match (hints.decoder.as_deref(), start) {
        (_, []) => return Ok(None),
        (Some(key @ ("decodeCsv" | "decodeJson")), _) => key == "decodeJson",
        (_, [b'[', rest @ ..]) => {
            let word: Vec<_> = rest.trim_ascii_start().iter().copied().take_while(u8::is_ascii_alphabetic).collect();
            matches!(&word[..], b"" | b"true" | b"false" | b"null")
        }
        _ if ["<?xml", "<!doctype", "<html"]
            .iter()
            .any(|tag| start.to_ascii_lowercase().starts_with(tag.as_bytes())) =>
        {
            return Err(format!("{name} is XML or a web page; save its table as CSV or JSON"));
        }
        _ => start[0] == b'{',
    };
    let mut infer = |(head, sample): (Bytes, Sample)| match is_json {
        true => of_json(&sample, hints, options).map(|columns| columns.map(|it| ("decodeJson", it))),
        false => of_csv(&head, &sample, hints, options).map(|columns| columns.map(|it| ("decodeCsv", it))),
    };
    // A sample that has no whole record is taken again, as long as a record may be.
    let found = infer((head, sample))?.map_or_else(|| infer(file.head(MAX_RECORD + HEAD_BYTES)?), |it| Ok(Some(it)))?;
    let too_long = || format!("{name} starts with a record that is longer than the limit of {} MiB", MAX_RECORD >> 20);
    found.map(Some).ok_or_else(too_long)
}

fn of_json(sample: &Sample, hints: &Hints, options: &Map<String, Value>) -> Result<Option<Vec<Guess>>, String> {
    let DecodeJson { decode_each, .. } = typed(&json!(options)).map_err(|fault| format!("decodeJson: {fault}"))?;
    let wanted = Arc::new(Wanted::new(&[json::whole_record()], &[], false).map_err(|fault| fault.message)?);
    let decoder = Arc::new(Framed(JsonDecoder { wanted: wanted.clone(), decode_each }));
    let rows = sample.rows((decoder, wanted.schema.clone()), hints)?;
    let records = rows.column(0).as_string::<i32>().iter().flatten().map(str::as_bytes);
    let columns = || json::of_records(records.collect(), hints).map_err(|fault| format!("{} {fault}", sample.name));
    (rows.num_rows() > 0 || !sample.is_cut).then(columns).transpose()
}

fn of_csv(
    head: &[u8],
    sample: &Sample,
    hints: &Hints,
    options: &mut Map<String, Value>,
) -> Result<Option<Vec<Guess>>, String> {
    let read = |options: &Map<_, _>| typed::<DecodeCsv>(&json!(options)).map_err(|fault| format!("decodeCsv: {fault}"));
    let (given, named) = (read(options)?, |fault| format!("{} {fault}", sample.name));
    let header = options.contains_key("header").then_some(given.header);
    let Dialect { delimiter, names, width, titles } =
        Dialect::of(head, !sample.is_cut, &given, header).map_err(named)?;
    options.insert("delimiter".into(), char::from(delimiter).to_string().into());
    options.entry("header").or_insert(if names.is_some() { "first" } else { "never" }.into());
    let names = names.unwrap_or_else(|| (1..=width).map(|number| format!("column{number}")).collect());
    let format =
        CsvFormat::new(&read(options)?, &text::as_written(names)).map_err(|fault| format!("decodeCsv: {fault}"))?;
    let schema = arrow_schema(format.output());
    let rows = sample.rows((Arc::new(Framed(format)), schema), hints)?;
    if rows.num_rows() == 0 && sample.is_cut {
        return Ok(None);
    }
    let marks = given.decimal.map_or(Marks::Usual, Marks::Known).among(delimiter);
    let sources = text::sources_of(&rows, &|_| Stated::Nothing);
    let (mut columns, marks) = text::guess_all(sources, (marks, delimiter == b','), hints).map_err(named)?;
    if let Some(first) = columns.first_mut().filter(|first| titles > 0 && first.note.is_none()) {
        first.note = Some(format!("the header has {titles} line(s) above it, which are taken for titles"));
    }
    if let Marks::Known(mark) = marks {
        options.insert("decimal".into(), json!(mark));
    }
    Ok(Some(columns))
}
