use std::process::ExitCode;

use futures::TryStreamExt;
use weir_crds::{Query, Question};
use weir_query::Service;

use crate::{args::QueryArgs, embedded::catalog, output::Printer, remote::Rest};

pub async fn query(QueryArgs { sql, data, format, at, elsewhere }: QueryArgs) -> anyhow::Result<ExitCode> {
    let versions = at.into_iter().collect();
    let mut answer = match elsewhere.server {
        Some(server) => Rest::new(&server)?.sql(elsewhere.namespace.as_deref(), sql, versions).await?,
        None => {
            let query = Query { versions, ..Question::Sql { text: sql, params: Default::default() }.into() };
            Service::of_catalog(&catalog(&data)?).await?.run(query).await?
        }
    };
    let mut printer = Printer::new(format, answer.schema)?;
    while let Some(batch) = answer.batches.try_next().await? {
        printer.print(batch)?;
    }
    printer.finish()?;
    Ok(ExitCode::SUCCESS)
}
