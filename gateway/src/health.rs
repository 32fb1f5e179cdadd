use axum::{Router, http::StatusCode, http::header::CONTENT_TYPE, routing::get};
use prometheus::{TEXT_FORMAT, TextEncoder};

use crate::ApiError;

/// The routes that need no token. Every Weir process has them.
pub fn health_routes(is_ready: impl Fn() -> bool + Clone + Send + Sync + 'static) -> Router {
    let ready = move || {
        std::future::ready(if is_ready() {
            (StatusCode::OK, "ready\n")
        } else {
            (StatusCode::SERVICE_UNAVAILABLE, "starting\n")
        })
    };
    // So that every process has at least one series, by which a scraper can tell its version.
    let about = prometheus::opts!("weir_info", "Always 1.").const_label("version", env!("CARGO_PKG_VERSION"));
    if let Ok(gauge) = prometheus::register_int_gauge!(about) {
        gauge.set(1);
    }
    let metrics = async || {
        let text = TextEncoder::new().encode_to_string(&prometheus::gather()).map_err(ApiError::unavailable)?;
        Ok::<_, ApiError>(([(CONTENT_TYPE, TEXT_FORMAT)], text))
    };
    Router::new().route("/healthz", get("ok\n")).route("/readyz", get(ready)).route("/metrics", get(metrics))
}
