//! Publishes staged files to a table, in one transaction with a marker.

use async_trait::async_trait;
use bytes::Bytes;
use futures::SinkExt;
use serde_json::Value;
use tokio::sync::Mutex;
use tokio_postgres::{Error, Transaction};
use weir_crds::{
    Column, Failure,
    node::{SqlAccess, WritePostgres},
};
use weir_engine::UnitName;
use weir_formats::bind;
use weir_ledger::{Commit, Destination, Head};
use weir_storage::{Place, Secrets};

use super::{
    Connection, Server,
    packer::{CopyPacker, Target},
    quoted,
};
use crate::staging::{Outbox, Staged};

const FILE_BYTES: usize = 8 << 20;
/// A worker that is paused must not hold its locks for ever. A commit must be durable before its files are deleted.
const SETTINGS: &str = "SET LOCAL idle_in_transaction_session_timeout = '60s'; SET LOCAL timezone = UTC; \
    SELECT set_config('synchronous_commit', 'local', true) WHERE current_setting('synchronous_commit') = 'off'";
const NAMES: &str = "SELECT format('%I.%I', nspname, relname), format('%I.weir_markers', nspname), \
    to_regclass(format('%I.weir_markers', nspname)) IS NOT NULL \
    FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace WHERE pg_class.oid = to_regclass($1)";
/// Whether the unique index on these columns is NULLS NOT DISTINCT, which older servers have no column for.
const NULLS_MATCH: &str = "SELECT EXISTS (SELECT FROM pg_index AS it, LATERAL (SELECT array_agg(attname::text) AS names \
    FROM pg_attribute WHERE attrelid = indrelid AND attnum = ANY (indkey[0:indnkeyatts - 1])) AS key \
    WHERE indrelid = to_regclass($1) AND (to_jsonb(it) ->> 'indnullsnotdistinct')::bool AND names @> $2 AND names <@ $2)";

pub struct PostgresTable {
    connection: Mutex<Connection>,
    server: Server,
    outbox: Place,
    /// These three are quoted.
    table: String,
    markers: String,
    key: Vec<String>,
    nulls_match: bool,
    /// The table as the spec spells it. Two writers that spell it differently must not take each other's markers.
    target: String,
    unit: String,
}

impl PostgresTable {
    /// Checks that the table can take these columns.
    pub async fn open(
        (access, options): (&SqlAccess, &WritePostgres),
        columns: &[Column],
        unit: &UnitName,
        outbox: Place,
        secrets: &Secrets,
    ) -> Result<(Outbox, Self), Failure> {
        let connection = Connection::open(access, secrets).await?;
        let server = connection.server.clone();
        let (failure, unfit) = (
            |error| server.failure(error),
            |fault| Failure::Fault(format!("table {} of {} {fault}", options.table, server.0)),
        );
        let found = connection.query_opt(NAMES, &[&options.table]).await.map_err(failure)?;
        let found = found.ok_or_else(|| unfit("does not exist".to_owned()))?;
        let (table, markers): (String, String) =
            (found.try_get(0).map_err(failure)?, found.try_get(1).map_err(failure)?);
        if !found.try_get::<_, bool>(2).map_err(failure)? {
            // Two that make it at once would collide.
            let make = format!(
                "SELECT pg_advisory_xact_lock(hashtext('weir_markers')); CREATE TABLE IF NOT EXISTS {markers} \
                 (target text, unit text, log_id text NOT NULL, entry bigint NOT NULL, PRIMARY KEY (target, unit))"
            );
            connection
                .batch_execute(&make)
                .await
                .map_err(|error| failure(error).during(format_args!("cannot make {markers}")))?;
        }
        let statement = connection.prepare(&format!("SELECT * FROM {table}")).await.map_err(failure)?;
        let present: Vec<_> = statement.columns().iter().map(|column| column.name()).collect();
        let places = bind(&columns.iter().map(|column| (column.name.as_str(), false)).collect::<Vec<_>>(), &present)
            .map_err(unfit)?;
        let theirs: Vec<_> = places.into_iter().flatten().map(|place| &statement.columns()[place]).collect();
        let target = |(ours, theirs): (&Column, &&tokio_postgres::Column)| {
            let fault = || {
                format!(
                    "has `{}` of type {}, which cannot be trusted to keep a {}",
                    theirs.name(),
                    theirs.type_(),
                    ours.kind
                )
            };
            Target::new(ours, theirs.type_(), theirs.type_modifier()).ok_or_else(|| unfit(fault()))
        };
        let targets = columns.iter().zip(&theirs).map(target).collect::<Result<_, _>>()?;
        let names: Vec<_> = theirs.iter().map(|column| column.name().to_owned()).collect();
        let key = columns.iter().zip(&names).filter(|(ours, _)| options.upsert_key.contains(&ours.name));
        let key: Vec<_> = key.map(|(_, name)| name).collect();
        let nulls_match = connection.query_one(NULLS_MATCH, &[&table, &key]).await.and_then(|row| row.try_get(0));
        let this = Self {
            connection: connection.into(),
            server: server.clone(),
            outbox: outbox.clone(),
            table,
            markers,
            key: key.into_iter().map(|name| quoted(name)).collect(),
            nulls_match: nulls_match.map_err(failure)?,
            target: options.table.clone(),
            unit: format!("{}/{unit}", unit.namespace),
        };
        // A lack of rights, or of a unique index, is better found before any row has been staged.
        let rehearsal =
            format!("EXPLAIN {}", this.insert(&names, &format!("(SELECT (NULL::{}).*) AS blank", this.table)));
        this.connection.lock().await.batch_execute(&rehearsal).await.map_err(failure)?;
        Ok((Outbox::new(outbox, CopyPacker { targets, names, file: Vec::new() }, FILE_BYTES, "csv"), this))
    }

    fn insert(&self, names: &[String], from: &str) -> String {
        let (list, key) = (listed(names), self.key.join(", "));
        let insert =
            format!("INSERT INTO {} AS old ({list}) OVERRIDING SYSTEM VALUE SELECT {list} FROM {from}", self.table);
        let others = names.iter().map(|name| quoted(name)).filter(|name| !self.key.contains(name));
        match others.map(|name| format!("{name} = excluded.{name}")).collect::<Vec<_>>().join(", ") {
            _ if key.is_empty() => insert,
            changes if changes.is_empty() => format!("{insert} ON CONFLICT ({key}) DO NOTHING"),
            changes => format!("{insert} ON CONFLICT ({key}) DO UPDATE SET {changes}"),
        }
    }

    async fn copy(&self, transaction: &Transaction<'_>, names: &[String], rows: Bytes) -> Result<(), Error> {
        let (list, table, key) = (listed(names), &self.table, self.key.join(", "));
        if !key.is_empty() {
            let make = format!(
                "CREATE TEMPORARY TABLE weir_rows AS SELECT {list} FROM {table} WITH NO DATA; \
                 ALTER TABLE weir_rows ADD weir_order bigserial"
            );
            transaction.batch_execute(&make).await?;
        }
        let into = if key.is_empty() { table } else { "weir_rows" };
        let mut sink =
            std::pin::pin!(transaction.copy_in(&format!("COPY {into} ({list}) FROM STDIN (FORMAT csv)")).await?);
        sink.send(rows).await?;
        sink.finish().await?;
        if key.is_empty() {
            return Ok(());
        }
        // To most unique indexes, a key with a null is like no other.
        let group =
            if self.nulls_match { key } else { format!("{key}, CASE WHEN num_nulls({key}) > 0 THEN weir_order END") };
        let latest =
            format!("(SELECT DISTINCT ON ({group}) * FROM weir_rows ORDER BY {group}, weir_order DESC) AS latest");
        transaction.batch_execute(&format!("{}; DROP TABLE weir_rows", self.insert(names, &latest))).await
    }
}

fn listed(names: &[String]) -> String {
    names.iter().map(|name| quoted(name)).collect::<Vec<_>>().join(", ")
}

#[async_trait]
impl Destination for PostgresTable {
    async fn head(&self, log_id: &str) -> Result<Option<Head>, Failure> {
        let Self { table, markers, target, unit, .. } = self;
        let select = format!("SELECT log_id, entry FROM {markers} WHERE target = $1 AND unit = $2");
        let read = async {
            let row = self.connection.lock().await.query_opt(&select, &[target, unit]).await?;
            row.map(|row| Ok((row.try_get::<_, String>(0)?, row.try_get::<_, i64>(1)?))).transpose()
        };
        match read.await.map_err(|error| self.server.failure(error))? {
            Some((other, _)) if other != log_id => Err(Failure::Fault(format!(
                "{table} has rows from this unit, but its log has no record of them, so they would be written twice; \
                 restore the log, or `reset` the unit if that is meant"
            ))),
            found => Ok(Some(Head {
                table_id: table.clone(),
                version: 0,
                marker: found.map(|it| it.1 as u64),
                knows_unit: false,
            })),
        }
    }

    async fn adopt(&self, log_id: &str, _: u64) -> Result<(), Failure> {
        let delete = format!("DELETE FROM {} WHERE target = $1 AND unit = $2 AND log_id <> $3", self.markers);
        let deleted = self.connection.lock().await.execute(&delete, &[&self.target, &self.unit, &log_id]).await;
        deleted.map(drop).map_err(|error| self.server.failure(error))
    }

    async fn commit(&self, Commit { log_id, marker, files, .. }: Commit<'_>) -> Result<bool, Failure> {
        let (mut connection, failure) = (self.connection.lock().await, |error| self.server.failure(error));
        let transaction = connection.client.transaction().await.map_err(failure)?;
        transaction.batch_execute(SETTINGS).await.map_err(failure)?;
        // This locks the row, so of two workers with the same files the second finds that it has nothing to do.
        let mark = format!(
            "INSERT INTO {} AS marker VALUES ($1, $2, $3, $4) ON CONFLICT (target, unit) DO UPDATE \
             SET entry = excluded.entry WHERE marker.log_id = excluded.log_id AND marker.entry < excluded.entry",
            self.markers
        );
        if transaction.execute(&mark, &[&self.target, &self.unit, &log_id, &(marker as i64)]).await.map_err(failure)?
            == 0
        {
            return Ok(false);
        }
        for file in Staged::all(files)? {
            let mut rows = file.read(&self.outbox).await?;
            let header = rows.split_to(rows.iter().position(|byte| *byte == b'\n').map_or(0, |end| end + 1));
            let names: Vec<String> =
                serde_json::from_slice(&header).map_err(|error| Failure::fault(error).during(&file.name))?;
            self.copy(&transaction, &names, rows).await.map_err(failure)?;
        }
        transaction.commit().await.map(|()| true).map_err(failure)
    }

    async fn published(&self, files: &[Value]) -> Result<(), Failure> {
        Staged::delete(files, &self.outbox).await
    }
}
