//! The gRPC server. A caller is the pod that its projected token names, and nothing that it says changes that.

use std::{collections::HashMap, sync::Arc, time::Duration};

use k8s_openapi::api::{
    authentication::v1::{TokenReview, TokenReviewSpec, UserInfo},
    core::v1::Pod,
};
use kube::{Api, ResourceExt};
use sha2::{Digest, Sha256};
use tokio::sync::{mpsc, oneshot};
use tokio_stream::wrappers::ReceiverStream;
use tonic::{
    Request, Response, Status, Streaming,
    metadata::MetadataMap,
    transport::{Identity, Server, ServerTlsConfig},
};
use weir_protocol::{
    AUDIENCE, Assignment, MAX_MESSAGE_BYTES, Reply, UnitRequest, from_json, to_json,
    wire::{self, FromWorker, Payload, Question, ToWorker, control_server, from_worker, to_worker},
};

use crate::{
    Listener,
    context::Context,
    deployment::OWNER_UID,
    hub,
    owner::{Kind, Owner},
};

pub async fn serve(
    context: Arc<Context>,
    Listener { address, certificate, key }: Listener,
) -> Result<(), tonic::transport::Error> {
    Server::builder()
        .tls_config(ServerTlsConfig::new().identity(Identity::from_pem(certificate, &key)))?
        .http2_keepalive_interval(Some(Duration::from_secs(5)))
        .http2_keepalive_timeout(Some(Duration::from_secs(10)))
        .add_service(
            control_server::ControlServer::new(Control(context, key.as_slice().into()))
                .max_decoding_message_size(MAX_MESSAGE_BYTES),
        )
        .serve(address)
        .await
}

/// The second field is the secret from which resources' keys are derived.
struct Control(Arc<Context>, Arc<[u8]>);

/// Each resource has a key of its own, so that a pod learns nothing that opens another.
fn key_of(owner: &Owner, secret: &[u8]) -> String {
    format!(
        "{:x}",
        Sha256::new()
            .chain_update(format!("{:?} {}/{}\n", owner.kind, owner.namespace, owner.name))
            .chain_update(secret)
            .finalize()
    )
}

impl Control {
    async fn authenticate(&self, metadata: &MetadataMap) -> Result<UserInfo, Status> {
        let token = metadata.get("authorization").and_then(|header| header.to_str().ok()?.strip_prefix("Bearer "));
        let token = token
            .filter(|token| !token.trim().is_empty())
            .ok_or_else(|| Status::unauthenticated("a token is needed"))?;
        let spec = TokenReviewSpec { token: Some(token.into()), audiences: Some(vec![AUDIENCE.into()]) };
        let review = TokenReview { spec, ..Default::default() };
        let reviewed = Api::<TokenReview>::all(self.0.client.clone()).create(&Default::default(), &review).await;
        let status = reviewed.map_err(|error| Status::unavailable(error.to_string()))?.status.unwrap_or_default();
        let is_ours =
            status.authenticated == Some(true) && status.audiences.iter().flatten().any(|name| name == AUDIENCE);
        status
            .user
            .filter(|_| is_ours)
            .ok_or_else(|| Status::unauthenticated("the token is not valid for the controller"))
    }

    async fn require_gateway(&self, metadata: &MetadataMap) -> Result<(), Status> {
        let installation = &self.0.installation;
        let gateway = format!("system:serviceaccount:{}:{}", installation.namespace, installation.gateway_account);
        let is_gateway = self.authenticate(metadata).await?.username == Some(gateway);
        if is_gateway { Ok(()) } else { Err(Status::permission_denied("only the gateway may ask")) }
    }

    async fn pod_of(&self, user: &UserInfo) -> Option<Pod> {
        let extra = |name: &str| user.extra.as_ref()?.get(&format!("authentication.kubernetes.io/{name}"))?.first();
        let (namespace, _) = user.username.as_ref()?.strip_prefix("system:serviceaccount:")?.split_once(':')?;
        let pod = Api::<Pod>::namespaced(self.0.client.clone(), namespace).get(extra("pod-name")?).await.ok()?;
        (pod.metadata.uid.as_ref() == Some(extra("pod-uid")?)).then_some(pod)
    }
}

#[tonic::async_trait]
impl control_server::Control for Control {
    type WorkStream = ReceiverStream<Result<ToWorker, Status>>;

    async fn work(&self, request: Request<Streaming<FromWorker>>) -> Result<Response<Self::WorkStream>, Status> {
        let (metadata, _, mut up) = request.into_parts();
        let pod = self.pod_of(&self.authenticate(&metadata).await?).await;
        let identity = pod.and_then(|pod| {
            let owner_uid = pod.annotations().get(OWNER_UID).cloned().unwrap_or_default();
            Some((
                Owner::of(&pod)?,
                hub::Identity { name: pod.name_any(), created: pod.creation_timestamp()?.0, owner_uid },
            ))
        });
        let (id, pod) = identity.ok_or_else(|| Status::permission_denied("the token is not a worker pod's"))?;
        let key = Some(key_of(&id, &self.1));
        let (context, (down, outgoing)) = (self.0.clone(), mpsc::channel(16));
        tokio::spawn(async move {
            let (session, mut calls) = mpsc::channel(16);
            let mut assignments = context.hub.join(&id, pod.clone(), session.clone());
            assignments.mark_changed();
            let (mut waiting, mut next_id) = (HashMap::<u64, oneshot::Sender<Reply>>::new(), 0);
            let send = async |message| {
                down.send(Ok(ToWorker { message: Some(message) })).await.map_err(|_| Status::cancelled(""))
            };
            let ended: Result<(), Status> = async {
                loop {
                    tokio::select! {
                        biased;
                        Ok(()) = assignments.changed() => {
                            let assignment = assignments.borrow_and_update().clone();
                            if let Some((_, assignment)) = assignment.filter(|(uid, _)| *uid == pod.owner_uid) {
                                let json = to_json(&Assignment { pod: pod.name.clone(), key: key.clone(), ..assignment });
                                send(to_worker::Message::Assignment(Payload { json })).await?;
                            }
                        }
                        Some((request, reply)) = calls.recv() => {
                            next_id += 1;
                            waiting.retain(|_, reply| !reply.is_closed());
                            waiting.insert(next_id, reply);
                            send(to_worker::Message::Call(wire::Call { id: next_id, json: to_json(&request) })).await?;
                        }
                        message = up.message() => match message?.and_then(|message| message.message) {
                            Some(from_worker::Message::Report(Payload { json })) => context.hub.observe(&id, &session, from_json(&json)?),
                            Some(from_worker::Message::Reply(wire::Call { id, json })) => {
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
            context.hub.leave(&id, &session);
            tracing::info!(
                namespace = id.namespace,
                name = id.name,
                cause = ended.as_ref().err().map(|status| status.message()),
                "a worker left"
            );
        });
        Ok(Response::new(ReceiverStream::new(outgoing)))
    }

    async fn key_of(&self, request: Request<wire::Owner>) -> Result<Response<wire::Key>, Status> {
        let (metadata, _, wire::Owner { namespace, name, is_pipeline }) = request.into_parts();
        self.require_gateway(&metadata).await?;
        let kind = if is_pipeline { Kind::Pipeline } else { Kind::Database };
        Ok(Response::new(wire::Key { key: key_of(&Owner { kind, namespace, name }, &self.1) }))
    }

    async fn ask(&self, request: Request<Question>) -> Result<Response<Payload>, Status> {
        let (metadata, _, Question { namespace, pipeline, json }) = request.into_parts();
        self.require_gateway(&metadata).await?;
        let request: UnitRequest = from_json(&json)?;
        // Rolls, triggers and repairs go through the unit's status, where RBAC, CEL and the audit log see them.
        if !matches!(request.request, weir_protocol::Request::Terms { .. } | weir_protocol::Request::Term(_)) {
            return Err(Status::permission_denied("the gateway may only read"));
        }
        let reply = self.0.hub.call(&Owner { kind: Kind::Pipeline, namespace, name: pipeline }, request).await;
        Ok(Response::new(Payload { json: to_json(&reply) }))
    }
}
