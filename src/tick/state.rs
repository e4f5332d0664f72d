//! What the loop remembers, shared by its owner, the hooks and the steering commands.

use std::path::PathBuf;

use anyhow::Result;
use chrono::{DateTime, NaiveDate, Utc};
use serde::{Deserialize, Serialize};

use crate::model::clock::Clock;
use crate::model::schedule::Schedule;
use crate::model::{Meter, Spend};
use crate::store::{Project, cache};

const FILE: &str = "loop.json";

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct LoopState {
    pub paused: bool,
    /// The token of the owner that was asked to stop.
    pub stopping: Option<String>,
    /// The first slot that is not yet decided. It counts only while an owner lives.
    pub next_slot: Option<DateTime<Utc>>,
    /// When the owner means to end.
    pub until: Option<DateTime<Utc>>,
    /// Another clock decided the last tick, so the client's own is still to come.
    pub cron_is_late: bool,
    /// Since when a tick is wanted ahead of the schedule.
    pub wanted: Option<DateTime<Utc>>,
    pub hold: Option<Hold>,
    /// Ticks in a row that failed.
    pub failures: u32,
    /// Ticks in a row that left work open and changed nothing.
    pub fruitless: u32,
    pub turn: Option<Turn>,
    /// What the latest tick has cost, with the subagents that outlive its turn. `None` once the person takes over.
    pub tick_usd: Option<f64>,
    pub session: Option<Session>,
    /// The mark of the client that the owner launched last.
    pub launch: Option<String>,
    /// That client has run a hook of ours.
    pub is_hooked: bool,
    /// The process that serves as the second clock.
    pub waker: Option<u32>,
    pub day: Day,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Hold {
    SignIn,
    UsageLimit(DateTime<Utc>),
    Failures(DateTime<Utc>),
    NoProgress(DateTime<Utc>),
}

/// The tick under way.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Turn {
    pub session: String,
    pub began: DateTime<Utc>,
    /// The work's fingerprint as the turn began.
    pub began_with: String,
    /// The same at its latest tick, which may have come mid-turn.
    pub looked_at: String,
    pub had_work: bool,
}

/// The loop's own session.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Session {
    pub id: String,
    pub transcript: Option<PathBuf>,
    pub meter: Meter,
    /// The client's running total, unless an estimate was charged since it gave one.
    pub reported_usd: Option<f64>,
    /// Charged to the day, and not yet in the journal.
    pub unrecorded: Spend,
    /// Why it cannot go on.
    pub worn_out: Option<String>,
}

impl Session {
    /// Adds what the transcript has gained to `unrecorded`, and gives it.
    pub fn read_meter(&mut self) -> Spend {
        let spend = self
            .transcript
            .as_ref()
            .map(|transcript| crate::agent::meter::read(&mut self.meter, transcript))
            .unwrap_or_default();
        self.unrecorded += spend;
        spend
    }
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Day {
    date: NaiveDate,
    usd: f64,
}

/// A slot that has come.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Due {
    pub slot: DateTime<Utc>,
    /// Earlier ones that collapse into it.
    pub missed: u32,
}

impl LoopState {
    pub fn load(project: &Project) -> Self {
        cache::load(&project.local(FILE))
    }

    pub fn update<R>(project: &Project, change: impl FnOnce(&mut Self) -> R) -> Result<R> {
        cache::update(&project.local(FILE), change)
    }

    pub fn is_due(&self, now: DateTime<Utc>) -> bool {
        self.next_slot.is_some_and(|slot| slot <= now)
    }

    /// The next slot, or a usage limit's reset if that comes first. It counts only while an owner lives.
    pub fn next_tick(&self) -> Option<DateTime<Utc>> {
        let next = match self.hold {
            Some(Hold::UsageLimit(reset)) => self.next_slot?.min(reset),
            _ => self.next_slot?,
        };
        self.until.is_none_or(|until| next < until).then_some(next)
    }

    pub fn take_due(&mut self, schedule: &Schedule, clock: &dyn Clock) -> Option<Due> {
        let now = clock.now();
        let mut due = Due { slot: self.next_slot.filter(|slot| *slot <= now)?, missed: 0 };
        loop {
            let next = clock.slot_after(schedule, due.slot);
            if next > now {
                self.next_slot = Some(next);
                return Some(due);
            }
            due = Due { slot: next, missed: due.missed + 1 };
        }
    }

    pub fn spent_on(&self, date: NaiveDate) -> f64 {
        if self.day.date == date { self.day.usd } else { 0.0 }
    }

    pub fn charge(&mut self, usd: f64, date: NaiveDate) {
        self.day = Day { date, usd: self.spent_on(date) + usd };
        self.tick_usd = self.tick_usd.map(|spent| spent + usd);
    }
}
