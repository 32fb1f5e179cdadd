//! `readMqtt`: moves a subscription's messages into an inbox, and acknowledges each once it is there.

mod packets;

use std::{convert::Infallible, sync::Arc, time::Duration};

use bytes::BytesMut;
use futures::{FutureExt, future::BoxFuture};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    time::{Instant, sleep, sleep_until, timeout},
};
use weir_crds::{Diagnostic, Failure, node::ReadMqtt};
use weir_formats::message::store;
use weir_storage::{Secrets, network_failure};

use self::packets::{Heard, KEEP_ALIVE_SECONDS, MAX_PACKET, PING, Version};
use crate::{
    inbox::{Form, Inbox, Link, Refusal},
    net::{self, GREETING},
};

const ITEM_BYTES: usize = 4 << 20;
const READ_BYTES: usize = 256 << 10;
const RETRY: Duration = Duration::from_secs(1);

/// The broker's host and port, and whether its scheme asks for TLS.
pub fn check(options: &ReadMqtt) -> Result<(&str, u16, bool), Diagnostic> {
    let (scheme, address) = options.broker.trim_end_matches('/').split_once("://").unwrap_or(("tcp", &options.broker));
    let is_secure = ["ssl", "tls", "mqtts"].contains(&scheme) || options.tls.is_some();
    let usual = (!address.contains([':', '@', '/']) && !address.is_empty())
        .then_some((address, if is_secure { 8883 } else { 1883 }));
    let found =
        net::host_and_port(address).or(usual).filter(|_| ["tcp", "mqtt", "ssl", "tls", "mqtts"].contains(&scheme));
    match found {
        None => Err(Diagnostic::new("broker", "must be like tcp://host:1883 or ssl://host:8883")),
        _ if !rumqttc::valid_filter(&options.topic) || options.topic.len() > u16::MAX.into() => {
            Err(Diagnostic::new("topic", "is not an MQTT topic or filter"))
        }
        _ if options.qos > 2 => Err(Diagnostic::new("qos", "must be 0, 1 or 2")),
        _ if !(1..=u16::MAX.into()).contains(&options.max_in_flight) => {
            Err(Diagnostic::new("maxInFlight", "must be from 1 to 65535"))
        }
        Some((host, port)) => Ok((host, port, is_secure)),
    }
}

pub struct Subscription {
    pub options: ReadMqtt,
    pub client_id: String,
    pub inbox: Arc<Inbox>,
    pub secrets: Secrets,
}

/// Messages that are on their way to the inbox, and the acknowledgements that they will earn.
#[derive(Default)]
struct Batch {
    file: Vec<u8>,
    replies: Vec<u8>,
}

impl Subscription {
    /// Never ends. While the broker cannot be had, the unit says why.
    pub async fn run(self) {
        let mut version = Version::Five;
        loop {
            let Err(failure) = self.session(version).await;
            let is_too_new = version == Version::Five && failure.to_string().contains("ProtocolVersion");
            version = if is_too_new { Version::Three } else { Version::Five };
            if !is_too_new {
                self.inbox.report(Link::Down(failure));
                sleep(RETRY).await;
            }
        }
    }

    fn refusal(&self, reason: &str) -> Failure {
        let (broker, passes) =
            (&self.options.broker, ["Unavailable", "Busy", "Exceeded"].iter().any(|it| reason.contains(it)));
        match reason {
            "BadUserNamePassword" | "NotAuthorized" => {
                Failure::Fault(format!("the MQTT broker at {broker} refused the username or password"))
            }
            _ if passes => Failure::Transient(format!("the MQTT broker at {broker} says: {reason}")),
            _ => Failure::Fault(format!("the MQTT broker at {broker} refused the connection: {reason}")),
        }
    }

    async fn session(&self, version: Version) -> Result<Infallible, Failure> {
        let Self { options, client_id, inbox, secrets } = self;
        let ((host, port, is_secure), broker) =
            (check(options).map_err(Failure::fault)?, format!("the MQTT broker at {}", options.broker));
        let (broken, login) = (
            |error| network_failure(&error, &broker),
            secrets.login(options.secret_ref.as_ref(), options.username.as_ref())?,
        );
        let tls = is_secure.then(|| secrets.tls_client(options.tls.as_ref(), false)).transpose()?;
        let mut stream = net::connect((host, port), tls).await.map_err(broken)?;
        let (mut incoming, mut outgoing, mut batch) = (BytesMut::new(), BytesMut::new(), Batch::default());
        version.connect(client_id, &login, options.max_in_flight as u16, &mut outgoing).map_err(Failure::Fault)?;
        // One batch is stored while the next is gathered.
        let mut storing: Option<BoxFuture<Result<Vec<u8>, Refusal>>> = None;
        let (mut patience, mut heard, mut sent) = (GREETING / 3, Instant::now(), Instant::now());
        let (mut is_subscribed, mut repeats_retained) = (false, false);
        // Why no more can be read. What came before that is still stored.
        let mut ending = None;
        loop {
            let (now, unreadable) = (chrono::Utc::now().timestamp_millis(), |fault| {
                Failure::Fault(format!(
                    "{broker} sent a packet that is damaged, or past the limit of {} MiB: {fault}",
                    MAX_PACKET >> 20
                ))
            });
            while ending.is_none()
                && let Ok(Some(packet)) = version.hear(&mut incoming).map_err(|fault| ending = Some(unreadable(fault)))
            {
                match packet {
                    Heard::Accepted { has_session, keep_alive } => {
                        patience =
                            Duration::from_secs(keep_alive.filter(|it| *it > 0).unwrap_or(KEEP_ALIVE_SECONDS).into())
                                / 2;
                        repeats_retained = has_session && version == Version::Three;
                        version.subscribe(&options.topic, options.qos as u8, &mut outgoing).map_err(Failure::Fault)?;
                    }
                    Heard::Refused { reason } => return Err(self.refusal(&reason)),
                    Heard::Subscribed { is_granted: true } => is_subscribed = true,
                    Heard::Subscribed { .. } => {
                        return Err(Failure::Fault(format!("{broker} refused a subscription to {}", options.topic)));
                    }
                    Heard::Message { topic, payload, is_retained, reply } => {
                        // A session keeps the filters of an earlier spec.
                        let filter = options
                            .topic
                            .strip_prefix("$share/")
                            .and_then(|it| it.split_once('/'))
                            .map_or(&*options.topic, |it| it.1);
                        let is_wanted = str::from_utf8(&topic)
                            .is_ok_and(|topic| topic.starts_with('$') || rumqttc::matches(topic, filter));
                        if is_wanted && !payload.is_empty() && !(is_retained && repeats_retained) {
                            store(now, &topic, &payload, &mut batch.file);
                        }
                        batch.replies.extend(reply.into_iter().flatten());
                    }
                    Heard::Release { reply } => outgoing.extend_from_slice(&reply),
                    Heard::Other => {}
                }
            }
            if storing.is_none() && !(batch.file.is_empty() && batch.replies.is_empty()) {
                let Batch { file, replies } = std::mem::take(&mut batch);
                storing = Some(async move { inbox.keep(Form::Mqtt, file.into()).await.map(|()| replies) }.boxed());
            }
            if is_subscribed {
                inbox.report(if storing.is_some() { Link::Busy } else { Link::Quiet });
            }
            if !outgoing.is_empty() {
                let bytes = outgoing.split();
                let written = net::in_time(async { stream.write_all(&bytes).await.and(stream.flush().await) }).await;
                (ending, sent) = (ending.or(written.err().map(broken)), Instant::now());
            }
            if let Some(failure) = ending.take_if(|_| storing.is_none()) {
                // Closing with input unread could lose the acknowledgements, and bring their messages again.
                let close =
                    async { stream.shutdown().await.and(tokio::io::copy(&mut stream, &mut tokio::io::sink()).await) };
                let _ = timeout(RETRY, close).await;
                return Err(failure);
            }
            incoming.reserve(READ_BYTES);
            let has_room = ending.is_none() && batch.file.len() < ITEM_BYTES;
            tokio::select! {
                Some(stored) = futures::future::OptionFuture::from(storing.as_mut()) => {
                    storing = None;
                    outgoing.extend(stored.map_err(|refusal| Failure::Transient(format!("cannot store messages: {refusal}")))?);
                }
                read = stream.read_buf(&mut incoming), if has_room => match read {
                    Ok(0) => ending = Some(Failure::Transient(format!("{broker} has hung up"))),
                    Ok(_) => heard = Instant::now(),
                    Err(error) => ending = Some(broken(error)),
                },
                () = sleep_until(sent + patience) => match heard.elapsed() > 3 * patience {
                    true if has_room => return Err(Failure::Transient(format!("{broker} does not answer"))),
                    _ => outgoing.extend_from_slice(&PING),
                },
            }
        }
    }
}
