//! The gRPC server. A caller is the pod that its projected token names, and nothing that it says changes that.

use std::{sync::Arc, time::Duration};

use k8s_openapi::api::{
    authentication::v1::{TokenReview, TokenReviewSpec, UserInfo},
    core::v1::Pod,
};
use kube::{Api, ResourceExt};
use sha2::{Digest, Sha256};
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tonic::{
    Request, Response, Status, Streaming,
    metadata::MetadataMap,
    transport::{Identity, Server, ServerTlsConfig},
};
use weir_protocol::{
    AUDIENCE, MAX_MESSAGE_BYTES, UnitRequest, from_json, to_json,
    wire::{self, FromWorker, Payload, Question, ToWorker, control_server},
};

use crate::{
    Listener,
    context::Context,
    deployment::OWNER_UID,
    hub,
    owner::{Kind, Owner},
    session::attend,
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
            control_server::ControlServer::new(Control { context, secret: key })
                .max_decoding_message_size(MAX_MESSAGE_BYTES),
        )
        .serve(address)
        .await
}

struct Control {
    context: Arc<Context>,
    /// Resources' keys are derived from it.
    secret: Vec<u8>,
}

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
        let reviewed = Api::<TokenReview>::all(self.context.client.clone()).create(&Default::default(), &review).await;
        let status = reviewed.map_err(|error| Status::unavailable(error.to_string()))?.status.unwrap_or_default();
        let is_ours =
            status.authenticated == Some(true) && status.audiences.iter().flatten().any(|name| name == AUDIENCE);
        status
            .user
            .filter(|_| is_ours)
            .ok_or_else(|| Status::unauthenticated("the token is not valid for the controller"))
    }

    async fn require_gateway(&self, metadata: &MetadataMap) -> Result<(), Status> {
        let installation = &self.context.installation;
        let gateway = format!("system:serviceaccount:{}:{}", installation.namespace, installation.gateway_account);
        let is_gateway = self.authenticate(metadata).await?.username == Some(gateway);
        if is_gateway { Ok(()) } else { Err(Status::permission_denied("only the gateway may ask")) }
    }

    async fn pod_of(&self, user: &UserInfo) -> Option<Pod> {
        let extra = |name: &str| user.extra.as_ref()?.get(&format!("authentication.kubernetes.io/{name}"))?.first();
        let (namespace, _) = user.username.as_ref()?.strip_prefix("system:serviceaccount:")?.split_once(':')?;
        let pod = Api::<Pod>::namespaced(self.context.client.clone(), namespace).get(extra("pod-name")?).await.ok()?;
        (pod.metadata.uid.as_ref() == Some(extra("pod-uid")?)).then_some(pod)
    }
}

#[tonic::async_trait]
impl control_server::Control for Control {
    type WorkStream = ReceiverStream<Result<ToWorker, Status>>;

    async fn work(&self, request: Request<Streaming<FromWorker>>) -> Result<Response<Self::WorkStream>, Status> {
        let (metadata, _, up) = request.into_parts();
        let pod = self.pod_of(&self.authenticate(&metadata).await?).await;
        let identity = pod.and_then(|pod| {
            let owner_uid = pod.annotations().get(OWNER_UID).cloned().unwrap_or_default();
            Some((
                Owner::of(&pod)?,
                hub::Caller { name: pod.name_any(), created: pod.creation_timestamp()?.0, owner_uid },
            ))
        });
        let (owner, pod) = identity.ok_or_else(|| Status::permission_denied("the token is not a worker pod's"))?;
        let key = key_of(&owner, &self.secret);
        let (down, outgoing) = mpsc::channel(16);
        tokio::spawn(attend(self.context.clone(), owner, pod, key, up, down));
        Ok(Response::new(ReceiverStream::new(outgoing)))
    }

    async fn key_of(&self, request: Request<wire::Owner>) -> Result<Response<wire::Key>, Status> {
        let (metadata, _, wire::Owner { namespace, name, is_pipeline }) = request.into_parts();
        self.require_gateway(&metadata).await?;
        let kind = if is_pipeline { Kind::Pipeline } else { Kind::Database };
        Ok(Response::new(wire::Key { key: key_of(&Owner { kind, namespace, name }, &self.secret) }))
    }

    async fn ask(&self, request: Request<Question>) -> Result<Response<Payload>, Status> {
        let (metadata, _, Question { namespace, pipeline, json }) = request.into_parts();
        self.require_gateway(&metadata).await?;
        let request: UnitRequest = from_json(&json)?;
        // Rolls, triggers and repairs go through the unit's status, where RBAC, CEL and the audit log see them.
        if !matches!(request.request, weir_protocol::Request::Terms { .. } | weir_protocol::Request::Term(_)) {
            return Err(Status::permission_denied("the gateway may only read"));
        }
        let reply = self.context.hub.call(&Owner { kind: Kind::Pipeline, namespace, name: pipeline }, request).await;
        Ok(Response::new(Payload { json: to_json(&reply) }))
    }
}
