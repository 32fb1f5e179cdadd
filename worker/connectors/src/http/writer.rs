use arrow::array::RecordBatch;
use async_trait::async_trait;
use reqwest::Response;
use weir_crds::{Failure, node::WriteHttp};
use weir_engine::node::Writer;
use weir_formats::{Joint, Wrapping, messages_of};

use super::{Endpoint, Request, method_of};

const BODY_BYTES: usize = 1 << 20;

pub struct HttpWriter {
    endpoint: Endpoint,
    request: Request,
    wrapping: Wrapping,
    most_messages: usize,
}

impl HttpWriter {
    pub fn new(endpoint: Endpoint, options: &WriteHttp, wrapping: Wrapping) -> Self {
        let usual = if wrapping.joint == Joint::Length { 1 } else { u32::MAX };
        let most_messages = options.batch_size.unwrap_or(usual) as usize;
        let content_type = Some(wrapping.content_types[usize::from(most_messages == 1)]);
        let request = Request {
            method: method_of(options.method),
            body: None,
            content_type,
            is_delivery: true,
            is_secret: false,
        };
        Self { endpoint, request, wrapping, most_messages }
    }

    async fn send(&self, body: Vec<u8>) -> Result<(), Failure> {
        // An answer that has been read lets its connection be used again. Whether it can be does not matter.
        let take = async |mut response: Response| {
            let mut room = BODY_BYTES;
            while let Some(left) = response.chunk().await.ok().flatten().and_then(|bytes| room.checked_sub(bytes.len()))
            {
                room = left;
            }
            Ok(())
        };
        self.endpoint.send(Request { body: Some(body.into()), ..self.request.clone() }, true, take).await
    }
}

#[async_trait]
impl Writer for HttpWriter {
    async fn write(&mut self, batch: RecordBatch) -> Result<(), Failure> {
        let mut messages = messages_of(&batch).map_err(Failure::fault)?.peekable();
        while messages.peek().is_some() {
            let (mut body, mut count) = (Vec::new(), 0);
            while let Some(message) = messages.next_if(|_| count < self.most_messages && body.len() < BODY_BYTES) {
                match self.wrapping.joint {
                    Joint::Length if self.most_messages == 1 => body.extend(message),
                    _ => self.wrapping.add(message, &mut body),
                }
                count += 1;
            }
            body.extend(&self.wrapping.tail);
            self.send(body).await?;
        }
        Ok(())
    }
}
