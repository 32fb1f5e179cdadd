mod averages;
mod describe;
mod lists;

pub use averages::{ema, sma, twa};
pub use describe::describe;
