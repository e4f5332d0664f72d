//! queue.md: its items, and which of them are open.
//!
//! Lists are read by line, because CommonMark takes "7. Item" after prose, or "• Item", for prose.

use std::fs;

use chrono::{DateTime, Local, NaiveDate, NaiveTime, TimeDelta, TimeZone, Utc};
use serde::Serialize;

use super::document;
use crate::project::{Project, QUEUE};
use crate::text;

/// An item's text is cut to this many characters.
pub const ITEM_WIDTH: usize = 500;
const BULLETS: [char; 12] = ['-', '*', '+', '•', '◦', '▪', '‣', '●', '○', '·', '–', '—'];
const TICKS: [&str; 7] = ["[x]", "[X]", "[✓]", "[✔]", "☑", "☒", "✅"];
const BOXES: [&str; 3] = ["[ ]", "[]", "☐"];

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
    /// A sentence on what could not be read: the file, or a tag's time.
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

    fn parse(source: &str, written: DateTime<Utc>, now: DateTime<Utc>, zone: &impl TimeZone) -> Self {
        let mut queue = Self::default();
        for entry in entries(&document::without_comments(source)) {
            // A tag in a code span is only being talked about.
            let prose: String = entry.words.split('`').step_by(2).collect();
            let until = waiting_tag(&prose).map(|time| parse_time(time, written, zone));
            let (state, until) = match until {
                _ if entry.is_done() => (State::Done, None),
                _ if after_tag(&prose, "BLOCKED").is_some() => (State::Blocked, None),
                Some(Some(until)) if until > now => (State::Waiting, Some(until)),
                Some(None) => {
                    queue.error.get_or_insert_with(|| {
                        let form = "WAITING until YYYY-MM-DD HH:MM";
                        format!("{QUEUE}:{}: the item is open, as its tag is not of the form `{form}`.", entry.line)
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

/// A top-level list entry.
pub(super) struct Entry {
    line: usize,
    ticked: bool,
    words: String,
}

impl Entry {
    pub fn text(&self) -> String {
        text::one_line(&self.words, ITEM_WIDTH)
    }

    pub fn is_done(&self) -> bool {
        let words = self.words.trim_start_matches(['*', '_', ' ']);
        self.ticked || ["~~", "<del>", "<s>"].iter().any(|strike| words.starts_with(strike))
    }
}

/// `source` has lost its comments.
pub(super) fn entries(source: &str) -> Vec<Entry> {
    let mut entries: Vec<Entry> = Vec::new();
    let mut fence: Option<&str> = None;
    // The indent of the entry that is under way, and whether its nested entries have begun.
    let mut current: Option<(usize, bool)> = None;
    let mut after_break = true;
    for (index, line) in source.lines().enumerate().skip(front_matter(source)) {
        let content = line.trim();
        let indent: usize = line.chars().take_while(|c| c.is_whitespace()).map(|c| if c == '\t' { 4 } else { 1 }).sum();
        let is_inside = current.is_some_and(|(outer, _)| indent >= outer + 2);
        let follows_break = std::mem::replace(&mut after_break, true);
        if let Some(opening) = fence {
            fence = fence.filter(|_| !content.starts_with(opening) || fence_of(content) != Some(content));
        } else if content.is_empty() || (current.is_none() && follows_break && indent >= 4) {
            continue;
        } else if fence_of(content).is_some() || is_rule(content) || is_heading(content) {
            fence = fence_of(content);
            current = current.filter(|_| is_inside);
        } else {
            after_break = false;
            match (after_marker(content), &mut current, entries.last_mut()) {
                (Some(_), Some((_, nested)), _) if is_inside => *nested = true,
                (Some(words), ..) => {
                    let ticked =
                        TICKS.iter().find_map(|tick| words.strip_prefix(tick)).filter(|rest| !rest.starts_with('('));
                    let words =
                        ticked.or_else(|| BOXES.iter().find_map(|empty| words.strip_prefix(empty))).unwrap_or(words);
                    entries.push(Entry { line: index + 1, ticked: ticked.is_some(), words: words.trim().into() });
                    current = Some((indent, false));
                }
                (None, Some((_, nested)), Some(entry)) if is_inside || !follows_break => {
                    if !*nested {
                        entry.words.extend(["\n", content]);
                    }
                }
                _ => current = None,
            }
        }
    }
    entries.retain(|entry| !entry.words.is_empty());
    entries
}

/// How many lines a block of YAML at the top takes.
fn front_matter(source: &str) -> usize {
    let mut lines = source.lines().map(str::trim_end);
    let is_key = |line: &str| line.split_once(':').is_some_and(|(key, _)| !key.contains(' '));
    let opens = lines.next() == Some("---") && lines.next().is_some_and(is_key);
    lines.position(|line| line == "---" || !opens).filter(|_| opens).map_or(0, |index| index + 3)
}

fn fence_of(content: &str) -> Option<&str> {
    let mark = content.chars().next().filter(|mark| matches!(mark, '`' | '~'))?;
    let rest = content.trim_start_matches(mark);
    Some(&content[..content.len() - rest.len()]).filter(|fence| fence.len() >= 3 && !rest.contains(mark))
}

fn is_rule(content: &str) -> bool {
    ['-', '*', '_', '=']
        .iter()
        .any(|mark| content.chars().all(|c| c == *mark || c == ' ') && content.matches(*mark).count() >= 3)
}

fn is_heading(content: &str) -> bool {
    content.starts_with('#') && content.trim_start_matches('#').chars().next().is_none_or(char::is_whitespace)
}

/// The rest of a line that begins with a bullet, a number or a bare checkbox.
fn after_marker(content: &str) -> Option<&str> {
    if TICKS.iter().chain(&BOXES).any(|mark| content.strip_prefix(mark).is_some_and(|rest| rest.starts_with(' '))) {
        return Some(content);
    }
    let number = content.strip_prefix('(').unwrap_or(content);
    let after_number = number.trim_start_matches(|c: char| c.is_ascii_digit());
    let rest = match number.len() - after_number.len() {
        0 => content.strip_prefix(BULLETS)?,
        1..=9 => after_number.strip_prefix(['.', ')'])?,
        _ => return None,
    };
    let is_set_off = rest.chars().next().is_none_or(|next| next.is_whitespace() || content.starts_with('•'));
    (is_set_off || TICKS.iter().chain(&BOXES).any(|mark| rest.starts_with(mark))).then(|| rest.trim_start())
}

/// What follows a tag. In capitals it may stand anywhere; in other letters it has to look like
/// one, as in "Blocked: …" or "(blocked on …)".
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

/// A date, a time of day or both, in `zone` unless it names its own. A time of day alone is the
/// one nearest to when the file was `written`.
fn parse_time(words: &str, written: DateTime<Utc>, zone: &impl TimeZone) -> Option<DateTime<Utc>> {
    let date = ["%Y-%m-%d", "%Y/%m/%d"].iter().find_map(|form| NaiveDate::parse_and_remainder(words, form).ok());
    let rest = date.map_or(words, |(_, rest)| rest.trim_start_matches(['T', ' ', ',', '\n']).trim_start_matches("at "));
    let forms = ["%I:%M %p", "%H:%M:%S%.f", "%H:%M"];
    let time = forms.iter().find_map(|form| NaiveTime::parse_and_remainder(rest, form).ok());
    let suffix = time.map_or("", |(_, suffix)| suffix.trim_start());
    let word = suffix.split(|c: char| !c.is_ascii_alphabetic()).next().unwrap_or_default();
    let is_utc = ["Z", "UTC", "GMT"].contains(&word);
    let numbers = if is_utc { &suffix[word.len()..] } else { suffix };
    let offset = numbers.parse().ok().or(is_utc.then(|| chrono::Offset::fix(&Utc)));
    let on = |day: NaiveDate| {
        let local = day.and_time(time.map_or(NaiveTime::MIN, |(time, _)| time));
        match offset {
            Some::<chrono::FixedOffset>(offset) => offset.from_local_datetime(&local).single().map(|at| at.to_utc()),
            // An hour that summer time skips is read as the next.
            None => [local, local.checked_add_signed(TimeDelta::hours(1))?]
                .iter()
                .find_map(|local| zone.from_local_datetime(local).latest().map(|at| at.to_utc())),
        }
    };
    match date {
        Some((day, _)) => on(day),
        None => time.and_then(|_| {
            let days = (-1..=1).map(|days| written.date_naive() + TimeDelta::days(days));
            days.filter_map(on).min_by_key(|at| (*at - written).abs())
        }),
    }
}
