use std::process::ExitCode;

use anyhow::anyhow;
use futures::TryStreamExt;

use crate::{
    args::{Data, Format},
    embedded::catalog,
    output::Printer,
};

pub async fn query(sql: &str, data: &Data, format: Format) -> anyhow::Result<ExitCode> {
    let plain = |error: weir_query::Error| anyhow!("{}", error.find_root().message());
    let mut answer = weir_query::sql(&catalog(data)?, sql).await.map_err(plain)?;
    let mut printer = Printer::new(format, answer.schema())?;
    while let Some(batch) = answer.try_next().await.map_err(plain)? {
        printer.print(batch)?;
    }
    printer.finish()?;
    Ok(ExitCode::SUCCESS)
}
