//! The morning after: what needs the person, what was done, and what it cost.

mod finished;
mod needs;
mod tally;

use std::path::PathBuf;
use std::thread;

use chrono::{DateTime, Utc};
use serde::Serialize;

use crate::facts::intent::Intent;
use crate::facts::{Facts, queue};
use crate::model::clock::Clock;
use crate::store::config::Config;
use crate::store::inbox::Inbox;
use crate::store::journal::{self, Entry, Event};
use crate::store::owner::{Mode, Owner};
use crate::store::{Project, registry};
use crate::text;
use crate::tick::state::LoopState;
use crate::tick::{self, Situation};
use finished::Finished;
pub use needs::{Need, NeedKind};
pub use tally::{Cost, Tally};

/// Other people's text is kept to one line of this many characters.
const WIDTH: usize = 500;

#[derive(Debug, Serialize)]
pub struct Status {
    pub project: String,
    pub path: String,
    pub since: DateTime<Utc>,
    pub needs_you: Vec<Need>,
    pub r#loop: Loop,
    pub finished: Finished,
    pub next: Next,
    pub intent: Intent,
    #[serde(flatten)]
    pub tally: Tally,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    Died,
    Running,
    Stopped,
}

#[derive(Debug, Serialize)]
pub struct Loop {
    pub state: State,
    pub paused: bool,
    pub mode: Option<Mode>,
    pub pid: Option<u32>,
    pub next_tick: Option<DateTime<Utc>>,
    /// Why the next tick would be skipped: a pause, a hold, a spent budget or idleness.
    pub skipping: Option<String>,
    #[serde(skip)]
    pub owner: Option<Owner>,
    #[serde(skip)]
    pub is_mid_tick: bool,
    /// When and why it ended, if it did so within the period.
    #[serde(skip)]
    pub ended: Option<(DateTime<Utc>, String)>,
}

#[derive(Debug, Serialize)]
pub struct Next {
    pub briefs: Vec<String>,
    /// From `tell`, and not yet delivered.
    pub messages: usize,
    pub open: Vec<String>,
    pub waiting: Vec<String>,
}

impl Status {
    /// What cannot be read is one more thing that needs the person, and never an error.
    pub fn of(project: &Project, since: DateTime<Utc>, clock: &dyn Clock) -> Self {
        let (config, broken_config) = Config::load_or_last_good(project);
        let facts = Facts::new(project, &config, clock.now());
        let state = LoopState::load(project);
        let (situation, finished, (journal, tally)) = thread::scope(|scope| {
            let finished = scope.spawn(|| Finished::since(project, since));
            let counted = scope.spawn(|| {
                let journal = journal::read(project, since);
                let tally = Tally::of(project, since, &journal, &state);
                (journal, tally)
            });
            (Situation::of(&facts), super::joined(finished), super::joined(counted))
        });
        let mut r#loop = Loop::of(project, &state, &journal.entries);
        let at = r#loop.next_tick.unwrap_or(facts.now).max(facts.now);
        r#loop.skipping = tick::reason_to_skip(&state, &config, &situation, clock, at);
        let faults = needs::Faults {
            recorded: &super::standing_troubles(project, &config, clock),
            config: broken_config.as_ref(),
            history: finished.as_ref().err(),
            failures: &tally.failures,
        };
        Self {
            project: text::one_line(&project.name(), WIDTH),
            path: project.root().display().to_string(),
            since,
            needs_you: needs::list(&facts, &r#loop, &journal.entries, &faults),
            r#loop,
            finished: finished.unwrap_or_default(),
            next: Next::of(&facts),
            intent: facts.intent().clone(),
            tally,
        }
    }
}

/// Each project of this machine, those that need the person first; and the places of those that are gone.
pub fn all(since: DateTime<Utc>, clock: &(dyn Clock + Sync)) -> (Vec<Status>, Vec<PathBuf>) {
    let is_there = |root: &PathBuf| Project::find(root).is_ok_and(|project| project.root() == root);
    let (present, gone): (Vec<_>, _) = registry::roots().into_iter().partition(is_there);
    let mut all = super::side_by_side(&present, |root| Status::of(&Project::at(root), since, clock));
    all.sort_by_key(|status| (status.needs_you.is_empty(), status.r#loop.state, status.project.to_lowercase()));
    (all, gone)
}

impl Loop {
    fn of(project: &Project, state: &LoopState, journal: &[Entry]) -> Self {
        let (life, owner) = match (Owner::alive(project), Owner::dead(project)) {
            (Some(owner), _) => (State::Running, Some(owner)),
            (None, Some(owner)) => (State::Died, Some(owner)),
            (None, None) => (State::Stopped, None),
        };
        let ended = journal.iter().rev().find_map(|entry| match &entry.event {
            Event::LoopEnded { reason } => Some((entry.at, text::one_line(reason, WIDTH))),
            _ => None,
        });
        Self {
            state: life,
            paused: state.paused,
            mode: owner.as_ref().map(|owner| owner.mode),
            pid: owner.as_ref().map(|owner| owner.pid),
            next_tick: state.next_tick().filter(|_| life == State::Running),
            skipping: None,
            owner,
            is_mid_tick: life == State::Running && state.turn.is_some(),
            ended: ended.filter(|_| life == State::Stopped),
        }
    }
}

impl Next {
    fn of(facts: &Facts) -> Self {
        let items = |state| {
            facts.queue().items.iter().filter(|item| item.state == state).map(|item| item.text.clone()).collect()
        };
        Self {
            briefs: facts.briefs().new.iter().map(|brief| text::one_line(&brief.name, WIDTH)).collect(),
            messages: Inbox::load(&facts.project).waiting.len(),
            open: items(queue::State::Open),
            waiting: items(queue::State::Waiting),
        }
    }
}
