//! The user's latest messages, which are repeated to the agent after a compaction.

use anyhow::Result;

use super::database::{Key, Transaction};
use crate::model::Message;

const KEPT: usize = 50;
/// Sent with `tell` or typed. They are redacted, and the oldest is first.
pub const RECENT: Key<Vec<Message>> = Key::new("recent-messages");

impl Transaction<'_> {
    pub fn remember_message(&self, redacted: Message) -> Result<()> {
        self.update(&RECENT, |recent| {
            if !recent.contains(&redacted) {
                recent.push(redacted);
                recent.drain(..recent.len().saturating_sub(KEPT));
            }
        })
    }
}
