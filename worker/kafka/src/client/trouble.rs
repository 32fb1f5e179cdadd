//! What has gone wrong between a client and its brokers, in words that say what to mend.

use std::sync::{Mutex, MutexGuard, PoisonError};

use rdkafka::{
    ClientContext,
    consumer::ConsumerContext,
    error::{KafkaError, RDKafkaErrorCode as Code},
    producer::{DeliveryResult, ProducerContext},
};
use weir_crds::Failure;

/// librdkafka reports a failed connection apart from the call that then times out, so the cause is kept here.
#[derive(Default)]
pub struct Troubles(Mutex<Heard>);

#[derive(Default)]
struct Heard {
    refusal: Option<String>,
    outage: Option<String>,
    undelivered: Option<KafkaError>,
}

/// What a call gives when it has had no answer.
const UNREACHED: [Code; 7] = [
    Code::OperationTimedOut,
    Code::TimedOutQueue,
    Code::MessageTimedOut,
    Code::RequestTimedOut,
    Code::BrokerTransportFailure,
    Code::AllBrokersDown,
    Code::Resolve,
];

fn refusal(code: Option<Code>, reason: &str) -> Option<&'static str> {
    let says = |words: &[&str]| words.iter().any(|word| reason.contains(word));
    Some(match code {
        _ if says(&["certificate verify failed"]) => {
            "the broker's certificate is not signed by `ca.crt`, has expired, or is not for this host name"
        }
        _ if says(&["alert bad certificate", "alert certificate", "alert unknown ca"]) => {
            "the broker refused the client certificate, or wants one (`tls.crt` and `tls.key`)"
        }
        Some(Code::Authentication) if says(&["mechanism"]) && !says(&["invalid credentials"]) => {
            "the broker does not offer this SASL `mechanism`"
        }
        Some(Code::Authentication) if says(&["Authentication failed"]) => "the broker refused the username or password",
        _ => return None,
    })
}

impl Troubles {
    fn heard(&self) -> MutexGuard<'_, Heard> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Fails if a broker has refused these credentials since this was last asked.
    pub fn check(&self) -> Result<(), Failure> {
        self.heard().refusal.take().map_or(Ok(()), |refusal| Err(Failure::Fault(refusal)))
    }

    /// The cause of the first message that was not delivered.
    pub fn undelivered(&self) -> Option<KafkaError> {
        self.heard().undelivered.take()
    }

    /// Why a call about `topic` failed.
    pub fn explain(&self, code: Option<Code>, detail: &str, topic: &str, brokers: &str) -> Failure {
        let fault = match code {
            _ if let Err(refusal) = self.check() => return refusal,
            Some(Code::UnknownTopicOrPartition | Code::UnknownTopic) => "does not exist",
            Some(Code::InvalidTopic) => "has a name that Kafka does not allow",
            Some(
                Code::TopicAuthorizationFailed
                | Code::ClusterAuthorizationFailed
                | Code::TransactionalIdAuthorizationFailed,
            ) => "is not allowed to this user",
            Some(Code::MessageSizeTooLarge | Code::MessageBatchTooLarge) => {
                "refuses a message as too large; raise its `max.message.bytes`"
            }
            Some(Code::InvalidRecord) => "refuses a message; a compacted topic needs `key`, with no nulls",
            Some(Code::PolicyViolation | Code::InvalidReplicationFactor | Code::InvalidConfig) => "cannot be made",
            Some(Code::Fenced | Code::ProducerFenced) => {
                return Failure::Transient(format!("another worker has written to topic {topic}"));
            }
            Some(code) if !UNREACHED.contains(&code) => return Failure::Transient(format!("topic {topic}: {detail}")),
            _ => {
                let cause = self.heard().outage.clone().unwrap_or_else(|| detail.into());
                return Failure::Transient(format!("cannot reach topic {topic} at {brokers}: {cause}"));
            }
        };
        Failure::Fault(format!("topic {topic} {fault} ({detail})"))
    }
}

impl ClientContext for Troubles {
    fn error(&self, error: KafkaError, reason: &str) {
        // The times and states that follow would make each repeat look like news.
        let (code, reason) = (error.rdkafka_error_code(), reason.split(" (after ").next().unwrap_or(reason));
        match refusal(code, reason) {
            Some(refusal) => self.heard().refusal = Some(format!("{refusal}: {reason}")),
            None if code == Some(Code::AllBrokersDown) => {}
            None => self.heard().outage = Some(reason.into()),
        }
    }
}

impl ConsumerContext for Troubles {}

impl ProducerContext for Troubles {
    type DeliveryOpaque = ();

    fn delivery(&self, outcome: &DeliveryResult, (): ()) {
        if let Err((error, _)) = outcome {
            self.heard().undelivered.get_or_insert_with(|| error.clone());
        }
    }
}
