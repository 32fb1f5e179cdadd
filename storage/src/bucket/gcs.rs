use std::sync::Arc;

use object_store::{
    HeaderMap, HeaderValue, ObjectStore, StaticCredentialProvider,
    gcp::{GcpCredential, GoogleCloudStorageBuilder, GoogleConfigKey},
};
use serde_json::Value;
use weir_crds::Failure;

use super::{Opening, built, environment, plain_name, printable};

const TOKEN: &str = "GOOGLE_STORAGE_TOKEN";

pub fn open(opening: Opening) -> Result<Arc<dyn ObjectStore>, Failure> {
    let (access, keys) = (opening.access, opening.keys(&[TOKEN])?);
    let (mut builder, mut endpoint) = (GoogleCloudStorageBuilder::new(), access.endpoint.clone());
    let bearer = |token: &str| Arc::new(StaticCredentialProvider::new(GcpCredential { bearer: token.into() }));
    let key_file = key_file(opening, keys.keys());
    builder = match (&key_file, keys.get(TOKEN).or(keys.get("token"))) {
        (Some((path, key)), _) if key["type"] == "authorized_user" => builder.with_application_credentials(path),
        (Some((path, key)), _) if let Some(kind) = key["type"].as_str().filter(|kind| *kind != "service_account") => {
            let needed = "and not a service account's or a user's";
            return Err(Failure::Fault(format!("the JSON key {path} is of the type `{kind}`, {needed}")));
        }
        (Some((path, key)), _) => {
            endpoint = endpoint.or(key["gcs_base_url"].as_str().map(Into::into));
            builder.with_service_account_path(path)
        }
        (_, Some(token)) => builder.with_credentials(bearer(printable(token)?)),
        // Writes ask for a token even when they are to go unsigned.
        _ if opening.is_anonymous(&format!("a JSON key, or {TOKEN}"))? => {
            builder.with_credentials(bearer("")).with_skip_signature(true)
        }
        _ => builder,
    };
    let mut client = opening.client(endpoint.as_deref())?;
    if let Some(project) = &access.project {
        let (mut headers, project) = (HeaderMap::new(), plain_name("a project", project)?);
        headers.insert("x-goog-project-id", HeaderValue::from_str(project).map_err(Failure::fault)?);
        client = client.with_default_headers(headers);
    }
    if let Some(endpoint) = endpoint {
        builder = builder.with_config(GoogleConfigKey::BaseUrl, endpoint.trim_end_matches('/'));
    }
    let store =
        built(builder.with_bucket_name(opening.bucket).with_client_options(client).with_retry(opening.retry()).build());
    let Some((path, _)) = key_file else { return store };
    store.map_err(|failure| {
        let quotes_a_value = failure.to_string().contains("invalid type");
        let failure = if quotes_a_value { Failure::fault("a field has the wrong type") } else { failure };
        failure.during(format_args!("cannot use the JSON key {path}"))
    })
}

/// The path and the content of a JSON key: the first among a Secret's files, or the one that the environment names.
fn key_file<'a>(opening: Opening, names: impl Iterator<Item = &'a String>) -> Option<(String, Value)> {
    let content = |path: &str| std::fs::read(path).ok().and_then(|json| serde_json::from_slice::<Value>(&json).ok());
    let Some(secret) = &opening.access.secret_ref else {
        let path = environment("GOOGLE_APPLICATION_CREDENTIALS")?;
        return Some((path.clone(), content(&path).unwrap_or_default()));
    };
    let prefix = opening.access.profile.as_ref().map(|profile| format!("{profile}.")).unwrap_or_default();
    let paths = names.map(|name| format!("{}/{}/{prefix}{name}", opening.secrets.0.display(), secret.name));
    let is_key = |json: &Value| ["type", "private_key"].iter().any(|field| json.get(field).is_some());
    let keys = paths.filter_map(|path| content(&path).filter(is_key).map(|key| (path, key)));
    keys.min_by(|one, other| one.0.cmp(&other.0))
}
