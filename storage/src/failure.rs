//! Tells the storage errors that may pass from those that need a person.

use std::{error::Error, fmt, io};

use weir_crds::Failure;

/// Classifies any error that has a storage error among its causes.
pub fn failure(error: &(dyn Error + 'static)) -> Failure {
    let causes = || std::iter::successors(Some(error), |error| (*error).source());
    let stored = causes().find_map(|cause| cause.downcast_ref::<object_store::Error>());
    let text = error.to_string();
    if let Some(reply) = server_reply(&text) {
        return reply;
    }
    if let Some(cause) = causes().last().map(ToString::to_string).filter(|cause| cause.contains("peer certificate")) {
        return Failure::Fault(format!("the server's certificate is not trusted: {cause}"));
    }
    match (stored, causes().find_map(|cause| cause.downcast_ref::<io::Error>())) {
        (_, Some(cause)) => io_failure(cause),
        (Some(object_store::Error::Generic { .. } | object_store::Error::JoinError { .. }), _) => {
            Failure::Transient(causes().last().map_or(text, ToString::to_string))
        }
        _ => Failure::Fault(text),
    }
}

pub fn io_failure(error: &io::Error) -> Failure {
    use io::ErrorKind::*;
    match error.kind() {
        NotFound | PermissionDenied | ReadOnlyFilesystem | NotADirectory | IsADirectory | AlreadyExists
        | InvalidInput | InvalidData | InvalidFilename | Unsupported => Failure::fault(error),
        _ => Failure::Transient(error.to_string()),
    }
}

/// A server that cannot be reached may come back; a certificate that is refused needs a person.
pub fn network_failure(error: &(dyn Error + 'static), server: impl fmt::Display) -> Failure {
    let root = std::iter::successors(Some(error), |error| (*error).source()).last();
    match root.map(ToString::to_string).unwrap_or_default() {
        cause if cause.contains("peer certificate") => {
            Failure::Fault(format!("the certificate of {server} is not good by `ca.crt`, or the system's: {cause}"))
        }
        cause if cause.contains("Certificate") || cause.contains("UnknownCA") => {
            Failure::Fault(format!("{server} refused the client certificate, or wants one: {cause}"))
        }
        cause => Failure::Transient(format!("cannot reach {server}: {cause}")),
    }
}

/// An HTTP error, cut down to its status and code: the rest of an S3 error can echo keys and tokens.
/// `object_store` gives the status only as text.
fn server_reply(text: &str) -> Option<Failure> {
    let (_, reply) = text.split_once("status code: ")?;
    let status = reply.split(':').next()?;
    let element = |name| Some(reply.split_once(&format!("<{name}>"))?.1.split_once('<')?.0);
    let message = match element("Code").zip(element("Message")) {
        Some((code, message)) => format!("{code}: {}", message.lines().next().unwrap_or_default()),
        None => format!("the server answered {status}"),
    };
    let passes = ["5", "408", "409", "429"].iter().any(|code| status.starts_with(code));
    Some(if passes { Failure::Transient(message) } else { Failure::Fault(message) })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn generic(source: impl Into<Box<dyn Error + Send + Sync>>) -> Failure {
        failure(&object_store::Error::Generic { store: "S3", source: source.into() })
    }

    #[test]
    fn a_refusal_needs_a_person_and_keeps_credentials_out() {
        let body = "<Error><Code>InvalidToken</Code><Message>Bad token.</Message><Token-0>hunter2</Token-0></Error>";
        let refusal = generic(format!("Server returned non-2xx status code: 400 Bad Request: {body}"));
        assert_eq!(refusal, Failure::fault("InvalidToken: Bad token."));
    }

    #[test]
    fn an_outage_or_a_full_disk_may_pass() {
        let outage = generic("Server returned non-2xx status code: 503 Service Unavailable: ");
        assert_eq!(outage, Failure::Transient("the server answered 503 Service Unavailable".into()));
        assert!(matches!(generic(io::Error::from(io::ErrorKind::StorageFull)), Failure::Transient(_)));
    }
}
