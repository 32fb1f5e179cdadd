use std::{
    collections::VecDeque,
    io,
    sync::{Arc, Mutex, PoisonError},
};

use crate::{Event, backend::LOG_LINES};

/// This process's latest log lines. Each write is one line.
#[derive(Clone, Default)]
pub struct LogLines(Arc<Mutex<VecDeque<String>>>);

impl LogLines {
    /// Those that concern a pipeline or a database.
    pub(super) fn of(&self, name: &str) -> Vec<String> {
        let (unit, database) = (format!(" unit={name}."), format!(" database=\"{name}\""));
        let lines = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        lines.iter().filter(|line| line.contains(&unit) || line.ends_with(&database)).cloned().collect()
    }
}

/// A line has its time, its level and its message, which for a change of phase starts with the phase.
pub(super) fn as_event(line: &str) -> Option<Event> {
    let (time, rest) = line.split_once(' ')?;
    let (level, message) = rest.trim_start().split_once(' ')?;
    let phase =
        ["Starting", "Running", "Failed", "Finished", "EditRefused"].into_iter().find(|it| message.starts_with(it));
    let message = message.trim_start_matches(phase.unwrap_or_default()).trim_start_matches([':', ' ']);
    let (kind, reason) = (if level == "INFO" { "Normal" } else { "Warning" }, phase.unwrap_or("Logged"));
    Some(Event { time: time.into(), kind: kind.into(), reason: reason.into(), message: message.into() })
}

impl io::Write for LogLines {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        let mut lines = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if lines.len() == LOG_LINES {
            lines.pop_front();
        }
        lines.push_back(String::from_utf8_lossy(line).trim_end().into());
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
