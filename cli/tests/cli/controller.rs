//! A stand-in for the controller's gRPC server, on loopback.

use std::{net::SocketAddr, sync::mpsc};

use futures::{
    StreamExt,
    stream::{self, BoxStream},
};
use openssl::{
    asn1::Asn1Time,
    ec::{EcGroup, EcKey},
    hash::MessageDigest,
    nid::Nid,
    pkey::PKey,
    x509::{X509, X509Name, extension::SubjectAlternativeName},
};
use tonic::{
    Request, Response, Status, Streaming,
    transport::{Identity, Server, ServerTlsConfig, server::TcpIncoming},
};
use weir_protocol::wire::{
    FromWorker, Key, Owner, Payload, Question, ToWorker,
    control_server::{Control, ControlServer},
};

pub struct Controller {
    pub url: String,
    /// In PEM. It is its own authority.
    pub certificate: String,
    /// `joined`, and then `left` or how the session broke.
    pub sessions: mpsc::Receiver<String>,
    pub runtime: tokio::runtime::Runtime,
}

impl Controller {
    pub fn start() -> Self {
        let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
        let (runtime, (certificate, key)) = (tokio::runtime::Runtime::new().unwrap(), self_signed().unwrap());
        let incoming = runtime.block_on(async { TcpIncoming::bind(SocketAddr::from(([127, 0, 0, 1], 0))) }).unwrap();
        let (url, (events, sessions)) = (format!("https://{}", incoming.local_addr().unwrap()), mpsc::channel());
        let tls = ServerTlsConfig::new().identity(Identity::from_pem(&certificate, key));
        let router = Server::builder().tls_config(tls).unwrap().add_service(ControlServer::new(Listening(events)));
        runtime.spawn(router.serve_with_incoming(incoming));
        Self { url, certificate: String::from_utf8(certificate).unwrap(), sessions, runtime }
    }
}

/// A certificate and its key.
fn self_signed() -> anyhow::Result<(Vec<u8>, Vec<u8>)> {
    let key = PKey::from_ec_key(EcKey::generate(&*EcGroup::from_curve_name(Nid::X9_62_PRIME256V1)?)?)?;
    let (mut name, mut builder) = (X509Name::builder()?, X509::builder()?);
    name.append_entry_by_nid(Nid::COMMONNAME, "controller")?;
    let name = name.build();
    builder.set_version(2)?;
    builder.set_subject_name(&name)?;
    builder.set_issuer_name(&name)?;
    builder.set_not_before(&*Asn1Time::from_unix(0)?)?;
    builder.set_not_after(&*Asn1Time::days_from_now(1)?)?;
    builder.set_pubkey(&key)?;
    let address = SubjectAlternativeName::new().ip("127.0.0.1").build(&builder.x509v3_context(None, None))?;
    builder.append_extension(address)?;
    builder.sign(&key, MessageDigest::sha256())?;
    Ok((builder.build().to_pem()?, key.private_key_to_pem_pkcs8()?))
}

struct Listening(mpsc::Sender<String>);

#[tonic::async_trait]
impl Control for Listening {
    type WorkStream = BoxStream<'static, Result<ToWorker, Status>>;

    async fn work(&self, request: Request<Streaming<FromWorker>>) -> Result<Response<Self::WorkStream>, Status> {
        let (mut up, events) = (request.into_inner(), self.0.clone());
        events.send("joined".into()).unwrap();
        let session = tokio::spawn(async move {
            events.send(up.message().await.map_or_else(|status| status.message().into(), |_| "left".into())).unwrap();
        });
        Ok(Response::new(stream::once(session).filter_map(|_| std::future::ready(None)).boxed()))
    }

    async fn ask(&self, _: Request<Question>) -> Result<Response<Payload>, Status> {
        Err(Status::unimplemented("it has no units"))
    }

    async fn key_of(&self, _: Request<Owner>) -> Result<Response<Key>, Status> {
        Ok(Response::new(Key::default()))
    }
}
