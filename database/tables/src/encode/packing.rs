//! Parquet's encodings of integers.

/// DELTA_BINARY_PACKED takes differences a block at a time, and gives each miniblock a width of its own.
const BLOCK: usize = 256;
const MINIBLOCK: usize = 64;

pub fn varint(mut value: u64, out: &mut Vec<u8>) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

fn zigzag(value: i64, out: &mut Vec<u8>) {
    varint(((value << 1) ^ (value >> 63)) as u64, out);
}

pub fn width_of(value: u64) -> usize {
    (u64::BITS - value.leading_zeros()) as usize
}

/// Packs groups of eight values, each of at most `width` bits, low bits first.
#[inline]
fn pack<T: Copy + Into<u64>>(groups: &[[T; 8]], width: usize, out: &mut Vec<u8>) {
    let (mut at, end) = (out.len(), out.len() + groups.len() * width);
    // Whole words are written, past the end; the excess is cut off afterwards.
    out.resize(end + 16, 0);
    if width <= 16 {
        let join = |four: &[T]| four.iter().rev().fold(0u64, |word, value| word << width | (*value).into());
        for group in groups {
            let word = u128::from(join(&group[..4])) | u128::from(join(&group[4..])) << (4 * width);
            out[at..at + 16].copy_from_slice(&word.to_le_bytes());
            at += width;
        }
    } else {
        let (mut held, mut bits) = (0u128, 0);
        for value in groups.as_flattened() {
            held |= u128::from((*value).into()) << (bits & 7);
            out[at..at + 16].copy_from_slice(&held.to_le_bytes());
            bits += width;
            (at, held, bits) = (at + bits / 8, held >> (bits & !7), bits & 7);
        }
    }
    out.truncate(end);
}

/// One bit-packed run of the RLE hybrid encoding.
pub fn packed_run(values: &[u32], width: usize, out: &mut Vec<u8>) {
    varint((values.len().div_ceil(8) as u64) << 1 | 1, out);
    let (groups, rest) = values.as_chunks();
    pack(groups, width, out);
    if !rest.is_empty() {
        pack(&[std::array::from_fn(|place| rest.get(place).copied().unwrap_or(0))], width, out);
    }
}

/// DELTA_BINARY_PACKED, for integers that are `bits` wide. Differences wrap at that width.
pub fn deltas(values: &[i64], bits: u32, out: &mut Vec<u8>) {
    [BLOCK, BLOCK / MINIBLOCK, values.len()].into_iter().for_each(|count| varint(count as u64, out));
    zigzag(values.first().copied().unwrap_or(0), out);
    let (spare, mut block) = (64 - bits, [0u64; BLOCK]);
    for (earlier, later) in values.chunks(BLOCK).zip(values.get(1..).unwrap_or_default().chunks(BLOCK)) {
        let mut least = i64::MAX;
        for ((delta, earlier), later) in block.iter_mut().zip(earlier).zip(later) {
            let difference = later.wrapping_sub(*earlier) << spare >> spare;
            (*delta, least) = (difference as u64, least.min(difference));
        }
        block[later.len()..].fill(least as u64);
        block.iter_mut().for_each(|delta| *delta = delta.wrapping_sub(least as u64));
        zigzag(least, out);
        let miniblocks = block.as_chunks::<MINIBLOCK>().0;
        let widths: [usize; BLOCK / MINIBLOCK] =
            std::array::from_fn(|at| width_of(miniblocks[at].iter().fold(0, |all, delta| all | delta)));
        out.extend(widths.map(|width| width as u8));
        miniblocks
            .iter()
            .zip(widths)
            .filter(|(_, width)| *width > 0)
            .for_each(|(mini, width)| pack(mini.as_chunks().0, width, out));
    }
}
