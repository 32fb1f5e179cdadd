use std::sync::Arc;

use arrow::error::ArrowError;
use weir_engine::node::{Decoder, Format, Opened};
use weir_formats::{Chunk, Decoded, csv};

pub struct DecodeCsv(pub csv::CsvFormat);

struct CsvFile(csv::Layout);

impl Decoder for DecodeCsv {
    fn head_bytes(&self) -> usize {
        csv::HEAD_BYTES
    }

    fn open(&self, head: &[u8], is_all: bool) -> Result<Opened, String> {
        let csv::Opened { layout, body, ignored } = self.0.open(head, is_all)?;
        Ok(Opened { format: Arc::new(CsvFile(layout)), body, ignored_columns: ignored })
    }
}

impl Format for CsvFile {
    fn frame(&self, bytes: &[u8], is_all: bool) -> Option<csv::Frame> {
        self.0.frame(bytes, is_all)
    }

    fn row_bytes(&self) -> usize {
        self.0.row_bytes()
    }

    fn decode(&self, chunk: Chunk) -> Result<Decoded, ArrowError> {
        self.0.decode(chunk)
    }
}
