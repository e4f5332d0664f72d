//! Finds a block of CLAUDE.md, and adds a rule to the file.

use std::ops::Range;

use anyhow::Result;
use pulldown_cmark::{Event, HeadingLevel, Parser, Tag, TagEnd};

use crate::error::user_error;
use crate::text;

/// A heading and its content, including subsections.
pub fn section(markdown: &str, title: &str) -> Result<Range<usize>> {
    let headings = headings(markdown);
    let key = |title: &str| title.replace(['#', '`', '*'], "").trim().to_lowercase();
    let mut found = headings.iter().enumerate().filter(|(_, heading)| key(&heading.title) == key(title));
    match (found.next(), found.next()) {
        (Some((index, heading)), None) => {
            let next = headings[index + 1..].iter().find(|next| next.level <= heading.level);
            Ok(heading.start..next.map_or(markdown.len(), |next| next.start))
        }
        (Some(_), Some(_)) => {
            Err(user_error(format!("several sections are named `{title}`"), "quote the one that you mean, as `text`"))
        }
        (None, _) if headings.is_empty() => Err(user_error(
            format!("there is no section `{title}`: the file has no headings"),
            "quote the block, as `text`",
        )),
        (None, _) => Err(user_error(
            format!("there is no section `{title}`"),
            text::did_you_mean(title, headings.iter().map(|heading| heading.title.as_str())),
        )),
    }
}

/// The only occurrence of `quote`, ignoring how its lines are wrapped.
pub fn passage(markdown: &str, quote: &str) -> Result<Range<usize>> {
    let pattern = quote.split_whitespace().map(regex::escape).collect::<Vec<_>>().join(r"\s+");
    let matches: Vec<_> = regex::Regex::new(&pattern)?.find_iter(markdown).map(|found| found.range()).collect();
    let quote = text::one_line(quote, 60);
    match &matches[..] {
        [range] => Ok(range.clone()),
        [] => Err(user_error(format!("the text \"{quote}\" was not found"), "copy it from the file at that commit")),
        _ => Err(user_error(format!("the text \"{quote}\" occurs more than once"), "quote more of it")),
    }
}

/// Appends the rule as a paragraph, with the file's line endings.
pub fn with_rule(markdown: &str, rule: &str) -> String {
    let newline = if markdown.contains("\r\n") { "\r\n" } else { "\n" };
    let gap = match markdown {
        "" => 0,
        _ if markdown.ends_with('\n') => 1,
        _ => 2,
    };
    format!("{markdown}{}{}{newline}", newline.repeat(gap), rule.trim().replace('\n', newline))
}

struct Heading {
    level: HeadingLevel,
    title: String,
    start: usize,
}

fn headings(markdown: &str) -> Vec<Heading> {
    let (mut headings, mut open) = (Vec::new(), None);
    for (event, span) in Parser::new(markdown).into_offset_iter() {
        match (event, &mut open) {
            (Event::Start(Tag::Heading { level, .. }), _) => {
                open = Some(Heading { level, title: String::new(), start: span.start });
            }
            (Event::Text(text) | Event::Code(text), Some(heading)) => heading.title.push_str(&text),
            (Event::End(TagEnd::Heading(_)), _) => headings.extend(open.take()),
            _ => {}
        }
    }
    headings
}

#[cfg(test)]
mod tests {
    use super::*;

    const FILE: &str =
        "# Top\n\n## The `git` rules\nCommit\noften.\n```\n# no heading\n```\n### Deeper\nx\n\nLast\n----\nx\n";

    #[test]
    fn a_section_includes_its_subsections_and_ignores_code() {
        let found = &FILE[section(FILE, "## the Git rules").unwrap()];
        assert!(found.starts_with("## The `git`") && found.ends_with("### Deeper\nx\n\n"), "{found}");
        assert_eq!(&FILE[section(FILE, "Last").unwrap()], "Last\n----\nx\n");
        assert!(section(FILE, "no heading").is_err());
        assert!(section("# A\n# a\n", "A").is_err());
    }

    #[test]
    fn a_passage_may_be_wrapped_but_not_ambiguous() {
        assert_eq!(&FILE[passage(FILE, "Commit often.").unwrap()], "Commit\noften.");
        assert!(passage(FILE, "x").is_err());
    }

    #[test]
    fn a_rule_is_appended_with_the_files_line_endings() {
        assert_eq!(with_rule("a\r\nb", "c\nd\n"), "a\r\nb\r\n\r\nc\r\nd\r\n");
        assert_eq!(with_rule("a\n", "c"), "a\n\nc\n");
        assert_eq!(with_rule("", "c"), "c\n");
    }
}
