//! A client of the schema registry's REST API.

use std::{collections::BTreeSet, time::Duration};

use base64::{Engine, prelude::BASE64_STANDARD};
use reqwest::{Client, StatusCode, Url};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use weir_crds::{Failure, node};
use weir_formats::{
    Wanted,
    avro::AvroSchema,
    message::{Messages, Registered, schema_id},
    protobuf::{Definition, Source},
};
use weir_storage::{Secrets, check_endpoint, network_failure};

const ANSWER_WITHIN: Duration = Duration::from_secs(15);
const MAX_REFERENCES: usize = 256;
/// More schemas than this are forgotten, and fetched again as they are met.
const MAX_KNOWN: usize = 1000;
/// The registry's own codes for a subject, a version and a schema that it does not have.
const UNKNOWN: [u32; 3] = [40401, 40402, 40403];

pub struct Registry {
    url: Url,
    client: Client,
    login: Option<(String, String)>,
    /// The ids that it lacked for the last batch. It may have them by the next.
    missing: Vec<u32>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Schema {
    /// Avro's have none.
    pub schema_type: Option<String>,
    pub schema: String,
    #[serde(skip_serializing)]
    references: Option<Vec<Reference>>,
}

#[derive(Clone, Debug, Deserialize)]
struct Reference {
    name: String,
    subject: String,
    version: i64,
}

#[derive(Default, Deserialize)]
struct Refusal {
    error_code: u32,
    message: String,
}

impl Schema {
    pub fn new(kind: &str, schema: String) -> Self {
        Self { schema_type: Some(kind.into()), schema, references: None }
    }

    /// Some clients register a compiled descriptor, and some registries give that back.
    fn as_protobuf(&self) -> Source {
        BASE64_STANDARD.decode(&self.schema).map_or_else(|_| Source::Text(self.schema.clone()), Source::Compiled)
    }
}

impl Registry {
    pub fn open(options: &node::Registry, secrets: &Secrets) -> Result<Self, Failure> {
        let tls = secrets.tls_client(options.tls.as_ref(), false).map_err(|failure| failure.during("the registry"))?;
        let login = |name: &str| Ok::<_, Failure>((secrets.value(name, "username")?, secrets.value(name, "password")?));
        Ok(Self {
            url: check_endpoint(&options.url).map_err(Failure::fault)?,
            client: Client::builder()
                .use_preconfigured_tls(tls)
                .timeout(ANSWER_WITHIN)
                .build()
                .map_err(Failure::fault)?,
            missing: Vec::new(),
            login: options.secret_ref.as_ref().map(|secret| login(&secret.name)).transpose()?,
        })
    }

    /// A GET or, with a body, a POST. `None` for what the registry says it does not have.
    async fn call<T: DeserializeOwned>(&self, path: &[&str], body: Option<&Schema>) -> Result<Option<T>, Failure> {
        let mut url = self.url.clone();
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.pop_if_empty().extend(path);
        }
        let mut request = body.map_or(self.client.get(url.clone()), |body| self.client.post(url.clone()).json(body));
        if let Some((user, password)) = &self.login {
            request = request.basic_auth(user, Some(password));
        }
        let unreachable = |error| network_failure(&error, format_args!("the schema registry at {}", self.url));
        let response = request.send().await.map_err(unreachable)?;
        let (status, bytes) = (response.status(), response.bytes().await.map_err(unreachable)?);
        let Refusal { error_code, message } = serde_json::from_slice(&bytes).unwrap_or_default();
        let answered = format!("the schema registry answered {status} for {url}. {message}").trim().to_owned();
        match status {
            StatusCode::OK if let Ok(answer) = serde_json::from_slice(&bytes) => Ok(Some(answer)),
            StatusCode::NOT_FOUND if UNKNOWN.contains(&error_code) => Ok(None),
            StatusCode::UNAUTHORIZED => Err(Failure::Fault(format!("{answered} It refused the username or password"))),
            _ if status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS => {
                Err(Failure::Transient(answered))
            }
            _ => Err(Failure::Fault(answered)),
        }
    }

    /// Registers the schema of a topic's values, and gives its id.
    pub async fn register(&self, topic: &str, schema: &Schema) -> Result<u32, Failure> {
        #[derive(Deserialize)]
        struct Answer {
            id: u32,
        }
        let answer = self.call::<Answer>(&["subjects", &format!("{topic}-value"), "versions"], Some(schema)).await?;
        answer.map(|answer| answer.id).ok_or_else(|| Failure::fault("the schema registry did not take the schema"))
    }

    /// Fetches the schemas that these messages are the first to name.
    pub(crate) async fn learn(
        &mut self,
        messages: &Messages,
        known: &mut Registered,
        wanted: &Wanted,
    ) -> Result<(), Failure> {
        if known.count() > MAX_KNOWN {
            *known = Registered::default();
        }
        self.missing.drain(..).for_each(|id| known.forget(id));
        let mut last = None;
        let ids = messages.values().filter_map(schema_id).filter(|id| last.replace(*id) != Some(*id));
        for id in ids.filter(|id| !known.has(*id)).collect::<BTreeSet<_>>() {
            let Some(schema) = self.call::<Schema>(&["schemas", "ids", &id.to_string()], None).await? else {
                self.missing.push(id);
                known.add_fault(id, "the registry does not have");
                continue;
            };
            let read = match schema.schema_type.as_deref().unwrap_or("AVRO") {
                "JSON" => {
                    known.add_json(id);
                    Ok(())
                }
                "AVRO" => {
                    let used = self.references(&schema).await?;
                    let texts = used.iter().map(|(_, used)| used).chain([&schema]).map(|it| it.schema.as_str());
                    AvroSchema::parse(texts).map(|schema| known.add_avro(id, schema, wanted))
                }
                "PROTOBUF" => {
                    let used = self.references(&schema).await?.into_iter().map(|(name, it)| (name, it.as_protobuf()));
                    Definition::compile(schema.as_protobuf(), used.collect())
                        .map(|it| known.add_protobuf(id, &it, wanted))
                }
                other => Err(format!("it is of type {other}")),
            };
            read.unwrap_or_else(|fault| known.add_fault(id, &format!("cannot be read: {fault}")));
        }
        Ok(())
    }

    /// Every schema that this one rests on, by the name it is known under, each after those that it rests on itself.
    async fn references(&self, schema: &Schema) -> Result<Vec<(String, Schema)>, Failure> {
        let (mut found, mut seen, mut path) = (Vec::new(), BTreeSet::new(), vec![(String::new(), schema.clone())]);
        while let Some((_, within)) = path.last_mut() {
            let Some(Reference { name, subject, version }) = within.references.as_mut().and_then(Vec::pop) else {
                found.extend(path.pop().filter(|_| !path.is_empty()));
                continue;
            };
            if seen.len() > MAX_REFERENCES {
                return Err(Failure::Fault(format!("a registry's schema has more than {MAX_REFERENCES} references")));
            } else if seen.insert(name.clone()) {
                let used = self.call(&["subjects", &subject, "versions", &version.to_string()], None).await?;
                let gone = || {
                    Failure::Fault(format!("the registry lacks version {version} of `{subject}`, which a schema uses"))
                };
                path.push((name, used.ok_or_else(gone)?));
            }
        }
        Ok(found)
    }
}
