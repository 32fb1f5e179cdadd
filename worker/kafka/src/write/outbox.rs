//! Stages messages as Arrow streams of keys and values.

use std::sync::Arc;

use arrow::{
    array::{Array, ArrayRef, AsArray, BinaryArray, BinaryBuilder, RecordBatch},
    datatypes::DataType,
    error::ArrowError,
    ipc::reader::StreamReader,
    util::display::{ArrayFormatter, FormatOptions},
};
use weir_connectors::staging::{ArrowPacker, Outbox, Packer};
use weir_crds::Failure;
use weir_formats::{Wrapping, messages_of};
use weir_storage::Place;

/// A file is published in one transaction, so this bounds both.
const FILE_BYTES: usize = 8 << 20;

/// `key` is the column that has the keys, and `header` goes before each message.
pub fn outbox(place: Place, key: Option<usize>, header: Vec<u8>, wrapping: Wrapping) -> Outbox {
    Outbox::new(place, Keyed { key, header, wrapping, file: ArrowPacker::default() }, FILE_BYTES, "arrows")
}

/// The keys and the values.
pub fn unpack(file: &[u8]) -> Result<Vec<[BinaryArray; 2]>, ArrowError> {
    let columns = |batch: Result<RecordBatch, _>| match batch?.columns() {
        [keys, values] if let Some(pair) = keys.as_binary_opt().zip(values.as_binary_opt()) => {
            Ok([pair.0.clone(), pair.1.clone()])
        }
        _ => Err(ArrowError::IpcError("it has other columns".into())),
    };
    StreamReader::try_new(file, None)?.map(columns).collect()
}

struct Keyed {
    key: Option<usize>,
    header: Vec<u8>,
    wrapping: Wrapping,
    file: ArrowPacker,
}

impl Keyed {
    fn pairs(&self, batch: &RecordBatch) -> Result<RecordBatch, ArrowError> {
        let mut values = BinaryBuilder::new();
        for message in messages_of(batch)? {
            let [head, body, tail] = self.wrapping.alone(message);
            [&self.header, head, body].into_iter().try_for_each(|part| std::io::Write::write_all(&mut values, part))?;
            values.append_value(tail);
        }
        let values = values.finish();
        let keys = match self.key.map(|key| batch.column(key)) {
            None => BinaryArray::new_null(values.len()),
            Some(keys) if *keys.data_type() == DataType::Binary => keys.as_binary().clone(),
            Some(keys) if *keys.data_type() == DataType::Utf8 => keys.as_string().clone().into(),
            Some(keys) => {
                let text = ArrayFormatter::try_new(keys, &FormatOptions::new())?;
                (0..keys.len()).map(|row| keys.is_valid(row).then(|| text.value(row).to_string())).collect()
            }
        };
        RecordBatch::try_from_iter_with_nullable([
            ("key", Arc::new(keys) as ArrayRef, true),
            ("value", Arc::new(values), false),
        ])
    }
}

impl Packer for Keyed {
    fn add(&mut self, batch: &RecordBatch) -> Result<usize, Failure> {
        self.file.add(&self.pairs(batch).map_err(Failure::fault)?)
    }

    fn finish(&mut self) -> Result<Vec<u8>, Failure> {
        self.file.finish()
    }
}
