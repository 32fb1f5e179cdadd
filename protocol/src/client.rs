use std::{path::PathBuf, time::Duration};

use tonic::{
    Request, Status,
    service::{Interceptor, interceptor::InterceptedService},
    transport::{Certificate, Channel, ClientTlsConfig, Endpoint, Error},
};

use crate::{MAX_MESSAGE_BYTES, wire::control_client::ControlClient};

pub type Client = ControlClient<InterceptedService<Channel, ProjectedToken>>;

#[derive(Clone, Debug)]
pub struct ControllerAddress {
    /// `https://host:port`.
    pub url: String,
    /// The certificate, in PEM, that signed the controller's.
    pub authority: String,
    pub token_file: PathBuf,
}

impl ControllerAddress {
    /// Connects at the first call, and again after any break.
    pub fn client(&self) -> Result<Client, Error> {
        let channel = Endpoint::from_shared(self.url.clone())?
            .tls_config(ClientTlsConfig::new().ca_certificate(Certificate::from_pem(&self.authority)))?
            .connect_timeout(Duration::from_secs(3))
            .http2_keep_alive_interval(Duration::from_secs(5))
            .keep_alive_timeout(Duration::from_secs(5))
            .keep_alive_while_idle(true)
            .connect_lazy();
        let client = ControlClient::with_interceptor(channel, ProjectedToken(self.token_file.clone()));
        Ok(client.max_decoding_message_size(MAX_MESSAGE_BYTES))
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
