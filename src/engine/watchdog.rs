//! Decides when an interactive session needs the owner to step in. All its times are uptimes.

use std::time::{Duration, SystemTime};

use super::protocol::Context;
use super::state::State;
use crate::model::Presence;

/// A session is rotated only after it has been idle this long, so that its last lines are written.
const REST_TIME: Duration = Duration::from_secs(3);
/// A tick whose session has been idle this long was interrupted, which fires no hook.
const INTERRUPT_TIMEOUT: Duration = Duration::from_secs(30);
/// A tick that an idle session has not taken in this time was missed by both the cron and the fallback timer.
const UNRESPONSIVE_TIMEOUT: Duration = Duration::from_secs(90);
/// Added to `agent.answer_within`, so that a hook declines a dialog first if it can.
const DIALOG_MARGIN: Duration = Duration::from_secs(10);

#[derive(Debug, PartialEq)]
pub enum Verdict {
    TimedOut,
    Interrupted,
    Unresponsive,
    AtRest,
    DialogIgnored(String),
    DialogClosed,
}

#[derive(Default)]
pub struct Watchdog {
    activity: Activity,
    since: Duration,
}

/// A change to any of these restarts the timeouts.
#[derive(Default, PartialEq)]
struct Activity {
    presence: Option<Presence>,
    last_write: Option<SystemTime>,
    has_turn: bool,
    is_tick_due: bool,
}

impl State {
    /// Whether the session is between turns. The client does not always report its presence.
    pub fn is_between_turns(&self, presence: Option<&Presence>) -> bool {
        presence.map_or(self.turn_session().is_none(), |presence| *presence == Presence::Idle)
    }
}

impl Watchdog {
    pub fn observe(
        &mut self,
        state: &State,
        context: &Context,
        uptime: Duration,
        presence: Option<Presence>,
        last_write: Option<SystemTime>,
    ) -> Option<Verdict> {
        let is_waiting = |presence: &Option<Presence>| matches!(presence, Some(Presence::Waiting(_)));
        let is_tick_due = presence == Some(Presence::Idle) && state.is_tick_due(context.now);
        // A background subagent may keep writing while a dialog is open.
        let last_write = last_write.filter(|_| !is_waiting(&presence));
        let activity = Activity { presence, last_write, has_turn: state.turn_session().is_some(), is_tick_due };
        if self.activity != activity {
            let before = std::mem::replace(self, Self { activity, since: uptime }).activity.presence;
            return (is_waiting(&before) && before != self.activity.presence).then_some(Verdict::DialogClosed);
        }
        let (Activity { presence, has_turn, .. }, quiet) = (activity, uptime - self.since);
        if state.is_between_turns(presence.as_ref()) {
            return match (has_turn, is_tick_due) {
                (true, _) => (quiet > INTERRUPT_TIMEOUT).then_some(Verdict::Interrupted),
                (false, true) if quiet > UNRESPONSIVE_TIMEOUT => Some(Verdict::Unresponsive),
                (false, _) => (quiet > REST_TIME).then_some(Verdict::AtRest),
            };
        }
        match presence {
            _ if quiet > context.config.budget.tick_timeout.0 && (has_turn || presence == Some(Presence::Busy)) => {
                Some(Verdict::TimedOut)
            }
            Some(Presence::Waiting(dialog)) if quiet > context.config.agent.answer_within.0 + DIALOG_MARGIN => {
                Some(Verdict::DialogIgnored(dialog))
            }
            _ => None,
        }
    }
}
