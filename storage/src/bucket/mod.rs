//! A bucket's URL and credentials to a client. Left to itself, one with no keys would call a metadata service.

mod azure;
mod gcs;
mod s3;

use std::{collections::HashMap, fmt, sync::Arc, time::Duration};

use object_store::{BackoffConfig, Certificate, ClientOptions, ObjectStore, RetryConfig};
use weir_crds::{Failure, node::BucketAccess};

use crate::{Secrets, failure};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Cloud {
    Amazon,
    Google,
    Azure,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Bucket {
    pub cloud: Cloud,
    name: String,
}

impl Cloud {
    const ALL: [Self; 3] = [Self::Amazon, Self::Google, Self::Azure];

    /// The first is the one that Weir writes.
    pub fn schemes(self) -> [&'static str; 2] {
        match self {
            Self::Amazon => ["s3", "s3a"],
            Self::Google => ["gs", "gcs"],
            Self::Azure => ["az", "ms"],
        }
    }
}

impl Bucket {
    /// A URL's bucket and key. The key is taken as written, since it may be a glob.
    pub fn of(url: &str) -> Result<(Self, &str), String> {
        let (scheme, rest) = url.split_once("://").unwrap_or_default();
        let (name, key) = rest.split_once('/').unwrap_or((rest, ""));
        let is_named = !name.is_empty() && name.bytes().all(|b| b.is_ascii_alphanumeric() || b".-_".contains(&b));
        let cloud = Cloud::ALL.into_iter().find(|cloud| is_named && cloud.schemes().contains(&scheme));
        let cloud = cloud.ok_or("must start with s3://, gs:// or az:// and a bucket's name")?;
        Ok((Self { cloud, name: name.into() }, key))
    }

    pub fn open(&self, access: &BucketAccess, secrets: &Secrets) -> Result<Arc<dyn ObjectStore>, Failure> {
        let opening = Opening { bucket: &self.name, access, secrets };
        match self.cloud {
            Cloud::Amazon => s3::open(opening),
            Cloud::Google => gcs::open(opening),
            Cloud::Azure => azure::open(opening),
        }
    }
}

impl fmt::Display for Bucket {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}://{}", self.cloud.schemes()[0], self.name)
    }
}

pub fn check_endpoint(endpoint: &str) -> Result<url::Url, &'static str> {
    match url::Url::parse(endpoint) {
        Ok(url) if url.password().is_some() => Err("must not hold a password; put credentials in a Secret"),
        Ok(url) if ["http", "https"].contains(&url.scheme()) && endpoint.bytes().all(|b| b.is_ascii_graphic()) => {
            Ok(url)
        }
        _ => Err("must be an http:// or https:// URL, with no spaces"),
    }
}

/// What the clouds' clients have in common.
#[derive(Clone, Copy)]
struct Opening<'a> {
    bucket: &'a str,
    access: &'a BucketAccess,
    secrets: &'a Secrets,
}

impl Opening<'_> {
    /// The Secret's keys or, without one, these variables of the environment.
    fn keys(self, variables: &[&str]) -> Result<HashMap<String, String>, Failure> {
        match &self.access.secret_ref {
            Some(secret) => self.secrets.profile(&secret.name, self.access.profile.as_deref()),
            None => Ok(variables.iter().filter_map(|name| Some((name.to_string(), environment(name)?))).collect()),
        }
    }

    /// For when no key has been found: whether to go unsigned.
    fn is_anonymous(self, needed: &str) -> Result<bool, Failure> {
        match &self.access.secret_ref {
            Some(secret) => Err(Failure::Fault(format!("Secret `{}` needs {needed}", secret.name))),
            None => Ok(!self.access.workload_identity),
        }
    }

    /// Few retries here: the unit has its own, and says why it waits.
    fn retry(self) -> RetryConfig {
        let max_retries = if self.access.tries_once { 0 } else { 4 };
        RetryConfig { backoff: BackoffConfig::default(), max_retries, retry_timeout: Duration::from_secs(10) }
    }

    fn client(self, endpoint: Option<&str>) -> Result<ClientOptions, Failure> {
        endpoint.map(check_endpoint).transpose().map_err(|fault| Failure::Fault(format!("the endpoint {fault}")))?;
        let options = ClientOptions::new().with_allow_http(endpoint.is_some());
        let Some(path) = &self.access.trust_store else { return Ok(options) };
        let unusable = |cause: &dyn fmt::Display| Failure::Fault(format!("cannot use the trust store {path}: {cause}"));
        let pem = std::fs::read(path).map_err(|error| unusable(&error))?;
        let authorities = Certificate::from_pem_bundle(&pem).ok().filter(|found| !found.is_empty());
        let authorities = authorities.ok_or_else(|| unusable(&"it has no PEM certificates"))?;
        Ok(authorities.into_iter().fold(options, ClientOptions::with_root_certificate))
    }
}

fn built(store: object_store::Result<impl ObjectStore>) -> Result<Arc<dyn ObjectStore>, Failure> {
    Ok(Arc::new(store.map_err(|error| Failure::fault(failure(&error)))?))
}

/// It becomes part of a header or a URL, and the client panics on one that is not printable.
fn printable(value: &str) -> Result<&str, Failure> {
    match value.bytes().any(|byte| byte.is_ascii_control()) {
        true => Err(Failure::fault("the credentials hold a line break or a control character")),
        false => Ok(value),
    }
}

fn plain_name<'a>(what: &str, name: &'a str) -> Result<&'a str, Failure> {
    match name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.:".contains(&byte)) {
        true => Ok(name),
        false => Err(Failure::Fault(format!("{what} has only letters, digits and hyphens"))),
    }
}

fn environment(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}
