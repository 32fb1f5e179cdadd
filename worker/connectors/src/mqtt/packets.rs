//! The few packets that a subscriber needs, in either version of MQTT. The library's own event loop is not used,
//! because it sends each acknowledgement by itself.

use bytes::{Bytes, BytesMut};
use rumqttc::{
    mqttbytes::{self as old_bytes, v4 as old},
    v5::mqttbytes::{self as new_bytes, v5 as new},
};
use weir_storage::Login;

pub const MAX_PACKET: usize = 16 << 20;
pub const KEEP_ALIVE_SECONDS: u16 = 30;
pub const PING: [u8; 2] = [0xc0, 0];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Version {
    Five,
    Three,
}

pub enum Heard {
    Accepted {
        has_session: bool,
        keep_alive: Option<u16>,
    },
    Refused {
        reason: String,
    },
    Subscribed {
        is_granted: bool,
    },
    Message {
        topic: Bytes,
        payload: Bytes,
        is_retained: bool,
        reply: Option<[u8; 4]>,
    },
    /// The second half of a delivery at QoS 2.
    Release {
        reply: [u8; 4],
    },
    Other,
}

/// An acknowledgement with no reason code is the same in both versions.
fn reply(kind: u8, id: u16) -> [u8; 4] {
    [kind << 4, 2, (id >> 8) as u8, id as u8]
}

fn message(topic: Bytes, payload: Bytes, is_retained: bool, qos: u8, id: u16) -> Heard {
    const PUBACK: u8 = 4;
    Heard::Message { topic, payload, is_retained, reply: (qos > 0).then(|| reply(PUBACK + qos - 1, id)) }
}

impl Version {
    /// The session is kept for as long as the broker will.
    pub fn connect(self, client_id: &str, login: &Login, in_flight: u16, out: &mut BytesMut) -> Result<(), String> {
        let login = login.username.clone().map(|user| (user, login.password.clone().unwrap_or_default()));
        if self == Self::Three {
            let login = login.map(|(user, password)| old::Login::new(user, password));
            let connect = old::Connect {
                keep_alive: KEEP_ALIVE_SECONDS,
                clean_session: false,
                login,
                ..old::Connect::new(client_id)
            };
            return old::Packet::Connect(connect).write(out, MAX_PACKET).map(drop).map_err(|error| error.to_string());
        }
        let (session_expiry_interval, receive_maximum) = (Some(u32::MAX), Some(in_flight));
        let properties =
            Some(new::ConnectProperties { session_expiry_interval, receive_maximum, ..new::ConnectProperties::new() });
        let connect = new::Connect {
            keep_alive: KEEP_ALIVE_SECONDS,
            client_id: client_id.into(),
            clean_start: false,
            properties,
        };
        let login = login.map(|(user, password)| new::Login::new(user, password));
        new::Packet::Connect(connect, None, login).write(out, None).map(drop).map_err(|error| error.to_string())
    }

    pub fn subscribe(self, topic: &str, qos: u8, out: &mut BytesMut) -> Result<(), String> {
        if self == Self::Three {
            let subscribe = old::Subscribe {
                pkid: 1,
                ..old::Subscribe::new(topic, old_bytes::qos(qos).map_err(|it| it.to_string())?)
            };
            return old::Packet::Subscribe(subscribe)
                .write(out, MAX_PACKET)
                .map(drop)
                .map_err(|error| error.to_string());
        }
        let filter = new::Filter::new(topic, new_bytes::qos(qos).unwrap_or_default());
        let filter = new::Filter { retain_forward_rule: new::RetainForwardRule::OnNewSubscribe, ..filter };
        let subscribe = new::Subscribe { pkid: 1, ..new::Subscribe::new(filter, None) };
        new::Packet::Subscribe(subscribe).write(out, None).map(drop).map_err(|error| error.to_string())
    }

    /// The first packet in `buffer`, if all of it is there.
    pub fn hear(self, buffer: &mut BytesMut) -> Result<Option<Heard>, String> {
        const PUBCOMP: u8 = 7;
        // This is how a broker that knows only 3.1.1 refuses version 5.
        let is_old = self == Self::Three || buffer.starts_with(&[0x20, 2]);
        if is_old {
            return Ok(Some(match old::Packet::read(buffer, MAX_PACKET) {
                Err(old_bytes::Error::InsufficientBytes(_)) => return Ok(None),
                Err(error) => return Err(error.to_string()),
                Ok(old::Packet::Publish(it)) => message(it.topic.into(), it.payload, it.retain, it.qos as u8, it.pkid),
                Ok(old::Packet::PubRel(it)) => Heard::Release { reply: reply(PUBCOMP, it.pkid) },
                Ok(old::Packet::ConnAck(it)) if it.code == old::ConnectReturnCode::Success => {
                    Heard::Accepted { has_session: it.session_present, keep_alive: None }
                }
                Ok(old::Packet::ConnAck(it)) => Heard::Refused { reason: format!("{:?}", it.code) },
                Ok(old::Packet::SubAck(it)) => Heard::Subscribed {
                    is_granted: matches!(it.return_codes[..], [old::SubscribeReasonCode::Success(_)]),
                },
                Ok(_) => Heard::Other,
            }));
        }
        Ok(Some(match new::Packet::read(buffer, Some(MAX_PACKET as u32)) {
            Err(new_bytes::Error::InsufficientBytes(_)) => return Ok(None),
            // A goodbye with no reason.
            Err(new_bytes::Error::PayloadRequired) => Heard::Other,
            Err(error) => return Err(error.to_string()),
            Ok(new::Packet::Publish(it)) => message(it.topic, it.payload, it.retain, it.qos as u8, it.pkid),
            Ok(new::Packet::PubRel(it)) => Heard::Release { reply: reply(PUBCOMP, it.pkid) },
            Ok(new::Packet::ConnAck(it)) if it.code == new::ConnectReturnCode::Success => Heard::Accepted {
                has_session: it.session_present,
                keep_alive: it.properties.and_then(|it| it.server_keep_alive),
            },
            Ok(new::Packet::ConnAck(it)) => Heard::Refused { reason: format!("{:?}", it.code) },
            Ok(new::Packet::SubAck(it)) => {
                Heard::Subscribed { is_granted: matches!(it.return_codes[..], [new::SubscribeReasonCode::Success(_)]) }
            }
            Ok(_) => Heard::Other,
        }))
    }
}
