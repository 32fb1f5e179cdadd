//! Where logs and traces go.

use opentelemetry::trace::TracerProvider;
use opentelemetry_otlp::{ExporterBuildError, SpanExporter};
use opentelemetry_sdk::{Resource, trace::SdkTracerProvider};
use tracing::Level;
use tracing_subscriber::{EnvFilter, filter::filter_fn, fmt, prelude::*};
use weir_gateway::LogLines;

use crate::output::note;

/// Dropping it sends the last spans.
pub struct Traces(SdkTracerProvider);

impl Drop for Traces {
    fn drop(&mut self) {
        let _ = self.0.shutdown_with_timeout(std::time::Duration::from_secs(2));
    }
}

/// `server` is the name of a command that stays up. No other logs or traces, unless it is told to.
pub fn start(server: Option<&'static str>, kept: LogLines) -> Option<Traces> {
    let level = EnvFilter::try_from_env("WEIR_LOG").unwrap_or_else(|_| server.map_or("off", |_| "weir=info").into());
    let plain = || fmt::layer().with_target(false).with_ansi(false);
    let printed = match std::env::var("WEIR_LOG_FORMAT").as_deref() {
        Ok("json") => plain().with_writer(std::io::stderr).json().flatten_event(true).boxed(),
        _ => plain().with_writer(std::io::stderr).boxed(),
    };
    let logs = printed.and_then(plain().with_writer(move || kept.clone())).with_filter(level);
    let is_asked_for = ["OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"]
        .iter()
        .any(|name| std::env::var(name).is_ok_and(|endpoint| !endpoint.is_empty()));
    let traces = server.filter(|_| is_asked_for).and_then(|service| {
        exporting(service).inspect_err(|error| note(format_args!("warning: no traces are sent: {error}"))).ok()
    });
    let is_ours = filter_fn(|it| it.is_span() && it.target().starts_with("weir") && *it.level() <= Level::INFO);
    let spans =
        traces.as_ref().map(|it| tracing_opentelemetry::layer().with_tracer(it.0.tracer("weir")).with_filter(is_ours));
    tracing_subscriber::registry().with(logs).with(spans).init();
    traces
}

fn exporting(service: &'static str) -> Result<Traces, ExporterBuildError> {
    let name = std::env::var("OTEL_SERVICE_NAME").unwrap_or(service.into());
    let (exporter, resource) =
        (SpanExporter::builder().with_http().build()?, Resource::builder().with_service_name(name));
    Ok(Traces(SdkTracerProvider::builder().with_batch_exporter(exporter).with_resource(resource.build()).build()))
}
