//! The nodes that speak kdb+ IPC.

mod listener;
mod replay;
mod tickerplant;
mod writer;

use std::io;

use bytes::BytesMut;
pub use listener::{Callback, listen};
pub use tickerplant::Tickerplant;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use weir_crds::{Diagnostic, Failure, node::KdbAccess};
use weir_formats::kdb::{Encoded, Kind, Message};
use weir_storage::{Secrets, network_failure};
pub use writer::KdbWriter;

use crate::net::{self, Duplex};

/// The version of the protocol that has timestamps, GUIDs and compression.
const CAPABILITY: u8 = 3;
const ANSWER_WITHIN: std::time::Duration = std::time::Duration::from_secs(60);
const READ_BYTES: usize = 64 << 10;

pub fn check(access: &KdbAccess) -> Result<(&str, u16), Diagnostic> {
    net::host_and_port(access.address.trim_start_matches(':'))
        .ok_or_else(|| Diagnostic::new("address", "must be host:port"))
}

struct Wire {
    stream: Box<dyn Duplex>,
    buffer: BytesMut,
    /// The other side, for messages.
    peer: String,
}

impl Wire {
    async fn connect(access: &KdbAccess, secrets: &Secrets) -> Result<Self, Failure> {
        let (login, peer) = (secrets.login(access.secret_ref.as_ref(), None)?, format!("kdb+ at {}", access.address));
        let tls = access.tls.as_ref().map(|tls| secrets.tls_client(Some(tls), false)).transpose()?;
        let stream = net::connect(check(access).map_err(Failure::fault)?, tls).await;
        let mut stream = stream.map_err(|error| network_failure(&error, &peer))?;
        let password = login.password.map(|password| format!(":{password}")).unwrap_or_default();
        let greeting =
            [login.username.as_deref().unwrap_or("weir").as_bytes(), password.as_bytes(), &[CAPABILITY, 0]].concat();
        match net::in_time(async { stream.write_all(&greeting).await.and(stream.read_u8().await) }).await {
            Ok(_) => Ok(Self { stream, buffer: BytesMut::new(), peer }),
            // That is the only way in which it refuses.
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => {
                Err(Failure::Fault(format!("{peer} hung up on the username and password")))
            }
            Err(error) => Err(network_failure(&error, &peer)),
        }
    }

    fn bad(&self, fault: impl std::fmt::Display) -> Failure {
        Failure::Fault(format!("a message from {} {fault}", self.peer))
    }

    /// The next message, if all of it has come.
    fn buffered(&mut self) -> Result<Option<Message>, Failure> {
        let length = Message::length(&self.buffer).map_err(|fault| self.bad(fault))?;
        Ok(length
            .filter(|length| *length <= self.buffer.len())
            .map(|length| Message(self.buffer.split_to(length).freeze())))
    }

    /// Nothing is lost if it is given up on.
    async fn next(&mut self) -> Result<Message, Failure> {
        loop {
            if let Some(message) = self.buffered()? {
                return Ok(message);
            }
            self.buffer.reserve(READ_BYTES);
            if self.stream.read_buf(&mut self.buffer).await.map_err(|error| network_failure(&error, &self.peer))? == 0 {
                return Err(Failure::Transient(format!("{} has hung up", self.peer)));
            }
        }
    }

    async fn send(&mut self, object: &Encoded, kind: Kind) -> Result<(), Failure> {
        let sent = async { self.stream.write_all(&object.message(kind).0).await.and(self.stream.flush().await) };
        sent.await.map_err(|error| network_failure(&error, &self.peer))
    }

    /// Gives the response, unless that is an error. Nothing else that comes before it is looked at.
    async fn call(&mut self, object: &Encoded) -> Result<Message, Failure> {
        let outcome = tokio::time::timeout(ANSWER_WITHIN, self.exchange(object)).await;
        outcome
            .unwrap_or_else(|_| Err(Failure::Transient(format!("{} has not answered in {ANSWER_WITHIN:?}", self.peer))))
    }

    async fn exchange(&mut self, object: &Encoded) -> Result<Message, Failure> {
        self.send(object, Kind::Synchronous).await?;
        loop {
            let message = self.next().await?;
            match message.kind() {
                Kind::Response if let Some(error) = message.object().ok().and_then(|object| object.error()) => {
                    return Err(Failure::Fault(format!("{} signalled '{error}", self.peer)));
                }
                Kind::Response => return Ok(message),
                _ => {}
            }
        }
    }
}
