//! INTENT.md: how stale it is, and what it says of constraints and open questions.

use chrono::{DateTime, Utc};
use pulldown_cmark::{Event, HeadingLevel, Parser, Tag};
use serde::Serialize;

use super::history::{Document, Mark};
use super::{Facts, document, list};
use crate::store::{INTENT, Project};
use crate::text;

/// Clocks differ a little, so a commit this many seconds ahead is from just now.
const CLOCK_SLACK: i64 = 180;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    Written,
    Missing,
    Empty,
    /// It holds only headings and comments.
    Unwritten,
    Uncommitted,
    Shallow,
    /// The commit that changed it is dated in the future.
    Undated,
    /// The file or the history cannot be read.
    Unreadable,
}

#[derive(Clone, Debug, Serialize)]
pub struct Intent {
    pub state: State,
    /// Since its last committed change, to a tenth.
    pub hours: Option<f64>,
    /// Work commits since then.
    pub commits: Option<u64>,
    /// The staleness line, or what stands in for it.
    pub line: String,
}

pub(super) fn compute(facts: &Facts) -> Intent {
    let ageless = |state, words: &str| Intent { state, hours: None, commits: None, line: format!("{INTENT} {words}.") };
    let source = match document::read(&facts.project, INTENT) {
        Ok(Some(source)) if source.trim().is_empty() => return ageless(State::Empty, "is empty"),
        Ok(Some(source)) => source,
        Ok(None) => return ageless(State::Missing, "is missing"),
        Err(error) => return ageless(State::Unreadable, &format!("cannot be read: {error}")),
    };
    let mark = facts.mark(Document::Intent);
    let commits = mark.as_ref().ok().and_then(|mark| mark.commits());
    let hours = mark.as_ref().ok().and_then(|mark| age(*mark, facts.now));
    let dated = |state, words: &str| Intent { hours, commits, ..ageless(state, words) };
    if !document::is_written(&source) {
        return dated(State::Unwritten, "is unwritten: it holds only headings");
    }
    let (mark, edited) = match mark.and_then(|mark| Ok((mark, facts.is_edited(Document::Intent)?))) {
        Ok(known) => known,
        Err(why) => return ageless(State::Unreadable, &format!("is of unknown age: {why}")),
    };
    let count = commits.unwrap_or_default();
    // Its last change may be the commit that removed it.
    let is_added = || facts.changes_to(Document::Intent).is_ok_and(|mut all| all.all(|it| it.committed.is_none()));
    match (mark, hours, edited) {
        (Mark::Never { .. }, ..) => dated(State::Uncommitted, "is uncommitted: no commit holds it yet"),
        (.., true) if hours.is_none() || is_added() => ageless(State::Uncommitted, "has uncommitted edits"),
        (_, Some(hours), true) => dated(
            State::Uncommitted,
            &format!("has uncommitted edits. The committed version is {hours:.1} hours and {count} commits old"),
        ),
        (Mark::CutOff, ..) => ageless(State::Shallow, "is of unknown age: this clone is too shallow to tell"),
        (_, None, _) => {
            dated(State::Undated, &format!("last changed {count} commits ago, in a commit that is dated in the future"))
        }
        (_, Some(hours), _) => dated(State::Written, &format!("last changed {hours:.1} hours and {count} commits ago")),
    }
}

fn age(mark: Mark, now: DateTime<Utc>) -> Option<f64> {
    let Mark::Changed { authored, .. } = mark else { return None };
    let seconds = now.timestamp().saturating_sub(authored);
    (seconds >= -CLOCK_SLACK).then(|| (seconds.max(0) as f64 / 360.0).round() / 10.0)
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Notes {
    /// The section as it is written, less comments.
    pub constraints: String,
    pub open_questions: Vec<String>,
}

pub fn notes(project: &Project) -> Notes {
    parse_notes(&document::read(project, INTENT).ok().flatten().unwrap_or_default())
}

fn parse_notes(source: &str) -> Notes {
    let source = document::without_comments(source);
    let questions = section(&source, "open questions");
    let entries = list::entries(&questions);
    let mut open_questions: Vec<String> = if entries.is_empty() {
        questions.split("\n\n").map(|paragraph| text::one_line(paragraph, list::WIDTH)).collect()
    } else {
        entries.iter().filter(|entry| !entry.is_done()).map(list::Entry::text).collect()
    };
    open_questions.retain(|question| !list::says_none(question));
    let constraints = Some(section(&source, "constraints")).filter(|words| !list::says_none(words));
    Notes { constraints: constraints.unwrap_or_default(), open_questions }
}

/// What stands under each heading that holds `title`, down to the next of the same rank.
fn section(source: &str, title: &str) -> String {
    let mut parts = Vec::new();
    let mut open: Option<(HeadingLevel, usize)> = None;
    for (event, span) in Parser::new(source).into_offset_iter() {
        let Event::Start(Tag::Heading { level, .. }) = event else { continue };
        if let Some((_, start)) = open.take_if(|(opened, _)| level <= *opened) {
            parts.push(source[start..span.start].trim());
        }
        // The document's own title may hold the word too, as in "# Intent: a constraints solver".
        let heading = source[span.clone()].to_lowercase();
        let is_title = level == HeadingLevel::H1 && heading.contains("intent");
        if open.is_none() && heading.contains(title) && !is_title {
            open = Some((level, span.end));
        }
    }
    parts.extend(open.map(|(_, start)| source[start..].trim()));
    parts.join("\n\n").trim().into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sections_are_found_under_any_style_of_heading() {
        let notes = parse_notes(
            "# Intent: a constraints solver\n\n## The user's CONSTRAINTS:\n<!-- verbatim -->\n* Never **push**.\n\n\
             ### Money\n```\n# no heading\n```\n\nOpen Questions\n---\n1) Which\n   region?\n2) ~~Which day?~~\n",
        );
        assert_eq!(notes.constraints, "* Never **push**.\n\n### Money\n```\n# no heading\n```");
        assert_eq!(notes.open_questions, ["Which region?"]);
    }

    #[test]
    fn questions_may_be_prose_and_none_is_no_question() {
        assert_eq!(parse_notes("## Open questions\nWho\npays?\n\nWhen?").open_questions, ["Who pays?", "When?"]);
        assert_eq!(parse_notes("## Constraints\n_None yet._\n## Open questions\n- None.\n"), Notes::default());
    }
}
