use std::{fs::File, sync::Arc};

use futures::{StreamExt, TryFutureExt, TryStreamExt, stream};
use reqwest::{Response, header::CONTENT_TYPE};
use tokio::io::{AsyncWriteExt, BufWriter};
use weir_crds::{Failure, node::ReadHttp};
use weir_engine::{node::Read, on_pool};
use weir_formats::{Charset, Transcoded, Unpacker};
use weir_storage::{Secrets, io_failure};

use super::{Endpoint, Request, method_of, shown};
use crate::{
    files::{Reading, temporary},
    triggered::{Answer, Fetch, PIECE_BYTES},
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

    fn source(&self) -> String {
        format!("the answer from {}", shown(&self.endpoint.url))
    }

    fn unsaved(&self, error: std::io::Error) -> Failure {
        io_failure(&error).during(format_args!("cannot save {} in a temporary file", self.source()))
    }

    async fn spool(&self, response: &mut Response) -> Result<File, Failure> {
        let (unsaved, mut size) = (|error| self.unsaved(error), 0);
        let mut file =
            BufWriter::with_capacity(1 << 20, tokio::fs::File::from_std(tempfile::tempfile().map_err(unsaved)?));
        while let Some(bytes) = response.chunk().await.map_err(|error| self.endpoint.broken(error))? {
            size += bytes.len() as u64;
            if size > MAX_BODY {
                return Err(Failure::Fault(format!("{} is past the limit of {} GiB", self.source(), MAX_BODY >> 30)));
            }
            file.write_all(&bytes).await.map_err(unsaved)?;
        }
        file.flush().await.map_err(unsaved)?;
        Ok(file.into_inner().into_std().await)
    }

    async fn pieces(&self, body: &File, content_type: &str) -> Result<Answer, Failure> {
        let (name, mut parameters) = (self.source(), content_type.split(';'));
        let label = parameters.find_map(|part| part.trim().strip_prefix("charset=")).filter(|_| self.takes_text);
        let charset = label.map(|label| Charset::named(label.trim_matches('"'))).transpose();
        let charset = charset.map_err(|fault| Failure::Fault(format!("{name}: {fault}; set `returnBinaryData`")))?;
        let decoder = match charset.flatten() {
            Some(charset) => Arc::new(Transcoded(Some(charset), self.decoder.clone())),
            None => self.decoder.clone(),
        };
        let opened = body.try_clone().and_then(|body| temporary(body, &name));
        let (file, listed) = opened.map_err(|error| self.unsaved(error))?;
        let next = async |reading: Option<Reading>| {
            let Some(mut reading) = reading else { return Ok(None) };
            let (read, rest) = match reading.next(Vec::new()).await? {
                Read::SourceEnd(end) => (end.unlisted(), None),
                read => (read, Some(reading)),
            };
            Ok(if let Read::Input { work, tally, .. } = read { Some(((work, tally), rest)) } else { None })
        };
        Ok(stream::try_unfold(Some(Reading::open(file, listed, (decoder, PIECE_BYTES), None).await?), next).boxed())
    }

    /// Decodes the whole body and keeps nothing. A bad record is a fault.
    async fn rehearse(&self, body: &File, content_type: &str) -> Result<(), Failure> {
        let mut pieces = self.pieces(body, content_type).await?;
        while let Some((work, _)) = pieces.try_next().await? {
            if !on_pool(move || (work.decode)().map_err(Failure::fault)).await?.bad.is_empty() {
                return Err(Failure::fault("it has a bad record"));
            }
        }
        Ok(())
    }

    async fn take(&self, mut response: Response) -> Result<Answer, Failure> {
        let (body, status) = (self.spool(&mut response).await?, response.status());
        let stated = response.headers().get(CONTENT_TYPE).and_then(|kind| kind.to_str().ok());
        let content_type = stated.unwrap_or_default().to_lowercase();
        if !status.is_success()
            && let Err(Failure::Fault(cause)) = self.rehearse(&body, &content_type).await
        {
            tracing::warn!("an answer of {status} from {} gave no rows: {cause}", shown(&self.endpoint.url));
            return Ok(stream::empty().boxed());
        }
        self.pieces(&body, &content_type).await
    }
}

impl Fetch for HttpFetch {
    fn fetch(&self) -> Answer {
        let fetch = self.clone();
        async move { fetch.endpoint.send(fetch.request.clone(), fetch.rejects_errors, |it| fetch.take(it)).await }
            .try_flatten_stream()
            .boxed()
    }
}
