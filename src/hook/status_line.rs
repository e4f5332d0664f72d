//! The line under the client's prompt box.

use crate::facts::intent::State;
use crate::facts::{self, Facts};
use crate::model::clock::{Clock, time_of_day};
use crate::store::Project;
use crate::store::config::Config;
use crate::store::owner::Owner;
use crate::text::count;
use crate::tick::state::LoopState;

pub fn render(project: &Project, input: &[u8], clock: &dyn Clock) -> String {
    let session = crate::agent::selected().decode_hook("", input).map(|payload| payload.session).unwrap_or_default();
    let compactions = facts::session::compactions(project, &session);
    let facts = Facts::new(project, &Config::load_or_last_good(project).0, clock.now());
    let state = LoopState::load(project);
    let next = match state.next_tick().filter(|_| Owner::alive(project).is_some()) {
        _ if state.paused => "paused".into(),
        Some(slot) => format!("next tick {}", time_of_day(slot, clock.now())),
        None => "no loop".into(),
    };
    let intent = facts.intent();
    let age = match (intent.state, intent.hours) {
        (State::Written, Some(hours)) => format!("{hours:.1} h old"),
        (State::Written | State::Shallow | State::Undated | State::Unreadable, _) => "of unknown age".into(),
        (State::Uncommitted, _) => "uncommitted".into(),
        (State::Empty | State::Unwritten, _) => "unwritten".into(),
        (State::Missing, _) => "missing".into(),
    };
    format!("scaffold · {} · INTENT.md {age} · {next}", count(compactions, "compaction"))
}
