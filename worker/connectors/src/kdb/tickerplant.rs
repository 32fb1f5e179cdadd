//! `readTickerplant`. Its messages have no offsets, and may each gather several of its log's, so the position is the
//! number of rows of each table that have been read on a day.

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

use super::{Wire, replay::Replay};

/// How long it waits for a message before it looks for a roll, and for more once it has some.
const ATTENTION: Duration = Duration::from_millis(50);
const LINGER: Duration = Duration::from_millis(5);
/// A log's name ends with its day.
const DAY_FORMAT: &str = "%Y.%m.%d";
const DAY_LENGTH: usize = 10;

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Position {
    /// `None` if the tickerplant keeps no log.
    day: Option<NaiveDate>,
    /// `None` unless every row of the day so far has been read. They count only under the same `symbols`.
    rows: Option<BTreeMap<String, u64>>,
    symbols: BTreeSet<String>,
    /// At most the tickerplant's count of messages. If that is no higher, nothing has been missed.
    messages: Option<i64>,
}

enum Step {
    /// With the rows of each table to pass over.
    Replay(Box<Replay>, BTreeMap<String, u64>),
    /// The day has ended, and this is the next.
    Turn(NaiveDate),
    /// The log has been replayed up to this count.
    CaughtUp(i64),
}

pub struct Tickerplant {
    access: KdbAccess,
    options: ReadTickerplant,
    logs: Option<PathBuf>,
    wire: Wire,
    binder: Binder,
    at: Position,
    /// What comes before the messages on the wire.
    steps: VecDeque<Step>,
    /// The update in hand, and its next row.
    open: Option<(Arc<Update>, usize)>,
    gaps: Vec<String>,
    rows_given: u64,
    drain: Drain,
    /// The position is that of a new day, and has yet to be given.
    has_turned: bool,
}

#[derive(PartialEq, Eq)]
enum Drain {
    None,
    /// The rolled term takes all that comes before the response to a call.
    UntilResponse,
    Done,
}

/// Users' names as q symbols, whatever is in them.
fn symbols(names: &[String]) -> String {
    let literal = |name: &String| match name.bytes().all(|byte| byte.is_ascii_alphanumeric()) {
        true => format!("`{name}"),
        false => format!("`$\"{}\"", name.bytes().map(|byte| format!("\\{byte:03o}")).collect::<String>()),
    };
    match names {
        [] => "`".into(),
        [name] => literal(name),
        _ => format!("({})", names.iter().map(literal).collect::<Vec<_>>().join(";")),
    }
}

impl Tickerplant {
    pub async fn open(
        (access, options): (KdbAccess, ReadTickerplant),
        logs: Option<PathBuf>,
        wanted: Arc<Wanted>,
        secrets: &Secrets,
    ) -> Result<Self, Failure> {
        let (wire, binder, (at, steps, open, gaps, rows_given)) =
            (Wire::connect(&access, secrets).await?, Binder::new(wanted), Default::default());
        Ok(Self {
            access,
            options,
            logs,
            wire,
            binder,
            at,
            steps,
            open,
            gaps,
            rows_given,
            drain: Drain::None,
            has_turned: false,
        })
    }

    /// Gives the count of messages so far, and the day and the rest of the name of their log.
    async fn subscribe(&mut self) -> Result<(i64, Option<(NaiveDate, String)>), Failure> {
        let (tables, filter) = (symbols(&self.options.tables), symbols(&self.options.symbols));
        let each = if self.options.tables.len() > 1 {
            format!(".u.sub[;{filter}] each {tables}")
        } else {
            format!(".u.sub[{tables};{filter}]")
        };
        let answer = self
            .wire
            .call(&Encoded::string(&format!("({each};`.u `i`L)")))
            .await?
            .object()
            .map_err(|it| self.wire.bad(it))?;
        self.binder.declare(&answer).map_err(|fault| Failure::Fault(format!("{}: {fault}", self.wire.peer)))?;
        let log = answer.text(&[1, 1]).and_then(|path| {
            let name = path.rsplit(['/', '\\', ':']).next()?;
            let (stem, day) = name.split_at_checked(name.len().checked_sub(DAY_LENGTH)?)?;
            Some((NaiveDate::parse_from_str(day, DAY_FORMAT).ok()?, stem.into()))
        });
        Ok((answer.number(&[1, 0]).unwrap_or(0), log))
    }

    /// Plans the replay from the position on. `false` if the logs cannot give it.
    async fn plan(&mut self, count: i64, (today, stem): &(NaiveDate, String)) -> Result<bool, Failure> {
        let (Some(folder), Some(first), Some(read)) = (&self.logs, self.at.day, &self.at.rows) else {
            return Ok(false);
        };
        let mut steps = VecDeque::new();
        for day in first.iter_days().take_while(|day| day <= today) {
            let path = folder.join(format!("{stem}{}", day.format(DAY_FORMAT)));
            match Replay::open(path, (day == *today).then_some(count as u64)).await? {
                Some(replay) if day == first => steps.push_back(Step::Replay(replay.into(), read.clone())),
                Some(replay) => steps.extend([Step::Turn(day), Step::Replay(replay.into(), BTreeMap::new())]),
                None if day == first || day == *today => return Ok(false),
                // The tickerplant did not run on that day.
                None => {}
            }
        }
        self.steps = steps;
        Ok(first <= *today)
    }

    fn turn(&mut self, day: NaiveDate) {
        (self.at.day, self.at.rows) = (Some(day), Some(BTreeMap::new()));
        self.at.messages = self.at.messages.map(|_| 0);
    }

    fn take_call(&mut self, call: Object) -> Result<(), String> {
        if call.text(&[0]) == Some(".u.end") {
            let next = call.number(&[1]).and_then(|day| NaiveDate::from_epoch_days(day.try_into().ok()?)?.succ_opt());
            self.steps.push_back(Step::Turn(next.ok_or("ends a day that is no date")?));
        } else if callback_of(&call).is_some_and(|table| self.binder.is_declared(table)) {
            self.open = Some((self.binder.bind(call)?.into(), 0));
        }
        Ok(())
    }

    fn take_message(&mut self, message: Message) -> Result<(), Failure> {
        if message.kind() == Kind::Response {
            self.drain = Drain::Done;
            return Ok(());
        }
        message.object().and_then(|call| self.take_call(call)).map_err(|fault| self.wire.bad(fault))
    }

    /// Moves rows of the open update on, until it ends or there are enough.
    fn gather(&mut self, gathered: &mut Gathered) {
        let Some((update, mut row)) = self.open.take() else { return };
        let (mut taken, is_replayed) = (0, !self.steps.is_empty());
        let mut skipped = if let Some(Step::Replay(_, skipped)) = self.steps.front_mut() {
            skipped.get_mut(update.table())
        } else {
            None
        };
        let is_wanted = |symbol: &[u8]| str::from_utf8(symbol).is_ok_and(|symbol| self.at.symbols.contains(symbol));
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
        if let Some(rows) = &mut self.at.rows {
            *rows.entry(update.table().into()).or_default() += taken;
        }
        self.rows_given += taken;
        if row < update.rows {
            self.open = Some((update, row));
        } else if !is_replayed {
            self.at.messages = self.at.messages.map(|count| count + 1);
        }
    }

    async fn replay(&mut self) -> Result<(), Failure> {
        let Some(Step::Replay(mut replay, skipped)) = self.steps.pop_front() else { return Ok(()) };
        match replay.next().await? {
            Some(call) => {
                self.take_call(call).map_err(|fault| replay.bad(fault))?;
                self.steps.push_front(Step::Replay(replay, skipped));
            }
            None if skipped.iter().any(|(table, left)| *left > 0 && self.binder.is_declared(table)) => {
                self.note_gap("its log has fewer rows than were read from it")?;
                self.at.rows = None;
            }
            None => {}
        }
        Ok(())
    }

    fn note_gap(&mut self, cause: &str) -> Result<(), Failure> {
        let gap = format!("rows from {} may have been missed: {cause}", self.access.address);
        if !self.options.allow_gaps {
            return Err(Failure::Fault(format!("{gap}; set `logDir` to its logs, or `allowGaps: true` to carry on")));
        }
        self.gaps.push(format!("before {}, {gap}", Utc::now().to_rfc3339_opts(SecondsFormat::Secs, true)));
        Ok(())
    }

    async fn ask_for_the_end(&mut self) -> Result<(), Failure> {
        self.drain = Drain::UntilResponse;
        self.wire.send(&Encoded::string(".u.i"), Kind::Synchronous).await
    }
}

#[async_trait]
impl Reader for Tickerplant {
    async fn resume(&mut self, Resume { position, cut, .. }: Resume, _: Share) -> Result<Vec<Value>, Failure> {
        let logged = position.first().map(Position::deserialize).transpose().map_err(|_| Resume::of_another_kind())?;
        let ((count, log), is_new) = (self.subscribe().await?, logged.is_none());
        let (today, symbols) = (log.as_ref().map(|(day, _)| *day), self.options.symbols.iter().cloned().collect());
        self.at = logged.unwrap_or(Position { day: today, rows: Some(BTreeMap::new()), ..Position::default() });
        if !is_new && self.at.symbols != symbols {
            self.at.rows = None;
        }
        self.at.symbols = symbols;
        // A cut holds the next day if it was made at the end of one.
        let next_day = cut.as_ref().and_then(|cut| NaiveDate::deserialize(cut.first()?).ok());
        next_day.filter(|day| self.at.day < Some(*day)).into_iter().for_each(|day| self.turn(day));
        let is_whole = today.is_some() && (self.at.day, self.at.messages) == (today, Some(count));
        if !is_whole
            && let Some(log) = &log
            && self.plan(count, log).await?
        {
            self.steps.push_back(Step::CaughtUp(count));
            self.at.messages = None;
        } else if !is_whole {
            match &self.logs {
                Some(folder) => self.note_gap(&format!("{} does not have them", folder.display()))?,
                None if is_new => {}
                None => self.note_gap("the subscription was broken")?,
            }
            self.steps.clear();
            (self.at.day, self.at.rows, self.at.messages) = (today, (count == 0).then(BTreeMap::new), Some(count));
        }
        match (cut, next_day) {
            (Some(_), None) => self.ask_for_the_end().await?,
            (Some(_), Some(_)) => self.drain = Drain::Done,
            (None, _) => {}
        }
        // A gap is logged along with the position that lies past it.
        Ok(if self.gaps.is_empty() { vec![json!(self.at)] } else { position })
    }

    async fn next(&mut self) -> Result<Read, Failure> {
        let (mut gathered, first_row, before) = (Gathered::new(&self.binder), self.rows_given + 1, json!(self.at));
        let (started, mut is_quiet) = (tokio::time::Instant::now(), false);
        while !gathered.is_full() && self.drain != Drain::Done && started.elapsed() < 2 * ATTENTION {
            match self.steps.front() {
                _ if self.open.is_some() => self.gather(&mut gathered),
                Some(Step::Replay(..)) => self.replay().await?,
                Some(&Step::CaughtUp(count)) => (self.at.messages, _) = (Some(count), self.steps.pop_front()),
                // The roll that is under way stands for the day's.
                Some(&Step::Turn(day)) if self.drain == Drain::UntilResponse => {
                    (_, ()) = (self.steps.pop_front(), self.turn(day))
                }
                Some(Step::Turn(_)) if json!(self.at) == before && self.gaps.is_empty() => return Ok(Read::Roll),
                Some(Step::Turn(_)) => break,
                None => {
                    let wait = if self.rows_given >= first_row { LINGER } else { ATTENTION };
                    let Ok(message) = tokio::time::timeout(wait, self.wire.next()).await else {
                        is_quiet = true;
                        break;
                    };
                    match message {
                        // The rows in hand go first. The break is met again.
                        Err(_) if self.rows_given >= first_row => break,
                        message => self.take_message(message?)?,
                    }
                }
            }
        }
        if json!(self.at) != before || !self.gaps.is_empty() || self.rows_given >= first_row {
            let tally = Tally::of(gathered.bytes() as u64, std::mem::take(&mut gathered.ignored));
            let (tally, source) =
                (Tally { gaps: std::mem::take(&mut self.gaps), ..tally }, self.wire.peer.as_str().into());
            return Ok(Read::Input {
                work: gathered.work(source, first_row),
                tally,
                position: Some(vec![json!(self.at)]),
            });
        }
        Ok(match self.drain {
            Drain::Done if std::mem::take(&mut self.has_turned) => Read::passed(Tally::default(), vec![json!(self.at)]),
            Drain::Done => {
                self.drain = Drain::None;
                Read::Drained
            }
            _ if is_quiet => Read::Idle(Duration::ZERO),
            _ => Read::Busy,
        })
    }

    async fn cut(&mut self, cut: Cut) -> Result<Vec<Value>, Failure> {
        if cut == Cut::Complete {
            return self.ask_for_the_end().await.map(|()| Vec::new());
        }
        self.drain = Drain::Done;
        let Some(&Step::Turn(day)) = self.steps.front().filter(|_| self.open.is_none()) else { return Ok(Vec::new()) };
        self.steps.pop_front();
        self.turn(day);
        self.has_turned = true;
        Ok(vec![json!(day)])
    }
}
