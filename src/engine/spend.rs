//! Charges the loop's session to the day and the tick.

use std::path::PathBuf;

use super::protocol::{Context, Effect};
use super::state::State;
use super::transition::Transition;
use crate::model::journal::Event;
use crate::model::reason::Budget;
use crate::model::{Meter, Spend};

impl State {
    pub fn spent_day_budget(&self, context: &Context) -> Option<Budget> {
        let limit = context.config.budget.usd_per_day;
        (self.spent_on(context.today()) >= limit).then_some(Budget::Day(limit))
    }

    /// The budget that is closest to being spent, and how many USD are left of it.
    pub fn allowance(&self, context: &Context) -> (Budget, f64) {
        let budget = &context.config.budget;
        let day = (Budget::Day(budget.usd_per_day), budget.usd_per_day - self.spent_on(context.today()));
        let tick = budget.usd_per_tick.zip(self.tick_usd).map(|(limit, usd)| (Budget::Tick(limit), limit - usd));
        tick.filter(|(_, left)| day.1 > 0.0 && *left < day.1).unwrap_or(day)
    }
}

impl Transition<'_> {
    pub fn check_budget(&mut self) {
        let (budget, left) = self.state.allowance(self.context);
        self.effects.extend((left <= 0.0).then_some(Effect::HaltTurn(budget)));
    }

    /// What the user types between ticks counts only towards the day.
    pub fn leave_tick_budget(&mut self) {
        self.state.tick_usd = self.state.tick_usd.filter(|_| self.state.turn_session().is_some());
    }

    pub fn charge_estimate(&mut self, transcript: PathBuf, meter: Meter, spend: Spend) {
        let Some(session) = &mut self.state.session else { return };
        (session.transcript, session.meter) = (Some(transcript), meter);
        session.unrecorded += spend;
        self.charge(spend.usd);
    }

    /// Records what was charged since the last call. The client's running total replaces our estimate where it can.
    pub fn settle_spend(&mut self, session_usd: Option<f64>) {
        let Some(session) = &mut self.state.session else { return };
        let estimate = std::mem::take(&mut session.unrecorded);
        let exact = session_usd.zip(session.reported_usd).map(|(now, before)| now - before).filter(|usd| *usd >= 0.0);
        if session_usd.is_some() || estimate.tokens > 0 {
            session.reported_usd = session_usd;
        }
        let usd = exact.unwrap_or(estimate.usd);
        self.charge(usd - estimate.usd);
        if usd > 0.0 || estimate.tokens > 0 {
            self.record(Event::Spent { usd, tokens: estimate.tokens, estimated: exact.is_none() });
        }
    }

    fn charge(&mut self, usd: f64) {
        if usd != 0.0 {
            self.state.set_spend(self.context.today(), self.state.spent_on(self.context.today()) + usd);
            self.state.tick_usd = self.state.tick_usd.map(|spent| spent + usd);
        }
    }
}
