//! What happened on this machine, a JSON line per event. Callers redact before they record.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::FileExt;

use anyhow::{Context, Result};
use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use super::Project;
use super::owner::Mode;
use crate::sys;

const CURRENT: &str = "journal.jsonl";
const PREVIOUS: &str = "journal.1.jsonl";
/// At this size the journal replaces the previous one, which bounds the two together.
const ROTATE_AT: u64 = 16 << 20;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    pub at: DateTime<Utc>,
    #[serde(flatten)]
    pub event: Event,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub enum Event {
    LoopStarted {
        mode: Mode,
    },
    LoopEnded {
        reason: String,
    },
    /// `slot` is the time on the schedule; a first, woken or typed tick has none.
    TickRan {
        session: String,
        slot: Option<DateTime<Utc>>,
        mid_turn: bool,
    },
    TickSkipped {
        slot: Option<DateTime<Utc>>,
        reason: String,
    },
    /// Slots that passed with no tick, such as in a laptop's sleep.
    TicksMissed {
        count: u32,
        reason: String,
    },
    /// The client's cron let a due tick pass, and the second clock decided it.
    CronSilent,
    TickFailed {
        reason: String,
    },
    TickDone {
        progress: bool,
    },
    Spent {
        usd: f64,
        tokens: u64,
        estimated: bool,
    },
    SessionReplaced {
        reason: String,
    },
    Compacted {
        session: String,
        trigger: String,
        tokens_before: Option<u64>,
        tokens_after: Option<u64>,
    },
    CueFired {
        name: String,
        moment: String,
        session: String,
        bytes: usize,
    },
    /// A permission prompt or a question that nobody answered.
    Declined {
        tool: String,
        detail: String,
    },
    /// The start of one of the [`troubles`](super::troubles).
    Trouble {
        kind: String,
        what: String,
    },
    Proxied {
        projected: bool,
        tokens_before: u64,
        tokens_after: u64,
    },
}

pub fn record(project: &Project, at: DateTime<Utc>, event: Event) -> Result<()> {
    let path = project.local(CURRENT);
    let mut line = serde_json::to_vec(&Entry { at, event })?;
    line.push(b'\n');
    let _lock = sys::fs::lock(&path.with_extension("lock"))?;
    let mut file = sys::fs::open_append(&path)?;
    let length = file.metadata()?.len();
    let mut last = [b'\n'];
    file.read_at(&mut last, length.saturating_sub(1))?;
    if last != [b'\n'] {
        // A line torn by a crash must not take this one with it.
        line.insert(0, b'\n');
    }
    file.write_all(&line).with_context(|| format!("cannot write {}", path.display()))?;
    if length > ROTATE_AT {
        fs::rename(&path, project.local(PREVIOUS))?;
    }
    Ok(())
}

#[derive(Debug, Default)]
pub struct Journal {
    pub entries: Vec<Entry>,
    /// Lines that could not be read, and were skipped.
    pub damaged: usize,
}

/// The entries from `since` on, oldest first.
pub fn read(project: &Project, since: DateTime<Utc>) -> Journal {
    let mut journal = Journal::default();
    // Each line begins with its time, so old ones are passed over without being parsed.
    let opening = since.format(r#"{"at":"%Y-%m-%dT%H:%M:%S"#).to_string();
    let is_older = |line: &[u8]| line.starts_with(br#"{"at":"2"#) && line < opening.as_bytes();
    for file in [PREVIOUS, CURRENT].into_iter().flat_map(|name| File::open(project.local(name))) {
        for line in BufReader::new(file).split(b'\n').map_while(Result::ok).filter(|line| !is_older(line)) {
            match serde_json::from_slice::<Entry>(&line) {
                Ok(entry) if entry.at >= since => journal.entries.push(entry),
                Ok(_) => {}
                Err(_) => journal.damaged += 1,
            }
        }
    }
    journal
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_torn_line_is_counted_and_costs_no_other() {
        let folder = tempfile::tempdir().unwrap();
        let project = Project::at(folder.path());
        let at = |hour: u32| format!("2026-01-01T0{hour}:00:00Z").parse().unwrap();
        record(&project, at(1), Event::TickDone { progress: false }).unwrap();
        sys::fs::open_append(&project.local(CURRENT)).unwrap().write_all(br#"{"at":"2026-01-01T02:30"#).unwrap();
        record(&project, at(3), Event::TickDone { progress: true }).unwrap();

        let journal = read(&project, at(2));
        assert_eq!(journal.entries, [Entry { at: at(3), event: Event::TickDone { progress: true } }]);
        assert_eq!(journal.damaged, 1);
    }
}
