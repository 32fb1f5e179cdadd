//! One column of a file, encoded as its values call for.

use arrow::array::ArrayRef;
use bytes::Bytes;
use parquet::{
    basic::{Encoding, PageType, Type},
    column::{
        page::{self, CompressedPage, PageWriter},
        writer::ColumnCloseResult,
    },
    errors::Result,
    file::{
        metadata::ColumnChunkMetaData,
        statistics::Statistics,
        writer::{SerializedPageWriter, TrackedWrite},
    },
    schema::types::ColumnDescPtr,
};

use super::{
    codec::Codec,
    dictionary::Dictionary,
    packing::{deltas, packed_run, width_of},
    page::{Page, Values},
};

/// A dictionary is used if values come this many times each, on average.
const REPEATS: usize = 3;

pub fn encode(arrays: &[ArrayRef], column: ColumnDescPtr, with_bounds: bool) -> Result<(Bytes, ColumnCloseResult)> {
    let pages = arrays.iter().map(|array| Page::new(array, &column)).collect::<Result<Vec<_>>>()?;
    let kind = column.physical_type();
    let width = if matches!(kind, Type::INT32 | Type::FLOAT) { 4 } else { 8 };
    let count: usize = pages.iter().map(|page| page.values.count()).sum();
    let (direct, limit) = match kind {
        Type::INT32 | Type::INT64 => (Encoding::DELTA_BINARY_PACKED, rival_to_deltas(&pages, width).min(count / 16)),
        Type::BYTE_ARRAY => (Encoding::DELTA_LENGTH_BYTE_ARRAY, count / REPEATS),
        _ => (Encoding::PLAIN, count / REPEATS),
    };
    let dictionary = Some(limit).filter(|limit| *limit > 0).and_then(|limit| Dictionary::build(&pages, width, limit));
    let encoding = if dictionary.is_some() { Encoding::RLE_DICTIONARY } else { direct };
    // Room for it all, since a buffer that grows is copied and leaves its smaller selves behind.
    let room = match &dictionary {
        Some(dictionary) => dictionary.plain.len() + 2 * count,
        None => arrays.iter().map(|array| array.to_data().get_slice_memory_size().unwrap_or(0)).sum(),
    };
    let mut chunk = Chunk::new(
        room,
        match (encoding, pages.first().map(|page| &page.values)) {
            // Packed differences leave nothing for compression to find.
            (Encoding::DELTA_BINARY_PACKED, _) => Codec::None,
            (Encoding::DELTA_LENGTH_BYTE_ARRAY, Some(Values::Texts { offsets, bytes })) => {
                Codec::for_text(&bytes[offsets[0] as usize..offsets[offsets.len() - 1] as usize])?
            }
            _ => Codec::snappy(),
        },
    );

    if let Some(Dictionary { plain, len, .. }) = &dictionary {
        chunk.add(plain, |buf| page::Page::DictionaryPage {
            buf,
            num_values: *len as u32,
            encoding: Encoding::PLAIN,
            is_sorted: false,
        })?;
    }
    let (mut body, mut done) = (Vec::new(), 0);
    for Page { levels, level_count, values } in &pages {
        body.clone_from(levels);
        match (&dictionary, values) {
            (Some(Dictionary { numbers, len, .. }), _) => {
                let bits = width_of(*len as u64 - 1).max(1);
                body.push(bits as u8);
                if values.count() > 0 {
                    packed_run(&numbers[done..done + values.count()], bits, &mut body);
                }
                done += values.count();
            }
            (_, Values::Words(words)) if encoding == Encoding::DELTA_BINARY_PACKED => {
                deltas(words, 8 * width as u32, &mut body)
            }
            (_, Values::Words(words)) if width == 8 => body.extend(words.iter().flat_map(|word| word.to_le_bytes())),
            (_, Values::Words(words)) => body.extend(words.iter().flat_map(|word| (*word as i32).to_le_bytes())),
            (_, Values::Texts { offsets, bytes }) => {
                deltas(&offsets.windows(2).map(|ends| i64::from(ends[1] - ends[0])).collect::<Vec<_>>(), 32, &mut body);
                body.extend_from_slice(&bytes[offsets[0] as usize..offsets[offsets.len() - 1] as usize]);
            }
            (_, Values::Plain(bytes)) => body.extend_from_slice(bytes),
        }
        let (num_values, def_level_encoding, rep_level_encoding) = (*level_count as u32, Encoding::RLE, Encoding::RLE);
        chunk.add(&body, |buf| page::Page::DataPage {
            buf,
            num_values,
            encoding,
            def_level_encoding,
            rep_level_encoding,
            statistics: None,
        })?;
    }

    let levels: usize = pages.iter().map(|page| page.level_count).sum();
    let mut metadata = ColumnChunkMetaData::builder(column)
        .set_encodings(
            [encoding, Encoding::RLE].into_iter().chain(dictionary.as_ref().map(|_| Encoding::PLAIN)).collect(),
        )
        .set_compression(chunk.codec.name())
        .set_num_values(levels as i64)
        .set_total_compressed_size(chunk.sink.bytes_written() as i64)
        .set_total_uncompressed_size(chunk.uncompressed as i64)
        .set_dictionary_page_offset(dictionary.map(|_| 0))
        .set_data_page_offset(chunk.data_offset as i64);
    if with_bounds {
        metadata = metadata.set_statistics(bounds(&pages, kind, (levels - count) as u64));
    }
    let bytes = Bytes::from(chunk.sink.into_inner()?.into_boxed_slice());
    let (bytes_written, rows_written) = (bytes.len() as u64, arrays.iter().map(|array| array.len() as u64).sum());
    let metadata = metadata.build()?;
    Ok((
        bytes,
        ColumnCloseResult {
            bytes_written,
            rows_written,
            metadata,
            bloom_filter: None,
            column_index: None,
            offset_index: None,
        },
    ))
}

fn words(page: &Page) -> &[i64] {
    if let Values::Words(words) = &page.values { words } else { &[] }
}

/// The most distinct integers for which a dictionary is clearly smaller than packed differences.
fn rival_to_deltas(pages: &[Page], width: usize) -> usize {
    let sample = pages.iter().map(words).max_by_key(|words| words.len()).unwrap_or_default();
    let (sample, mut packed) = (&sample[..sample.len().min(1025)], Vec::new());
    deltas(sample, 8 * width as u32, &mut packed);
    (1 << (packed.len() * 8 / sample.len().max(1)).min(24)) / 8
}

fn bounds(pages: &[Page], kind: Type, nulls: u64) -> Statistics {
    let widen = |(min, max): (i64, i64), word: &i64| (min.min(*word), max.max(*word));
    let found = pages.iter().fold((i64::MAX, i64::MIN), |bounds, page| words(page).iter().fold(bounds, widen));
    let (min, max) = Some(found).filter(|(min, max)| min <= max).unzip();
    match kind {
        Type::INT32 => {
            Statistics::int32(min.map(|min| min as i32), max.map(|max| max as i32), None, Some(nulls), false)
        }
        _ => Statistics::int64(min, max, None, Some(nulls), false),
    }
}

struct Chunk {
    sink: TrackedWrite<Vec<u8>>,
    codec: Codec,
    uncompressed: usize,
    data_offset: usize,
}

impl Chunk {
    fn new(room: usize, codec: Codec) -> Self {
        Self { sink: TrackedWrite::new(Vec::with_capacity(room)), codec, uncompressed: 0, data_offset: 0 }
    }

    fn add(&mut self, body: &[u8], page: impl FnOnce(Bytes) -> page::Page) -> Result<()> {
        let stored = self.codec.compress(body)?;
        let written = SerializedPageWriter::new(&mut self.sink)
            .write_page(CompressedPage::new(page(stored.into()), body.len()))?;
        self.uncompressed += written.uncompressed_size;
        if written.page_type == PageType::DICTIONARY_PAGE {
            self.data_offset = self.sink.bytes_written();
        }
        Ok(())
    }
}
