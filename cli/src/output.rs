use std::{
    fmt::Display,
    io::{self, Write},
    sync::Arc,
};

use arrow::{
    array::{ArrayRef, RecordBatch, StringArray},
    datatypes::SchemaRef,
    util::pretty::pretty_format_batches_with_schema,
};
use indicatif::{DecimalBytes, HumanCount};
use weir_crds::Term;
use weir_formats::answer;

use crate::args::Format;

/// A table's columns are fitted to this many rows at a time, so that a long answer is never held whole.
const TABLE_ROWS: usize = 10_000;

/// A line of results. Unlike `println!`, it does not panic on a closed pipe.
pub fn say(line: impl Display) -> io::Result<()> {
    writeln!(io::stdout(), "{line}")
}

/// A line of progress or trouble.
pub fn note(line: impl Display) {
    let _ = writeln!(io::stderr(), "{line}");
}

pub fn counted(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", HumanCount(count), if count == 1 { "" } else { "s" })
}

/// A term's counts, in a line.
pub fn account(term: &Term) -> String {
    let mut line = format!("{} read, {} written", counted(term.rows_read, "row"), HumanCount(term.rows_written));
    if term.files_processed > 0 || term.rows_read == 0 {
        line.insert_str(0, &format!("{} ({}), ", counted(term.files_processed, "file"), DecimalBytes(term.bytes_read)));
    }
    if term.rows_rejected > 0 {
        line += &format!(", {} rejected (see the table _rejected)", HumanCount(term.rows_rejected));
    }
    if term.rows_late > 0 {
        line += &format!(", {} late (see the table _rejected)", HumanCount(term.rows_late));
    }
    if term.rows_held > 0 {
        line += &format!(", {} held", HumanCount(term.rows_held));
    }
    if !term.ignored_columns.is_empty() {
        line += &format!("; ignored columns: {}", term.ignored_columns.join(", "));
    }
    line
}

pub fn print_texts(names: &[impl ToString], rows: &[Vec<Option<String>>], format: Format) -> anyhow::Result<()> {
    let values =
        |place: usize| Arc::new(rows.iter().map(|row| row[place].as_ref()).collect::<StringArray>()) as ArrayRef;
    let batch =
        RecordBatch::try_from_iter(names.iter().enumerate().map(|(place, name)| (name.to_string(), values(place))))?;
    let mut printer = Printer::new(format, batch.schema())?;
    printer.print(batch)?;
    printer.finish()
}

/// Prints rows as they come.
pub struct Printer {
    format: Format,
    schema: SchemaRef,
    held: Vec<RecordBatch>,
    has_printed: bool,
}

impl Printer {
    pub fn new(format: Format, schema: SchemaRef) -> anyhow::Result<Self> {
        if format == Format::Csv {
            io::stdout().write_all(&answer::csv_header(&schema))?;
        }
        Ok(Self { format, schema, held: Vec::new(), has_printed: false })
    }

    pub fn print(&mut self, batch: RecordBatch) -> anyhow::Result<()> {
        match self.format {
            Format::Csv => io::stdout().write_all(&answer::csv_rows(&batch)?)?,
            Format::Json => io::stdout().write_all(&answer::json_lines(&batch)?)?,
            Format::Table => self.held.push(batch),
        }
        if self.held.iter().map(RecordBatch::num_rows).sum::<usize>() >= TABLE_ROWS {
            self.print_held()?;
        }
        Ok(())
    }

    pub fn finish(mut self) -> anyhow::Result<()> {
        if self.format == Format::Table && !(self.has_printed && self.held.is_empty()) {
            self.print_held()?;
        }
        Ok(io::stdout().flush()?)
    }

    fn print_held(&mut self) -> anyhow::Result<()> {
        self.has_printed = true;
        Ok(say(pretty_format_batches_with_schema(self.schema.clone(), &std::mem::take(&mut self.held))?)?)
    }
}
