//! A worker's readers as one. Each has a queue of its own, so that the one that is needed can be taken from first.

use std::{collections::BTreeSet, future::poll_fn, sync::Arc, task::Poll};

use chrono::DateTime;
use serde_json::Value;
use weir_crds::Failure;
use weir_ledger::{
    Resume, Source,
    tags::{tag_of, tagged, untagged},
};

use crate::{
    Settings,
    feed::{Event, Feed, Order},
    flow::Flow,
    lane::{Progress, Stage},
    metrics::backpressure,
    node::{Acknowledge, Backlog, Cut, Reader, Share, Standing, Standings},
};

pub(crate) struct Inputs {
    all: Vec<Input>,
    /// Sets of readers that go before all others: while they are behind; and when no roll is being cut.
    tables: Vec<BTreeSet<usize>>,
    pub slowest: BTreeSet<usize>,
    last_taken: usize,
}

struct Input {
    /// What marks its positions, cuts and files in the log. The first reader's have no mark.
    tag: Option<String>,
    feed: Feed,
    takes_triggers: bool,
    acknowledger: Option<Arc<dyn Acknowledge>>,
    /// All but its counts.
    progress: Progress,
    /// The position that the latest checkpoint took.
    prepared: Vec<Value>,
    standings: Standings,
    is_cutting: bool,
    /// Or in a file that replaces another, which is committed whole as an answer is.
    in_request: bool,
    is_replacing: bool,
    wants_roll: bool,
}

impl Input {
    fn tagged<'a>(&'a self, values: &'a [Value]) -> impl Iterator<Item = Value> + 'a {
        values.iter().map(|value| tagged(value.clone(), self.tag.as_deref()))
    }

    fn is_behind(&self) -> bool {
        self.standings.iter().any(|(_, standing)| *standing == Standing::Behind)
    }

    /// A reader that names no partitions has one.
    fn stand(&mut self, named: Standings, standing: Standing) {
        if named.is_empty() {
            self.standings.iter_mut().for_each(|(_, known)| *known = standing);
        } else {
            self.standings = named;
        }
    }
}

impl Inputs {
    pub async fn start(
        settings: &Settings,
        readers: Vec<Box<dyn Reader>>,
        (resume, share): (Resume, Share),
        flow: &Flow,
    ) -> Result<Self, Failure> {
        let of_sources = resume.sources.iter().filter_map(|source| source.reader.as_deref());
        let mut tags = resume.position.iter().filter_map(tag_of).chain(of_sources);
        if let Some(gone) = tags.find(|tag| settings.intakes[1..].iter().all(|intake| intake.reader != *tag)) {
            return Err(Failure::Fault(format!(
                "reader `{gone}` is no longer in the unit, whose log has what it has read; put it back, or `reset` the unit"
            )));
        }
        let (mut all, in_step) = (Vec::new(), settings.is_in_step());
        for (mut reader, intake) in readers.into_iter().zip(&settings.intakes) {
            let tag = (!all.is_empty()).then(|| intake.reader.clone());
            let own = Resume {
                log_id: resume.log_id.clone(),
                since: resume.since,
                position: untagged(&resume.position, tag.as_deref()),
                sources: resume.sources.iter().filter(|source| source.reader == tag).cloned().collect(),
                passed: resume.passed.iter().filter(|passed| passed.reader == tag).cloned().collect(),
                // Rows must not be looked up in a part of a table.
                reset_to: resume
                    .reset_to
                    .map(|time| if settings.is_table(all.len()) { DateTime::UNIX_EPOCH } else { time }),
                cut: resume.cut.as_ref().map(|cut| untagged(cut, tag.as_deref())),
                triggers: if intake.takes_triggers { resume.triggers.clone() } else { 0..0 },
            };
            let position = reader.resume(own, share).await?;
            all.push(Input {
                tag,
                takes_triggers: intake.takes_triggers,
                acknowledger: reader.acknowledger(),
                prepared: position.clone(),
                progress: Progress { position, backlog: reader.backlog(), ..Progress::default() },
                standings: vec![(0, Standing::Behind)],
                feed: Feed::start(
                    reader,
                    (flow.clone(), intake.clone()),
                    in_step,
                    backpressure(&settings.name, &intake.reader),
                ),
                is_cutting: false,
                in_request: false,
                is_replacing: false,
                wants_roll: false,
            });
        }
        Ok(Self { all, tables: settings.tables.clone(), slowest: BTreeSet::new(), last_taken: 0 })
    }

    /// The readers whose events may be taken now.
    fn chosen(&self) -> Vec<usize> {
        let reading = |keep: &dyn Fn(usize, &Input) -> bool| {
            let some = self
                .all
                .iter()
                .enumerate()
                .filter(|(number, it)| it.progress.stage == Stage::Reading && keep(*number, it));
            Some(some.map(|(number, _)| number).collect::<Vec<_>>()).filter(|some| !some.is_empty())
        };
        let table = |table: &BTreeSet<_>| reading(&|number, input| table.contains(&number) && input.is_behind());
        // Requests that overlapped could leave no moment for a checkpoint.
        reading(&|_, input| input.in_request)
            .or_else(|| self.tables.iter().find_map(table))
            .or_else(|| reading(&|_, input| input.is_cutting))
            .or_else(|| reading(&|number, _| self.slowest.contains(&number)))
            .or_else(|| reading(&|_, _| true))
            .unwrap_or_default()
    }

    /// An event, and the number of its reader.
    pub async fn next(&mut self) -> Result<(usize, Event), Failure> {
        let mut chosen = self.chosen();
        chosen.sort_by_key(|number| *number <= self.last_taken);
        poll_fn(|context| {
            for &number in &chosen {
                if let Poll::Ready(event) = self.all[number].feed.poll_next(context) {
                    self.last_taken = number;
                    return Poll::Ready(event.map(|event| (number, event)));
                }
            }
            Poll::Pending
        })
        .await
    }

    /// Notes where the event leaves its reader.
    pub fn note(&mut self, number: usize, event: &mut Event) {
        use std::mem::take;
        let input = &mut self.all[number];
        let (progress, mut named, mut standing) = (&mut input.progress, Vec::new(), Standing::Behind);
        progress.is_caught_up = matches!(event, Event::CaughtUp(..) | Event::Ended);
        progress.arrivals += u64::from(!progress.is_caught_up);
        progress.outage = None;
        match event {
            Event::Rows { position, backlog, standings, .. } => {
                (progress.backlog, named) = (*backlog, take(standings));
                progress.position = position.take().unwrap_or_else(|| take(&mut progress.position));
            }
            Event::Labelled(label) => (input.is_replacing, input.in_request) = (label.replaces, label.replaces),
            Event::RequestStart => input.in_request = true,
            Event::RequestEnd { position, .. } => (progress.position, input.in_request) = (take(position), false),
            Event::SourceEnd(end) => {
                end.source = Source { reader: input.tag.clone(), ..take(&mut end.source) };
                progress.position = take(&mut end.position);
                input.in_request &= !take(&mut input.is_replacing);
            }
            Event::Roll => input.wants_roll = true,
            Event::Cut(cut) => {
                (progress.cut, input.is_cutting, input.wants_roll) = (Some(take(cut).into()), false, false)
            }
            Event::Drained => progress.stage = Stage::Drained,
            Event::Outage(cause) => progress.outage = Some(take(cause)),
            Event::Ended | Event::CaughtUp(..) if input.is_cutting => {}
            Event::CaughtUp(backlog, standings) => {
                (progress.backlog, named, standing) = (*backlog, take(standings), Standing::CaughtUp)
            }
            Event::Ended => {
                (progress.stage, standing) = (Stage::Ended, Standing::Ended);
                (progress.backlog.bytes, progress.backlog.shares) = (0, 0);
            }
        }
        input.stand(named, standing);
    }

    /// All but the counts, which are the lane's.
    pub fn sum_up(&self, progress: &mut Progress) {
        let each = || self.all.iter().map(|input| &input.progress);
        progress.position = self.all.iter().flat_map(|input| input.tagged(&input.progress.position)).collect();
        // A cut can name many files, and this is called for every event.
        let joined =
            || self.all.iter().flat_map(|it| it.tagged(it.progress.cut.as_deref().unwrap_or_default())).collect();
        progress.cut = each().all(|own| own.cut.is_some()).then(|| progress.cut.take().unwrap_or_else(joined));
        progress.stage = each().map(|own| own.stage).min().unwrap_or_default();
        progress.backlog = each().map(|own| own.backlog).sum::<Backlog>();
        progress.arrivals = each().map(|own| own.arrivals).sum();
        progress.is_caught_up = each().all(|own| own.is_caught_up);
        progress.outage = each().find_map(|own| own.outage.clone());
    }

    /// A reader that was caught up may have read on since. While its events wait, it must not pass for idle.
    pub fn standings(&self) -> Vec<Standings> {
        let of = |input: &Input| {
            let is_stale = !input.is_behind() && input.feed.has_events();
            let now = |known| if is_stale && known == Standing::CaughtUp { Standing::Behind } else { known };
            input.standings.iter().map(|(partition, known)| (*partition, now(*known))).collect()
        };
        self.all.iter().map(of).collect()
    }

    /// A reader is in the middle of a request, so nothing can be committed yet.
    pub fn in_request(&self) -> bool {
        self.all.iter().any(|input| input.in_request)
    }

    pub fn want_roll(&self) -> bool {
        self.all.iter().any(|input| input.wants_roll)
    }

    /// Even a reader that has ended looks once more, since the others' shares of the same input will be read.
    pub fn cut(&mut self, cut: Cut) {
        for (number, input) in self.all.iter_mut().enumerate() {
            // The others have read ahead, and those rows must not be looked up in a part of a table.
            let is_table = self.tables.iter().any(|table| table.contains(&number));
            let cut = if is_table && !input.wants_roll { Cut::Complete } else { cut };
            (input.is_cutting, input.progress.stage) = (true, Stage::Reading);
            input.stand(Vec::new(), Standing::Behind);
            input.feed.order(Order::Cut(cut));
        }
    }

    /// The reader is behind from now on, so a table is read again before any later row is looked up in it.
    pub fn trigger(&mut self) {
        for input in self.all.iter_mut().filter(|input| input.takes_triggers) {
            if input.progress.stage != Stage::Ended {
                input.stand(Vec::new(), Standing::Behind);
            }
            input.feed.order(Order::Trigger);
        }
    }

    pub fn prepare(&mut self) {
        self.all.iter_mut().for_each(|input| input.prepared = input.progress.position.clone());
    }

    /// The position that the latest checkpoint took.
    pub fn prepared(&self) -> Vec<Value> {
        self.all.iter().flat_map(|input| input.tagged(&input.prepared)).collect()
    }

    /// What was prepared is in the log.
    pub async fn acknowledge(&mut self, is_last: bool) {
        for (acknowledger, prepared) in self.all.iter().filter_map(|it| Some((it.acknowledger.as_ref()?, &it.prepared)))
        {
            acknowledger.acknowledge(prepared, is_last).await;
        }
    }

    pub fn carry_on(&mut self) {
        for Input { progress, .. } in &mut self.all {
            progress.cut = None;
            if progress.stage == Stage::Drained {
                progress.stage = Stage::Reading;
            }
        }
    }
}
