//! Plans a unit's reader: an arm for each kind, which checks its options and says how it is opened.

use std::sync::Arc;

use weir_connectors::{
    SqlServerFetch,
    database::DatabaseFetch,
    http::{self, Endpoint, HttpFetch},
    inbox::{Form, InboxReader},
    kdb::{self, Tickerplant},
    mqtt,
    postgres::PostgresFetch,
    stream::{Stream, StreamReader},
    triggered::{Fetch, TriggeredReader},
};
use weir_crds::{
    Column, Diagnostic, Failure, ReadWhen, Size, did_you_mean,
    node::{Envelope, NodeKind, ReadCallback, ReadExpression, ReadMqtt},
};
use weir_engine::node::Reader;
use weir_formats::{Unpacker, Wanted, arrow_schema, columnar::ArrowFile, kdb::Calls, message::StoredMessages};
use weir_kafka::KafkaReader;

use super::{
    Open, Plan,
    checks::{check_kafka, check_name, check_sql},
    opener,
    operator::check_python,
    query::{self, QueryPlan},
    unit::Planner,
};
use crate::{OpenDatabase, python::PythonFetch, wiring::Site};

const MAX_POLL: u32 = 100_000;

#[derive(Clone)]
pub struct ReaderPlan {
    pub(crate) open: Open<Box<dyn Reader>>,
    /// It never ends by itself.
    pub is_endless: bool,
    pub(super) takes_triggers: bool,
    pub(super) dealing: Dealing,
    pub(crate) inbox: Option<InboxPlan>,
    /// `None` if it gives rows by itself.
    pub(crate) raw: Option<Raw>,
}

/// What decodes a reader's input, for a trial that gives it a file instead.
#[derive(Clone)]
pub(crate) enum Raw {
    File(Arc<dyn Unpacker>),
    Messages(StoredMessages),
}

/// How a reader's input can be dealt among workers.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Dealing {
    Never,
    /// The rows that share a key stay in order.
    ByKey,
    Anyhow,
}

#[derive(Clone)]
pub(crate) struct InboxPlan {
    pub limit: u64,
    pub decoders: Vec<(Form, Arc<dyn Unpacker>)>,
    pub feeder: Option<Feeder>,
}

/// What fills an inbox, besides the API.
#[derive(Clone)]
pub(crate) enum Feeder {
    Kdb { port: u16, options: ReadCallback, wanted: Arc<Wanted> },
    Mqtt(ReadMqtt),
}

/// The node that first gives rows, its columns, and the reader.
pub(super) type Planned = (usize, Vec<Column>, ReaderPlan);

impl ReaderPlan {
    pub(super) fn endless<R, F>(open: impl FnOnce(Site) -> F + Clone + Send + Sync + 'static) -> Self
    where
        R: Reader + 'static,
        F: Future<Output = Result<R, Failure>> + Send + 'static,
    {
        let open = opener(move |site| async move { Ok(Box::new(open(site).await?) as Box<dyn Reader>) });
        Self { open, is_endless: true, takes_triggers: false, dealing: Dealing::Never, inbox: None, raw: None }
    }

    fn triggered<T, F>(
        when: &ReadWhen,
        open: impl FnOnce(Site) -> F + Clone + Send + Sync + 'static,
    ) -> Result<Self, Diagnostic>
    where
        T: Fetch + 'static,
        F: Future<Output = Result<T, Failure>> + Send + 'static,
    {
        if let ReadWhen::Scheduled(schedule) = when {
            schedule.next_after(Default::default()).map_err(|fault| Diagnostic::new("trigger", fault))?;
        }
        let (is_endless, when) = (*when != ReadWhen::Once, when.clone());
        let plan =
            Self::endless(move |site| async move { Ok(TriggeredReader::new(Box::new(open(site).await?), when)) });
        Ok(Self { is_endless, takes_triggers: is_endless, ..plan })
    }

    /// `first` decodes the first item that the unit ever reads, if that differs.
    fn of_inbox(
        Size(limit): Size,
        decoders: Vec<(Form, Arc<dyn Unpacker>)>,
        feeder: Option<Feeder>,
        first: Option<Arc<dyn Unpacker>>,
    ) -> Self {
        let plan = Self::endless(move |site| async move {
            let inbox =
                site.doors.inboxes.get(&site.name().unit).ok_or_else(|| Failure::fault("the unit has no inbox"))?;
            InboxReader::open(inbox.clone(), site.plan.replicas > 1, first).await
        });
        Self { inbox: Some(InboxPlan { limit, decoders, feeder }), ..plan }
    }

    fn of_query(
        QueryPlan { database, question, columns, when, retries }: QueryPlan,
        source: String,
    ) -> Result<Self, Diagnostic> {
        Self::triggered(&when, move |site| async move {
            let open = OpenDatabase::at(&database, site.storage(database.spec.storage.as_ref()).await?);
            if !site.plan.is_trial {
                open.declare().await?;
            }
            let (service, schema) = (open.service()?, arrow_schema(&columns));
            Ok(DatabaseFetch { service, query: question.into(), schema, source: source.into(), retries })
        })
    }
}

impl Planner<'_> {
    pub(super) fn reader(&mut self, node: usize) -> Option<Planned> {
        match self.pipeline.spec.nodes[node].kind.clone() {
            NodeKind::ReadDatabase(options) => {
                let (database, query) = self.check(node, query::of_database(&options, self.databases))?;
                self.used.push(database);
                let (columns, source) =
                    (query.columns.clone(), format!("the answer from database {}", database.name()));
                Some((node, columns, self.check(node, ReaderPlan::of_query(query, source))?))
            }
            NodeKind::ReadExpression(ReadExpression { sql: None, python: Some(code), trigger, .. }) => {
                self.check(node, check_python(&code))?;
                let ((wanted, columns), name) = (self.wanted(node)?, self.pipeline.spec.nodes[node].name.clone());
                let plan = ReaderPlan::triggered(&trigger, move |site| async move {
                    Ok(PythonFetch { python: site.python()?, node: name, code, wanted })
                });
                Some((node, columns, self.check(node, plan)?))
            }
            NodeKind::ReadExpression(ReadExpression { sql, python, columns, trigger }) => {
                let Some(sql) = sql.filter(|_| python.is_none() && columns.is_empty()) else {
                    return self.fault(node, "", "needs either `sql`, or `python` with any `columns`");
                };
                let query = self.check(node, query::of_expression(&sql, &trigger))?;
                Some((
                    node,
                    query.columns.clone(),
                    self.check(node, ReaderPlan::of_query(query, "the expression".into()))?,
                ))
            }
            NodeKind::ReadHttp(options) => {
                let (access, (source, decoder, columns)) =
                    (self.shared(node, |it| http::check(it).map(drop)), self.file_decoder(node)?);
                let raw = Some(Raw::File(decoder.clone()));
                let (access, decoder, when) = (access?, (decoder, self.takes_text(node)), options.trigger.clone());
                let plan = ReaderPlan::triggered(&when, move |site| async move {
                    HttpFetch::new(Endpoint::open(&access, site.secrets())?, &options, decoder, site.secrets())
                });
                Some((source, columns, ReaderPlan { raw, ..self.check(node, plan)? }))
            }
            NodeKind::ReadPostgres(options) | NodeKind::ReadSqlServer(options) if options.query.trim().is_empty() => {
                self.fault(node, "query", "is empty")
            }
            NodeKind::ReadPostgres(options) => {
                let ((wanted, columns), access, query) =
                    (self.wanted(node)?, self.shared(node, check_sql)?, options.query);
                let plan = ReaderPlan::triggered(&options.trigger, move |site| async move {
                    Ok(PostgresFetch { access, query, wanted, secrets: site.secrets().clone() })
                });
                Some((node, columns, self.check(node, plan)?))
            }
            NodeKind::ReadSqlServer(options) => {
                let ((wanted, columns), access, query) =
                    (self.wanted(node)?, self.shared(node, check_sql)?, options.query);
                let plan = ReaderPlan::triggered(&options.trigger, move |site| async move {
                    Ok(SqlServerFetch { access, query, wanted, secrets: site.secrets().clone() })
                });
                Some((node, columns, self.check(node, plan)?))
            }
            NodeKind::ReadKafka(options) => {
                let access = self.shared(node, check_kafka)?;
                if !(1..=MAX_POLL).contains(&options.poll_limit) {
                    return self.fault(node, "pollLimit", format!("must be from 1 to {MAX_POLL}"));
                }
                let (source, decoder) = self.message_decoder(node, &options.metadata)?;
                let (columns, is_endless) = (decoder.wanted.columns().into(), options.until.is_none());
                let envelope = options.metadata.values().cloned().collect();
                let messages = StoredMessages { decoder: decoder.clone(), envelope, checks_keys: true };
                let raw = (source != node).then_some(Raw::Messages(messages));
                let plan = ReaderPlan::endless(move |site| async move {
                    let (to, registry) = site.kafka(&access)?;
                    KafkaReader::open(*options, to, decoder, registry, site.name()).await
                });
                Some((source, columns, ReaderPlan { is_endless, dealing: Dealing::ByKey, raw, ..plan }))
            }
            NodeKind::ReadMqtt(options) => {
                self.check(node, mqtt::check(&options))?;
                if options.metadata.values().any(|part| !matches!(part, Envelope::Topic | Envelope::Timestamp)) {
                    return self.fault(node, "metadata", "an MQTT message has only `topic` and `timestamp`");
                }
                let (source, decoder) = self.message_decoder(node, &options.metadata)?;
                let (columns, envelope) =
                    (decoder.wanted.columns().into(), options.metadata.values().cloned().collect());
                let later = StoredMessages { decoder, envelope, checks_keys: false };
                let first = StoredMessages { checks_keys: true, ..later.clone() };
                let (size, feeder) = (options.inbox_size, Some(Feeder::Mqtt(options)));
                let plan = ReaderPlan::of_inbox(
                    size,
                    vec![(Form::Mqtt, Arc::new(later))],
                    feeder,
                    Some(Arc::new(first.clone())),
                );
                Some((source, columns, ReaderPlan { raw: Some(Raw::Messages(first)), ..plan }))
            }
            NodeKind::ReadUpload(options) => {
                let (source, decoder, columns) = self.file_decoder(node)?;
                let plan = ReaderPlan::of_inbox(options.inbox_size, vec![(Form::Upload, decoder.clone())], None, None);
                Some((source, columns, ReaderPlan { raw: Some(Raw::File(decoder)), ..plan }))
            }
            NodeKind::ReadCallback(options) => {
                let (wanted, columns) = self.wanted(node)?;
                let names = || columns.iter().map(|column| column.name.as_str());
                match (options.port, &options.secret_ref, &options.key) {
                    (.., Some(key)) if names().all(|name| name != key) => {
                        return self.fault(
                            node,
                            "key",
                            format!("there is no column `{key}`{}", did_you_mean(key, names())),
                        );
                    }
                    (Some(..1024 | weir_protocol::POD_PORT), ..) => {
                        return self.fault(node, "port", "must be from 1024 up, and not 8080");
                    }
                    (Some(_), None, _) => {
                        return self.fault(node, "port", "needs `secretRef`, with the password that clients give");
                    }
                    (None, Some(_), _) => {
                        return self.fault(node, "secretRef", "is for kdb+ clients, and needs `port`");
                    }
                    _ => {}
                }
                let decoders = vec![
                    (Form::Arrow, Arc::new(ArrowFile(wanted.clone())) as _),
                    (Form::Kdb, Arc::new(Calls(wanted.clone())) as _),
                ];
                let (size, feeder) =
                    (options.inbox_size, options.port.map(|port| Feeder::Kdb { port, options, wanted }));
                Some((node, columns, ReaderPlan::of_inbox(size, decoders, feeder, None)))
            }
            NodeKind::ReadTickerplant(options) => {
                let ((wanted, columns), access) =
                    (self.wanted(node)?, self.shared(node, |it| kdb::check(it).map(drop))?);
                let plan = ReaderPlan::endless(move |site| async move {
                    let logs = options.log_dir.as_deref().map(|folder| site.path(folder).into());
                    Tickerplant::open((access, options), logs, wanted, site.secrets()).await
                });
                Some((node, columns, plan))
            }
            NodeKind::ReadStream(options) => {
                self.check(node, check_name("stream", &options.stream))?;
                let (wanted, columns) = self.wanted(node)?;
                let plan = ReaderPlan::endless(move |site| async move {
                    let place = site.stored(&Plan::stream(&options.stream)).await?;
                    let stream =
                        if site.plan.is_trial { Stream::as_it_is(place).await } else { Stream::open(place).await }?;
                    Ok(StreamReader::new(stream, &options, Arc::new(ArrowFile(wanted))))
                });
                Some((node, columns, plan))
            }
            _ => self.file_reader(node),
        }
    }
}
