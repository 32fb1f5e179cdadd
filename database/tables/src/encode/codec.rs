//! How a column's pages are compressed.

use parquet::{
    basic::{Compression, ZstdLevel},
    errors::{ParquetError, Result},
};
use zstd::zstd_safe::{self, zstd_sys as sys};

const SAMPLE: usize = 16 << 10;

pub enum Codec {
    None,
    Snappy(Box<snap::raw::Encoder>),
    /// Zstandard that hardly looks for repeats, and so is little but Huffman coding. It is twice as fast as Snappy.
    Entropy,
}

impl Codec {
    pub fn snappy() -> Self {
        Self::Snappy(Box::new(snap::raw::Encoder::new()))
    }

    /// Identifiers and short phrases have few long repeats, which are all that Snappy can save.
    pub fn for_text(text: &[u8]) -> Result<Self> {
        let (sample, mut snappy) = (&text[..text.len().min(SAMPLE)], Self::snappy());
        let is_as_good = Self::Entropy.compress(sample)?.len() <= snappy.compress(sample)?.len();
        Ok(if is_as_good { Self::Entropy } else { snappy })
    }

    pub fn name(&self) -> Compression {
        match self {
            Self::None => Compression::UNCOMPRESSED,
            Self::Snappy(_) => Compression::SNAPPY,
            Self::Entropy => Compression::ZSTD(ZstdLevel::default()),
        }
    }

    pub fn compress(&mut self, body: &[u8]) -> Result<Vec<u8>> {
        match self {
            Self::None => Ok(body.to_vec()),
            Self::Snappy(snappy) => Ok(snappy.compress_vec(body)?),
            Self::Entropy => entropy_coded(body).ok_or_else(|| ParquetError::General("Zstandard failed".into())),
        }
    }
}

/// Zstandard's fast levels turn Huffman coding off, and the safe binding's stable API cannot turn it on again.
#[allow(unsafe_code)]
fn entropy_coded(body: &[u8]) -> Option<Vec<u8>> {
    use sys::ZSTD_cParameter::{ZSTD_c_compressionLevel as LEVEL, ZSTD_c_experimentalParam5 as HUFFMAN};
    let mut out = Vec::<u8>::with_capacity(zstd_safe::compress_bound(body.len()));
    // SAFETY: the context is checked, used and freed here. Each pointer goes with its buffer's size, and the length
    // that is set is the number of bytes that were written.
    unsafe {
        let context = std::ptr::NonNull::new(sys::ZSTD_createCCtx())?.as_ptr();
        sys::ZSTD_CCtx_setParameter(context, LEVEL, -1000);
        sys::ZSTD_CCtx_setParameter(context, HUFFMAN, 1);
        let size =
            sys::ZSTD_compress2(context, out.as_mut_ptr().cast(), out.capacity(), body.as_ptr().cast(), body.len());
        sys::ZSTD_freeCCtx(context);
        (sys::ZSTD_isError(size) == 0).then(|| out.set_len(size))?;
    }
    Some(out)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn identifiers_are_entropy_coded_to_about_half_and_long_repeats_go_to_snappy() -> Result<()> {
        let mut random = fastrand::Rng::with_seed(1);
        let identifiers: String = (0..2000).map(|_| format!("{:016x}", random.u64(..))).collect();
        let mut codec = Codec::for_text(identifiers.as_bytes())?;
        let stored = codec.compress(identifiers.as_bytes())?;
        assert!(stored.len() < identifiers.len() * 52 / 100);
        assert_eq!(zstd::decode_all(&stored[..])?, identifiers.as_bytes());
        let lines: String = (0..2000).map(|number| format!("request {number} was served from the cache")).collect();
        assert_eq!(Codec::for_text(lines.as_bytes())?.name(), Compression::SNAPPY);
        Ok(())
    }
}
