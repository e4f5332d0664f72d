//! The duties that a tick cued. Our logs record them as data. Older logs and cleanvibe's are parsed from cue text.

use crate::model::transcript::TickRecord;
use crate::store::INTENT;

pub const OUR_PREFIX: &str = "[scaffold] ";
const PREFIXES: [&str; 2] = [OUR_PREFIX, "[cleanvibe] "];

/// The duties other than INTENT.md's, each of which has its own cue.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Duty {
    Log,
    Queue,
    Readme,
    Push,
    Briefs,
}

impl Duty {
    pub const ALL: [Self; 5] = [Self::Log, Self::Queue, Self::Readme, Self::Push, Self::Briefs];

    pub fn name(self) -> &'static str {
        ["log", "queue", "readme", "push", "briefs"][self as usize]
    }

    fn is_cued_by(self, fact: &str) -> bool {
        match self {
            Self::Log => fact.starts_with("devlog.md last changed "),
            // "No open items" asks for nothing that a commit would show.
            Self::Queue => fact.strip_prefix("queue.md has ").is_some_and(|rest| rest.starts_with(char::is_numeric)),
            Self::Readme => fact.starts_with("README.md is still unwritten"),
            Self::Push => fact.starts_with("The last push failed"),
            Self::Briefs => fact.starts_with("New in data_lake/"),
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct TickCues {
    /// The age of INTENT.md, from the staleness line.
    pub intent_hours: Option<f64>,
    duties: [bool; Duty::ALL.len()],
}

impl TickCues {
    pub fn from_record(record: &TickRecord) -> Self {
        // Each duty has the name of its cue.
        let is_cued = |duty: Duty| {
            record.cues.iter().any(|cue| cue == duty.name()) && (duty != Duty::Queue || record.open_items > 0)
        };
        Self { intent_hours: record.intent_hours, duties: Duty::ALL.map(is_cued) }
    }

    /// After the first line, a line with no prefix continues a message from the user, and is ignored.
    pub fn parse(context: &str) -> Self {
        let mut cues = Self::default();
        for (index, line) in context.lines().enumerate() {
            let prefixed = PREFIXES.iter().find_map(|prefix| line.strip_prefix(prefix));
            if let Some(fact) = prefixed.or((index == 0).then_some(line)) {
                cues.merge(Self {
                    intent_hours: parse_hours(fact),
                    duties: Duty::ALL.map(|duty| duty.is_cued_by(fact)),
                });
            }
        }
        cues
    }

    pub fn merge(&mut self, other: Self) {
        self.intent_hours = other.intent_hours.or(self.intent_hours);
        self.duties = Duty::ALL.map(|duty| self.includes(duty) || other.includes(duty));
    }

    pub fn includes(&self, duty: Duty) -> bool {
        self.duties[duty as usize]
    }
}

fn parse_hours(fact: &str) -> Option<f64> {
    let (hours, _) = fact.strip_prefix(INTENT)?.strip_prefix(" last changed ")?.split_once(" hours and ")?;
    hours.parse().ok().filter(|hours: &f64| hours.is_finite())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_quoted_staleness_line_is_ignored() {
        let line = "INTENT.md last changed 2.5 hours and 3 commits ago.";
        assert_eq!(TickCues::parse(&format!("[cleanvibe] {line} More text.")).intent_hours, Some(2.5));
        for quoting in ["[scaffold] A message from the user:\n", "[scaffold] queue.md has no open items. "] {
            assert_eq!(TickCues::parse(&format!("{quoting}{line}")), TickCues::default());
        }
    }
}
