//! Where reconcilers and workers' sessions meet: what each pod should run, and what it last reported.

use std::{
    collections::HashMap,
    sync::{Mutex, MutexGuard, PoisonError},
};

use futures::channel::mpsc::UnboundedSender;
use k8s_openapi::jiff::Timestamp;
use kube::{api::DynamicObject, runtime::reflector::ObjectRef};
use tokio::sync::{mpsc, oneshot, watch};
use weir_crds::PipelineUnit;
use weir_protocol::{Assignment, Reply, Report, UnitRequest};

use crate::{
    context::resource,
    owner::{Kind, Owner},
};

pub type Call = (UnitRequest, oneshot::Sender<Reply>);
type Wake = UnboundedSender<ObjectRef<DynamicObject>>;

pub struct Hub {
    slots: Mutex<HashMap<Owner, Slot>>,
    wake_pipeline: Wake,
    wake_database: Wake,
    wake_unit: Wake,
}

#[derive(Default)]
struct Slot {
    /// With the uid of the resource that it is of.
    assignment: watch::Sender<Option<(String, Assignment)>>,
    sessions: Vec<Session>,
}

#[derive(Clone)]
pub struct Caller {
    pub name: String,
    pub created: Timestamp,
    pub owner_uid: String,
}

struct Session {
    pod: Caller,
    calls: mpsc::Sender<Call>,
    report: Option<Report>,
}

impl Slot {
    /// A pipeline's leader speaks for it. A database's old pod and its replacement can overlap, and the newer one does.
    fn speaker(&self) -> Option<&Session> {
        let assignment = self.assignment.borrow();
        let may_speak = |session: &&Session| {
            assignment.as_ref().is_none_or(|(uid, Assignment { pipeline, crew, .. })| {
                let leads = crew.first().is_some_and(|leader| leader.pod == session.pod.name);
                *uid == session.pod.owner_uid && (pipeline.is_none() || leads)
            })
        };
        self.sessions.iter().filter(may_speak).max_by_key(|session| session.pod.created)
    }

    fn report(&self) -> Option<Report> {
        self.speaker()?.report.clone()
    }
}

impl Hub {
    pub fn new(wake_pipeline: Wake, wake_database: Wake, wake_unit: Wake) -> Self {
        Self { slots: Mutex::default(), wake_pipeline, wake_database, wake_unit }
    }

    fn slots(&self) -> MutexGuard<'_, HashMap<Owner, Slot>> {
        self.slots.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn assign(&self, owner: &Owner, uid: String, assignment: Assignment) {
        self.change(owner, |slot| {
            slot.assignment.send_if_modified(|known| {
                let is_news = known.as_ref().is_none_or(|(_, known)| {
                    (&known.revision, &known.crew) != (&assignment.revision, &assignment.crew)
                });
                *known = Some((uid, assignment));
                is_news
            })
        });
    }

    /// Forgets the resources that are gone, once their pods are too.
    pub fn retain(&self, exists: impl Fn(&Owner) -> bool) {
        self.slots().retain(|owner, slot| !slot.sessions.is_empty() || exists(owner));
    }

    pub fn report(&self, owner: &Owner) -> Option<Report> {
        self.slots().get(owner)?.report()
    }

    pub async fn call(&self, owner: &Owner, request: UnitRequest) -> Reply {
        let calls = self.slots().get(owner).and_then(Slot::speaker).map(|session| session.calls.clone());
        let (sender, reply) = oneshot::channel();
        if let Some(calls) = calls {
            let _ = calls.send((request, sender)).await;
        } else {
            drop(sender);
        }
        reply.await.unwrap_or_else(|_| Reply::Unavailable("the worker is not connected".into()))
    }

    /// A session is known by its channel of calls.
    pub fn join(
        &self,
        owner: &Owner,
        pod: Caller,
        calls: mpsc::Sender<Call>,
    ) -> watch::Receiver<Option<(String, Assignment)>> {
        self.change(owner, |slot| {
            slot.sessions.push(Session { pod, calls, report: None });
            slot.assignment.subscribe()
        })
    }

    pub fn observe(&self, owner: &Owner, calls: &mpsc::Sender<Call>, report: Report) {
        self.change(owner, |slot| {
            if let Some(session) = slot.sessions.iter_mut().find(|session| session.calls.same_channel(calls)) {
                session.report = Some(report);
            }
        });
    }

    pub fn leave(&self, owner: &Owner, calls: &mpsc::Sender<Call>) {
        self.change(owner, |slot| slot.sessions.retain(|session| !session.calls.same_channel(calls)));
    }

    pub fn wake(&self, owner: &Owner) {
        let _ = if owner.kind == Kind::Pipeline { &self.wake_pipeline } else { &self.wake_database }
            .unbounded_send(owner.reference());
    }

    /// Wakes the reconcilers of whatever a change to the slot concerns.
    fn change<T>(&self, owner: &Owner, change: impl FnOnce(&mut Slot) -> T) -> T {
        let mut slots = self.slots();
        let slot = slots.entry(owner.clone()).or_default();
        let before = slot.report().unwrap_or_default();
        let result = change(slot);
        let after = slot.report().unwrap_or_default();
        for unit in before
            .units
            .keys()
            .chain(after.units.keys())
            .filter(|unit| before.units.get(*unit) != after.units.get(*unit))
        {
            let name = PipelineUnit::name_for(&owner.name, unit);
            let _ = self
                .wake_unit
                .unbounded_send(ObjectRef::new_with(&name, resource::<PipelineUnit>()).within(&owner.namespace));
        }
        let phases = |mut report: Report| {
            (
                std::mem::take(&mut report.units)
                    .into_values()
                    .map(|view| (view.phase, view.message))
                    .collect::<Vec<_>>(),
                report,
            )
        };
        if phases(before) != phases(after) {
            self.wake(owner);
        }
        result
    }
}
