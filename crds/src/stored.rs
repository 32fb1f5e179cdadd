//! Every JSON document that Weir stores gives its version as `format`.

use serde::{Deserialize, de::DeserializeOwned};

/// Reads one of a version up to `newest`. An error follows its name and a colon.
pub fn read_stored<T: DeserializeOwned>(bytes: &[u8], newest: u32) -> Result<T, String> {
    #[derive(Deserialize)]
    struct Version {
        format: u32,
    }
    let broken = |error| format!("it is broken, or not Weir's: {error}");
    match serde_json::from_slice(bytes).map_err(broken)? {
        Version { format } if format > newest => Err(format!("it has format {format}, from a newer Weir")),
        _ => serde_json::from_slice(bytes).map_err(broken),
    }
}
