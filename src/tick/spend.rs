//! Charging the loop's session to the day and the tick.

use anyhow::Result;

use super::decide::day_is_spent;
use super::state::{LoopState, Session};
use crate::model::Spend;
use crate::model::clock::Clock;
use crate::store::Project;
use crate::store::config::Config;
use crate::store::journal::{self, Event};

/// Charges what the transcript shows so far, and names the budget that is now spent, if one is.
pub fn meter(project: &Project, config: &Config, clock: &dyn Clock) -> Result<Option<String>> {
    LoopState::update(project, |state| {
        charge_estimate(state, clock);
        let tick_usd = state.tick_usd.unwrap_or_default();
        let tick_limit = config.budget.usd_per_tick.filter(|limit| tick_usd >= *limit);
        day_is_spent(state, config, clock.today()).or(tick_limit.map(tick_is_spent))
    })
}

/// What the person types between ticks counts only towards the day.
pub fn leave_tick(project: &Project) -> Result<()> {
    LoopState::update(project, |state| state.tick_usd = state.tick_usd.filter(|_| state.turn.is_some()))
}

/// Names the budget behind an [`allowance`] that the client has used up.
pub fn which_is_spent(state: &LoopState, config: &Config, clock: &dyn Clock) -> String {
    let spent = day_is_spent(state, config, clock.today()).or(config.budget.usd_per_tick.map(tick_is_spent));
    spent.unwrap_or("what was left of the day's budget is spent (budget.usd_per_day)".into())
}

fn tick_is_spent(limit: f64) -> String {
    format!("the tick's budget of {limit} USD is spent (budget.usd_per_tick)")
}

fn charge_estimate(state: &mut LoopState, clock: &dyn Clock) {
    if let Some(spend) = state.session.as_mut().map(Session::read_meter) {
        state.charge(spend.usd, clock.today());
    }
}

/// Charges and records all that the session has spent since this was last called.
/// `session_usd` is the client's running total, which replaces our estimate where it can.
pub fn settle(project: &Project, clock: &dyn Clock, session_usd: Option<f64>) -> Result<Spend> {
    let (spend, estimated) = LoopState::update(project, |state| {
        charge_estimate(state, clock);
        let Some(session) = &mut state.session else { return (Spend::default(), true) };
        let estimate = std::mem::take(&mut session.unrecorded);
        let exact = session_usd.zip(session.reported_usd).map(|(now, before)| now - before).filter(|usd| *usd >= 0.0);
        if session_usd.is_some() || estimate.tokens > 0 {
            session.reported_usd = session_usd;
        }
        let usd = exact.unwrap_or(estimate.usd);
        state.charge(usd - estimate.usd, clock.today());
        (Spend { usd, ..estimate }, exact.is_none())
    })?;
    if spend != Spend::default() {
        journal::record(project, clock.now(), Event::Spent { usd: spend.usd, tokens: spend.tokens, estimated })?;
    }
    Ok(spend)
}

/// What one more headless turn may spend.
pub fn allowance(state: &LoopState, config: &Config, clock: &dyn Clock) -> f64 {
    let today = config.budget.usd_per_day - state.spent_on(clock.today());
    let tick_usd = state.tick_usd.unwrap_or_default();
    config.budget.usd_per_tick.map_or(today, |limit| today.min(limit - tick_usd))
}
