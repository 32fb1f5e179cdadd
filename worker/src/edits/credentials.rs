//! Credentials that a manifest has written into a request stay out of the copy of it in storage, which others can read.
//! When that copy has to run, it borrows them from the edit that was refused, if that has the very same.

use async_trait::async_trait;
use openssl::{hash::MessageDigest, pkcs5::pbkdf2_hmac};
use reqwest::Url;
use serde_json::Value;
use weir_crds::{
    Failure, Pipeline, Setting, names_a_credential,
    node::{Node, NodeKind},
};
use weir_engine::node::{Cut, Holdings, Read, Reader, Share};
use weir_ledger::Resume;

const WITHHELD: &str = "WITHHELD-";
const HASH_ROUNDS: usize = 100_000;

/// Enough to know the value again, and slow to guess from.
fn stand_in(what: &str, value: &str) -> String {
    let mut hash = [0; 8];
    // It fails only for want of memory, and then matches nothing.
    let _ = pbkdf2_hmac(value.as_bytes(), what.as_bytes(), HASH_ROUNDS, MessageDigest::sha256(), &mut hash);
    format!("{WITHHELD}{:016x}", u64::from_be_bytes(hash))
}

/// Shows `visit` each credential, after what it is: its server, and its place in a request.
fn each_credential(kind: &mut NodeKind, mut visit: impl FnMut(String, &mut String)) {
    let (written, headers) = match kind {
        NodeKind::ReadHttp(options) => (&mut options.url, &mut options.headers),
        NodeKind::WriteHttp(options) => (&mut options.url, &mut options.headers),
        _ => return,
    };
    let Ok(mut url) = Url::parse(written) else { return };
    let (server, mut user) = (url.origin().ascii_serialization(), url.username().to_owned());
    for (name, setting) in headers.iter_mut().filter(|(name, _)| names_a_credential(name)) {
        if let Setting::Plain(value) = setting {
            visit(format!("{server} header {name}"), value);
        }
    }
    if !user.is_empty() {
        visit(format!("{server} user"), &mut user);
        let _ = url.set_username(&user);
    }
    let mut parameter = |pair: &str| {
        let Some((name, value)) = pair.split_once('=').filter(|(name, _)| names_a_credential(name)) else {
            return pair.to_owned();
        };
        let mut value = value.to_owned();
        visit(format!("{server} parameter {name}"), &mut value);
        format!("{name}={value}")
    };
    let query = url.query().map(|query| query.split('&').map(&mut parameter).collect::<Vec<_>>().join("&"));
    url.set_query(query.as_deref());
    *written = url.into();
}

pub fn withhold(pipeline: &mut Pipeline) {
    for node in &mut pipeline.spec.nodes {
        each_credential(&mut node.kind, |what, value| *value = stand_in(&what, value));
    }
}

/// Each node takes them from its namesake in `edit` or, if it has none, from a node that is new. Gives the nodes that
/// are left lacking.
pub fn restore(earlier: &mut Pipeline, edit: &Pipeline) -> Vec<String> {
    let (names, mut lacking): (Vec<_>, _) =
        (earlier.spec.nodes.iter().map(|node| node.name.clone()).collect(), Vec::new());
    for Node { name, kind, .. } in &mut earlier.spec.nodes {
        let is_kept = edit.spec.nodes.iter().any(|node| node.name == *name);
        let lends = |node: &&Node| if is_kept { node.name == *name } else { !names.contains(&node.name) };
        let mut lent = Vec::new();
        for node in edit.spec.nodes.iter().filter(lends) {
            each_credential(&mut node.kind.clone(), |what, value| lent.push((stand_in(&what, value), value.clone())));
        }
        each_credential(kind, |_, value| match lent.iter().find(|(known_by, _)| known_by == value) {
            _ if !value.starts_with(WITHHELD) => {}
            Some((_, same)) => value.clone_from(same),
            None => lacking.push(name.clone()),
        });
    }
    lacking
}

/// Keeps a unit from running while one of its nodes lacks a credential. The unit can still be repaired.
pub struct Halted {
    pub reader: Box<dyn Reader>,
    pub node: String,
}

impl Halted {
    fn failure(&self) -> Failure {
        Failure::Fault(format!(
            "node `{}` of the earlier spec had what may be a credential in its URL or headers, which is never stored; \
             undo the edit, or `reset` the units that are in its way",
            self.node
        ))
    }
}

#[async_trait]
impl Reader for Halted {
    async fn resume(&mut self, _: Resume, _: Share) -> Result<Vec<Value>, Failure> {
        Err(self.failure())
    }

    async fn next(&mut self) -> Result<Read, Failure> {
        Err(self.failure())
    }

    async fn cut(&mut self, _: Cut) -> Result<Vec<Value>, Failure> {
        Err(self.failure())
    }

    async fn holdings(&mut self) -> Result<Holdings, Failure> {
        self.reader.holdings().await
    }
}
