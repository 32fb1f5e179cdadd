//! A resource as JSON: its name, and the version by which two people's edits are told apart.

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::{ApiError, Applying};

/// As `kind/name`.
pub fn name_of(resource: &Value) -> String {
    let text = |value: &Value| value.as_str().unwrap_or_default().to_lowercase();
    format!("{}/{}", text(&resource["kind"]), text(&resource["metadata"]["name"]))
}

/// Kubernetes' own moves with each change of the status, which is nobody's edit.
pub fn version_of(resource: &Value) -> String {
    let mut written = json!([resource["spec"], resource["metadata"]["labels"]]);
    written.sort_all_objects();
    format!("{:.16x}", Sha256::digest(written.to_string()))
}

/// If `new` is an edit of a version that it names, gives `current` with that edit made.
pub fn edited(new: &Value, current: Option<&Value>, how: Applying) -> Result<Option<Value>, ApiError> {
    let conflict = |cause| Err(ApiError::conflict(format!("{} {cause}", name_of(new))));
    match (new["metadata"]["resourceVersion"].as_str(), current) {
        (None, Some(_)) if how.create => conflict("exists already"),
        (None, _) => Ok(None),
        (Some(_), None) => conflict("has been deleted since it was read"),
        (Some(read), Some(current))
            if read == version_of(current) || current["metadata"]["resourceVersion"] == read =>
        {
            let mut edited = current.clone();
            (edited["spec"], edited["metadata"]["labels"]) = (new["spec"].clone(), new["metadata"]["labels"].clone());
            for (key, value) in new["metadata"]["annotations"].as_object().into_iter().flatten() {
                edited["metadata"]["annotations"][key] = value.clone();
            }
            edited["metadata"]
                .as_object_mut()
                .into_iter()
                .for_each(|fields| fields.retain(|_, value| !value.is_null()));
            Ok(Some(edited))
        }
        _ => conflict("has been changed by somebody else since it was read"),
    }
}
