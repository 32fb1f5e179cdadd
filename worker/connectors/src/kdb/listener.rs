//! Takes kdb+ clients' calls for `readCallback`. Those that come close together are stored as one item.

use std::{net::SocketAddr, sync::Arc, time::Duration};

use bytes::BytesMut;
use subtle::ConstantTimeEq;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
    task::JoinSet,
    time::{Instant, timeout_at},
};
use weir_crds::{Failure, SecretRef};
use weir_formats::{
    Wanted,
    kdb::{Binder, Encoded, Kind, Message, callback_of},
};
use weir_storage::{Login, Secrets};

use super::{CAPABILITY, Wire};
use crate::{
    inbox::{Form, Inbox, Link},
    net,
};

const MOST_CLIENTS: usize = 1024;
const MAX_GREETING: usize = 1024;
/// Asynchronous calls are gathered for this long, or up to this size.
const LINGER: Duration = Duration::from_millis(10);
const ITEM_BYTES: usize = 4 << 20;
const RETRY: Duration = Duration::from_millis(250);

#[derive(Clone)]
pub struct Callback {
    pub name: String,
    pub secret: Option<SecretRef>,
    pub wanted: Arc<Wanted>,
    pub inbox: Arc<Inbox>,
}

impl Callback {
    /// The username, if one is asked for, and the password.
    fn login(&self, secrets: &Secrets) -> Result<(Option<String>, String), Failure> {
        let Login { username, password } = secrets.login(self.secret.as_ref(), None)?;
        let missing = || Failure::Fault(format!("the Secret of the callback `{}` has no `password`", self.name));
        Ok((username, password.filter(|password| !password.is_empty()).ok_or_else(missing)?))
    }

    fn admits(&self, greeting: &[u8], secrets: &Secrets) -> bool {
        let Ok((username, password)) = self.login(secrets) else { return false };
        let (user, rest) = greeting.split_at(greeting.iter().position(|byte| *byte == b':').unwrap_or(greeting.len()));
        let is_right = rest.get(1..).is_some_and(|given| given.ct_eq(password.as_bytes()).into());
        is_right && username.is_none_or(|name| name.as_bytes() == user)
    }
}

/// Never ends. While the port or a password cannot be had, the callbacks' units say so.
pub async fn listen(address: SocketAddr, callbacks: Vec<Callback>, secrets: Secrets) {
    let (mut listener, mut clients) = (None, JoinSet::new());
    loop {
        let bound = match listener.take() {
            Some(listener) => Ok(listener),
            None => TcpListener::bind(address)
                .await
                .map_err(|error| Failure::Transient(format!("cannot listen on {address}: {error}"))),
        };
        for callback in &callbacks {
            let trouble = bound.as_ref().err().cloned().or(callback.login(&secrets).err());
            callback.inbox.report(trouble.map_or(Link::Quiet, Link::Down));
        }
        listener = bound.ok();
        let Some(listener) = &listener else {
            tokio::time::sleep(RETRY).await;
            continue;
        };
        match tokio::time::timeout(8 * RETRY, listener.accept()).await {
            Ok(Ok((stream, peer))) => {
                while clients.try_join_next().is_some() {}
                if clients.len() < MOST_CLIENTS {
                    clients.spawn(serve(stream, peer, callbacks.clone(), secrets.clone()));
                }
            }
            Ok(Err(_)) => tokio::time::sleep(RETRY).await,
            Err(_) => {}
        }
    }
}

/// `user:password`, perhaps a byte of capability, and a NUL.
async fn greeting(stream: &mut TcpStream) -> std::io::Result<(Vec<u8>, u8)> {
    let mut text = Vec::new();
    while let byte @ 1.. = stream.read_u8().await? {
        text.push(byte);
        if text.len() > MAX_GREETING {
            return Err(std::io::ErrorKind::InvalidData.into());
        }
    }
    let capability = text.pop_if(|last| last.is_ascii_control());
    Ok((text, capability.unwrap_or(0)))
}

async fn serve(
    stream: TcpStream,
    peer: SocketAddr,
    mut callbacks: Vec<Callback>,
    secrets: Secrets,
) -> std::io::Result<()> {
    let mut stream = net::tune(stream)?;
    let (greeting, capability) = net::in_time(greeting(&mut stream)).await?;
    callbacks.retain(|callback| callback.admits(&greeting, &secrets));
    if callbacks.is_empty() {
        tracing::warn!("the kdb+ client at {peer} gave a wrong username or password");
        return Ok(());
    }
    stream.write_u8(capability.min(CAPABILITY)).await?;
    let gathered = callbacks.into_iter().map(|it| (Binder::new(it.wanted.clone()), it, Vec::new())).collect();
    let wire = Wire { stream: Box::new(stream), buffer: BytesMut::new(), peer: format!("the kdb+ client at {peer}") };
    let mut client = Client { wire, gathered, due: None };
    let Err(ending) = client.attend().await;
    // What came before the end, or before a bad message, is sound.
    match (client.store().await, ending) {
        (Err(Failure::Fault(cause) | Failure::Transient(cause)), _) | (_, Failure::Fault(cause)) => {
            tracing::warn!("{cause}")
        }
        _ if !client.wire.buffer.is_empty() => tracing::warn!("{}", client.wire.bad("is cut short")),
        _ => {}
    }
    Ok(())
}

struct Client {
    wire: Wire,
    /// The callbacks that it may call, each with the calls that are not yet stored.
    gathered: Vec<(Binder, Callback, Vec<u8>)>,
    due: Option<Instant>,
}

impl Client {
    async fn attend(&mut self) -> Result<std::convert::Infallible, Failure> {
        loop {
            let message = match self.due {
                Some(due) => timeout_at(due, self.wire.next()).await.ok().transpose()?,
                None => Some(self.wire.next().await?),
            };
            let taken = message.as_ref().map_or(Ok(()), |message| self.take(message));
            if message.as_ref().is_some_and(|message| message.kind() == Kind::Synchronous) {
                // The connection ends if earlier calls are lost, since a later response would vouch for them.
                let stored = self.store().await;
                let trouble = stored
                    .as_ref()
                    .err()
                    .map(ToString::to_string)
                    .or(taken.err().map(|fault| format!("the message {fault}")));
                self.wire.send(&trouble.as_deref().map_or_else(Encoded::null, Encoded::error), Kind::Response).await?;
                stored?;
                continue;
            }
            taken.map_err(|fault| self.wire.bad(fault))?;
            if message.is_none() || self.gathered.iter().any(|(.., calls)| calls.len() >= ITEM_BYTES) {
                self.store().await?;
            }
        }
    }

    fn take(&mut self, message: &Message) -> Result<(), String> {
        let call = Some(message.object()?).filter(|call| !call.is_blank());
        let Some(call) = call else { return Ok(()) };
        let named = callback_of(&call).map(|name| {
            let unknown = || {
                format!(
                    "is for `{}`, which is no callback that this password opens",
                    name.escape_debug().take(80).collect::<String>()
                )
            };
            self.gathered.iter().position(|(_, callback, _)| callback.name == name).ok_or_else(unknown)
        });
        let (binder, _, calls) = &mut self.gathered[named.transpose()?.unwrap_or(0)];
        if binder.bind(call)?.rows > 0 {
            calls.extend_from_slice(&message.0);
            self.due.get_or_insert_with(|| Instant::now() + LINGER);
        }
        Ok(())
    }

    async fn store(&mut self) -> Result<(), Failure> {
        self.due = None;
        for (_, Callback { name, inbox, .. }, calls) in self.gathered.iter_mut().filter(|(.., calls)| !calls.is_empty())
        {
            let kept = inbox.keep(Form::Kdb, std::mem::take(calls).into()).await;
            kept.map_err(|refusal| {
                Failure::Fault(format!("cannot store what {} sent to `{name}`: {refusal}", self.wire.peer))
            })?;
        }
        Ok(())
    }
}
