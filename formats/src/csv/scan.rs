//! Finds the structure of delimited text, 64 bytes at a time, as bit masks.

use std::ops::ControlFlow;

const BLOCK: usize = 64;

/// One bit for each byte of a block.
#[derive(Clone, Copy)]
pub struct Block {
    /// Where the block starts in the text.
    pub base: usize,
    /// Delimiters and record ends outside quotes.
    pub separators: u64,
    /// CRs and LFs outside quotes. CRLF so makes an empty record, which is skipped like any other.
    pub record_ends: u64,
    /// Line ends, inside quotes too; for CRLF, its CR.
    pub line_ends: u64,
    /// Quotes that open or close a field, or are doubled within one.
    pub quotes: u64,
    /// The second quote of each doubled pair.
    pub escapes: u64,
    /// Bytes that follow a closing quote and should not.
    pub strays: u64,
}

/// Shows `visit` each block of `text`, which starts at a record. Returns whether the scan ended inside quotes.
#[inline(always)]
pub fn scan(text: &[u8], delimiter: u8, visit: impl FnMut(Block) -> ControlFlow<()>) -> bool {
    #[cfg(target_arch = "x86_64")]
    if avx2::is_available() {
        #[allow(unsafe_code)]
        // SAFETY: the processor has just been found to have every feature that the function enables.
        return unsafe { avx2::scan(text, delimiter, visit) };
    }
    scan_with(text, delimiter, portable_matches, visit)
}

/// The instructions that every processor of the target has: SSE2, or NEON.
#[inline(always)]
fn portable_matches(block: &[u8; BLOCK], byte: u8) -> u64 {
    let lanes = block.as_chunks::<16>().0.iter().enumerate();
    lanes.fold(0, |mask, (lane, bytes)| {
        mask | u64::from(wide::u8x16::from_array(*bytes).simd_eq(wide::u8x16::splat(byte)).to_bitmask()) << (lane * 16)
    })
}

#[cfg(target_arch = "x86_64")]
mod avx2 {
    use std::arch::x86_64::{__m256i, _mm256_cmpeq_epi8, _mm256_movemask_epi8, _mm256_set1_epi8};

    use super::*;

    pub fn is_available() -> bool {
        is_x86_feature_detected!("avx2") && is_x86_feature_detected!("bmi1") && is_x86_feature_detected!("popcnt")
    }

    #[target_feature(enable = "avx2,bmi1,popcnt")]
    pub fn scan(text: &[u8], delimiter: u8, visit: impl FnMut(Block) -> ControlFlow<()>) -> bool {
        let matches = |block: &[u8; BLOCK], byte: u8| {
            let halves: [__m256i; 2] = wide::bytemuck::cast(*block);
            let mask = |half| _mm256_movemask_epi8(_mm256_cmpeq_epi8(half, _mm256_set1_epi8(byte as i8))) as u32;
            u64::from(mask(halves[0])) | u64::from(mask(halves[1])) << 32
        };
        scan_with(text, delimiter, matches, visit)
    }
}

/// Sets each bit that has an odd number of set bits at or below it.
#[inline(always)]
fn prefix_parity(bits: u64) -> u64 {
    [1, 2, 4, 8, 16, 32].into_iter().fold(bits, |bits, shift| bits ^ (bits << shift))
}

#[inline(always)]
fn scan_with(
    text: &[u8],
    delimiter: u8,
    matches: impl Fn(&[u8; BLOCK], u8) -> u64,
    mut visit: impl FnMut(Block) -> ControlFlow<()>,
) -> bool {
    let (blocks, tail) = text.as_chunks::<BLOCK>();
    let mut padded = [0; BLOCK];
    padded[..tail.len()].copy_from_slice(tail);
    // What the last byte of the block before was. `in_quotes` is all ones or all zeros.
    let (mut in_quotes, mut was_boundary, mut was_closing, mut was_return) = (0u64, 1u64, 0u64, 0u64);
    let mut has_quotes = false;
    for index in 0..blocks.len() + 1 {
        let (block, real) = blocks.get(index).map_or((&padded, (1u64 << tail.len()) - 1), |block| (block, u64::MAX));
        let (feeds, returns) = (matches(block, b'\n'), matches(block, b'\r'));
        let marks = matches(block, delimiter) | feeds | returns;
        let mut quotes = matches(block, b'"');
        let mut inside = in_quotes;
        // Text that has had a quote will have more, and a test of each block would be mispredicted.
        has_quotes |= quotes != 0;
        if has_quotes {
            loop {
                inside = prefix_parity(quotes) ^ in_quotes;
                // A quote in the middle of an unquoted field, as in 5" disk, is plain text and opens nothing.
                let literal = quotes & inside & !((marks | quotes) << 1 | was_boundary);
                if literal == 0 {
                    break;
                }
                quotes ^= literal & literal.wrapping_neg();
            }
        }
        let closing = quotes & !inside;
        let after_closing = closing << 1 | was_closing;
        let flow = visit(Block {
            base: index * BLOCK,
            separators: marks & !inside,
            record_ends: (feeds | returns) & !inside,
            line_ends: returns | feeds & !(returns << 1 | was_return),
            quotes,
            escapes: after_closing & quotes,
            strays: after_closing & !(quotes | marks) & real,
        });
        in_quotes = ((inside as i64) >> 63) as u64;
        (was_boundary, was_closing, was_return) = ((marks | quotes) >> 63, closing >> 63, returns >> 63);
        if flow.is_break() {
            break;
        }
    }
    in_quotes != 0
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_portable_scan_agrees_with_the_one_chosen_here() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..200 {
            let text: Vec<u8> = (0..random.usize(..300)).map(|_| b"ab\",\r\n"[random.usize(..6)]).collect();
            let (mut chosen, mut portable) = (Vec::new(), Vec::new());
            let note = |all: &mut Vec<_>, b: Block| {
                all.push((b.separators, b.quotes, b.line_ends));
                ControlFlow::Continue(())
            };
            let open = scan(&text, b',', |block| note(&mut chosen, block));
            assert_eq!(scan_with(&text, b',', portable_matches, |block| note(&mut portable, block)), open);
            assert_eq!(chosen, portable);
        }
    }
}
