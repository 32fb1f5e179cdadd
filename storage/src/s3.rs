use std::{collections::HashMap, sync::Arc, time::Duration};

use object_store::{
    BackoffConfig, ObjectStore, RetryConfig,
    aws::{AmazonS3Builder, AmazonS3ConfigKey},
};
use weir_crds::{Failure, SecretRef, Storage};

use crate::{Secrets, failure};

/// How to reach a bucket.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct S3Access {
    pub endpoint: Option<String>,
    pub region: Option<String>,
    pub secret_ref: Option<SecretRef>,
    pub profile: Option<String>,
    pub workload_identity: bool,
}

/// The bucket and the key of an `s3://` URL. The key is taken as written, since it may be a glob.
pub fn split_s3_url(url: &str) -> Result<(&str, &str), String> {
    let rest = url.strip_prefix("s3://").or(url.strip_prefix("s3a://")).unwrap_or_default();
    let (bucket, key) = rest.split_once('/').unwrap_or((rest, ""));
    if bucket.is_empty() || !bucket.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-_".contains(&byte)) {
        return Err("must start with s3:// and a bucket's name".into());
    }
    Ok((bucket, key))
}

impl From<&Storage> for S3Access {
    fn from(storage: &Storage) -> Self {
        let Storage { endpoint, region, secret_ref, workload_identity, .. } = storage.clone();
        Self { endpoint, region, secret_ref, profile: None, workload_identity }
    }
}

impl S3Access {
    pub fn check_endpoint(endpoint: &str) -> Result<(), &'static str> {
        match url::Url::parse(endpoint) {
            Ok(url) if url.password().is_some() => Err("must not hold a password; put credentials in a Secret"),
            Ok(url) if ["http", "https"].contains(&url.scheme()) && endpoint.bytes().all(|b| b.is_ascii_graphic()) => {
                Ok(())
            }
            _ => Err("must be a URL such as http://minio:9000"),
        }
    }

    pub fn open(&self, bucket: &str, secrets: &Secrets) -> Result<Arc<dyn ObjectStore>, Failure> {
        let settings = self.settings(secrets)?;
        let setting = |name| settings.get(name).cloned().or_else(|| environment(name));
        let mut builder = if self.workload_identity { AmazonS3Builder::from_env() } else { AmazonS3Builder::new() };
        match (settings.get("access_key_id"), settings.get("secret_access_key"), &self.secret_ref) {
            (Some(id), Some(key), _) => {
                let token = settings.get("session_token");
                // They become HTTP headers, and the client panics on a header that is not printable.
                if [id, key].into_iter().chain(token).any(|value| value.bytes().any(|b| b.is_ascii_control())) {
                    return Err(Failure::fault("the S3 credentials hold a line break or a control character"));
                }
                builder = builder.with_access_key_id(id).with_secret_access_key(key);
                builder = token.into_iter().fold(builder, AmazonS3Builder::with_token);
            }
            (.., Some(SecretRef { name })) => {
                return Err(Failure::Fault(format!(
                    "Secret `{name}` needs an AWS `credentials` file, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
                )));
            }
            // Left to itself, a client with no keys would call the metadata service.
            _ => builder = builder.with_skip_signature(!self.workload_identity),
        }
        if let Some(endpoint) = self.endpoint.clone().or(setting("endpoint_url_s3")).or(setting("endpoint_url")) {
            Self::check_endpoint(&endpoint).map_err(|fault| Failure::Fault(format!("the S3 endpoint {fault}")))?;
            builder = builder.with_allow_http(true).with_config(AmazonS3ConfigKey::Endpoint, endpoint);
        }
        let region = self.region.clone().or(setting("region")).or(setting("default_region"));
        if region.iter().any(|region| !region.bytes().all(|b| b.is_ascii_alphanumeric() || b"-_".contains(&b))) {
            return Err(Failure::fault("an S3 region has only letters, digits and hyphens"));
        }
        // Few retries here: the unit has its own, and says why it waits.
        let retry =
            RetryConfig { backoff: BackoffConfig::default(), max_retries: 4, retry_timeout: Duration::from_secs(10) };
        let builder = builder.with_bucket_name(bucket).with_region(region.as_deref().unwrap_or("us-east-1"));
        Ok(Arc::new(builder.with_retry(retry).build().map_err(|error| failure(&error))?))
    }

    /// The Secret's settings or, without one, the environment's keys; by lowercase name, less the `aws_`.
    fn settings(&self, secrets: &Secrets) -> Result<HashMap<String, String>, Failure> {
        let Some(SecretRef { name }) = &self.secret_ref else {
            let keys = ["access_key_id", "secret_access_key", "session_token"];
            return Ok(keys.into_iter().filter_map(|key| Some((key.into(), environment(key)?))).collect());
        };
        let mut settings = secrets.read(name)?;
        if let Some(file) = settings.remove("credentials") {
            let fault = |what| Failure::Fault(format!("the `credentials` file of Secret `{name}` {what}"));
            let file = ini::Ini::load_from_str_noescape(&file).map_err(|_| fault("cannot be parsed".into()))?;
            let profile = self.profile.as_deref().unwrap_or("default");
            let section = file.section(Some(profile)).ok_or_else(|| fault(format!("has no profile `{profile}`")))?;
            settings.extend(section.iter().map(|(key, value)| (key.to_owned(), value.to_owned())));
        }
        Ok(settings
            .into_iter()
            .map(|(key, value)| (key.to_lowercase().trim_start_matches("aws_").into(), value))
            .collect())
    }
}

fn environment(setting: &str) -> Option<String> {
    std::env::var(format!("AWS_{}", setting.to_uppercase())).ok().filter(|value| !value.is_empty())
}
