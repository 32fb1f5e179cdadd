//! The back end for pipelines that run in this process.

use async_trait::async_trait;
use axum::http::StatusCode;
use subtle::ConstantTimeEq;
use weir_crds::{Roll, RollAnswer, Term, TermsPage, did_you_mean};
use weir_worker::UnitHandle;

use crate::{Access, ApiError, Guard, UnitId, UnitSummary, Units};

/// Each pipeline's name, and its units. Names are unique here, so a request's namespace plays no part.
pub struct Embedded(pub Vec<(String, Vec<(String, UnitHandle)>)>);

impl Embedded {
    fn pipeline(&self, name: &str) -> Result<&[(String, UnitHandle)], ApiError> {
        let hint = || did_you_mean(name, self.0.iter().map(|(known, _)| known.as_str()));
        let found = self.0.iter().find(|(known, _)| known == name).map(|(_, units)| &units[..]);
        found.ok_or_else(|| ApiError::not_found(format!("there is no pipeline `{name}`{}", hint())))
    }

    fn unit(&self, id: &UnitId) -> Result<&UnitHandle, ApiError> {
        self.pipeline(&id.pipeline)?
            .iter()
            .find(|(name, _)| *name == id.unit)
            .map(|(_, unit)| unit)
            .ok_or_else(|| id.unknown())
    }
}

#[async_trait]
impl Units for Embedded {
    async fn pipelines(&self, _: Option<&str>) -> Result<Vec<String>, ApiError> {
        Ok(self.0.iter().map(|(name, _)| name.clone()).collect())
    }

    async fn units(&self, _: Option<&str>, pipeline: &str) -> Result<Vec<UnitSummary>, ApiError> {
        Ok(self.pipeline(pipeline)?.iter().map(|(name, unit)| UnitSummary::new(name.clone(), unit.view())).collect())
    }

    async fn terms(&self, unit: &UnitId, before: Option<u64>, limit: usize) -> Result<TermsPage, ApiError> {
        self.unit(unit)?.terms(before, limit).await.map_err(ApiError::unavailable)
    }

    async fn term(&self, unit: &UnitId, id: u64) -> Result<Option<Term>, ApiError> {
        self.unit(unit)?.term(id).await.map_err(ApiError::unavailable)
    }

    async fn roll(&self, unit: &UnitId, roll: Roll) -> Result<RollAnswer, ApiError> {
        self.unit(unit)?.roll(roll).await.map_err(ApiError::conflict)
    }
}

/// One token that may do everything.
pub struct SharedToken(pub String);

#[async_trait]
impl Guard for SharedToken {
    async fn allow(&self, token: &str, _: Access) -> Result<(), ApiError> {
        let is_right = token.as_bytes().ct_eq(self.0.as_bytes()).into();
        if is_right { Ok(()) } else { Err(ApiError::new(StatusCode::UNAUTHORIZED, "the token is not this server's")) }
    }
}
