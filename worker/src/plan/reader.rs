use std::sync::Arc;

use weir_connectors::files::Pattern;
use weir_crds::{
    Column, Database, Diagnostic, Diagnostics, GetData, Question, ReadWhen, did_you_mean,
    node::{FileOptions, NodeKind, ReadDatabase, ReadKafka, ReadParquet, ReadS3},
};
use weir_formats::{Unpacker, message::MessageDecoder};
use weir_storage::{S3Access, split_s3_url};

use super::checks::check_access;

const MAX_CHUNK: u64 = 16 << 20;

#[derive(Clone)]
pub enum ReaderPlan {
    Files(FilesPlan, Arc<dyn Unpacker>),
    Kafka(Box<ReadKafka>, MessageDecoder),
    Database(Box<QueryPlan>),
}

#[derive(Clone)]
pub struct FilesPlan {
    pub origin: Origin,
    pub patterns: Vec<Pattern>,
    pub options: FileOptions,
}

#[derive(Clone)]
pub enum Origin {
    Disk,
    S3(S3Access),
}

#[derive(Clone)]
pub struct QueryPlan {
    pub database: Database,
    pub question: Question,
    pub columns: Vec<Column>,
    pub when: ReadWhen,
}

impl ReaderPlan {
    /// True if the reader never ends by itself.
    pub fn is_endless(&self) -> bool {
        match self {
            Self::Files(files, _) => files.options.watch,
            Self::Kafka(options, _) => options.until.is_none(),
            Self::Database(query) => query.when != ReadWhen::Once,
        }
    }
}

/// `field` is the path of the node's options.
pub fn files(node: &NodeKind, field: &str, faults: &mut Diagnostics) -> Option<FilesPlan> {
    let options = node.files()?;
    let origin = match node.clone() {
        NodeKind::ReadParquet(_) if !options.paths.iter().any(|path| path.starts_with("s3://")) => Origin::Disk,
        NodeKind::ReadS3(ReadS3 { endpoint, region, secret_ref, profile, workload_identity, .. })
        | NodeKind::ReadParquet(ReadParquet { endpoint, region, secret_ref, profile, workload_identity, .. }) => {
            let access = S3Access { endpoint, region, secret_ref, profile, workload_identity };
            check_access(&access, field, faults);
            Origin::S3(access)
        }
        _ => Origin::Disk,
    };
    if options.paths.is_empty() {
        faults.add(format!("{field}.paths"), "needs at least one path");
    }
    if !(1..=MAX_CHUNK).contains(&options.chunk_size.0) {
        faults.add(format!("{field}.chunkSize"), "must be from 1 to 16Mi");
    }
    let pattern = |(index, path): (usize, &String)| {
        let faulty = |fault| faults.add(format!("{field}.paths[{index}]"), format!("`{path}` {fault}"));
        origin.pattern(path).map_err(faulty).ok()
    };
    let patterns = options.paths.iter().enumerate().filter_map(pattern).collect();
    Some(FilesPlan { origin, patterns, options })
}

impl Origin {
    fn pattern(&self, path: &str) -> Result<Pattern, String> {
        match (self, path.strip_prefix("file://").unwrap_or(path)) {
            (Self::Disk, path) if path.contains("://") => Err("is not on a disk; for a bucket use `readS3`".into()),
            (Self::Disk, path) => Pattern::new(path),
            (Self::S3(_), _) => {
                split_s3_url(path).and_then(|(bucket, key)| Pattern::new(&format!("s3://{bucket}/{key}")))
            }
        }
    }
}

pub fn named<'a>(name: &str, databases: &'a [Database]) -> Result<&'a Database, Diagnostic> {
    databases.iter().find(|database| database.name() == name).ok_or_else(|| {
        let hint = did_you_mean(name, databases.iter().map(Database::name));
        Diagnostic::new("database", format!("there is no valid Database named `{name}`{hint}"))
    })
}

pub fn database<'a>(
    options: &ReadDatabase,
    databases: &'a [Database],
) -> Result<(&'a Database, QueryPlan), Diagnostic> {
    let (data, args) = (options.get_data(), options.args.clone());
    let (field, question) = match (&options.sql, &options.analytic, data == GetData::default()) {
        (Some(text), None, true) => ("sql", Question::Sql { text: text.clone(), params: args }),
        (None, Some(name), true) => ("analytic", Question::Analytic { name: name.clone(), args }),
        (None, None, false) if args.is_empty() => ("", Question::Data(Box::new(data))),
        _ => {
            return Err(Diagnostic::new(
                "",
                "needs one of `table` with its options, `sql`, and `analytic` with `args`",
            ));
        }
    };
    let is_meant = |database: &&Database| {
        database.has_labels(&options.labels)
            && options.table.as_ref().is_none_or(|table| database.table(table).is_some())
    };
    let database = match (&options.database, options.labels.is_empty()) {
        (Some(name), true) => named(name, databases)?,
        (None, false) => match databases.iter().filter(is_meant).collect::<Vec<_>>()[..] {
            [database] => database,
            ref found => {
                return Err(Diagnostic::new("labels", format!("must pick out one Database, and {} fit", found.len())));
            }
        },
        _ => return Err(Diagnostic::new("", "needs either `database` or `labels`")),
    };
    if let ReadWhen::Scheduled(schedule) = &options.trigger {
        schedule.next_after(Default::default()).map_err(|fault| Diagnostic::new("trigger", fault))?;
    }
    let columns = weir_query::columns_of(database, &question).map_err(|fault| Diagnostic::new(field, fault))?;
    Ok((database, QueryPlan { database: database.clone(), question, columns, when: options.trigger.clone() }))
}
