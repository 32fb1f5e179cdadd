//! A connection to a server, with or without TLS.

use std::{io, sync::Arc, time::Duration};

use rustls::{ClientConfig, pki_types::ServerName};
use socket2::{SockRef, TcpKeepalive};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::TcpStream,
};

/// How long a server has to take a connection, and to let a client in.
pub const GREETING: Duration = Duration::from_secs(10);
/// A silent peer is probed this often, so that one that has vanished is found out.
pub const PROBE: Duration = Duration::from_secs(10);

pub trait Duplex: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Duplex for T {}

pub fn tune(stream: TcpStream) -> io::Result<TcpStream> {
    SockRef::from(&stream).set_tcp_keepalive(&TcpKeepalive::new().with_time(PROBE).with_interval(PROBE))?;
    stream.set_nodelay(true).map(|()| stream)
}

pub async fn in_time<T>(greeting: impl Future<Output = io::Result<T>>) -> io::Result<T> {
    tokio::time::timeout(GREETING, greeting).await.unwrap_or_else(|_| Err(io::ErrorKind::TimedOut.into()))
}

pub async fn plain(host: &str, port: u16) -> io::Result<TcpStream> {
    in_time(TcpStream::connect((host, port))).await.and_then(tune)
}

pub async fn connect((host, port): (&str, u16), tls: Option<ClientConfig>) -> io::Result<Box<dyn Duplex>> {
    let stream = plain(host, port).await?;
    let Some(tls) = tls else { return Ok(Box::new(stream)) };
    let name = ServerName::try_from(host.to_owned()).map_err(io::Error::other)?;
    Ok(Box::new(in_time(tokio_rustls::TlsConnector::from(Arc::new(tls)).connect(name, stream)).await?))
}

pub fn host_and_port(address: &str) -> Option<(&str, u16)> {
    let (host, port) = address.rsplit_once(':')?;
    let host = host.trim_start_matches('[').trim_end_matches(']');
    let is_host = !host.is_empty() && host.chars().all(|c| c.is_ascii_alphanumeric() || ".-_:".contains(c));
    is_host.then_some((host, port.parse().ok()?))
}
