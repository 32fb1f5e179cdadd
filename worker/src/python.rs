//! Where a pipeline's Python meets its readers.

use std::{collections::HashMap, sync::Arc, time::Duration};

use futures::{StreamExt, TryFutureExt, stream};
use weir_connectors::{
    inbox::{Delivery, Inbox, Refusal},
    triggered::{Answer, Fetch},
};
use weir_crds::{Failure, check_key, did_you_mean};
use weir_engine::on_own_thread;
use weir_formats::{Rows, Wanted, Work, columnar::ColumnShape};
use weir_operators::python::{Publish, Python};

const WHEN_FULL: Duration = Duration::from_millis(200);

/// What `weir.publish` does. `callbacks` are by their names.
pub(crate) fn publisher(callbacks: HashMap<String, Arc<Inbox>>) -> Publish {
    let runtime = tokio::runtime::Handle::current();
    Arc::new(move |name, key, bytes| {
        let hint = || did_you_mean(name, callbacks.keys().map(String::as_str));
        let inbox = callbacks.get(name).ok_or_else(|| format!("the pipeline has no callback `{name}`{}", hint()))?;
        check_key(key.as_deref())?;
        let (delivery, body) = (Delivery { is_arrow: true, key, finish: false }, stream::iter([Ok(bytes.into())]));
        loop {
            match runtime.block_on(inbox.receive(delivery.clone(), body.clone().boxed())) {
                Err(Refusal::Full) => std::thread::sleep(WHEN_FULL),
                outcome => return outcome.map(drop).map_err(|refusal| refusal.to_string()),
            }
        }
    })
}

#[derive(Clone)]
pub(crate) struct PythonFetch {
    pub python: Arc<Python>,
    pub node: String,
    pub code: String,
    pub wanted: Arc<Wanted>,
}

impl Fetch for PythonFetch {
    fn fetch(&self) -> Answer {
        let Self { python, node, code, wanted } = self.clone();
        let evaluate = move || {
            let (fault, mut first) = (|cause: String| Failure::Fault(format!("{node}: {cause}")), 1);
            let mut pieces = Vec::new();
            for batch in python.evaluate(&node, &code).map_err(|error| fault(format!("{error:#}")))? {
                let (count, rows) = (batch.num_rows(), Rows::of_batch(batch, "what Python returned".into(), first));
                let decoded =
                    ColumnShape::fit(rows, wanted.clone()).map_err(|it| fault(format!("what Python returned {it}")))?;
                pieces.push(Ok((
                    Work::new((0, count, &decoded.rows.batch.schema()), || Ok(decoded)),
                    Default::default(),
                )));
                first += count as u64;
            }
            Ok(stream::iter(pieces))
        };
        on_own_thread(evaluate).try_flatten_stream().boxed()
    }
}
