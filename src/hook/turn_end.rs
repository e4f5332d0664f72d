//! The end of a turn, and saving its log.

use anyhow::Result;

use super::{Hook, Role};
use crate::cues::Moment;
use crate::model::{Failure, HookReply as Reply};
use crate::store::config::Config;
use crate::store::owner::Mode;
use crate::tick::state::LoopState;
use crate::tick::{self, Failed};
use crate::transcript;

/// The client waits while this much is spooled. The background job takes the rest.
const SPOOLED_AT_ONCE: u64 = 1 << 20;

impl Hook<'_> {
    pub(super) fn stop(&self, continued: bool) -> Result<Reply> {
        // Only a refusal carries words to the agent here, and one a turn keeps it from looping.
        if !continued {
            let reply = self.cued(self.occasion(Moment::Stop))?;
            if let Some(words) = reply.refusal.or(Some(reply.context)).filter(|words| !words.is_empty()) {
                return Ok(Reply::refusing(words));
            }
        }
        self.end_turn(None)
    }

    pub(super) fn failed(&self, failure: Failure, words: &str) -> Result<Reply> {
        let is_ours_to_wait = failure == Failure::UsageLimit && self.role == Role::Owned(Mode::Start);
        let transcript = self.payload.transcript.as_deref().filter(|_| is_ours_to_wait);
        let resets_at = transcript.and_then(|transcript| crate::agent::selected().limit_reset(transcript));
        self.end_turn(Some(&Failed { resets_at, ..Failed::new(failure, words) }))
    }

    pub(super) fn end_turn(&self, failed: Option<&Failed>) -> Result<Reply> {
        // `run` ends its own turns, since the client's result tells it more than a hook is told.
        let finished = match self.role {
            Role::Owned(Mode::Start) | Role::Free | Role::Orphan(Mode::Start) => self.finish(failed),
            Role::Owned(Mode::Run) | Role::Orphan(Mode::Run) | Role::Guest(_) => Ok(()),
        };
        self.save_log()?;
        finished.map(|()| Reply::default())
    }

    fn finish(&self, failed: Option<&Failed>) -> Result<()> {
        if self.role == Role::Owned(Mode::Start) {
            tick::spend::settle(self.project(), self.clock, None)?;
        }
        tick::finish(&self.facts, self.clock, &self.payload.session, failed).map(drop)
    }

    pub(super) fn spool(&self) -> Result<()> {
        self.watch_transcript()?;
        let (config, None) = Config::load_for_log(self.project()) else { return Ok(()) };
        transcript::collect(self.project(), &config, Some(SPOOLED_AT_ONCE))
    }

    pub(super) fn save_log(&self) -> Result<()> {
        let spooled = self.spool();
        // A commit must not race the loop's agent, so amid its turn it is left to the owner.
        let is_left_to_owner = match self.role {
            Role::Owned(Mode::Run) => true,
            Role::Guest(_) => LoopState::load(self.project()).turn.is_some(),
            _ => false,
        };
        if !is_left_to_owner {
            if let Some(words) = &self.payload.final_message {
                // Without this note, the reply goes with the next turn.
                let _ = transcript::expect_reply(self.project(), &self.payload.session, words);
            }
            transcript::publish_in_background(self.project())?;
        }
        spooled
    }
}
