//! The end of a turn: what it used up, and how long to wait before the next.

use anyhow::Result;
use chrono::{DateTime, TimeDelta, Utc};

use super::decide::back_off;
use super::notify::{self, Topic};
use super::state::{Hold, LoopState, Turn};
use crate::facts::{self, Facts};
use crate::model::Failure;
use crate::model::clock::Clock;
use crate::store::config::Config;
use crate::store::inbox::Inbox;
use crate::store::journal::{self, Event};
use crate::store::troubles::{self, Kind};
use crate::transcript;

const LONGEST_WAIT_AFTER_FAILURES: TimeDelta = TimeDelta::hours(2);
const LONGEST_WAIT_FOR_PROGRESS: TimeDelta = TimeDelta::hours(16);

#[derive(Clone, Debug, PartialEq)]
pub struct Failed {
    pub kind: Failure,
    pub words: String,
    pub resets_at: Option<DateTime<Utc>>,
}

impl Failed {
    pub fn new(kind: Failure, words: impl Into<String>) -> Self {
        Self { kind, words: words.into(), resets_at: None }
    }

    /// Redacted.
    pub fn reason(&self, config: &Config) -> String {
        let words = transcript::excerpt(config, &self.words, 300);
        match self.kind {
            Failure::SignIn => format!("the sign-in failed ({words})"),
            Failure::UsageLimit => format!("a usage limit was reached ({words})"),
            Failure::Outage => format!("the API is unavailable ({words})"),
            Failure::ContextFull => format!("the context is full ({words})"),
            Failure::BudgetSpent | Failure::Other => words,
        }
    }
}

/// Ends `session`'s turn, and says whether it was a tick that made progress.
pub fn finish(facts: &Facts, clock: &dyn Clock, session: &str, failed: Option<&Failed>) -> Result<bool> {
    let project = &facts.project;
    facts::briefs::turn_ended(facts, session, failed.is_none())?;
    if failed.is_none() {
        for mended in [Kind::SignIn, Kind::Loop, Kind::Dialog] {
            troubles::clear(project, mended)?;
        }
    }
    let turn = LoopState::update(project, |state| {
        if failed.is_none() && !matches!(state.hold, Some(Hold::NoProgress(_))) {
            (state.hold, state.failures) = (None, 0);
        }
        state.turn.take_if(|turn| turn.session == session)
    })?;
    let progress = turn.as_ref().is_some_and(|turn| facts.work().fingerprint != turn.began_with);
    Inbox::update(project, |inbox| {
        match (failed.map(|failed| failed.kind), &turn) {
            (None, _) => inbox.in_flight.clear(),
            // A budget may end every tick, and the agent has worked with those that it began with.
            (Some(Failure::BudgetSpent), Some(turn)) if progress => {
                inbox.in_flight.retain(|message| message.at > turn.began)
            }
            _ => {}
        }
        inbox.put_back();
    })?;
    let Some(turn) = turn else {
        if let Some(failed) = failed.filter(|failed| failed.kind == Failure::BudgetSpent) {
            troubles::raise(project, Kind::Budget, &failed.reason(&facts.config), clock.now())?;
        }
        return Ok(false);
    };
    match failed {
        None => ended_well(facts, clock, &turn, progress)?,
        Some(failed) => ended_badly(facts, clock, failed, progress)?,
    }
    Ok(progress)
}

/// Forgets a tick that was cut off. It uses up no brief and no message, and is no failure.
pub fn abandon(facts: &Facts) -> Result<()> {
    if let Some(turn) = LoopState::update(&facts.project, |state| state.turn.take())? {
        facts::briefs::turn_ended(facts, &turn.session, false)?;
    }
    Inbox::update(&facts.project, Inbox::put_back)
}

fn ended_well(facts: &Facts, clock: &dyn Clock, turn: &Turn, progress: bool) -> Result<()> {
    let (project, queue) = (&facts.project, facts.queue());
    facts::seen::record_work(project, &turn.looked_at, &facts.work().intent)?;
    LoopState::update(project, |state| {
        state.fruitless = if progress || queue.open == 0 { 0 } else { state.fruitless + 1 };
        let schedule = &facts.config.r#loop.schedule;
        state.hold = back_off(state.fruitless, LONGEST_WAIT_FOR_PROGRESS, schedule, clock).map(Hold::NoProgress);
    })?;
    if turn.had_work && progress && queue.open + queue.waiting == 0 {
        notify::queue(facts, Topic::QueueDrained, "The queue has no open items left.")?;
    }
    journal::record(project, clock.now(), Event::TickDone { progress })
}

fn ended_badly(facts: &Facts, clock: &dyn Clock, failed: &Failed, progress: bool) -> Result<()> {
    let (project, now) = (&facts.project, clock.now());
    let reason = failed.reason(&facts.config);
    LoopState::update(project, |state| {
        state.failures = if progress { 1 } else { state.failures + 1 };
        let schedule = &facts.config.r#loop.schedule;
        state.hold = match (failed.kind, failed.resets_at) {
            (Failure::SignIn, _) => Some(Hold::SignIn),
            (_, Some(reset)) if reset > now => Some(Hold::UsageLimit(reset)),
            _ => back_off(state.failures, LONGEST_WAIT_AFTER_FAILURES, schedule, clock).map(Hold::Failures),
        };
        if let (Some(session), Failure::ContextFull | Failure::Other) = (&mut state.session, failed.kind) {
            // One failure may be chance. A second in the same session may be the session's.
            session.worn_out = (failed.kind == Failure::ContextFull || state.failures > 1).then(|| reason.clone());
        }
    })?;
    let (kind, what) = match failed.kind {
        Failure::SignIn => {
            (Kind::SignIn, format!("{reason}. Sign in with `claude` or renew the key, then run `scaffold resume`."))
        }
        Failure::BudgetSpent => (Kind::Budget, reason.clone()),
        _ => (Kind::Loop, format!("the last tick failed: {reason}")),
    };
    troubles::raise(project, kind, &what, now)?;
    journal::record(project, now, Event::TickFailed { reason })
}
