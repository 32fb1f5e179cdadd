//! `readHttp` and `writeHttp`, and the client that they share.

mod reader;
mod writer;

use std::time::Duration;

use bytes::Bytes;
pub use reader::HttpFetch;
use reqwest::{
    Client, Method, Response, StatusCode, Url,
    header::{
        CONTENT_LENGTH, CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue, LOCATION, RETRY_AFTER, TRANSFER_ENCODING,
    },
    redirect::Policy,
};
use weir_crds::{
    Diagnostic, Failure, Setting, Tls,
    node::{self, HttpAccess},
};
use weir_storage::{Secrets, check_endpoint, network_failure};
pub use writer::HttpWriter;

const FIRST_WAIT: Duration = Duration::from_millis(100);
const LONGEST_WAIT: Duration = Duration::from_secs(2);
/// For a server that says how long.
const LONGEST_ASKED: Duration = Duration::from_secs(60);

pub struct Endpoint {
    url: Url,
    options: HttpAccess,
    headers: HeaderMap,
    /// The second has no certificate of its own, for other hosts.
    clients: [Client; 2],
}

#[derive(Clone)]
struct Request {
    method: Method,
    body: Option<Bytes>,
    content_type: Option<&'static str>,
    /// The body is rows, which a redirect must not drop; or it is from a Secret, and must not go to another host.
    is_delivery: bool,
    is_secret: bool,
}

pub fn check(options: &HttpAccess) -> Result<Url, Diagnostic> {
    for (name, setting) in &options.headers {
        let value = if let Setting::Plain(value) = setting { value } else { "" };
        header(name, value).map_err(|fault| Diagnostic::new("headers", fault))?;
    }
    if options.profile.is_some() && options.secret_ref.is_none() {
        return Err(Diagnostic::new("profile", "needs `secretRef`"));
    }
    check_endpoint(&options.url).map_err(|fault| Diagnostic::new("url", fault))
}

fn header(name: &str, value: &str) -> Result<(HeaderName, HeaderValue), String> {
    match (HeaderName::try_from(name), HeaderValue::try_from(value)) {
        (Err(_), _) => Err(format!("{name:?} cannot be a header's name")),
        // A wrong length would cut a body short.
        (Ok(given), _) if [CONTENT_LENGTH, TRANSFER_ENCODING].contains(&given) => {
            Err(format!("`{name}` is Weir's to set"))
        }
        (_, Err(_)) => Err(format!("the header `{name}` holds a line break or a control character")),
        (Ok(name), Ok(value)) => Ok((name, value)),
    }
}

fn method_of(method: node::Method) -> Method {
    format!("{method:?}").to_uppercase().parse().unwrap_or_default()
}

/// A query can hold a token.
fn shown(url: &Url) -> String {
    format!("{}{}", url.origin().ascii_serialization(), url.path())
}

impl Endpoint {
    pub fn open(options: &HttpAccess, secrets: &Secrets) -> Result<Self, Failure> {
        let (mut url, mut given) = (check(options).map_err(Failure::fault)?, Vec::new());
        if let Some(secret) = &options.secret_ref {
            let keys = secrets.profile(&secret.name, options.profile.as_deref())?;
            let basic = |(user, password)| {
                format!(
                    "Basic {}",
                    base64::Engine::encode(&base64::prelude::BASE64_STANDARD, format!("{user}:{password}"))
                )
            };
            let value = keys.get("token").map(|token| format!("Bearer {token}"));
            let value = value.or(keys.get("username").zip(keys.get("password")).map(basic));
            if let Some(query) = keys.get("query") {
                url.set_query(Some(&url.query().into_iter().chain([&**query]).collect::<Vec<_>>().join("&")));
            } else if value.is_none() {
                let keys = "`token`, or `username` and `password`, or `query`";
                return Err(Failure::Fault(format!("Secret `{}` needs {keys}", secret.name)));
            }
            given.extend(value.map(|value| ("authorization", value)));
        }
        for (name, setting) in &options.headers {
            given.push((name, secrets.setting(setting)?));
        }
        let mut headers = HeaderMap::new();
        for (name, value) in given {
            let (name, value) = header(name, &value).map_err(Failure::Fault)?;
            headers.insert(name, value);
        }
        let own = secrets.tls_client(options.tls.as_ref(), options.accept_unverified_certificates)?;
        let mut other = own.clone();
        other.client_auth_cert_resolver = secrets.tls_client(None::<&Tls>, true)?.client_auth_cert_resolver;
        other.resumption = rustls::client::Resumption::disabled();
        let client = |tls| {
            let builder = Client::builder().use_preconfigured_tls(tls).redirect(Policy::none());
            let builder = builder.user_agent(concat!("weir/", env!("CARGO_PKG_VERSION")));
            builder.connect_timeout(options.timeout.0).read_timeout(options.timeout.0).build().map_err(Failure::fault)
        };
        Ok(Self { url, headers, clients: [client(own)?, client(other)?], options: options.clone() })
    }

    fn broken(&self, error: reqwest::Error) -> Failure {
        network_failure(&error.without_url(), shown(&self.url))
    }

    /// One attempt, through its redirects.
    async fn follow(&self, mut request: Request) -> Result<Response, Failure> {
        let (mut url, mut is_own) = (self.url.clone(), true);
        for _ in 0..=self.options.max_redirects {
            let mut sending = self.clients[usize::from(!is_own)].request(request.method.clone(), url.clone());
            if let Some(body) = &request.body {
                sending = request
                    .content_type
                    .into_iter()
                    .fold(sending.body(body.clone()), |it, kind| it.header(CONTENT_TYPE, kind));
            }
            let headers =
                self.headers.iter().filter(|(name, _)| is_own || (*name == CONTENT_TYPE && request.body.is_some()));
            let headers = headers.map(|(name, value)| (name.clone(), value.clone())).collect();
            let response = sending.headers(headers).send().await.map_err(|error| self.broken(error))?;
            let keeps_body = matches!(response.status().as_u16(), 307 | 308);
            let may_follow = keeps_body || (matches!(response.status().as_u16(), 301..=303) && !request.is_delivery);
            let next = response.headers().get(LOCATION).and_then(|next| url.join(next.to_str().ok()?).ok());
            let Some(next) = next.filter(|_| may_follow && self.options.follow_redirects) else { return Ok(response) };
            if !keeps_body && request.method != Method::HEAD {
                (request.method, request.body) = (Method::GET, None);
            }
            // Once it has left, no redirect back earns the credentials again.
            is_own &= next.origin() == self.url.origin();
            if !["http", "https"].contains(&next.scheme()) || (!is_own && request.is_secret && request.body.is_some()) {
                return Err(Failure::Fault(format!(
                    "{} redirects to {}, where this request may not go",
                    shown(&url),
                    shown(&next)
                )));
            }
            url = next;
        }
        Err(Failure::Fault(format!("{} redirects more than {} times", shown(&self.url), self.options.max_redirects)))
    }

    /// Repeats the request until `take` has had an answer whole. With `rejects`, one that is not a success is a fault.
    async fn send<T, F>(&self, request: Request, rejects: bool, take: impl Fn(Response) -> F) -> Result<T, Failure>
    where
        F: Future<Output = Result<T, Failure>>,
    {
        let (mut retries, mut wait) = (self.options.max_retry_attempts, FIRST_WAIT);
        loop {
            let outcome = match self.follow(request.clone()).await {
                Ok(response) if retries > 0 && may_pass(response.status()) => {
                    let asked = response.headers().get(RETRY_AFTER).and_then(|it| it.to_str().ok()?.parse().ok());
                    wait = asked.map_or(wait, |seconds| Duration::from_secs(seconds).min(LONGEST_ASKED));
                    Err(Failure::Transient(String::new()))
                }
                Ok(response) if rejects && !response.status().is_success() => {
                    Err(Failure::Fault(format!("{} answered {}", shown(response.url()), response.status())))
                }
                Ok(response) => take(response).await,
                Err(failure) => Err(failure),
            };
            match outcome {
                Err(Failure::Transient(_)) if retries > 0 => tokio::time::sleep(wait).await,
                outcome => return outcome,
            }
            (retries, wait) = (retries - 1, LONGEST_WAIT.min(2 * wait.max(FIRST_WAIT)));
        }
    }
}

fn may_pass(status: StatusCode) -> bool {
    status.is_server_error() || [StatusCode::REQUEST_TIMEOUT, StatusCode::TOO_MANY_REQUESTS].contains(&status)
}
