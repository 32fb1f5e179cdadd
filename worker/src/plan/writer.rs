//! Plans a unit's encoders and writers.

use std::sync::Arc;

use serde_json::json;
use weir_crds::{
    Column, Diagnostic, Storage, Table, TableName, did_you_mean,
    node::{self, KafkaAccess, NodeKind},
    rejected_table,
};
use weir_engine::Branch;
use weir_formats::{
    Encoder, JsonEncoder,
    protobuf::{Definition, ProtobufEncoder},
};
use weir_kafka::Schema;
use weir_operators::Encode;
use weir_tables::Replaces;

use super::{
    checks::{check_kafka, check_topic},
    unit::{Found, Planner},
};

#[derive(Clone)]
pub enum OutputPlan {
    Table(TablePlan),
    Topic(TopicPlan),
}

/// Writers of the same table share one, so that a checkpoint is one commit.
#[derive(Clone)]
pub struct TablePlan {
    pub name: TableName,
    pub table: Table,
    pub storage: Option<Storage>,
    pub direct: bool,
    pub replaces: Option<Replaces>,
}

#[derive(Clone)]
pub struct TopicPlan {
    pub access: KafkaAccess,
    pub marker_topic: String,
    /// The number of the column that has the keys.
    pub key: Option<usize>,
    /// For a registry: the messages' schema, and for Protobuf the way to their type within it.
    pub schema: (Schema, Vec<i64>),
}

impl OutputPlan {
    pub fn table(&self) -> Option<&TablePlan> {
        if let Self::Table(table) = self { Some(table) } else { None }
    }
}

impl TablePlan {
    pub fn upserts(&self) -> bool {
        matches!(self.replaces, Some(Replaces::Key(_)))
    }
}

impl Planner<'_> {
    /// The number of the output that writes the node's table.
    pub(super) fn table_output(
        &mut self,
        node: usize,
        options: &node::WriteDatabase,
        outputs: &mut Vec<OutputPlan>,
    ) -> Option<usize> {
        let (database, table) = self.table(node, &options.database, &options.table)?;
        let names = || table.columns.iter().map(|column| column.name.as_str());
        if let Some(unknown) = options.upsert_key.iter().find(|key| names().all(|name| name != *key)) {
            return self.fault(
                node,
                "upsertKey",
                format!("the table has no column `{unknown}`{}", did_you_mean(unknown, names())),
            );
        }
        let replaces = match (options.overwrite, &options.upsert_key[..]) {
            (false, []) => None,
            (false, key) => Some(Replaces::Key(key.into())),
            (true, []) if options.direct_write => Some(Replaces::Partition),
            (true, []) => {
                return self.fault(
                    node,
                    "overwrite",
                    "needs `directWrite: true`, so that a term replaces each partition once",
                );
            }
            (true, _) => return self.fault(node, "overwrite", "cannot be combined with `upsertKey`"),
        };
        let (name, direct) =
            (TableName { database: options.database.clone(), table: options.table.clone() }, options.direct_write);
        let same = |(number, output): (usize, &OutputPlan)| {
            output
                .table()
                .filter(|other| other.name == name)
                .map(|other| (number, (other.direct, other.replaces.clone())))
        };
        match outputs.iter().enumerate().find_map(same) {
            Some((number, options)) if options == (direct, replaces.clone()) => Some(number),
            Some(_) => self.fault(node, "", format!("must have the same options as the unit's other writer of {name}")),
            None => {
                let (table, storage) = (table.clone(), database.spec.storage.clone());
                outputs.push(OutputPlan::Table(TablePlan { name, table, storage, direct, replaces }));
                Some(outputs.len() - 1)
            }
        }
    }

    /// The number of the output for bad records: in the database of the unit's first table, or else any that is named.
    pub(super) fn rejects(&mut self, found: &mut Found) -> Option<usize> {
        let written =
            found.outputs.iter().find_map(OutputPlan::table).cloned().map(|it| (it.name.database, it.storage));
        let named = || self.used.last().map(|database| (database.name().to_owned(), database.spec.storage.clone()));
        let Some((database, storage)) = written.or_else(named) else {
            let fault = "needs a Database to keep bad records in; name one in `applySchema` or `writeDatabase`";
            self.faults.add("spec.onBadRecord", fault);
            return None;
        };
        let direct = found.outputs.iter().all(|output| output.table().is_some_and(|table| table.direct));
        let (table, replaces) = (rejected_table(), None);
        let name = TableName { database, table: table.name.clone() };
        found.outputs.push(OutputPlan::Table(TablePlan { name, table, storage, direct, replaces }));
        Some(found.outputs.len() - 1)
    }

    /// An encoder, and the writers that it feeds.
    pub(super) fn encoder(
        &mut self,
        node: usize,
        input: &[Column],
        untaken: &mut Vec<String>,
        found: &mut Found,
    ) -> Option<Branch> {
        let (nodes, graph) = (&self.pipeline.spec.nodes, self.graph);
        let (encoder, schema, ignored): (Box<dyn Encoder>, _, _) = match &nodes[node].kind {
            NodeKind::EncodeProtobuf(node::EncodeProtobuf { message, definition }) => {
                let planned = Definition::message(definition, message).and_then(|(path, descriptor)| {
                    let unfit = |fault| Diagnostic::new("message", format!("`{message}` {fault}"));
                    Ok((ProtobufEncoder::new(&descriptor, input).map_err(unfit)?, path))
                });
                let (encoder, path) = planned.map_err(|fault| self.report(node, fault)).ok()?;
                let ignored = encoder.ignored.clone();
                (Box::new(encoder), (Schema::new("PROTOBUF", Definition::with_syntax(definition)), path), ignored)
            }
            _ => (Box::new(JsonEncoder), (Schema::new("JSON", json_schema(input)), Vec::new()), Vec::new()),
        };
        untaken.retain(|name| ignored.contains(name));
        let mut next = Vec::new();
        for &writer in &graph.outputs[node] {
            let NodeKind::WriteKafka(options) = &nodes[writer].kind else { return None };
            let topic = self.topic_output(options, input, schema.clone(), found);
            found.outputs.push(OutputPlan::Topic(topic.map_err(|fault| self.report(writer, fault)).ok()?));
            untaken.retain(|name| Some(name) != options.key.as_ref());
            next.push(Branch::Write(found.outputs.len() - 1));
        }
        let (node, transform) = (nodes[node].name.as_str().into(), Arc::new(Encode(encoder)));
        Some(Branch::Transform { node, transform, next: next.into() })
    }

    fn topic_output(
        &self,
        options: &node::WriteKafka,
        input: &[Column],
        schema: (Schema, Vec<i64>),
        found: &Found,
    ) -> Result<TopicPlan, Diagnostic> {
        let (access, names) = (options.access(), || input.iter().map(|column| column.name.as_str()));
        check_kafka(&access)?;
        let pipeline = self.pipeline.metadata.name.as_deref().unwrap_or_default();
        let usual = || format!("weir.{}.{pipeline}.{}.{}", self.namespace, found.unit, access.topic);
        let marker_topic = options.marker_topic.clone().unwrap_or_else(usual);
        check_topic(&marker_topic).map_err(|fault| Diagnostic::new("markerTopic", fault))?;
        let clashes = |other: &TopicPlan| other.access.topic == access.topic || other.marker_topic == marker_topic;
        if marker_topic == access.topic
            || found.outputs.iter().any(|it| matches!(it, OutputPlan::Topic(it) if clashes(it)))
        {
            return Err(Diagnostic::new(
                "topic",
                "must differ from the unit's other topics, and so must its marker topic",
            ));
        }
        let key = options.key.as_ref().map(|key| {
            let fault = || format!("the encoder's input has no column `{key}`{}", did_you_mean(key, names()));
            names().position(|name| name == key).ok_or_else(|| Diagnostic::new("key", fault()))
        });
        Ok(TopicPlan { key: key.transpose()?, access, marker_topic, schema })
    }
}

/// The JSON Schema of what `encodeJson` writes.
fn json_schema(columns: &[Column]) -> String {
    let property = |column: &Column| {
        let kind = match weir_formats::arrow_type(&column.kind) {
            kind if kind.is_integer() => "integer",
            kind if kind.is_numeric() => "number",
            kind if kind.is_nested() => "array",
            _ if column.kind == weir_crds::ColumnType::Boolean => "boolean",
            _ => "string",
        };
        (column.name.clone(), json!({"type": [kind, "null"]}))
    };
    let properties: serde_json::Map<_, _> = columns.iter().map(property).collect();
    // Closed, so that a registry takes a new column for a compatible change.
    json!({"type": "object", "properties": properties, "additionalProperties": false}).to_string()
}
