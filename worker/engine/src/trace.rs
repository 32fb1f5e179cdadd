//! A roll's spans, which follow it from one process to the next by its `traceparent`.

use std::{collections::HashMap, time::Instant};

use opentelemetry::propagation::TextMapPropagator;
use opentelemetry_sdk::propagation::TraceContextPropagator;
use tracing::{Span, info_span};
use tracing_opentelemetry::OpenTelemetrySpanExt;
use weir_crds::Roll;

use crate::UnitName;

const HEADER: &str = "traceparent";

/// Puts `span` under the roll's latest, and makes it the latest. Where nothing is traced, the caller's passes through.
pub fn trace_roll(span: Span, roll: &mut Roll) -> Span {
    let (propagator, mut headers) = (TraceContextPropagator::new(), HashMap::new());
    headers.extend(roll.traceparent.clone().map(|context| (HEADER.to_owned(), context)));
    if span.set_parent(propagator.extract(&headers)).is_ok() {
        propagator.inject_context(&span.context(), &mut headers);
        roll.traceparent = headers.remove(HEADER);
    }
    span
}

/// From a roll's start in its worker until its term is published. Each span ends when it is dropped.
pub(crate) struct RollTrace {
    step: Span,
    whole: Span,
    pub started: Instant,
}

impl RollTrace {
    pub fn start(roll: &mut Roll, unit: &UnitName, term: u64) -> Self {
        let whole = trace_roll(info_span!("roll", %unit, namespace = unit.namespace, term), roll);
        Self { step: info_span!(parent: &whole, "drain"), whole, started: Instant::now() }
    }

    pub fn commit(&mut self) {
        self.step = info_span!(parent: &self.whole, "commit");
    }
}
