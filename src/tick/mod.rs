//! Run or skip: idleness, back-off and budgets, for both loops.

mod decide;
mod finish;
pub mod notify;
pub mod spend;
pub mod state;

use anyhow::Result;

pub use decide::{Situation, day_is_spent, reason_to_skip};
pub use finish::{Failed, abandon, finish};

use crate::facts::{self, Facts};
use crate::model::clock::Clock;
use crate::store::Project;
use crate::store::config::Config;
use crate::store::inbox::Inbox;
use crate::store::journal::{self, Event};
use crate::store::troubles::{self, Kind};
use crate::text::{count, size};
use crate::{error, transcript};
use state::{LoopState, Turn};

/// The client slows down and then fails as it resumes a transcript of some hundred megabytes.
const TRANSCRIPT_LIMIT: u64 = 100 << 20;

/// How a tick came.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Arrival {
    /// By the loop's first clock: the client's cron in `start`, and our own in `run`.
    Scheduled,
    SecondClock,
    MidTurn,
    /// With no loop at all.
    ByHand,
}

#[derive(Debug, PartialEq)]
pub enum Decision {
    Run,
    Skip(String),
}

/// Decides a tick and records it, once for a slot whichever clock gets there first.
pub fn admit(facts: &Facts, clock: &dyn Clock, session: &str, arrival: Arrival) -> Result<Decision> {
    let (project, config) = (&facts.project, &facts.config);
    let mut situation = Situation::of(facts);
    let mut events = Vec::new();
    let (decision, day_is_spent) = LoopState::update(project, |state| {
        let due = (arrival != Arrival::ByHand).then(|| state.take_due(&config.r#loop.schedule, clock)).flatten();
        let is_wanted = arrival != Arrival::MidTurn && state.wanted.take().is_some();
        let is_decided = due.is_none()
            && !is_wanted
            && match arrival {
                Arrival::Scheduled => state.cron_is_late,
                Arrival::SecondClock | Arrival::MidTurn => true,
                Arrival::ByHand => false,
            };
        let day_is_spent = day_is_spent(state, config, clock.today());
        // The client's late tick is no new one, but it still resumes open work.
        if is_decided && !(arrival == Arrival::Scheduled && situation.has_work()) {
            state.cron_is_late &= arrival != Arrival::Scheduled;
            return (Decision::Skip("this tick was already decided".into()), day_is_spent);
        }
        state.cron_is_late = matches!(arrival, Arrival::SecondClock | Arrival::MidTurn);
        // A turn that is under way is not idle.
        situation.changed |= arrival == Arrival::MidTurn;
        let skip = reason_to_skip(state, config, &situation, clock, clock.now());
        if skip.is_none() {
            begin(state, facts, session, &situation, arrival);
        }
        if let Some(missed @ 1..) = due.map(|due| due.missed) {
            events.push(Event::TicksMissed {
                count: missed,
                reason: "the machine slept, or one step outlasted them".into(),
            });
        }
        if !is_decided {
            let (slot, mid_turn) = (due.map(|due| due.slot), arrival == Arrival::MidTurn);
            events.extend((arrival == Arrival::SecondClock).then_some(Event::CronSilent));
            events.push(match skip.clone() {
                Some(reason) => Event::TickSkipped { slot, reason },
                None => Event::TickRan { session: session.into(), slot, mid_turn },
            });
        }
        (skip.map_or(Decision::Run, Decision::Skip), day_is_spent)
    })?;
    for event in events {
        journal::record(project, clock.now(), event)?;
    }
    match day_is_spent {
        Some(what) => troubles::raise(project, Kind::Budget, &what, clock.now())?,
        None => troubles::clear(project, Kind::Budget)?,
    }
    if decision == Decision::Run && arrival != Arrival::MidTurn {
        // What a crashed or interrupted turn took was not used up.
        Inbox::update(project, Inbox::put_back)?;
    }
    Ok(decision)
}

fn begin(state: &mut LoopState, facts: &Facts, session: &str, situation: &Situation, arrival: Arrival) {
    let fingerprint = &facts.work().fingerprint;
    state.hold = None;
    if situation.news || (situation.changed && arrival != Arrival::MidTurn) {
        state.fruitless = 0;
    }
    let under_way = state.turn.take().filter(|turn| arrival == Arrival::MidTurn && turn.session == session);
    if under_way.is_none() {
        state.tick_usd = Some(0.0);
    }
    let turn = under_way.unwrap_or_else(|| Turn {
        session: session.into(),
        began: facts.now,
        began_with: fingerprint.into(),
        ..Turn::default()
    });
    state.turn = Some(Turn { looked_at: fingerprint.into(), had_work: turn.had_work || situation.has_work(), ..turn });
}

/// Why the loop's session should give way to a fresh one, if it should.
pub fn reason_to_rotate(project: &Project, config: &Config, session: &state::Session) -> Option<String> {
    let compactions = facts::session::compactions(project, &session.id);
    let bytes = session.transcript.as_ref().and_then(|path| path.metadata().ok()).map_or(0, |file| file.len());
    if compactions >= config.context.rotate_after {
        Some(format!("the session was compacted {}", count(compactions, "time")))
    } else if bytes > TRANSCRIPT_LIMIT {
        Some(format!("the transcript has grown to {}", size(bytes)))
    } else {
        session.worn_out.clone()
    }
}

/// When the session or one of its subagents last wrote anything.
pub fn last_sign_of_life(session: &state::Session) -> Option<std::time::SystemTime> {
    crate::agent::session_transcripts(session.transcript.as_ref()?)
        .filter_map(|path| path.metadata().ok()?.modified().ok())
        .max()
}

/// The settings in force. A broken file keeps the last good ones, and the person is told.
pub fn settings(project: &Project, clock: &dyn Clock) -> Config {
    let (config, broken) = Config::load_or_last_good(project);
    // The settings hold whether or not this can be noted.
    let _ = match broken {
        Some(error) => {
            let what = format!("{}. The last good settings stay in force.", error::describe(&error));
            troubles::raise(project, Kind::Config, &transcript::redact(&config, &what), clock.now())
        }
        None => troubles::clear(project, Kind::Config).and(config.remember_as_good(project)),
    };
    config
}
