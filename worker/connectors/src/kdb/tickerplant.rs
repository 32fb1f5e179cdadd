//! `readTickerplant`. What it publishes has no offsets, is filtered, and may gather several of its log's messages into
//! one. So a position is a count of messages that the tickerplant has vouched for, and the rows that were read since.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    path::PathBuf,
    sync::Arc,
    time::Duration,
};

use async_trait::async_trait;
use chrono::{NaiveDate, SecondsFormat, Utc};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, timeout};
use weir_crds::{
    Failure,
    node::{KdbAccess, ReadTickerplant},
};
use weir_engine::node::{Cut, Read, Reader, Share};
use weir_formats::{
    Wanted,
    kdb::{Binder, Encoded, Gathered, Kind, Message, Object, Update, callback_of},
};
use weir_ledger::{Resume, Tally};
use weir_storage::Secrets;

use super::{
    Wire,
    replay::{Log, Replay},
};

/// How long it waits for a message before it looks for a roll, and for more once it has some.
const ATTENTION: Duration = Duration::from_millis(50);
const LINGER: Duration = Duration::from_millis(5);
const RETRY: Duration = Duration::from_millis(250);
/// The count of messages and the log's path, which come in the same call as the schemas so that none can fall between.
const SUBSCRIBE: &str = "{(.u.sub[;y]each x;`.u `i`L)}";
const COUNT: &str = "`.u `i`L";

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Position {
    /// The tickerplant's address. Another's messages count differently.
    address: String,
    /// `None` if the tickerplant keeps no log.
    day: Option<NaiveDate>,
    /// This many of the day's messages are behind it.
    messages: u64,
    /// The rows of each table that have been read from later ones, and the filter that those passed.
    rows: BTreeMap<String, u64>,
    symbols: BTreeSet<String>,
    /// The later ones that have been read whole are at least this many.
    published: u64,
}

impl Position {
    fn pass(&mut self, messages: u64) {
        (self.messages, self.published) = (messages, 0);
        self.rows.clear();
    }

    /// Nothing is unread up to here.
    fn reach(&self) -> (Option<NaiveDate>, u64) {
        (self.day, self.messages + self.published)
    }
}

enum Step {
    /// With the rows of each table to pass over.
    Replay(Box<Replay>, BTreeMap<String, u64>),
    Gap(String),
    /// The day has ended, and this is the next.
    Turn(NaiveDate),
    /// The subscription starts here.
    Join(Option<NaiveDate>, u64),
}

/// Where a rolled term ends.
#[derive(Serialize, Deserialize)]
enum End {
    Here(Position),
    /// At the tickerplant's day and count of messages, if it keeps them; at the latest, at its answer to [`COUNT`].
    At(Option<(NaiveDate, u64)>),
}

pub struct Tickerplant {
    access: KdbAccess,
    options: ReadTickerplant,
    secrets: Secrets,
    logs: Option<PathBuf>,
    binder: Binder,
    /// `None` while the subscription is broken.
    wire: Option<Wire>,
    /// How many calls of [`COUNT`] it has yet to answer.
    asked: u32,
    at: Position,
    /// The last position that the unit was given.
    given: Position,
    /// What comes before the messages on the wire.
    steps: VecDeque<Step>,
    /// The update in hand, and its next row.
    open: Option<(Arc<Update>, usize)>,
    end: Option<End>,
    rows_given: u64,
}

impl Tickerplant {
    pub async fn open(
        (access, options): (KdbAccess, ReadTickerplant),
        logs: Option<PathBuf>,
        wanted: Arc<Wanted>,
        secrets: &Secrets,
    ) -> Result<Self, Failure> {
        let (secrets, binder) = (secrets.clone(), Binder::new(wanted));
        let (wire, asked, at, given, steps, open, end, rows_given) = Default::default();
        Ok(Self { access, options, secrets, logs, binder, wire, asked, at, given, steps, open, end, rows_given })
    }

    async fn subscribe(&mut self, is_new: bool) -> Result<(), Failure> {
        // The null symbol stands for all.
        let all_or = |names: &[String]| if names.is_empty() { Encoded::symbol("") } else { Encoded::symbols(names) };
        let call = vec![Encoded::string(SUBSCRIBE), all_or(&self.options.tables), all_or(&self.options.symbols)];
        let mut wire = Wire::connect(&self.access, &self.secrets).await?;
        let answer = wire.call(&Encoded::list(call)).await?.object().map_err(|fault| wire.bad(fault))?;
        self.binder.declare(&answer).map_err(|fault| Failure::Fault(format!("{}: {fault}", wire.peer)))?;
        let log = Log::told_in(&answer, &[1]);
        let (today, count) = log.as_ref().map_or((None, 0), |log| (Some(log.day), log.messages));
        if is_new {
            self.move_to(today, 0);
        }
        self.steps = self.plan(log.as_ref()).await?;
        if is_new && self.logs.is_none() {
            self.steps.clear();
            self.move_to(today, count);
        }
        self.steps.push_back(Step::Join(today, count));
        (self.wire, self.asked) = (Some(wire), 0);
        Ok(())
    }

    /// The way from the position to the end of this log.
    async fn plan(&mut self, log: Option<&Log>) -> Result<VecDeque<Step>, Failure> {
        let Some(log) = log else { return Ok([Step::Gap("it keeps no log".into())].into()) };
        let Some(first) = self.at.day.filter(|first| *first <= log.day && self.at.address == self.access.address)
        else {
            return Ok([Step::Gap("its log is not the one that was being read".into())].into());
        };
        let mut steps = VecDeque::new();
        for day in first.iter_days().take_while(|day| *day <= log.day) {
            let from = if day == first { &self.at } else { &Position::default() };
            let limit = (day == log.day).then_some(log.messages);
            let path = self.logs.as_ref().map(|folder| folder.join(log.name_on(day)));
            let replay = if let Some(path) = &path { Replay::open(path.clone(), limit).await? } else { None };
            let step = match (replay, path) {
                _ if limit == Some(from.reach().1) => None,
                (Some(replay), _) => Some(Step::Replay(replay.into(), from.rows.clone())),
                // The tickerplant did not run on that day.
                _ if day != first && day != log.day => continue,
                (_, Some(path)) => Some(Step::Gap(format!("there is no {}", path.display()))),
                _ => Some(Step::Gap("the subscription was broken".into())),
            };
            steps.extend((day != first).then_some(Step::Turn(day)).into_iter().chain(step));
        }
        Ok(steps)
    }

    fn move_to(&mut self, day: Option<NaiveDate>, messages: u64) {
        let symbols = self.options.symbols.iter().cloned().collect();
        self.at = Position { address: self.access.address.clone(), day, messages, symbols, ..Position::default() };
    }

    fn take_update(&mut self, call: Object) -> Result<(), String> {
        if callback_of(&call).is_some_and(|table| self.binder.is_declared(table)) {
            self.open = Some((self.binder.bind(call)?.into(), 0));
        }
        Ok(())
    }

    /// Moves rows of the open update on, until it ends or there are enough.
    fn gather(&mut self, gathered: &mut Gathered) {
        let Some((update, mut row)) = self.open.take() else { return };
        let (is_replayed, mut skipped) = match self.steps.front_mut() {
            Some(Step::Replay(_, skipped)) => (true, skipped.get_mut(update.table())),
            _ => (false, None),
        };
        let is_wanted = |symbol: &[u8]| str::from_utf8(symbol).is_ok_and(|symbol| self.at.symbols.contains(symbol));
        let mut taken = 0;
        while row < update.rows && !gathered.is_full() {
            match &mut skipped {
                _ if is_replayed && !self.at.symbols.is_empty() && !update.has_symbol(row, is_wanted) => {}
                Some(left @ 1..) => **left -= 1,
                _ => {
                    gathered.push(&update, row);
                    taken += 1;
                }
            }
            row += 1;
        }
        *self.at.rows.entry(update.table().into()).or_default() += taken;
        self.rows_given += taken;
        if row < update.rows {
            self.open = Some((update, row));
        } else if !is_replayed {
            self.at.published += 1;
        }
    }

    async fn replay(&mut self, mut replay: Box<Replay>, skipped: BTreeMap<String, u64>) -> Result<(), Failure> {
        let is_behind = replay.calls < self.at.messages
            || skipped.iter().any(|(table, left)| *left > 0 && self.binder.is_declared(table));
        if !is_behind && (replay.calls > self.at.messages || !self.at.rows.is_empty()) {
            // The rolled term may end here.
            self.at.pass(replay.calls);
        } else if let Some(call) = replay.next().await? {
            if replay.calls > self.at.messages {
                self.take_update(call).map_err(|fault| replay.bad(fault))?;
            }
        } else {
            if is_behind {
                self.steps.push_front(Step::Gap("its log has less than was read from it".into()));
            }
            return Ok(());
        }
        self.steps.push_front(Step::Replay(replay, skipped));
        Ok(())
    }

    /// Takes the next message. `false` if none comes in time.
    async fn listen(&mut self, wait: Duration, tally: &mut Tally) -> Result<bool, Failure> {
        let Some(wire) = &mut self.wire else { return Ok(false) };
        let Ok(message) = timeout(wait, wire.next()).await else {
            if wait == ATTENTION && self.asked == 0 && !self.at.rows.is_empty() {
                self.ask().await?;
            }
            return Ok(false);
        };
        let message = message?;
        let taken = self.take_message(&message, tally);
        taken.map_err(|fault| Failure::Fault(format!("a message from kdb+ at {} {fault}", self.access.address)))?;
        Ok(true)
    }

    fn take_message(&mut self, message: &Message, tally: &mut Tally) -> Result<(), String> {
        let call = message.object()?;
        if let Some(error) = call.error() {
            return Err(format!("signals '{error}"));
        } else if message.kind() == Kind::Response {
            // It has published that many before this answer, and no more.
            let messages = Log::told_in(&call, &[]).map_or(self.at.reach().1, |log| log.messages);
            if messages != self.at.reach().1 {
                // With nothing counted, the position would wait for the next rows' checkpoint.
                tally.bytes_read += call.bytes() as u64;
            }
            self.asked = self.asked.saturating_sub(1);
            self.at.pass(messages);
        } else if call.text(&[0]) == Some(".u.end") {
            let next = call.number(&[1]).and_then(|day| NaiveDate::from_epoch_days(day.try_into().ok()?)?.succ_opt());
            self.steps.push_back(Step::Turn(next.ok_or("ends a day that is no date")?));
        } else {
            self.take_update(call)?;
        }
        Ok(())
    }

    async fn ask(&mut self) -> Result<(), Failure> {
        let Some(wire) = &mut self.wire else { return Ok(()) };
        self.asked += 1;
        wire.send(&Encoded::string(COUNT), Kind::Synchronous).await
    }

    fn gap(&self, cause: &str) -> Result<String, Failure> {
        let gap = format!("rows from {} may have been missed: {cause}", self.access.address);
        if !self.options.allow_gaps {
            return Err(Failure::Fault(format!("{gap}; set `logDir` to its logs, or `allowGaps: true` to carry on")));
        }
        Ok(format!("before {}, {gap}", Utc::now().to_rfc3339_opts(SecondsFormat::Secs, true)))
    }

    fn is_drained(&self) -> bool {
        match self.end {
            None => false,
            Some(End::Here(_)) => true,
            Some(End::At(Some((day, messages)))) if self.at.reach() >= (Some(day), messages) => true,
            Some(End::At(_)) => self.wire.is_some() && self.asked == 0 && self.steps.is_empty() && self.open.is_none(),
        }
    }
}

#[async_trait]
impl Reader for Tickerplant {
    async fn resume(&mut self, Resume { position, cut, .. }: Resume, _: Share) -> Result<Vec<Value>, Failure> {
        let foreign = |_| Resume::of_another_kind();
        self.end = cut.iter().flatten().next().map(End::deserialize).transpose().map_err(foreign)?;
        self.at = match &self.end {
            Some(End::Here(at)) => at.clone(),
            _ => position.first().map(Position::deserialize).transpose().map_err(foreign)?.unwrap_or_default(),
        };
        self.subscribe(position.is_empty()).await?;
        self.given = self.at.clone();
        Ok(vec![json!(self.at)])
    }

    async fn next(&mut self) -> Result<Read, Failure> {
        // It subscribes again by itself, since with no log the rows that await a checkpoint could not be had again.
        if self.wire.is_none() {
            sleep(RETRY).await;
            match self.subscribe(false).await {
                Err(Failure::Transient(cause)) => return Ok(Read::Outage(cause)),
                subscribed => subscribed?,
            }
        }
        let (mut gathered, mut tally, first_row) = (Gathered::new(&self.binder), Tally::default(), self.rows_given + 1);
        let (started, mut otherwise) = (Instant::now(), Read::Busy);
        while !gathered.is_full() && !self.is_drained() && started.elapsed() < 2 * ATTENTION {
            if self.open.is_some() {
                self.gather(&mut gathered);
                continue;
            }
            match self.steps.pop_front() {
                Some(Step::Replay(replay, skipped)) => self.replay(replay, skipped).await?,
                Some(Step::Gap(cause)) => tally.gaps.push(self.gap(&cause)?),
                Some(Step::Join(day, messages)) => self.move_to(day, messages),
                // The roll that is under way stands for the day's.
                Some(Step::Turn(day)) if self.end.is_some() => self.move_to(Some(day), 0),
                Some(turn @ Step::Turn(_)) => {
                    self.steps.push_front(turn);
                    otherwise = Read::Roll;
                    break;
                }
                None => {
                    let wait = if self.rows_given >= first_row { LINGER } else { ATTENTION };
                    otherwise = match self.listen(wait, &mut tally).await {
                        Ok(true) => continue,
                        Ok(false) => Read::Idle(Duration::ZERO),
                        Err(Failure::Transient(cause)) => {
                            self.wire = None;
                            Read::Outage(cause)
                        }
                        Err(fault) => return Err(fault),
                    };
                    break;
                }
            }
        }
        if self.at != self.given || self.rows_given >= first_row || tally != Tally::default() {
            self.given = self.at.clone();
            tally.add(Tally::of(gathered.bytes() as u64, std::mem::take(&mut gathered.ignored)));
            let work = gathered.work(format!("kdb+ at {}", self.access.address).into(), first_row);
            return Ok(Read::Input { work, tally, position: Some(vec![json!(self.at)]) });
        } else if self.is_drained() {
            self.end = None;
            return Ok(Read::Drained);
        }
        Ok(otherwise)
    }

    async fn cut(&mut self, cut: Cut) -> Result<Vec<Value>, Failure> {
        let end = if cut == Cut::Complete {
            // On the subscription, the answer waits behind all that is unread.
            let mut wire = Wire::connect(&self.access, &self.secrets).await?;
            let answer = wire.call(&Encoded::string(COUNT)).await?.object().map_err(|fault| wire.bad(fault))?;
            self.ask().await?;
            End::At(Log::told_in(&answer, &[]).map(|log| (log.day, log.messages)))
        } else {
            if let Some(Step::Turn(day)) = self.steps.pop_front_if(|step| matches!(step, Step::Turn(_))) {
                self.move_to(Some(day), 0);
            }
            End::Here(self.at.clone())
        };
        Ok(vec![json!(self.end.insert(end))])
    }
}
