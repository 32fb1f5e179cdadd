use std::{
    io,
    path::PathBuf,
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use tonic::{
    Request, Status,
    service::{Interceptor, interceptor::InterceptedService},
    transport::{Certificate, Channel, ClientTlsConfig, Endpoint, Error},
};

use crate::{MAX_MESSAGE_BYTES, wire::control_client::ControlClient};

pub type Client = ControlClient<InterceptedService<Channel, ProjectedToken>>;

/// The certificate that signed the controller's.
#[derive(Clone, Debug)]
pub enum Authority {
    Pem(String),
    /// It is read for each call, because the kubelet replaces it.
    File(PathBuf),
}

/// The way to the controller. It connects at the first call, and again after any break.
#[derive(Clone)]
pub struct Controller {
    url: String,
    authority: Authority,
    token: ProjectedToken,
    /// With the authority that it trusts.
    channel: Arc<Mutex<(String, Channel)>>,
}

impl Authority {
    fn read(&self) -> io::Result<String> {
        match self {
            Self::Pem(pem) => Ok(pem.clone()),
            Self::File(path) => std::fs::read_to_string(path)
                .map_err(|error| io::Error::other(format!("cannot read {}: {error}", path.display()))),
        }
    }
}

fn channel(url: &str, authority: &str) -> Result<Channel, Error> {
    Ok(Endpoint::from_shared(url.to_owned())?
        .tls_config(ClientTlsConfig::new().ca_certificate(Certificate::from_pem(authority)))?
        .connect_timeout(Duration::from_secs(3))
        .http2_keep_alive_interval(Duration::from_secs(5))
        .keep_alive_timeout(Duration::from_secs(5))
        .keep_alive_while_idle(true)
        .connect_lazy())
}

impl Controller {
    /// `url` is `https://host:port`.
    pub fn new(url: String, authority: Authority, token_file: PathBuf) -> io::Result<Self> {
        let pem = authority.read()?;
        let channel = channel(&url, &pem).map_err(io::Error::other)?;
        Ok(Self { url, authority, token: ProjectedToken(token_file), channel: Arc::new(Mutex::new((pem, channel))) })
    }

    /// It trusts the authority as that is now; or, while that cannot be read, as it last was.
    pub fn client(&self) -> Client {
        let mut current = self.channel.lock().unwrap_or_else(PoisonError::into_inner);
        if let Ok(pem) = self.authority.read()
            && pem != current.0
            && let Ok(channel) = channel(&self.url, &pem)
        {
            *current = (pem, channel);
        }
        ControlClient::with_interceptor(current.1.clone(), self.token.clone())
            .max_decoding_message_size(MAX_MESSAGE_BYTES)
    }
}

/// Reads the token for each call, because the kubelet replaces it.
#[derive(Clone)]
pub struct ProjectedToken(PathBuf);

impl Interceptor for ProjectedToken {
    fn call(&mut self, mut request: Request<()>) -> Result<Request<()>, Status> {
        let unreadable = || Status::unauthenticated(format!("cannot read the token at {}", self.0.display()));
        let token = std::fs::read_to_string(&self.0).map_err(|_| unreadable())?;
        let header = format!("Bearer {}", token.trim()).parse().map_err(|_| unreadable())?;
        request.metadata_mut().insert("authorization", header);
        Ok(request)
    }
}
