//! A pipeline's or a database's pod: it runs what the controller assigns, and carries on while the controller is away.

use std::{
    net::Ipv4Addr,
    sync::Arc,
    time::{Duration, Instant},
};

use futures::{StreamExt, stream};
use tokio::sync::{mpsc, watch};
use tokio_stream::wrappers::ReceiverStream;
use tokio_util::sync::CancellationToken;
use tonic::{Status, Streaming};
use weir_crds::{Diagnostics, Failure, UnitView};
use weir_engine::Unavailable;
use weir_protocol::{
    Assignment, Controller, Member, Reply, Report, Request, UnitRequest, from_json, to_json,
    wire::{Call, FromWorker, Payload, ToWorker, from_worker, to_worker},
};
use weir_storage::Secrets;

use crate::{
    DatabaseState, Followed, OpenDatabase, Plan, RunningDatabase, RunningPipeline, Shift, Surroundings, check_database,
    crew, plan,
};

const RECONNECT_AFTER: Duration = Duration::from_millis(500);
const HANG_UP_WITHIN: Duration = Duration::from_millis(500);
/// Counts alone are reported no more often than this. Anything else is reported at once.
const COUNTS_EVERY: Duration = Duration::from_secs(1);

/// What this pod does for other pods, and the key that they must show. The pod is ready once it has one.
pub type Served = Option<(Service, String)>;

#[derive(Clone)]
pub enum Service {
    None,
    Database(watch::Receiver<DatabaseState>),
    Leading(watch::Receiver<Shift>),
    Following(Arc<Followed>),
    Trials(Surroundings),
}

struct Worker {
    secrets: Secrets,
    served: watch::Sender<Served>,
    is_connected: watch::Sender<bool>,
    revision: String,
    /// If it leads, or serves a database: its followers.
    followers: Option<Vec<Member>>,
    refusal: Option<String>,
    job: Job,
}

enum Job {
    None,
    Pipeline(RunningPipeline),
    Following(Arc<Followed>),
    Database(RunningDatabase),
    DataRemoved(Result<(), String>),
    /// It waits to be told what to try.
    Trials(Surroundings),
}

pub async fn work(controller: Controller, secrets: Secrets, served: watch::Sender<Served>, stop: CancellationToken) {
    let mut worker = Worker {
        secrets,
        served,
        is_connected: Default::default(),
        revision: String::new(),
        followers: None,
        refusal: None,
        job: Job::None,
    };
    let mut last_break = String::new();
    while let Some(ended) = worker.session(&controller, &stop).await {
        worker.is_connected.send_replace(false);
        let cause = ended.map_or_else(|status| status.message().to_owned(), |()| "it hung up".into());
        if cause != last_break {
            tracing::warn!("no contact with the controller: {cause}");
            last_break = cause;
        }
        stop.run_until_cancelled(tokio::time::sleep(RECONNECT_AFTER)).await;
    }
    worker.stop().await;
}

fn each_change<T: Send + Sync + 'static>(watched: watch::Receiver<T>) -> stream::BoxStream<'static, ()> {
    stream::unfold(watched, |mut watched| async { watched.changed().await.ok().map(|()| ((), watched)) }).boxed()
}

impl Worker {
    /// `None` once it is stopped.
    async fn session(&mut self, controller: &Controller, stop: &CancellationToken) -> Option<Result<(), Status>> {
        let (up, outgoing) = mpsc::channel(64);
        let outgoing = ReceiverStream::new(outgoing).take_until(stop.clone().cancelled_owned());
        let mut down = match stop.run_until_cancelled(controller.client().work(outgoing)).await? {
            Ok(response) => response.into_inner(),
            Err(status) => return Some(Err(status)),
        };
        tracing::info!("connected to the controller");
        let ended = stop.run_until_cancelled(self.converse(up, &mut down)).await;
        if !stop.is_cancelled() {
            return ended;
        }
        // If the process ended before the controller had heard the stream end, that would look like a crash.
        let _ = tokio::time::timeout(HANG_UP_WITHIN, async { while let Ok(Some(_)) = down.message().await {} }).await;
        None
    }

    async fn converse(&mut self, up: mpsc::Sender<FromWorker>, down: &mut Streaming<ToWorker>) -> Result<(), Status> {
        let mut changes = self.changes();
        let (mut reported, mut counts_due) = (Report::default(), Instant::now());
        loop {
            if let Job::Pipeline(pipeline) = &mut self.job
                && pipeline.shift.has_changed().unwrap_or(false)
            {
                pipeline.shift.mark_unchanged();
                changes = self.changes();
            }
            let report = self.report();
            if report != reported && (Instant::now() >= counts_due || milestones(&report) != milestones(&reported)) {
                send(&up, from_worker::Message::Report(Payload { json: to_json(&report) })).await;
                (reported, counts_due) = (report.clone(), Instant::now() + COUNTS_EVERY);
            }
            tokio::select! {
                message = down.message() => match message?.map(|message| message.message) {
                    None => return Ok(()),
                    Some(Some(to_worker::Message::Assignment(Payload { json }))) => {
                        self.refusal = self.take(&json).await.err();
                        self.is_connected.send_replace(true);
                        changes = self.changes();
                    }
                    Some(Some(to_worker::Message::Call(call))) => self.serve(call, up.clone())?,
                    Some(None) => {}
                },
                Some(()) = changes.next() => {}
                () = tokio::time::sleep_until(counts_due.into()), if report != reported => {}
            }
        }
    }

    fn changes(&self) -> stream::SelectAll<stream::BoxStream<'static, ()>> {
        stream::select_all(match &self.job {
            Job::Pipeline(RunningPipeline { shift, .. }) => {
                let units = shift.borrow().units.clone().into_iter().map(|(_, unit)| each_change(unit.watch()));
                units.chain([each_change(shift.clone())]).collect()
            }
            Job::Database(database) => vec![each_change(database.state.clone())],
            Job::None | Job::Following(_) | Job::DataRemoved(_) | Job::Trials(_) => Vec::new(),
        })
    }

    fn report(&self) -> Report {
        let mut report = Report { revision: self.revision.clone(), refusal: self.refusal.clone(), ..Report::default() };
        match &self.job {
            Job::Pipeline(pipeline) => {
                let shift = pipeline.shift.borrow();
                report.units = shift.units.iter().map(|(name, unit)| (name.clone(), unit.view())).collect();
                report.refused_edit.clone_from(&shift.refusal);
            }
            Job::Database(database) => {
                let DatabaseState { phase, message, .. } = database.state.borrow().clone();
                report.database = Some((phase, message));
            }
            Job::DataRemoved(outcome) => report.data_removed = Some(outcome.clone()),
            Job::None | Job::Following(_) | Job::Trials(_) => {}
        }
        report
    }

    async fn stop(&mut self) {
        self.served.send_replace(None);
        if let Job::Pipeline(pipeline) = std::mem::replace(&mut self.job, Job::None) {
            pipeline.stop().await;
        }
    }

    /// An assignment that this pod's image cannot run leaves the old one running.
    async fn take(&mut self, assignment: &str) -> Result<(), String> {
        let Assignment { revision, pipeline, databases, storage, crew, pod, key, remove_data, is_trial } =
            from_json(assignment).map_err(|status| status.message().to_owned())?;
        let leads = pipeline.is_none() || crew.first().is_some_and(|leader| leader.pod == pod);
        let (followers, key) = (leads.then(|| crew.into_iter().skip(1).collect::<Vec<_>>()), key.unwrap_or_default());
        if revision != self.revision || followers != self.followers {
            let faults = Diagnostics(databases.iter().flat_map(|database| check_database(database).0).collect());
            let plan: Option<Plan> = faults
                .or(())
                .and_then(|()| pipeline.filter(|_| !is_trial).map(|pipeline| plan(&pipeline, &databases)).transpose())
                .map_err(|faults| faults.to_string())?;
            self.stop().await;
            let surroundings = Surroundings {
                storage,
                secrets: self.secrets.clone(),
                folder: "/".into(),
                host: Ipv4Addr::UNSPECIFIED.into(),
            };
            let removed =
                |outcome: Result<(), Failure>| Job::DataRemoved(outcome.map_err(|failure| failure.to_string()));
            self.job = match (plan, databases.into_iter().next()) {
                _ if is_trial => Job::Trials(surroundings),
                (Some(plan), _) if !leads => Job::Following(Followed::new(plan, &surroundings, &revision).into()),
                (Some(plan), _) if remove_data => removed(surroundings.remove_data(&plan).await),
                (Some(mut plan), _) => {
                    // Whoever fences this pod's units is on its way out, unless this pod has missed its own dismissal.
                    plan.units.iter_mut().for_each(|unit| unit.settings.reclaim = Some(self.is_connected.subscribe()));
                    let followers = crew::followers(followers.as_deref().unwrap_or_default(), &revision, &key)?;
                    Job::Pipeline(RunningPipeline::lead(plan, &surroundings, followers))
                }
                (None, Some(database)) if remove_data => {
                    removed(async { OpenDatabase::open(&database, &surroundings).await?.remove_data().await }.await)
                }
                (None, Some(database)) => Job::Database(RunningDatabase::start(database, surroundings)),
                (None, None) => Job::None,
            };
            (self.revision, self.followers) = (revision, followers);
        }
        let service = match &self.job {
            Job::Database(database) => Service::Database(database.state.clone()),
            Job::Following(followed) => Service::Following(followed.clone()),
            Job::Pipeline(pipeline) => Service::Leading(pipeline.shift.clone()),
            Job::Trials(surroundings) => Service::Trials(surroundings.clone()),
            _ => Service::None,
        };
        self.served.send_replace((!key.is_empty()).then_some((service, key)));
        Ok(())
    }

    fn serve(&self, Call { id, json }: Call, up: mpsc::Sender<FromWorker>) -> Result<(), Status> {
        let UnitRequest { unit, request } = from_json(&json)?;
        let handle =
            if let Job::Pipeline(pipeline) = &self.job { pipeline.shift.borrow().unit(&unit).cloned() } else { None };
        tokio::spawn(async move {
            let reply = match (handle, request) {
                (None, _) => Err(Unavailable(format!("the worker does not run unit `{unit}` yet"))),
                (Some(unit), Request::Roll(roll)) => unit.roll(roll).await.map(Reply::Roll),
                (Some(unit), Request::Trigger(trigger)) => unit.trigger(trigger).await.map(Reply::Trigger),
                (Some(unit), Request::Repair(repair)) => unit.repair(repair).await.map(Reply::Repair),
                (Some(unit), Request::Terms { before, limit }) => unit.terms(before, limit).await.map(Reply::Terms),
                (Some(unit), Request::Term(id)) => unit.term(id).await.map(|term| Reply::Term(term.map(Box::new))),
            };
            let json = to_json(&reply.unwrap_or_else(|Unavailable(reason)| Reply::Unavailable(reason)));
            send(&up, from_worker::Message::Reply(Call { id, json })).await;
        });
        Ok(())
    }
}

/// A closed channel means that the session is over, which the other direction reports.
async fn send(up: &mpsc::Sender<FromWorker>, message: from_worker::Message) {
    let _ = up.send(FromWorker { message: Some(message) }).await;
}

/// A report without its counts.
fn milestones(report: &Report) -> Report {
    let bare = |view: &UnitView| UnitView { terms: Vec::new(), backlog_bytes: 0, lag: None, shares: 0, ..view.clone() };
    Report { units: report.units.iter().map(|(name, view)| (name.clone(), bare(view))).collect(), ..report.clone() }
}
