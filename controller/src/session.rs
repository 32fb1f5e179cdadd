//! One worker's session: assignments and calls go down, and reports and replies come up.

use std::{collections::HashMap, sync::Arc};

use tokio::sync::{mpsc, oneshot};
use tonic::{Status, Streaming};
use weir_protocol::{
    Assignment, Reply, from_json, to_json,
    wire::{Call, FromWorker, Payload, ToWorker, from_worker, to_worker},
};

use crate::{context::Context, hub::Caller, owner::Owner};

/// `key` is what the pod is to ask of its own callers.
pub async fn attend(
    context: Arc<Context>,
    owner: Owner,
    pod: Caller,
    key: String,
    mut up: Streaming<FromWorker>,
    down: mpsc::Sender<Result<ToWorker, Status>>,
) {
    let (session, mut calls) = mpsc::channel(16);
    let mut assignments = context.hub.join(&owner, pod.clone(), session.clone());
    assignments.mark_changed();
    let (mut waiting, mut next_id) = (HashMap::<u64, oneshot::Sender<Reply>>::new(), 0);
    let send =
        async |message| down.send(Ok(ToWorker { message: Some(message) })).await.map_err(|_| Status::cancelled(""));
    let ended: Result<(), Status> = async {
        loop {
            tokio::select! {
                biased;
                Ok(()) = assignments.changed() => {
                    let assignment = assignments.borrow_and_update().clone();
                    if let Some((_, assignment)) = assignment.filter(|(uid, _)| *uid == pod.owner_uid) {
                        let json = to_json(&Assignment { pod: pod.name.clone(), key: Some(key.clone()), ..assignment });
                        send(to_worker::Message::Assignment(Payload { json })).await?;
                    }
                }
                Some((request, reply)) = calls.recv() => {
                    next_id += 1;
                    waiting.retain(|_, reply| !reply.is_closed());
                    waiting.insert(next_id, reply);
                    send(to_worker::Message::Call(Call { id: next_id, json: to_json(&request) })).await?;
                }
                message = up.message() => match message?.and_then(|message| message.message) {
                    Some(from_worker::Message::Report(Payload { json })) => {
                        context.hub.observe(&owner, &session, from_json(&json)?);
                    }
                    Some(from_worker::Message::Reply(Call { id, json })) => {
                        if let Some(caller) = waiting.remove(&id) {
                            let _ = caller.send(from_json(&json)?);
                        }
                    }
                    None => return Ok(()),
                },
            }
        }
    }
    .await;
    context.hub.leave(&owner, &session);
    let cause = ended.as_ref().err().map(Status::message);
    tracing::info!(namespace = owner.namespace, name = owner.name, cause, "a worker left");
}
