//! Before and after a tool step. Unless a cue or a tick needs one, no process is started.

use anyhow::Result;

use super::{Hook, Role, messages};
use crate::cues::{Moment, Occasion};
use crate::facts;
use crate::model::{Failure, HookReply as Reply, TICK, ToolCall};
use crate::store::owner::Mode;
use crate::tick::state::LoopState;
use crate::tick::{self, Arrival, Decision, Failed};

impl Hook<'_> {
    pub(super) fn before_step(&self, step: &ToolCall) -> Result<Reply> {
        if let Some(reason) = self.reason_to_halt()? {
            let reason = format!("[scaffold] Stopped: {reason}.");
            return Ok(Reply { halt: Some(reason.clone()), ..Reply::refusing(reason) });
        }
        // The cues come first, so that no other fault can open a gate.
        let reply = self.cued(Occasion { step: Some(step), ..self.occasion(Moment::Before) })?;
        if reply.refusal.is_none() {
            facts::briefs::before_step(self.project(), &self.payload.session, step)?;
            if step.command.as_ref().is_some_and(|command| command.contains("git")) {
                facts::briefs::guard(&self.facts)?;
            }
        }
        Ok(reply)
    }

    fn reason_to_halt(&self) -> Result<Option<String>> {
        match self.role {
            Role::Orphan(Mode::Run) => Ok(Some("the loop that began this turn has ended".into())),
            Role::Owned(Mode::Start) => {
                let spent = tick::spend::meter(self.project(), &self.facts.config, self.clock)?;
                if let Some(reason) = &spent {
                    // A halted turn fires no Stop hook.
                    self.end_turn(Some(&Failed::new(Failure::BudgetSpent, reason)))?;
                }
                Ok(spent)
            }
            _ => Ok(None),
        }
    }

    pub(super) fn after_step(&self, step: &ToolCall) -> Result<Reply> {
        let mut reply = Reply::default();
        if self.is_addressed() {
            if self.takes_due_tick()? {
                reply.add_context(TICK);
                self.add_tick(&mut reply, Some(step))?;
            } else if let Some(told) = messages::hand_over(&self.facts, &mut reply)? {
                let occasion = Occasion {
                    prompt: Some(&told),
                    step: Some(step),
                    interrupts: true,
                    ..self.occasion(Moment::Prompt)
                };
                self.add_cues(&mut reply, occasion)?;
            }
        }
        let session = &self.payload.session;
        let is_in_tick = || LoopState::load(self.project()).turn.is_some_and(|turn| turn.session == *session);
        facts::briefs::note_step(self.project(), session, step, || {
            matches!(self.role, Role::Owned(_)) || is_in_tick()
        })?;
        self.add_cues(&mut reply, Occasion { step: Some(step), ..self.occasion(Moment::After) })?;
        Ok(reply)
    }

    fn takes_due_tick(&self) -> Result<bool> {
        let is_due = matches!(self.role, Role::Owned(_)) && LoopState::load(self.project()).is_due(self.clock.now());
        Ok(is_due && tick::admit(&self.facts, self.clock, &self.payload.session, Arrival::MidTurn)? == Decision::Run)
    }
}
