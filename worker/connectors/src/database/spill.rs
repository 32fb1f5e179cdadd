//! Rows that are scattered over many partitions wait in a temporary file, so that each partition gets one Parquet
//! file at the checkpoint and not a sliver at every flush.

use std::{
    fs::File,
    io,
    os::unix::fs::FileExt,
    sync::{
        OnceLock,
        atomic::{AtomicU64, Ordering},
    },
};

use arrow::{
    array::RecordBatch,
    buffer::Buffer,
    ipc::{reader::StreamDecoder, writer::StreamWriter},
};
use weir_crds::Failure;
use weir_storage::io_failure;

/// The file has no name, so a crash leaves nothing behind. It is made when it is first needed.
#[derive(Default)]
pub struct Spill {
    file: OnceLock<io::Result<File>>,
    length: AtomicU64,
}

#[derive(Clone, Copy)]
pub struct Piece {
    offset: u64,
    pub bytes: usize,
}

fn failed(error: &io::Error) -> Failure {
    io_failure(error).during(format_args!("cannot use a temporary file in {}", std::env::temp_dir().display()))
}

impl Spill {
    fn file(&self) -> Result<&File, Failure> {
        self.file.get_or_init(tempfile::tempfile).as_ref().map_err(failed)
    }

    pub fn write(&self, batches: &[RecordBatch]) -> Result<Piece, Failure> {
        let schema = batches.first().ok_or_else(|| Failure::fault("nothing to spill"))?.schema();
        let room = 512 * schema.fields().len()
            + batches.iter().map(|batch| batch.num_rows() * 12 * batch.num_columns()).sum::<usize>();
        let mut stream = StreamWriter::try_new(Vec::with_capacity(room), &schema).map_err(Failure::fault)?;
        batches.iter().try_for_each(|batch| stream.write(batch)).map_err(Failure::fault)?;
        let bytes = stream.into_inner().map_err(Failure::fault)?;
        let offset = self.length.fetch_add(bytes.len() as u64, Ordering::Relaxed);
        self.file()?.write_all_at(&bytes, offset).map_err(|error| failed(&error))?;
        Ok(Piece { offset, bytes: bytes.len() })
    }

    pub fn read(&self, pieces: &[Piece]) -> Result<Vec<RecordBatch>, Failure> {
        let mut batches = Vec::new();
        for piece in pieces {
            let mut bytes = vec![0; piece.bytes];
            self.file()?.read_exact_at(&mut bytes, piece.offset).map_err(|error| failed(&error))?;
            let (mut buffer, mut decoder) = (Buffer::from_vec(bytes), StreamDecoder::new());
            while let Some(batch) = decoder.decode(&mut buffer).map_err(Failure::fault)? {
                batches.push(batch);
            }
        }
        Ok(batches)
    }
}
