use std::sync::Arc;

use futures::{StreamExt, TryFutureExt, stream};
use reqwest::{Response, header::CONTENT_TYPE};
use tokio::io::{AsyncWriteExt, BufWriter};
use weir_crds::{Failure, node::ReadHttp};
use weir_engine::node::{Read, SourceEnd};
use weir_formats::{Charset, Transcoded, Unpacker};
use weir_storage::{Secrets, io_failure};

use super::{Endpoint, Request, method_of, shown};
use crate::{
    files::{Reading, temporary},
    triggered::{Answer, Fetch},
};

const MAX_BODY: u64 = 16 << 30;

#[derive(Clone)]
pub struct HttpFetch {
    endpoint: Arc<Endpoint>,
    request: Request,
    rejects_errors: bool,
    decoder: Arc<dyn Unpacker>,
    /// The decoder takes UTF-8, and has been told of no other encoding.
    takes_text: bool,
}

impl HttpFetch {
    pub fn new(
        endpoint: Endpoint,
        options: &ReadHttp,
        (decoder, takes_text): (Arc<dyn Unpacker>, bool),
        secrets: &Secrets,
    ) -> Result<Self, Failure> {
        let body = options.body.as_ref().map(|body| secrets.setting(body)).transpose()?.map(Into::into);
        let is_secret = options.body.as_ref().is_some_and(|body| body.secret().is_some());
        let request =
            Request { method: method_of(options.method), body, content_type: None, is_delivery: false, is_secret };
        let (rejects_errors, takes_text) = (options.reject_errors, takes_text && !options.return_binary_data);
        Ok(Self { endpoint: endpoint.into(), request, rejects_errors, decoder, takes_text })
    }

    /// `None` for an error's page that the decoder cannot open.
    async fn spool(&self, mut response: Response) -> Result<Option<Reading>, Failure> {
        let (name, status, mut size) = (format!("the answer from {}", shown(&self.endpoint.url)), response.status(), 0);
        let stated =
            response.headers().get(CONTENT_TYPE).and_then(|kind| kind.to_str().ok()).unwrap_or_default().to_lowercase();
        let label = stated.split(';').find_map(|part| part.trim().strip_prefix("charset=")).filter(|_| self.takes_text);
        let charset = label.map(|label| Charset::named(label.trim_matches('"'))).transpose();
        let decoder = match charset
            .map_err(|fault| Failure::Fault(format!("{name}: {fault}; set `returnBinaryData`")))?
            .flatten()
        {
            Some(charset) => Arc::new(Transcoded(charset, self.decoder.clone())),
            None => self.decoder.clone(),
        };
        let unsaved = |error| io_failure(&error).during(format_args!("cannot save {name} in a temporary file"));
        let mut file =
            BufWriter::with_capacity(1 << 20, tokio::fs::File::from_std(tempfile::tempfile().map_err(unsaved)?));
        while let Some(bytes) = response.chunk().await.map_err(|error| self.endpoint.broken(error))? {
            size += bytes.len() as u64;
            if size > MAX_BODY {
                return Err(Failure::Fault(format!("{name} is past the limit of {} GiB", MAX_BODY >> 30)));
            }
            file.write_all(&bytes).await.map_err(unsaved)?;
        }
        file.flush().await.map_err(unsaved)?;
        let (file, listed) = temporary(file.into_inner().into_std().await, &name).map_err(unsaved)?;
        match Reading::open(file, listed, (decoder, 1 << 20), None).await {
            Err(Failure::Fault(cause)) if !status.is_success() => {
                tracing::warn!("an answer of {status} gave no rows: {cause}");
                Ok(None)
            }
            reading => reading.map(Some),
        }
    }
}

impl Fetch for HttpFetch {
    fn fetch(&self) -> Answer {
        let fetch = self.clone();
        let spooled =
            async move { fetch.endpoint.send(fetch.request.clone(), fetch.rejects_errors, |it| fetch.spool(it)).await };
        let next = async |reading: Option<Reading>| {
            let Some(mut reading) = reading else { return Ok(None) };
            let (read, rest) = match reading.next(Vec::new()).await? {
                Read::SourceEnd(end) => (SourceEnd::unlisted(end), None),
                read => (read, Some(reading)),
            };
            Ok(if let Read::Input { work, tally, .. } = read { Some(((work, tally), rest)) } else { None })
        };
        spooled.map_ok(move |reading| stream::try_unfold(reading, next)).try_flatten_stream().boxed()
    }
}
