//! Dialogs that would stall the loop. We decline them or report them, and never approve one.

use std::time::Duration;

use anyhow::Result;

use super::handler::{Handler, Role};
use crate::agent;
use crate::dispatch::owner;
use crate::error::OrLog;
use crate::model::{HookReply, Mode, Presence, ToolCall};

impl Handler<'_> {
    pub fn permission_asked(&self, step: &ToolCall) -> HookReply {
        let timeout = self.facts.config.agent.answer_within;
        let cause = match self.role {
            Role::Owned(Mode::Run) => "Nobody is here to answer".into(),
            Role::Owned(Mode::Start) if !self.is_answered_within(timeout.0) => {
                format!("Nobody answered within {}", String::from(timeout))
            }
            _ => return HookReply::default(),
        };
        let recorded = self
            .record_declined(step)
            .or_log("record a declined step")
            .map_or("", |()| " It is recorded for the user.");
        HookReply::refusing(format!("[scaffold] {cause}, so this was declined.{recorded}"))
    }

    /// The client lets this hook keep running after the user has answered, so it watches the dialog.
    fn is_answered_within(&self, timeout: Duration) -> bool {
        let clock = self.dispatcher.clock;
        let (deadline, mut was_shown) = (clock.uptime() + timeout, false);
        while clock.uptime() < deadline {
            let is_shown = matches!(agent::selected().presence(&self.payload.session), Some(Presence::Waiting(_)));
            if (was_shown && !is_shown) || !owner::is_lock_held(self.project()) {
                return true;
            }
            was_shown = is_shown;
            clock.sleep(None);
        }
        false
    }

    pub fn dialog(&self, message: &str) -> Result<()> {
        if matches!(self.role, Role::Owned(_)) { self.dispatcher.report_dialog(message) } else { Ok(()) }
    }
}
