//! Plans the readers that run a query of Weir's own.

use std::time::Duration;

use serde_json::json;
use weir_crds::{Column, Database, Diagnostic, GetData, Question, ReadWhen, did_you_mean, node::ReadDatabase};

pub struct QueryPlan {
    pub database: Database,
    pub question: Question,
    pub columns: Vec<Column>,
    pub when: ReadWhen,
    pub retries: (u32, Duration),
}

/// It is a query of a database that has no tables.
pub fn of_expression(sql: &str, trigger: &ReadWhen) -> Result<QueryPlan, Diagnostic> {
    let spec = serde_json::from_value(json!({"tables": []})).map_err(|error| Diagnostic::new("", error))?;
    let (database, question) =
        (Database::new("expression", spec), Question::Sql { text: sql.into(), params: Default::default() });
    let columns = weir_query::columns_of(&database, &question).map_err(|fault| Diagnostic::new("sql", fault))?;
    Ok(QueryPlan { database, question, columns, when: trigger.clone(), retries: Default::default() })
}

pub fn named<'a>(name: &str, databases: &'a [Database]) -> Result<&'a Database, Diagnostic> {
    databases.iter().find(|database| database.name() == name).ok_or_else(|| {
        let hint = did_you_mean(name, databases.iter().map(Database::name));
        Diagnostic::new("database", format!("there is no valid Database named `{name}`{hint}"))
    })
}

pub fn of_database<'a>(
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
    let columns = weir_query::columns_of(database, &question).map_err(|fault| Diagnostic::new(field, fault))?;
    Ok((
        database,
        QueryPlan {
            database: database.clone(),
            question,
            columns,
            when: options.trigger.clone(),
            retries: (options.retry_attempts, options.retry_wait.0),
        },
    ))
}
