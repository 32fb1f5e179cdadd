//! Reads the parts that Protobuf and Avro are both made of.

use super::Reason;
use crate::value::Span;

#[derive(Clone, Copy)]
pub struct Cursor<'a> {
    /// It ends where the record does.
    bytes: &'a [u8],
    pub at: usize,
}

const CUT_SHORT: Reason = Reason::Borrowed("ends in the middle of a value");

#[inline(always)]
pub fn unzigzag(bits: u64) -> i64 {
    (bits >> 1) as i64 ^ -((bits & 1) as i64)
}

impl<'a> Cursor<'a> {
    pub fn new(text: &'a [u8], within: Span) -> Self {
        Self { bytes: &text[..within.end as usize], at: within.start as usize }
    }

    pub fn rest(&self) -> Span {
        Span::new(self.at, self.bytes.len())
    }

    #[inline(always)]
    pub fn is_done(&self) -> bool {
        self.at == self.bytes.len()
    }

    pub fn within(&self, span: Span) -> Self {
        Self::new(self.bytes, span)
    }

    pub fn bytes(&self, span: Span) -> &'a [u8] {
        &self.bytes[span.range()]
    }

    #[inline(always)]
    pub fn varint(&mut self) -> Result<u64, Reason> {
        let mut value = 0;
        for shift in 0..10 {
            let Some(byte) = self.bytes.get(self.at) else { return Err(CUT_SHORT) };
            value |= u64::from(byte & 0x7f) << (7 * shift);
            self.at += 1;
            if *byte < if shift == 9 { 2 } else { 0x80 } {
                return Ok(value);
            }
        }
        Err("has a number of more than 64 bits".into())
    }

    #[inline(always)]
    pub fn zigzag(&mut self) -> Result<i64, Reason> {
        self.varint().map(unzigzag)
    }

    #[inline(always)]
    pub fn take(&mut self, length: u64) -> Result<Span, Reason> {
        if length > (self.bytes.len() - self.at) as u64 {
            return Err(CUT_SHORT);
        }
        self.at += length as usize;
        Ok(Span::new(self.at - length as usize, self.at))
    }

    #[inline(always)]
    pub fn array<const N: usize>(&mut self) -> Result<[u8; N], Reason> {
        let Some(array) = self.bytes[self.at..].first_chunk() else { return Err(CUT_SHORT) };
        self.at += N;
        Ok(*array)
    }
}
