//! The start of a file, without the rest.

use std::sync::Arc;

use super::{Piece, Pieces, Start, Unpacker};

/// Where the cut leads to an error, as in gzip, little is then lost with the piece that it falls in.
const PIECE_BYTES: usize = 16 << 10;

/// Leaves out the record in which the cut falls, and any error that the cut leads to.
pub struct CutShort(pub Arc<dyn Unpacker>);

struct UntilError {
    pieces: Box<dyn Pieces>,
    first: Option<Piece>,
    has_ended: bool,
}

impl Unpacker for CutShort {
    fn unpack(&self, start: Start) -> Result<Box<dyn Pieces>, String> {
        let mut pieces = self.0.unpack(Start { piece_bytes: PIECE_BYTES, is_cut: true, ..start })?;
        let first = pieces.next()?;
        Ok(Box::new(UntilError { has_ended: first.is_none(), first, pieces }))
    }
}

impl Pieces for UntilError {
    fn next(&mut self) -> Result<Option<Piece>, String> {
        let next = if self.has_ended { None } else { self.first.take().or_else(|| self.pieces.next().ok()?) };
        self.has_ended = next.is_none();
        Ok(next)
    }

    fn ignored(&self) -> Vec<String> {
        self.pieces.ignored()
    }
}
