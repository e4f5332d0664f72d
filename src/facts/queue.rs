//! queue.md: its items, and which of them are open.

mod time;

use std::fs;

use chrono::{DateTime, Local, TimeZone, Utc};
use serde::Serialize;

use super::{document, list};
use crate::store::{Project, QUEUE};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    Open,
    Done,
    Blocked,
    Waiting,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Item {
    /// On one line, without its bullet, its checkbox or the entries nested in it.
    pub text: String,
    pub line: usize,
    pub state: State,
    /// When a waiting item reopens.
    pub until: Option<DateTime<Utc>>,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Queue {
    pub items: Vec<Item>,
    pub open: usize,
    pub blocked: usize,
    pub waiting: usize,
    /// The text of the first open item.
    pub first: Option<String>,
    /// A message about what could not be read: the file, or a tag's time.
    pub error: Option<String>,
}

impl Queue {
    pub fn read(project: &Project, now: DateTime<Utc>) -> Self {
        match document::read(project, QUEUE) {
            Ok(source) => {
                let written = fs::metadata(project.document(QUEUE)).and_then(|metadata| metadata.modified());
                Self::parse(&source.unwrap_or_default(), written.map_or(now, Into::into), now, &Local)
            }
            Err(error) => Self { error: Some(format!("{QUEUE} cannot be read: {error}.")), ..Self::default() },
        }
    }

    pub fn parse(source: &str, written: DateTime<Utc>, now: DateTime<Utc>, zone: &impl TimeZone) -> Self {
        let mut queue = Self::default();
        // A list saved from a terminal may be coloured. Strip by line, since an escape code may be truncated.
        let source: String = source.lines().map(|line| format!("{}\n", anstream::adapter::strip_str(line))).collect();
        for entry in list::entries(&document::without_comments(&source)) {
            let prose = taggable_text(&entry);
            let until = waiting_tag(&prose).map(|text| time::parse(text, written, zone));
            let (state, until) = match until {
                _ if entry.is_done() => (State::Done, None),
                _ if after_tag(&prose, "BLOCKED").is_some() => (State::Blocked, None),
                Some(Some(until)) if until > now => (State::Waiting, Some(until)),
                Some(None) => {
                    queue.error.get_or_insert_with(|| {
                        let syntax = "WAITING until YYYY-MM-DD HH:MM";
                        format!("{QUEUE}:{}: the item is open, as its tag is not of the form `{syntax}`.", entry.line)
                    });
                    (State::Open, None)
                }
                _ => (State::Open, None),
            };
            queue.items.push(Item { text: entry.text(), line: entry.line, state, until });
        }
        let with = |state| queue.items.iter().filter(move |item| item.state == state);
        let first = with(State::Open).next().map(|item| item.text.clone());
        let [open, blocked, waiting] = [State::Open, State::Blocked, State::Waiting].map(|state| with(state).count());
        Self { open, blocked, waiting, first, ..queue }
    }
}

/// The entry's text, plus its nested entries that begin with a tag. A code span counts only if it contains a whole tag:
/// one with just the keyword is merely mentioning it.
fn taggable_text(entry: &list::Entry) -> String {
    let is_tag = |text: &&str| ["BLOCKED:", "BLOCKED ", "WAITING until "].iter().any(|tag| text.starts_with(tag));
    let own = entry.content.split('`').enumerate().filter(|(index, piece)| index % 2 == 0 || is_tag(piece));
    let nested = entry.nested.iter().map(|text| text.replace(['*', '`'], "")).filter(|text| is_tag(&text.as_str()));
    own.map(|(_, piece)| piece.to_owned()).chain(nested).collect::<Vec<_>>().join("\n|")
}

/// Returns the text after a tag. In capitals a tag may appear anywhere. Otherwise it has to look like a tag, as in
/// "Blocked: …" or "(blocked on …)".
fn after_tag<'a>(prose: &'a str, tag: &str) -> Option<&'a str> {
    prose.to_ascii_uppercase().match_indices(tag).find_map(|(start, _)| {
        let (before, word, after) = (&prose[..start], &prose[start..start + tag.len()], &prose[start + tag.len()..]);
        let (before, after) = (before.trim_end_matches(['*', '_']), after.trim_start_matches(['*', '_']));
        if before.ends_with(char::is_alphanumeric) || after.starts_with(char::is_alphanumeric) {
            return None;
        }
        let previous = before.split_whitespace().next_back().unwrap_or_default().to_ascii_lowercase();
        let is_tag = if word == tag {
            !["the", "a", "an", "not", "longer", "was"].contains(&previous.as_str())
        } else {
            let leads = !previous.ends_with(char::is_alphanumeric);
            let is_labelled = [":", " on ", " by ", " until "].iter().any(|next| after.starts_with(next));
            before.ends_with(['[', '(', '#']) || (leads && is_labelled)
        };
        is_tag.then_some(after)
    })
}

/// The time in a `WAITING until` tag, and all that follows it.
fn waiting_tag(prose: &str) -> Option<&str> {
    let is_filler = |c: char| c.is_whitespace() || matches!(c, ':' | '*' | '_' | ']' | '<' | '~');
    let rest = after_tag(prose, "WAITING")?.trim_start_matches(is_filler);
    let has_until = rest.get(..5).is_some_and(|word| word.eq_ignore_ascii_case("until"));
    Some(if has_until { rest[5..].trim_start_matches(is_filler) } else { rest })
}

#[cfg(test)]
mod tests {
    use super::State::{Blocked, Done, Open, Waiting};
    use super::*;

    fn parse(source: &str) -> Queue {
        let noon = "2031-05-04T12:00:00+02:00".parse().unwrap();
        Queue::parse(source, noon, noon, &chrono_tz::Europe::Berlin)
    }

    #[test]
    fn only_top_level_entries_are_items() {
        for (source, expected) in [
            (
                "Next:\n7. a\n8) b\n(9) c\n\nSome prose.\n\n## Later\n* d\n+ e\n• f\n–\tg",
                &["a", "b", "c", "d", "e", "f", "g"][..],
            ),
            (
                "- a\n  goes on\nand on\n  - nested\n    more\n\t- tabbed\n- b\n\n  second paragraph",
                &["a goes on and on", "b second paragraph"],
            ),
            ("1. a\n  - nested by two\n\n    1. deeper\n2. b", &["a", "b"]),
            ("  - a\n  - b\n - c", &["a", "b", "c"]),
            ("Todo:\n    - a\n    - b", &["a", "b"]),
            ("- [ ] a\n-[ ] b\n[ ] c\n☐ d\n- [x](link) e", &["a", "b", "c", "d", "[x](link) e"]),
            ("-\n  a\n- \n- [ ]\n- <!-- b -->", &["a"]),
            ("```\n- no\n~~~\n- no\n```\n- a\n  ````sh\n- no\n```\n  ````\n- b", &["a", "b"]),
            ("# Queue\n\n    - code\n    - code\n\n> - quoted\n\n---\n* * *\n**bold**\n-5 degrees\n1.5 hours", &[]),
            ("<!--\n- no\n\n- no\n-->\n- a <!-- BLOCKED -->\n- b `<!--`\n- c `-->`", &["a", "b `<!--`", "c `-->`"]),
            ("\u{1b}[32m1. a\u{1b}[0m\n2. b\0", &["a", "b"]),
            ("- a\u{1b}]\n- b", &["a", "b"]),
            ("-Parse it\n2.Fetch it\n\n*Emphasis*\n-v is a flag\n3.x is old", &["Parse it", "Fetch it"]),
            ("- (none)\n- _Nothing left._\n- None of the tests pass", &["None of the tests pass"]),
            ("<!-- never closed\n- a", &["a"]),
            ("---\ntags:\n- no\n---\n- a", &["a"]),
            ("---\n- a\n---\n- b", &["a", "b"]),
        ] {
            let queue = parse(source);
            let texts: Vec<&str> = queue.items.iter().map(|item| item.text.as_str()).collect();
            assert_eq!((texts.as_slice(), queue.open), (expected, expected.len()), "{source}");
        }
    }

    #[test]
    fn an_item_is_open_unless_it_is_checked_struck_or_tagged() {
        for (item, expected) in [
            ("[x] a", Done),
            ("[X] a BLOCKED", Done),
            ("✅ a", Done),
            ("[ ] **~~a~~** (done on Monday)", Done),
            ("use ~~Python~~ Rust", Open),
            ("~~Python~~ Rust port of the parser", Open),
            ("a\n  - [x] only a part", Open),
            ("BLOCKED: a key", Blocked),
            ("Deploy **BLOCKED** on a key", Blocked),
            ("Deploy `BLOCKED: a key`", Blocked),
            ("Deploy\n  BLOCKED: a key", Blocked),
            ("Deploy\n  - BLOCKED: a key", Blocked),
            ("Deploy\n  - BLOCKED on a key", Blocked),
            ("Deploy\n  - the proxy\n  BLOCKED: a key", Blocked),
            ("Deploy\n  - the proxy\n    BLOCKED: a key\n  - the site", Open),
            ("Deploy\n  - the proxy, BLOCKED: a key\n  - the site", Open),
            ("Deploy (blocked on a key)", Blocked),
            ("Blocked: a key", Blocked),
            ("List blocked users", Open),
            ("Handle the BLOCKED state, and `BLOCKED`, UNBLOCKED and IS_BLOCKED", Open),
            ("Deploy, no longer BLOCKED", Open),
            ("Fix the waiting room", Open),
            ("Train, WAITING until 2031-05-04 12:01", Waiting),
            ("Train `WAITING until 2031-05-04 12:01`", Waiting),
            ("Train, WAITING until 2031-05-04 12:00", Open),
            ("Train, WAITING until 9:00", Open),
        ] {
            let queue = parse(&format!("- {item}"));
            assert_eq!((queue.items[0].state, queue.error), (expected, None), "{item}");
        }
    }

    #[test]
    fn times_are_local_unless_they_name_a_zone() {
        for (time, expected) in [
            ("2031-05-04 14:30", "2031-05-04T12:30:00Z"),
            ("<2031-05-04T14:30:15Z>", "2031-05-04T14:30:15Z"),
            ("2031-05-04 14:30 UTC, then check", "2031-05-04T14:30:00Z"),
            ("2031-05-04T14:30-07:00 (the job)", "2031-05-04T21:30:00Z"),
            ("2031-05-04 14:30 UTC+1", "2031-05-04T13:30:00Z"),
            ("2031-05-04 14:30 - 10 epochs", "2031-05-04T12:30:00Z"),
            ("2031/05/04 at 2:30 pm", "2031-05-04T12:30:00Z"),
            ("2031-05-05: a day", "2031-05-04T22:00:00Z"),
            ("14:30", "2031-05-04T12:30:00Z"),
            ("2032-03-28 02:30", "2032-03-28T01:30:00Z"),
        ] {
            assert_eq!(parse(&format!("- **WAITING** until {time}")).items[0].until, expected.parse().ok(), "{time}");
        }
    }

    #[test]
    fn a_time_that_cannot_be_read_leaves_the_item_open_and_says_so() {
        for time in ["04/05/2031", "2031-05-05 11pm", "2031-05-05 14.30", "2031-05-05 25:00"] {
            let queue = parse(&format!("# Queue\n<!-- two\nlines -->\n- Train, WAITING until {time}"));
            assert_eq!(queue.open, 1, "{time}");
            assert!(queue.error.unwrap().starts_with("queue.md:4: "));
        }
    }
}
