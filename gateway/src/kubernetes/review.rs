//! Asks Kubernetes who a token is and what it may do, so that RBAC is the only permission model.

use std::{
    collections::HashMap,
    sync::{Mutex, PoisonError},
    time::{Duration, Instant},
};

use axum::http::StatusCode;
use k8s_openapi::api::{
    authentication::v1::{TokenReview, TokenReviewSpec},
    authorization::v1::{ResourceAttributes, SubjectAccessReview, SubjectAccessReviewSpec},
};
use kube::{Api, Client};

use crate::{Access, ApiError};

/// A permission is trusted for this long, which spares the API server two calls for most requests.
const REMEMBERED: Duration = Duration::from_secs(5);

pub struct Reviews {
    client: Client,
    allowed: Mutex<HashMap<(String, Access), Instant>>,
}

impl Reviews {
    pub fn new(client: Client) -> Self {
        Self { client, allowed: Mutex::default() }
    }

    pub async fn allow(&self, token: &str, access: Access) -> Result<(), ApiError> {
        let (allowed, asked) =
            (|| self.allowed.lock().unwrap_or_else(PoisonError::into_inner), (token.to_owned(), access));
        if allowed().get(&asked).is_none_or(|since| since.elapsed() > REMEMBERED) {
            self.review(token, asked.1.clone()).await?;
            let mut allowed = allowed();
            allowed.retain(|_, since| since.elapsed() <= REMEMBERED);
            allowed.insert(asked, Instant::now());
        }
        Ok(())
    }

    async fn review(
        &self,
        token: &str,
        Access { verb, resource, subresource, namespace, name }: Access,
    ) -> Result<(), ApiError> {
        let review =
            TokenReview { spec: TokenReviewSpec { token: Some(token.into()), audiences: None }, ..Default::default() };
        let status = Api::<TokenReview>::all(self.client.clone()).create(&Default::default(), &review).await?.status;
        let user = status.filter(|status| status.authenticated == Some(true)).and_then(|status| status.user);
        let user =
            user.ok_or_else(|| ApiError::new(StatusCode::UNAUTHORIZED, "Kubernetes does not accept the token"))?;

        let namespace = namespace.unwrap_or_else(|| self.client.default_namespace().into());
        let refusal = format!(
            "{} may not {verb} {resource}{} in namespace `{namespace}`",
            user.username.as_deref().unwrap_or_default(),
            subresource.map(|part| format!("/{part}")).unwrap_or_default(),
        );
        let attributes = ResourceAttributes {
            group: Some(if resource == "pods" { "" } else { "weir.dev" }.into()),
            verb: Some(verb.into()),
            resource: Some(resource.into()),
            subresource: subresource.map(Into::into),
            namespace: Some(namespace),
            name,
            ..Default::default()
        };
        let spec = SubjectAccessReviewSpec {
            user: user.username,
            uid: user.uid,
            groups: user.groups,
            extra: user.extra,
            resource_attributes: Some(attributes),
            ..Default::default()
        };
        let review = SubjectAccessReview { spec, ..Default::default() };
        let verdict =
            Api::<SubjectAccessReview>::all(self.client.clone()).create(&Default::default(), &review).await?.status;
        if verdict.is_some_and(|verdict| verdict.allowed) {
            Ok(())
        } else {
            Err(ApiError::new(StatusCode::FORBIDDEN, refusal))
        }
    }
}
