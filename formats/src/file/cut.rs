//! The start of a file, without the rest.

use std::sync::Arc;

use super::{Piece, Pieces, Start, Unpacker};

/// Little is then lost with the last piece.
const PIECE_BYTES: usize = 16 << 10;

/// Leaves out the last piece, in which the cut falls, and any error that the cut leads to.
pub struct CutShort(pub Arc<dyn Unpacker>);

struct OneBehind {
    pieces: Box<dyn Pieces>,
    held: Option<Piece>,
}

impl Unpacker for CutShort {
    fn unpack(&self, start: Start) -> Result<Box<dyn Pieces>, String> {
        let mut pieces = self.0.unpack(Start { piece_bytes: PIECE_BYTES, ..start })?;
        Ok(Box::new(OneBehind { held: pieces.next()?, pieces }))
    }
}

impl Pieces for OneBehind {
    fn next(&mut self) -> Result<Option<Piece>, String> {
        let next = self.held.as_ref().and_then(|_| self.pieces.next().ok()?);
        Ok(std::mem::replace(&mut self.held, next).filter(|_| self.held.is_some()))
    }

    fn ignored(&self) -> Vec<String> {
        self.pieces.ignored()
    }
}
