//! One run of a case, with readers that follow a script, and with its tables in memory.

use std::{
    collections::BTreeMap,
    path::Path,
    sync::{
        Arc, Mutex,
        atomic::{AtomicI64, Ordering},
    },
    time::Duration,
};

use arrow::array::RecordBatch;
use async_trait::async_trait;
use serde_json::Value;
use weir_connectors::LogStore;
use weir_crds::{Failure, Phase, REJECTED, Storage};
use weir_engine::{
    Output, Parts, UnitHandle, Wiring,
    node::{Backlog, Cut, Read, Reader, Share, Writer},
};
use weir_formats::Work;
use weir_ledger::{Commit, Destination, Head, Resume, Store, Tally};
use weir_storage::{Place, Secrets};

use super::case::{Case, Outcome, batches_of, rows_of};
use crate::{Doors, Plan, Surroundings, wiring::Site};

/// The clock of every case starts at 2027-01-01T00:00:00Z.
const EPOCH: i64 = 1_798_761_600_000_000_000;
const KILLED: &str = "killed";

#[derive(Clone, Copy, Debug)]
pub enum Way {
    Straight,
    Batched(u64),
    Disturbed(u64),
}

/// What outlasts a kill.
struct Stage {
    log: Arc<dyn Store>,
    scripts: Vec<Vec<(i64, RecordBatch)>>,
    /// The chance of what befalls it, and how many more kills there may be.
    fate: Mutex<Option<(fastrand::Rng, u32)>>,
    clock: AtomicI64,
    unit: Mutex<Option<UnitHandle>>,
    tables: [Arc<Table>; 2],
}

pub async fn perform(case: &Case, plan: Plan, way: Way, folder: &Path) -> Result<Outcome, String> {
    let mut random =
        fastrand::Rng::with_seed(if let Way::Batched(seed) | Way::Disturbed(seed) = way { seed } else { 0 });
    let script = |text: &String| match &batches_of(text)[..] {
        [(_, whole)] if !matches!(way, Way::Straight) => {
            let ends = (1..=whole.num_rows()).filter(|end| *end == whole.num_rows() || random.bool());
            ends.scan(0, |start, end| Some((0, whole.slice(*start, end - std::mem::replace(start, end))))).collect()
        }
        fixed => fixed.to_vec(),
    };
    let scripts: Vec<Vec<_>> = case.inputs.values().map(script).collect();
    let fate = matches!(way, Way::Disturbed(_)).then(|| (random.fork(), 3)).into();
    let scratch = tempfile::tempdir().unwrap();
    let log = Arc::new(LogStore(
        Place::open(&Storage::at(scratch.path().to_string_lossy()), &Secrets("unused".into())).unwrap(),
    ));
    let stage = Arc::new(Stage { log, scripts, fate, clock: 0.into(), unit: None.into(), tables: Default::default() });
    let (storage, secrets, host) = (Storage::at("unused"), Secrets("unused".into()), [127, 0, 0, 1].into());
    let surroundings = Surroundings { storage, secrets, folder: folder.into(), host };
    loop {
        let (doors, _) = Doors::open(&plan, &surroundings, true);
        let site = Site::of_each(plan.clone(), &surroundings, &doors).remove(0);
        let (mut settings, seen) = (site.unit.settings.clone(), stage.clone());
        settings.clock = Arc::new(move || seen.clock.load(Ordering::SeqCst) + EPOCH);
        settings.checkpoint_interval = Duration::from_millis(if matches!(way, Way::Straight) { 60_000 } else { 1 });
        let (unit, task) =
            weir_engine::start(settings, Box::new(Wired(site, stage.clone())), Vec::new(), Default::default());
        *stage.unit.lock().unwrap() = Some(unit.clone());
        let mut views = unit.watch();
        let ended = views.wait_for(|view| matches!(view.phase, Phase::Failed | Phase::Finished));
        let view = tokio::time::timeout(Duration::from_secs(60), ended).await.map(|view| view.unwrap().clone());
        task.abort();
        let _ = task.await;
        doors.python.inspect(|python| python.stop());
        match view.map_err(|_| "it never ended")? {
            view if view.phase == Phase::Finished => break,
            view if view.message == KILLED => {}
            view => return Err(view.message),
        }
    }
    let [rows, rejected] =
        stage.tables.each_ref().map(|table| table.0.lock().unwrap().values().flatten().cloned().collect());
    Ok(Outcome { rows, rejected })
}

struct Wired(Site, Arc<Stage>);

#[async_trait]
impl Wiring for Wired {
    async fn log(&self) -> Result<Arc<dyn Store>, Failure> {
        Ok(self.1.log.clone())
    }

    async fn parts(&self) -> Result<Parts, Failure> {
        let Self(site, stage) = self;
        let is_table = |script| site.unit.settings.is_table(script);
        let reader = |script| {
            Box::new(Scripted { stage: stage.clone(), script, is_table: is_table(script), next: 0, cut: None }) as _
        };
        let output = |plan: &crate::plan::OutputPlan| {
            let table = stage.tables[usize::from(plan.name.table == REJECTED)].clone();
            Output {
                table: plan.name.clone(),
                direct: false,
                writer: Box::new(Rows(Vec::new())),
                destination: Some(table),
            }
        };
        Ok(Parts {
            readers: (0..stage.scripts.len()).map(reader).collect(),
            transforms: site.open_all(&site.unit.transforms).await?,
            operators: site.open_all(&site.unit.operators).await?,
            outputs: site.unit.outputs.iter().map(output).collect(),
        })
    }
}

struct Scripted {
    stage: Arc<Stage>,
    script: usize,
    is_table: bool,
    next: usize,
    cut: Option<Cut>,
}

#[async_trait]
impl Reader for Scripted {
    async fn resume(&mut self, from: Resume, _: Share) -> Result<Vec<Value>, Failure> {
        self.next = from.position.first().and_then(Value::as_u64).unwrap_or(0) as usize;
        self.cut = from.cut.map(|cut| serde_json::from_value(cut[0].clone()).unwrap());
        let time = self.stage.scripts[self.script].get(self.next.saturating_sub(1)).map_or(0, |(time, _)| *time);
        self.stage.clock.store(time, Ordering::SeqCst);
        Ok(from.position)
    }

    async fn next(&mut self) -> Result<Read, Failure> {
        let is_read = self.next == self.stage.scripts[self.script].len();
        if self.cut.take_if(|cut| *cut == Cut::Soonest || is_read).is_some() {
            return Ok(Read::Drained);
        }
        let Stage { scripts, fate, clock, unit, .. } = &*self.stage;
        let befalls = fate.lock().unwrap().as_mut().map(|(random, kills)| match random.u8(..8) {
            0 | 1 if *kills > 0 && self.next > 0 => (*kills -= 1, 0).1,
            other => other.max(2),
        });
        // The clock moves only once the unit has taken all that has been read.
        let has_taken_all =
            || unit.lock().unwrap().as_ref().is_some_and(|it| it.view().backlog_bytes == self.backlog().bytes);
        match (befalls, scripts[self.script].get(self.next)) {
            (Some(0), _) => Err(Failure::fault(KILLED)),
            // A table's own roll would end it half way.
            (Some(3 | 4), _) if self.cut.is_none() && !self.is_table => Ok(Read::Roll),
            (Some(5), _) => Ok((tokio::time::sleep(Duration::from_millis(5)).await, Read::Busy).1),
            (_, Some((time, _))) if *time != clock.load(Ordering::SeqCst) && !has_taken_all() => {
                Ok((tokio::task::yield_now().await, Read::Busy).1)
            }
            (_, Some((time, batch))) => {
                clock.store(*time, Ordering::SeqCst);
                self.next += 1;
                let (work, tally) = (Work::of_batch(batch.clone(), "the case".into(), 1), Tally::of(1, Vec::new()));
                Ok(Read::Input { work, tally, position: Some(vec![self.next.into()]) })
            }
            (_, None) => Ok(Read::Ended),
        }
    }

    async fn cut(&mut self, cut: Cut) -> Result<Vec<Value>, Failure> {
        self.cut = Some(cut);
        Ok(vec![serde_json::json!(cut)])
    }

    fn backlog(&self) -> Backlog {
        Backlog { bytes: 1 + (self.stage.scripts[self.script].len() - self.next) as u64, ..Backlog::default() }
    }
}

/// Its rows are its own staged files.
struct Rows(Vec<Value>);

#[async_trait]
impl Writer for Rows {
    async fn write(&mut self, batch: RecordBatch) -> Result<(), Failure> {
        self.0.extend(rows_of(&batch));
        Ok(())
    }

    async fn prepare(&mut self) -> Result<(Vec<Value>, String), Failure> {
        Ok((std::mem::take(&mut self.0), String::new()))
    }
}

/// The rows of each commit, by its marker.
#[derive(Default)]
struct Table(Mutex<BTreeMap<u64, Vec<Value>>>);

#[async_trait]
impl Destination for Table {
    async fn head(&self, _: &str) -> Result<Option<Head>, Failure> {
        Ok(None)
    }

    async fn commit(&self, commit: Commit<'_>) -> Result<bool, Failure> {
        self.0.lock().unwrap().insert(commit.marker, commit.files.into());
        Ok(true)
    }
}
