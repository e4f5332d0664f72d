//! The second clock: a background hook that wakes the session when the client's cron does not.

use anyhow::Result;
use chrono::{DateTime, TimeDelta, Utc};

use super::{Role, background};
use crate::agent::claude::presence::{self, Presence};
use crate::facts::Facts;
use crate::model::TICK;
use crate::model::clock::Clock;
use crate::store::Project;
use crate::store::owner::Mode;
use crate::tick::state::LoopState;
use crate::tick::{self, Arrival, Decision};
use crate::transcript;

/// How long the client's cron has for a slot, and for a tick that a message or a brief asks for.
const SLOT_GRACE: TimeDelta = TimeDelta::seconds(20);
const WANTED_GRACE: TimeDelta = TimeDelta::seconds(3);
/// A client that has just started needs longer.
const LAUNCH_GRACE: TimeDelta = TimeDelta::seconds(8);

/// What the session is woken with.
pub fn words() -> String {
    format!("{TICK} (by the second clock)")
}

pub(super) fn sent(prompt: &str) -> bool {
    prompt.contains(&words())
}

/// Waits until it has a tick to run (`true`), or is no longer needed. In any session but
/// `start`'s own it returns at once, since a headless client would wait for it.
pub fn wait(project: &Project, input: &[u8], clock: &dyn Clock) -> Result<bool> {
    let payload = crate::agent::selected().decode_hook("", input)?;
    let is_needed = || Role::of(project, &payload) == Role::Owned(Mode::Start);
    if !is_needed() {
        return Ok(false);
    }
    let me = Some(std::process::id());
    let is_launch = LoopState::update(project, |state| std::mem::replace(&mut state.waker, me).is_none())?;
    let mut idle_since = clock.now() + if is_launch { LAUNCH_GRACE } else { TimeDelta::zero() };
    loop {
        clock.sleep(None);
        let (state, now) = (LoopState::load(project), clock.now());
        if state.waker != me || !is_needed() {
            return Ok(false);
        }
        if !is_idle(&state, presence::of(&payload.session).as_ref()) {
            idle_since = now;
        }
        let is_overdue = |since: Option<DateTime<Utc>>, grace| since.is_some_and(|at| now > at.max(idle_since) + grace);
        if is_overdue(state.next_slot, SLOT_GRACE) || is_overdue(state.wanted, WANTED_GRACE) {
            transcript::wait_for_publisher(project, super::prompt::TICK_PATIENCE);
            tick::spend::settle(project, clock, None)?;
            let facts = Facts::new(project, &tick::settings(project, clock), clock.now());
            if tick::admit(&facts, clock, &payload.session, Arrival::SecondClock)? == Decision::Run {
                return Ok(true);
            }
            background::after_skipped_tick(&facts)?;
        }
    }
}

/// Whether the session is between turns.
pub fn is_idle(state: &LoopState, presence: Option<&Presence>) -> bool {
    presence.map_or(state.turn.is_none(), |presence| *presence == Presence::Idle)
}
