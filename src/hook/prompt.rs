//! A prompt: a tick to run or refuse, or the person's own words.

use std::time::Duration;

use anyhow::Result;

use super::{Hook, Role, messages};
use crate::agent::claude::tasks;
use crate::cues::{Moment, Occasion};
use crate::model::{HookReply as Reply, TICK, ToolCall};
use crate::store::owner::Mode;
use crate::store::troubles::{self, Kind};
use crate::tick::{self, Arrival, Decision};
use crate::{facts, transcript};

/// How long a prompt waits for the last turn's log commit, so that the two do not race in git.
pub const TICK_PATIENCE: Duration = Duration::from_secs(20);
const PERSON_PATIENCE: Duration = Duration::from_secs(1);

impl Hook<'_> {
    pub(super) fn prompt(&self, text: &str) -> Result<Reply> {
        self.watch_transcript()?;
        let is_notification = matches!(self.payload.event, crate::model::HookEvent::BackgroundReport(_));
        if text.trim().eq_ignore_ascii_case(TICK) {
            self.tick(false)
        } else if is_notification && self.role == Role::Owned(Mode::Start) && super::wake::sent(text) {
            self.tick(true)
        } else if is_notification {
            Ok(Reply::default())
        } else {
            self.typed(text)
        }
    }

    fn typed(&self, text: &str) -> Result<Reply> {
        transcript::wait_for_publisher(self.project(), PERSON_PATIENCE);
        facts::briefs::guard(&self.facts)?;
        let mut reply = Reply::default();
        if self.role == Role::Owned(Mode::Start) {
            tick::spend::leave_tick(self.project())?;
        }
        if self.is_addressed() {
            messages::hand_over(&self.facts, &mut reply)?;
        }
        self.add_cues(&mut reply, Occasion { prompt: Some(text), interrupts: true, ..self.occasion(Moment::Prompt) })?;
        if reply.refusal.is_none() {
            messages::remember_typed(&self.facts, text)?;
        }
        Ok(reply)
    }

    /// `is_admitted` if the second clock has decided it already.
    fn tick(&self, is_admitted: bool) -> Result<Reply> {
        let project = self.project();
        let refuse = |reason: &str| Ok(Reply::refusing(format!("[scaffold] Tick skipped: {reason}.")));
        let arrival = match &self.role {
            Role::Guest(owner) => return refuse(&format!("the loop belongs to {}", owner.describe())),
            Role::Free | Role::Orphan(_) if tasks::has_ours(project.root()) => {
                tasks::remove_ours(project.root())?;
                return refuse(
                    "its loop has ended, and the task left behind is now removed; `scaffold start` begins anew",
                );
            }
            Role::Orphan(Mode::Run) => return refuse("its loop has ended"),
            Role::Free | Role::Orphan(Mode::Start) => Some(Arrival::ByHand),
            Role::Owned(Mode::Start) if !is_admitted => Some(Arrival::Scheduled),
            Role::Owned(_) => None,
        };
        transcript::wait_for_publisher(project, TICK_PATIENCE);
        if let Some(arrival) = arrival {
            if arrival == Arrival::Scheduled {
                tick::spend::settle(project, self.clock, None)?;
            }
            if let Decision::Skip(reason) = tick::admit(&self.facts, self.clock, &self.payload.session, arrival)? {
                super::background::after_skipped_tick(&self.facts)?;
                return refuse(&reason);
            }
        }
        troubles::clear(project, Kind::Hook)?;
        let mut reply = Reply::default();
        self.add_tick(&mut reply, None)?;
        Ok(reply)
    }

    /// What a tick tells the agent, at a prompt or mid-turn.
    pub(super) fn add_tick(&self, reply: &mut Reply, step: Option<&ToolCall>) -> Result<()> {
        facts::briefs::guard(&self.facts)?;
        let told = messages::hand_over(&self.facts, reply)?;
        self.add_cues(reply, Occasion { prompt: told.as_deref(), step, ..self.occasion(Moment::Tick) })?;
        if told.is_some() {
            self.add_cues(reply, Occasion { prompt: told.as_deref(), step, ..self.occasion(Moment::Prompt) })?;
        }
        facts::briefs::announced(&self.facts, &self.payload.session)
    }
}
