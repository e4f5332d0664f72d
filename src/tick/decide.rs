//! Run or skip, as a plain function of the facts.

use chrono::{DateTime, NaiveDate, TimeDelta, Utc};

use super::state::{Hold, LoopState};
use crate::facts::{self, Facts};
use crate::model::clock::{Clock, time_of_day};
use crate::model::schedule::Schedule;
use crate::store::config::Config;
use crate::store::inbox::Inbox;
use crate::text::count;

/// What there is to do.
#[derive(Clone, Copy, Debug, Default)]
pub struct Situation {
    pub open: usize,
    pub blocked: usize,
    pub waiting: usize,
    /// A new brief, or a message.
    pub news: bool,
    /// The work is not as it was at the start of the last tick that ended well.
    pub changed: bool,
    pub never_worked: bool,
}

impl Situation {
    pub fn of(facts: &Facts) -> Self {
        facts.warm();
        let (queue, work, inbox) = (facts.queue(), facts.work(), Inbox::load(&facts.project));
        Self {
            open: queue.open,
            blocked: queue.blocked,
            waiting: queue.waiting,
            news: !(facts.briefs().new.is_empty() && inbox.waiting.is_empty() && inbox.in_flight.is_empty()),
            changed: !facts::seen::has_work(&facts.project, work),
            never_worked: !work.any,
        }
    }

    pub fn has_work(&self) -> bool {
        self.open > 0 || self.news
    }
}

/// Why a tick at `at` is to be skipped, if it is.
pub fn reason_to_skip(
    state: &LoopState,
    config: &Config,
    situation: &Situation,
    clock: &dyn Clock,
    at: DateTime<Utc>,
) -> Option<String> {
    let now = clock.now();
    if state.paused {
        return Some("paused; `scaffold resume` goes on".into());
    }
    if let Some(reason) = day_is_spent(state, config, clock.date_of(at)) {
        return Some(reason);
    }
    let is_fresh = situation.news || situation.changed;
    match state.hold {
        Some(Hold::SignIn) => Some("the sign-in failed; sign in again, then run `scaffold resume`".into()),
        Some(Hold::UsageLimit(until)) if at < until => {
            Some(format!("the usage limit resets at {}", time_of_day(until, now)))
        }
        Some(Hold::Failures(until)) if at < until => {
            Some(format!("backing off until {}, after {}", time_of_day(until, now), count(state.failures, "failure")))
        }
        Some(Hold::NoProgress(until)) if at < until && !is_fresh && situation.open > 0 => {
            let ticks = count(state.fruitless, "tick");
            Some(format!("backing off until {}, after {ticks} without progress", time_of_day(until, now)))
        }
        _ if is_fresh || situation.open > 0 || !config.r#loop.skip_idle => None,
        _ => Some(idleness(situation)),
    }
}

pub fn day_is_spent(state: &LoopState, config: &Config, date: NaiveDate) -> Option<String> {
    let limit = config.budget.usd_per_day;
    (state.spent_on(date) >= limit)
        .then(|| format!("today's budget of {limit} USD is spent; wait for midnight, or raise budget.usd_per_day"))
}

fn idleness(situation: &Situation) -> String {
    match *situation {
        Situation { blocked: blocked @ 1.., .. } => format!("idle: {} for you", count(blocked, "blocked item")),
        Situation { waiting: waiting @ 1.., .. } => {
            format!("idle: {} waiting for a later time", count(waiting, "item"))
        }
        Situation { never_worked: true, .. } => "idle: waiting for a brief in data_lake/".into(),
        _ => "idle: nothing is open, and nothing has changed".into(),
    }
}

/// The slot at which to try again after `in_a_row` bad ticks: the next, the second, the fourth…
pub fn back_off(in_a_row: u32, at_most: TimeDelta, schedule: &Schedule, clock: &dyn Clock) -> Option<DateTime<Utc>> {
    let now = clock.now();
    let slots = std::iter::successors(Some(now), |at| Some(clock.slot_after(schedule, *at)));
    let wanted = 1usize << in_a_row.saturating_sub(1).min(16);
    // The next slot needs no hold.
    slots.skip(2).take(wanted - 1).take_while(|slot| *slot <= now + at_most).last()
}
