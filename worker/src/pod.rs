//! A worker in a pod: it runs what the controller assigns, and carries on while the controller is away.

use std::time::{Duration, Instant};

use futures::{StreamExt, stream};
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tokio_util::sync::CancellationToken;
use tonic::Status;
use weir_crds::UnitView;
use weir_engine::{Unavailable, UnitHandle};
use weir_protocol::{
    Assignment, Client, Reply, Report, Request, UnitRequest, from_json, to_json,
    wire::{Call, FromWorker, Payload, from_worker, to_worker},
};
use weir_storage::Secrets;

use crate::{RunningPipeline, Surroundings, plan};

const RECONNECT_AFTER: Duration = Duration::from_millis(500);
/// Counts alone are reported no more often than this. Anything else is reported at once.
const COUNTS_EVERY: Duration = Duration::from_secs(1);

struct Worker {
    secrets: Secrets,
    revision: String,
    refusal: Option<String>,
    running: Option<RunningPipeline>,
}

pub async fn work(mut controller: Client, secrets: Secrets, stop: CancellationToken) {
    let mut worker = Worker { secrets, revision: String::new(), refusal: None, running: None };
    let mut last_break = String::new();
    while let Some(ended) = stop.run_until_cancelled(worker.session(&mut controller)).await {
        let cause = ended.map_or_else(|status| status.message().to_owned(), |()| "it hung up".into());
        if cause != last_break {
            tracing::warn!("no contact with the controller: {cause}");
            last_break = cause;
        }
        stop.run_until_cancelled(tokio::time::sleep(RECONNECT_AFTER)).await;
    }
    if let Some(running) = worker.running {
        running.stop().await;
    }
}

impl Worker {
    async fn session(&mut self, controller: &mut Client) -> Result<(), Status> {
        let (up, outgoing) = mpsc::channel(64);
        let mut down = controller.work(ReceiverStream::new(outgoing)).await?.into_inner();
        tracing::info!("connected to the controller");
        let mut changes = self.changes();
        let (mut reported, mut counts_due) = (Report::default(), Instant::now());
        loop {
            let report = self.report();
            if report != reported && (Instant::now() >= counts_due || milestones(&report) != milestones(&reported)) {
                send(&up, from_worker::Message::Report(Payload { json: to_json(&report) })).await;
                (reported, counts_due) = (report.clone(), Instant::now() + COUNTS_EVERY);
            }
            tokio::select! {
                message = down.message() => match message?.map(|message| message.message) {
                    None => return Ok(()),
                    Some(Some(to_worker::Message::Assignment(Payload { json }))) => {
                        self.take(&json).await;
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

    fn units(&self) -> impl Iterator<Item = &(String, UnitHandle)> {
        self.running.iter().flat_map(|running| &running.units)
    }

    fn changes(&self) -> stream::SelectAll<stream::BoxStream<'static, ()>> {
        let changes = |(_, unit): &(_, UnitHandle)| {
            stream::unfold(unit.watch(), |mut view| async { view.changed().await.ok().map(|()| ((), view)) }).boxed()
        };
        stream::select_all(self.units().map(changes))
    }

    fn report(&self) -> Report {
        let units = self.units().map(|(name, unit)| (name.clone(), unit.view())).collect();
        Report { revision: self.revision.clone(), units, refusal: self.refusal.clone() }
    }

    /// An assignment that this worker cannot run leaves the old one running.
    async fn take(&mut self, assignment: &str) {
        let planned =
            from_json::<Assignment>(assignment).map_err(|status| status.message().to_owned()).and_then(|assignment| {
                let plan = plan(&assignment.pipeline, &assignment.databases).map_err(|faults| faults.to_string())?;
                Ok((plan, assignment))
            });
        self.refusal = planned.as_ref().err().cloned();
        let Some((mut plan, assignment)) = planned.ok().filter(|(_, new)| new.revision != self.revision) else {
            return;
        };
        if let Some(running) = self.running.take() {
            running.stop().await;
        }
        // Whoever fences this pod's units is a pod on its way out.
        plan.units.iter_mut().for_each(|unit| unit.settings.reclaim = true);
        let surroundings =
            Surroundings { storage: assignment.storage, secrets: self.secrets.clone(), folder: "/".into() };
        (self.running, self.revision) = (Some(RunningPipeline::start(plan, &surroundings)), assignment.revision);
    }

    fn serve(&self, Call { id, json }: Call, up: mpsc::Sender<FromWorker>) -> Result<(), Status> {
        let UnitRequest { unit, request } = from_json(&json)?;
        let handle = self.running.as_ref().and_then(|running| running.unit(&unit)).cloned();
        tokio::spawn(async move {
            let reply = match (handle, request) {
                (None, _) => Err(Unavailable(format!("the worker does not run unit `{unit}` yet"))),
                (Some(unit), Request::Roll(roll)) => unit.roll(roll).await.map(Reply::Roll),
                (Some(unit), Request::Terms { before, limit }) => unit.terms(before, limit).await.map(Reply::Terms),
                (Some(unit), Request::Term(id)) => unit.term(id).await.map(Reply::Term),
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
    let bare = |view: &UnitView| UnitView { terms: Vec::new(), backlog_bytes: 0, ..view.clone() };
    Report { units: report.units.iter().map(|(name, view)| (name.clone(), bare(view))).collect(), ..report.clone() }
}
