//! Sets a Pipeline's `replicas` by its backlog, through the scale subresource.

use std::{
    cmp::Ordering,
    collections::HashMap,
    time::{Duration, Instant},
};

use kube::{ResourceExt, api::Patch};
use serde::Deserialize;
use serde_json::json;
use weir_crds::{Autoscale, Phase, Pipeline, UnitView};

use crate::{
    context::{Context, resource},
    owner::{Kind, Owner},
};

const LOOK_EVERY: Duration = Duration::from_secs(1);
/// Each time that workers are missed soon after they went, the next wait doubles, up to this many times.
const MOST_DOUBLINGS: u32 = 4;

/// One pipeline's.
#[derive(Default)]
struct Scaler {
    /// Which way the backlog has pointed without a break, and since when.
    trend: Option<(Ordering, Instant)>,
    lowered: Option<Instant>,
    regrets: u32,
}

impl Scaler {
    /// The new number of workers, if it is time for one. `units` is empty unless they all run.
    fn decide(&mut self, scale: &Autoscale, current: u32, units: &[UnitView], now: Instant) -> Option<u32> {
        let bounded = |count: u64| count.min(scale.max_replicas.into()).max(scale.min_replicas.into()) as u32;
        if bounded(current.into()) != current {
            return Some(bounded(current.into()));
        }
        let need = |unit: &UnitView| {
            let for_lag = unit.lag.unwrap_or(0).div_ceil(scale.lag_per_worker.max(1));
            for_lag.max(unit.backlog_bytes.div_ceil(scale.backlog_per_worker.0.max(1))).min(unit.shares)
        };
        let wanted = units.iter().map(need).max().map_or(current, bounded);
        let way = wanted.cmp(&current);
        self.trend.take_if(|(known, _)| *known != way);
        let lasted = now - self.trend.get_or_insert((way, now)).1;
        let patience = scale.down_after.0.saturating_mul(1 << self.regrets);
        let next = match way {
            Ordering::Greater if lasted >= scale.up_after.0 => {
                let is_regret = self
                    .lowered
                    .take()
                    .is_some_and(|lowered| now - lowered < patience.saturating_add(scale.up_after.0));
                self.regrets = if is_regret { MOST_DOUBLINGS.min(self.regrets + 1) } else { 0 };
                wanted
            }
            // Workers that keep up have no backlog either, so only half of them go at a time.
            Ordering::Less if lasted >= patience => {
                self.lowered = Some(now);
                wanted.max(current / 2)
            }
            _ => return None,
        };
        self.trend = None;
        Some(next)
    }
}

pub async fn run(context: &Context) {
    let mut scalers = HashMap::<String, Scaler>::new();
    loop {
        tokio::time::sleep(LOOK_EVERY).await;
        let mut earlier = std::mem::take(&mut scalers);
        for pipeline in context.pipelines.state() {
            let (spec, owner) = (&pipeline.data["spec"], Owner::new(Kind::Pipeline, &pipeline));
            // A pipeline that has been stopped stays so.
            let current = spec["replicas"].as_u64().filter(|count| *count > 0 && spec["suspend"] != true);
            let (Ok(scale), Some(current), Some(uid)) =
                (Autoscale::deserialize(&spec["autoscale"]), current, pipeline.uid())
            else {
                continue;
            };
            let report = context.hub.report(&owner).filter(|report| report.refused_edit.is_none());
            let mut units: Vec<_> = report.into_iter().flat_map(|report| report.units.into_values()).collect();
            if units.iter().any(|unit| matches!(unit.phase, Phase::Starting | Phase::Failed)) {
                units.clear();
            }
            let scaler = scalers.entry(uid.clone()).or_insert(earlier.remove(&uid).unwrap_or_default());
            let Some(next) = scaler.decide(&scale, current as u32, &units, Instant::now()) else { continue };
            let (api, patch) =
                (context.api::<Pipeline>(&owner.namespace), Patch::Merge(json!({"spec": {"replicas": next}})));
            match api.patch_scale(&owner.name, &Default::default(), &patch).await {
                Ok(_) => {
                    let note = format!("from {current} to {next} workers");
                    context.announce(&resource::<Pipeline>(), &pipeline, true, "Scaled", &note).await
                }
                Err(error) => tracing::warn!(namespace = owner.namespace, name = owner.name, "cannot scale: {error}"),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The seconds at which the number of workers changes, under a lag that depends on the time and on that number.
    fn changes(seconds: u64, partitions: u64, lag: impl Fn(u64, u32) -> u64) -> Vec<(u64, u32)> {
        let scale = Autoscale::deserialize(json!({"maxReplicas": 8, "lagPerWorker": 100})).unwrap();
        let (mut scaler, start, mut current) = (Scaler::default(), Instant::now(), 1);
        let step = |second| {
            let unit = UnitView { lag: Some(lag(second, current)), shares: partitions, ..UnitView::default() };
            current = scaler.decide(&scale, current, &[unit], start + Duration::from_secs(second))?;
            Some((second, current))
        };
        (0..seconds).filter_map(step).collect()
    }

    #[test]
    fn a_backlog_adds_workers_up_to_the_partitions_and_idleness_halves_them() {
        assert_eq!(changes(1000, 6, |second, _| if second < 100 { 5000 } else { 0 }), [(30, 6), (400, 3), (701, 1)]);
    }

    #[test]
    fn bursts_that_pass_change_nothing() {
        assert_eq!(changes(1000, 6, |second, _| if second % 40 < 25 { 5000 } else { 0 }), []);
    }

    #[test]
    fn a_load_that_needs_its_workers_loses_them_less_and_less_often() {
        let changes = changes(10_000, 6, |_, workers| if workers < 2 { 200 } else { 0 });
        let lowered: Vec<_> = changes.iter().filter(|(_, workers)| *workers == 1).map(|(second, _)| *second).collect();
        assert_eq!(lowered, [331, 963, 2195, 4627, 9459]);
    }
}
