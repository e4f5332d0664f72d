//! Handing the person's messages to the agent, verbatim and once.

use anyhow::Result;

use crate::facts::Facts;
use crate::model::HookReply as Reply;
use crate::store::inbox::{Inbox, MESSAGE_LIMIT, Message};
use crate::tick::state::LoopState;
use crate::{text, transcript};

const OPENING: &str = "[scaffold] A message from the user:\n";
/// Kept free, so that a tick's facts come with the messages.
const ROOM_FOR_CUES: usize = 2500;

pub fn wording(message: &Message) -> String {
    format!("{OPENING}{}", message.text)
}

/// Adds the waiting messages that fit, and gives their text. The rest come at the next step, or with a tick of their own.
pub(super) fn hand_over(facts: &Facts, reply: &mut Reply) -> Result<Option<String>> {
    if Inbox::load(&facts.project).waiting.is_empty() {
        return Ok(None);
    }
    let handed = Inbox::update(&facts.project, |inbox| {
        let mut handed = Vec::new();
        let fits = |message: &Message, reply: &Reply| wording(message).chars().count() + ROOM_FOR_CUES <= reply.room();
        while inbox.waiting.first().is_some_and(|message| handed.is_empty() || fits(message, reply)) {
            let message = inbox.waiting.remove(0);
            reply.add_context(&wording(&message));
            inbox.remember(Message { at: message.at, text: transcript::redact(&facts.config, &message.text) });
            handed.push(message.text.clone());
            inbox.in_flight.push(message);
        }
        handed
    })?;
    // Only those that are left need a tick. They are read under the lock, since `tell` may just have added one.
    LoopState::update(&facts.project, |state| {
        state.wanted = (!Inbox::load(&facts.project).waiting.is_empty()).then_some(facts.now);
    })?;
    Ok((!handed.is_empty()).then(|| handed.join("\n")))
}

/// Keeps what the person typed, to bring back after a compaction.
pub(super) fn remember_typed(facts: &Facts, typed: &str) -> Result<()> {
    if typed.trim().is_empty() || typed.starts_with('/') {
        return Ok(());
    }
    // Cut after redacting, since half a secret is no longer recognised.
    let redacted = transcript::redact(&facts.config, &text::clip(typed, MESSAGE_LIMIT * 4));
    let message = Message { at: facts.now, text: text::clip(&redacted, MESSAGE_LIMIT) };
    Inbox::update(&facts.project, |inbox| inbox.remember(message))
}
