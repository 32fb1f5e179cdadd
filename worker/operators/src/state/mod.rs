//! What operators keep between batches. Each collection is saved in increments, and counts its own memory.

mod fold;
mod keyed;
mod packed;
mod runs;
mod serial;
mod watermark;

pub use fold::{EachColumn, Fold, Folded, Matrix};
pub use keyed::{Kept, Keyed};
pub use packed::{Packed, unpack};
pub use runs::{Runs, Shrink, numbers, renumbered};
pub use serial::{Pass, Serial};
pub use watermark::{Patience, Watermark, without_strays};
