//! From a node's options and Secrets to librdkafka's properties.

use std::collections::BTreeMap;

use rdkafka::{
    ClientConfig,
    config::{FromClientConfigAndContext, RDKafkaLogLevel},
    error::KafkaError,
};
use weir_crds::{Diagnostic, Failure, Setting, node::KafkaAccess};
use weir_storage::Secrets;

use super::Troubles;

/// Properties that exactly-once delivery rests on.
const WEIRS_OWN: [&str; 9] = [
    "isolation.level",
    "auto.offset.reset",
    "enable.auto.commit",
    "auto.commit.enable",
    "enable.auto.offset.store",
    "enable.partition.eof",
    "enable.idempotence",
    "allow.auto.create.topics",
    "delivery.report.only.error",
];
/// Properties that would run code.
const LOADING: [&str; 4] = ["plugin.library.paths", "ssl.engine.location", "ssl.providers", "sasl.kerberos.kinit.cmd"];

/// Properties are set in no order, so a default and its override must have one spelling.
const ALIASES: [(&str, &str); 4] = [
    ("sasl.mechanism", "sasl.mechanisms"),
    ("compression.type", "compression.codec"),
    ("delivery.timeout.ms", "message.timeout.ms"),
    ("metadata.broker.list", "bootstrap.servers"),
];

#[derive(Clone)]
pub struct Connection {
    pub topic: String,
    pub brokers: String,
    /// Weir's defaults; and the user's options, which come after a client's own defaults.
    defaults: Vec<(&'static str, String)>,
    options: Vec<(String, String)>,
}

/// It does no I/O.
pub fn check_options(options: &BTreeMap<String, Setting>) -> Result<(), Diagnostic> {
    for (key, value) in options {
        let refused = |fault: &str| Err(Diagnostic::new("options", format!("`{key}` {fault}")));
        let name = key.strip_prefix("topic.").unwrap_or(key);
        if WEIRS_OWN.contains(&name) {
            return refused("is set by Weir, which needs it to keep messages exactly once");
        } else if LOADING.contains(&name) {
            return refused("would run a program or a library, which a manifest may not");
        }
        // Of a value in a Secret, only its name can be judged here.
        let plain = if let Setting::Plain(value) = value { Some(value.as_str()) } else { None };
        let reason = ClientConfig::new().set(key, plain.unwrap_or("0")).create_native_config().err().map(reason_of);
        if let Some(reason) = reason.filter(|reason| plain.is_some() || reason.starts_with("No such")) {
            return refused(&format!("is refused by librdkafka: {reason}"));
        }
    }
    Ok(())
}

/// Without the value, which may be a secret.
fn reason_of(error: KafkaError) -> String {
    match error {
        KafkaError::ClientConfig(_, reason, _, value) if value.len() > 3 => reason.replace(&value, "…"),
        KafkaError::ClientConfig(_, reason, ..) | KafkaError::ClientCreation(reason) => reason,
        other => other.to_string(),
    }
}

impl Connection {
    pub fn new(access: &KafkaAccess, secrets: &Secrets) -> Result<Self, Failure> {
        let protocol = match (&access.secret_ref, &access.tls) {
            (None, None) => "plaintext",
            (None, Some(_)) => "ssl",
            (Some(_), None) => "sasl_plaintext",
            (Some(_), Some(_)) => "sasl_ssl",
        };
        let brokers = access.brokers.join(",");
        let mut defaults = vec![("bootstrap.servers", brokers.clone()), ("security.protocol", protocol.into())];
        let mut tls = secrets.tls(access.tls.as_ref())?;
        for (key, property) in [
            ("ca.crt", "ssl.ca.pem"),
            ("tls.crt", "ssl.certificate.pem"),
            ("tls.key", "ssl.key.pem"),
            ("password", "ssl.key.password"),
        ] {
            defaults.extend(tls.remove(key).map(|value| (property, value)));
        }
        if let Some(secret) = &access.secret_ref {
            let mechanism = secrets.read(&secret.name)?.remove("mechanism").unwrap_or("PLAIN".into());
            defaults.push(("sasl.mechanisms", mechanism.to_uppercase()));
            defaults.push(("sasl.username", secrets.value(&secret.name, "username")?));
            defaults.push(("sasl.password", secrets.value(&secret.name, "password")?));
        }
        let option = |(key, setting): (&String, &Setting)| {
            let key = ALIASES.iter().find(|(alias, _)| alias == key).map_or(key.as_str(), |(_, own)| own);
            Ok((key.to_owned(), secrets.setting(setting)?))
        };
        let options = access.options.iter().map(option).collect::<Result<_, Failure>>()?;
        Ok(Self { topic: access.topic.clone(), brokers, defaults, options })
    }

    /// The user's options override `defaults`, and `fixed` overrides those.
    pub(crate) fn client<C: FromClientConfigAndContext<Troubles>>(
        &self,
        defaults: &[(&str, &str)],
        fixed: &[(&str, &str)],
    ) -> Result<C, Failure> {
        const USUAL: [(&str, &str); 5] = [
            ("client.id", "weir"),
            ("reconnect.backoff.max.ms", "1000"),
            ("socket.keepalive.enable", "true"),
            ("enable.metrics.push", "false"),
            ("allow.auto.create.topics", "false"),
        ];
        let mut config = ClientConfig::new();
        let own = self.defaults.iter().map(|(key, value)| (*key, value.as_str()));
        let options = self.options.iter().map(|(key, value)| (key.as_str(), value.as_str()));
        for (key, value) in own.chain(USUAL).chain(defaults.iter().copied()).chain(options).chain(fixed.iter().copied())
        {
            config.set(key, value);
        }
        // Until a client is made, its log would go straight to the terminal. Its errors reach the unit's status.
        config.set("log_level", "0").set_log_level(RDKafkaLogLevel::Emerg);
        config.create_with_context(Troubles::default()).map_err(|error| {
            let reason = reason_of(error);
            let hint = match () {
                () if reason.contains("ssl.key") => "`tls.key` cannot be read, or its `password` is wrong or missing",
                () if reason.contains("ssl.certificate") => "the client certificate in `tls.crt` cannot be read",
                () if reason.contains("ssl.ca") => "`ca.crt` cannot be read",
                () if reason.contains("Private key") => {
                    "`tls.key` is not the key of the client certificate in `tls.crt`"
                }
                () => "Kafka's client cannot be set up",
            };
            Failure::Fault(format!("{hint}: {reason}"))
        })
    }
}
