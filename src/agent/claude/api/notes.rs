//! Everything that reaches the model between its replies, other than tool output.
//!
//! Newer models get the client's reminders as `system` messages, several joined in one. Older ones
//! get each in `<system-reminder>` tags, as a text block or at the end of a tool's result.

use serde_json::Value;

use super::{blocks, text_of};

pub(super) const OPEN: &str = "<system-reminder>";
pub(super) const CLOSE: &str = "</system-reminder>";

/// Where a note arrived. It is put back in the same channel, so that it never gains authority.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Channel {
    User,
    System,
    Result,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Note<'a> {
    /// A user's message, or a block that is not text, such as an image or a change of tools.
    Block(Channel, &'a Value),
    /// A user's message that came as a plain string.
    Typed(&'a str),
    /// A reminder that may contain instructions: a CLAUDE.md, a relayed message, or one unknown to us.
    Persistent(Channel, &'a str),
    /// A hook's context, or the notice that a background job ended.
    Cue(Channel, &'a str),
    /// The client saw this file change on disk.
    Changed(&'a str),
    /// A `system` message with settings in addition to its content, such as the effort.
    Settings(&'a Value),
}

impl<'a> Note<'a> {
    fn text(&self) -> &'a str {
        match self {
            Self::Persistent(_, text) | Self::Cue(_, text) => text,
            _ => "",
        }
    }

    pub fn ends_job(&self, call_id: &str) -> bool {
        let text = self.text();
        text.contains("<status>") && text.contains(&format!("<tool-use-id>{call_id}</tool-use-id>"))
    }

    /// Whether it says that a read gave only the start of a file.
    pub fn reports_truncation(&self) -> bool {
        self.text().contains("Truncated:") || self.text().contains("truncated")
    }

    /// Whether it says that something, such as a formatter in a hook, rewrote this file.
    pub fn reports_rewrite_of(&self, path: &str) -> bool {
        self.text().contains(path) && self.text().contains("modified")
    }
}

pub(super) fn collect<'a>(message: &'a Value, notes: &mut Vec<Note<'a>>) {
    let channel = if message["role"] == "system" { Channel::System } else { Channel::User };
    if channel == Channel::System {
        // Such a message was meant for one turn, and the API has hidden it since.
        if message["clear_at"].as_str().is_some_and(|when| when != "never") {
            return;
        }
        if message.as_object().is_some_and(|fields| fields.len() > 2) {
            notes.push(Note::Settings(message));
        }
    }
    let content = &message["content"];
    let parts = blocks(content).iter().filter(|block| block["type"] != "tool_result");
    let parts = parts.map(|block| (text_of(block), Note::Block(channel, block)));
    for (text, whole) in content.as_str().map(|text| (Some(text), Note::Typed(text))).into_iter().chain(parts) {
        match (text, text.and_then(only_reminder)) {
            (Some(text), _) if channel == Channel::System => collect_reminders(text, channel, notes),
            (_, Some(reminder)) => collect_reminders(reminder, channel, notes),
            (Some("Tool loaded."), _) => {}
            _ => notes.push(whole),
        }
    }
}

/// Moves the reminders at the end of a tool's output into `notes`, and returns the remaining output.
pub(super) fn strip_reminders<'a>(text: &'a str, notes: &mut Vec<Note<'a>>) -> &'a str {
    let (mut output, mut reminders) = (text, Vec::new());
    while let Some((before, reminder)) = last_reminder(output) {
        reminders.push(reminder);
        output = before.strip_suffix("\n\n").unwrap_or(before);
    }
    for reminder in reminders.into_iter().rev() {
        collect_reminders(reminder, Channel::Result, notes);
    }
    output
}

fn last_reminder(text: &str) -> Option<(&str, &str)> {
    let (before, reminder) = text.trim_end().strip_suffix(CLOSE)?.rsplit_once(OPEN)?;
    // A tag that does not begin its line belongs to a file, whose lines are numbered.
    let stands_alone = reminder.starts_with('\n') && (before.is_empty() || before.ends_with('\n'));
    stands_alone.then_some((before, reminder.trim()))
}

fn only_reminder(text: &str) -> Option<&str> {
    last_reminder(text).filter(|(before, _)| before.is_empty()).map(|(_, reminder)| reminder)
}

/// Splits joined reminders. Nothing marks where one ends, so only a fully recognised one is treated as temporary: a cue
/// followed by unknown text may contain a user's message, and is kept.
fn collect_reminders<'a>(text: &'a str, channel: Channel, notes: &mut Vec<Note<'a>>) {
    let breaks = text.match_indices("\n\n").map(|(at, _)| at + 2);
    let starts = breaks.filter(|at| reminder_kind(&text[*at..]).is_some());
    let bounds: Vec<usize> = [0].into_iter().chain(starts).chain([text.len()]).collect();
    for part in bounds.windows(2).map(|pair| text[pair[0]..pair[1]].trim()) {
        let rest = part.split_once("\n\n").map_or("", |(_, rest)| rest);
        let persistent = match reminder_kind(part) {
            Some(ReminderKind::Counter) => rest,
            Some(ReminderKind::Changed(path)) => {
                notes.push(Note::Changed(path));
                rest
            }
            Some(ReminderKind::Hook) if rest.is_empty() => {
                notes.push(Note::Cue(channel, part));
                continue;
            }
            Some(ReminderKind::Job) if part.ends_with("</task-notification>") => {
                notes.push(Note::Cue(channel, part));
                continue;
            }
            _ => part,
        };
        if !persistent.is_empty() {
            notes.push(Note::Persistent(channel, persistent));
        }
    }
}

enum ReminderKind<'a> {
    Counter,
    Changed(&'a str),
    Hook,
    Job,
}

fn reminder_kind(text: &str) -> Option<ReminderKind<'_>> {
    let line = text.lines().next()?;
    let changed = || {
        let note = line.strip_prefix("Note: ")?;
        Some(note.split_once(" changed on disk since").or_else(|| note.split_once(" was modified"))?.0)
    };
    if line.starts_with("<total_tokens>") {
        Some(ReminderKind::Counter)
    } else if line.starts_with("[SYSTEM NOTIFICATION") {
        Some(ReminderKind::Job)
    } else if line.split_once(' ').is_some_and(|(_, rest)| rest.starts_with("hook additional context:")) {
        Some(ReminderKind::Hook)
    } else {
        changed().map(ReminderKind::Changed)
    }
}
