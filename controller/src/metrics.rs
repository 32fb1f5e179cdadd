//! Each resource's `Ready` condition as a series, since one that has no pod has no other.

use kube::{ResourceExt, api::DynamicObject, runtime::reflector::Store};
use prometheus::{
    IntGaugeVec,
    core::{Collector, Desc},
    opts,
    proto::MetricFamily,
};
use weir_crds::{Status, TRIAL_ANNOTATION};

use crate::context::status_of;

struct Ready {
    gauges: IntGaugeVec,
    kinds: [(&'static str, Store<DynamicObject>); 2],
}

pub fn register(pipelines: Store<DynamicObject>, databases: Store<DynamicObject>) -> prometheus::Result<()> {
    let options = opts!("weir_resource_ready", "1 while a Pipeline or a Database is Ready.");
    let gauges = IntGaugeVec::new(options, &["kind", "namespace", "name", "reason"])?;
    prometheus::register(Box::new(Ready { gauges, kinds: [("Pipeline", pipelines), ("Database", databases)] }))
}

impl Collector for Ready {
    fn desc(&self) -> Vec<&Desc> {
        self.gauges.desc()
    }

    fn collect(&self) -> Vec<MetricFamily> {
        self.gauges.reset();
        for (kind, store) in &self.kinds {
            for object in store.state().iter().filter(|object| !object.annotations().contains_key(TRIAL_ANNOTATION)) {
                for ready in status_of::<Status>(object).conditions {
                    let labels = [*kind, &object.namespace().unwrap_or_default(), &object.name_any(), &ready.reason];
                    self.gauges.with_label_values(&labels).set((ready.status == "True").into());
                }
            }
        }
        self.gauges.collect()
    }
}
