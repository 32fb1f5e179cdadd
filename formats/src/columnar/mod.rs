//! Parquet and Arrow, whose files are typed columns already. Each file's columns are bound to the wanted ones by name.

mod arrow_file;
mod parquet_file;
mod shape;
mod unparsed;
mod values;

use std::{cell::Cell, panic::AssertUnwindSafe, sync::Once};

pub use arrow_file::ArrowFile;
pub use parquet_file::ParquetFile;
pub use shape::ColumnShape;
pub(crate) use shape::UUID;
pub(crate) use unparsed::without_parsing;
pub(crate) use values::{Values, plain};

/// The libraries panic on some damaged files. That is such a file's error, and no news for the terminal.
pub fn guarded<T>(read: impl FnOnce() -> Result<T, String>) -> Result<T, String> {
    thread_local!(static IS_GUARDED: Cell<bool> = const { Cell::new(false) });
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let usual = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            if !IS_GUARDED.get() {
                usual(panic)
            }
        }));
    });
    IS_GUARDED.set(true);
    let outcome = std::panic::catch_unwind(AssertUnwindSafe(read));
    IS_GUARDED.set(false);
    outcome.unwrap_or_else(|_| Err("its parts do not fit together".into()))
}
