//! Dialogs that would stall the loop. We decline them or report them, and never approve one.

use std::time::{Duration, Instant};

use anyhow::Result;

use super::{Hook, Role, background};
use crate::agent::claude::presence::{self, Presence};
use crate::model::{HookReply as Reply, ToolCall};
use crate::store::journal::{self, Event};
use crate::store::owner::{Mode, Owner};
use crate::tick::notify::{self, Topic};
use crate::transcript;

impl Hook<'_> {
    pub(super) fn permission_asked(&self, step: &ToolCall) -> Result<Reply> {
        let limit = self.facts.config.agent.answer_within;
        let unanswered = match self.role {
            Role::Owned(Mode::Run) => "Nobody is here to answer".into(),
            Role::Owned(Mode::Start) if !self.is_answered_within(limit.0) => {
                format!("Nobody answered within {}", String::from(limit))
            }
            _ => return Ok(Reply::default()),
        };
        // The turn must go on even if the record cannot be written.
        let noted = if self.record_declined(step).is_ok() { " It is recorded for the user." } else { "" };
        Ok(Reply::refusing(format!("[scaffold] {unanswered}, so this was declined.{noted}")))
    }

    /// The client lets this hook run on after the person has answered, so it watches the dialog.
    fn is_answered_within(&self, limit: Duration) -> bool {
        let (began, mut was_shown) = (Instant::now(), false);
        while began.elapsed() < limit {
            let is_shown = matches!(presence::of(&self.payload.session), Some(Presence::Waiting(_)));
            if (was_shown && !is_shown) || Owner::alive(self.project()).is_none() {
                return true;
            }
            was_shown = is_shown;
            std::thread::sleep(Duration::from_millis(100));
        }
        false
    }

    pub(super) fn record_declined(&self, step: &ToolCall) -> Result<()> {
        if !matches!(self.role, Role::Owned(_)) {
            return Ok(());
        }
        let detail = transcript::excerpt(&self.facts.config, &step.subject, 300);
        notify::queue(&self.facts, Topic::NeedsYou, &format!("Declined {}: {detail}", step.tool))?;
        journal::record(self.project(), self.clock.now(), Event::Declined { tool: step.tool.clone(), detail })?;
        background::notify_soon(&self.facts)
    }

    pub(super) fn dialog(&self, words: &str) -> Result<Reply> {
        if let Role::Owned(_) = self.role {
            background::report_dialog(&self.facts, words)?;
        }
        Ok(Reply::default())
    }
}
