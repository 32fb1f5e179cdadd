use std::{collections::HashMap, sync::Arc};

use object_store::{ObjectStore, aws::AmazonS3Builder};
use weir_crds::Failure;

use super::{Opening, built, environment, plain_name, printable};

pub fn open(opening: Opening) -> Result<Arc<dyn ObjectStore>, Failure> {
    let (access, settings) = (opening.access, settings(opening)?);
    let setting =
        |name: &str| settings.get(name).cloned().or_else(|| environment(&format!("AWS_{}", name.to_uppercase())));
    let mut builder = if access.workload_identity { AmazonS3Builder::from_env() } else { AmazonS3Builder::new() };
    if let Some((id, key)) = settings.get("access_key_id").zip(settings.get("secret_access_key")) {
        let token = settings.get("session_token").map(|token| printable(token)).transpose()?;
        builder = builder.with_access_key_id(printable(id)?).with_secret_access_key(printable(key)?);
        builder = token.into_iter().fold(builder, AmazonS3Builder::with_token);
    } else {
        let needed = "an AWS `credentials` file, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY";
        builder = builder.with_skip_signature(opening.is_anonymous(needed)?);
    }
    let endpoint = access.endpoint.clone().or(setting("endpoint_url_s3")).or(setting("endpoint_url"));
    builder = builder.with_client_options(opening.client(endpoint.as_deref())?);
    builder = endpoint.into_iter().fold(builder, AmazonS3Builder::with_endpoint);
    let region = access.region.clone().or(setting("region")).or(setting("default_region"));
    let region = plain_name("an S3 region", region.as_deref().unwrap_or("us-east-1"))?;
    built(builder.with_bucket_name(opening.bucket).with_region(region).with_retry(opening.retry()).build())
}

/// By lowercase name, less the `aws_`.
fn settings(opening: Opening) -> Result<HashMap<String, String>, Failure> {
    let secret = opening.access.secret_ref.as_ref().map(|secret| opening.secrets.read(&secret.name)).transpose()?;
    let settings = match opening.access.secret_ref.as_ref().zip(secret) {
        Some((secret, mut keys)) if let Some(file) = keys.get("credentials").cloned() => {
            let fault = |what| Failure::Fault(format!("the `credentials` file of Secret `{}` {what}", secret.name));
            let file = ini::Ini::load_from_str_noescape(&file).map_err(|_| fault("cannot be parsed".into()))?;
            let profile = opening.access.profile.as_deref().unwrap_or("default");
            let section = file.section(Some(profile)).ok_or_else(|| fault(format!("has no profile `{profile}`")))?;
            keys.extend(section.iter().map(|(key, value)| (key.to_uppercase(), value.to_owned())));
            keys
        }
        _ => opening.keys(&["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"])?,
    };
    Ok(settings.into_iter().map(|(key, value)| (key.to_lowercase().trim_start_matches("aws_").into(), value)).collect())
}
