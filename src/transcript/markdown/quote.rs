//! Quotes untrusted text, so that it cannot affect the rest of a Markdown page.

use pulldown_cmark::{Event, Options, Parser, Tag};

use crate::text;

const OUTPUT_WIDTH: usize = 200;
const PROSE_LIMIT: usize = 20_000;

/// Removes colour codes, control characters, and leading and trailing blank lines.
fn clean(raw: &str) -> String {
    let mut pieces = raw.split("\u{1b}[");
    let first = pieces.next().unwrap_or_default().to_owned();
    let uncoloured = pieces.fold(first, |all, piece| {
        let rest = piece.trim_start_matches(|c: char| c.is_ascii_digit() || c == ';');
        all + rest.strip_prefix(['m', 'K']).unwrap_or(piece)
    });
    text::plain(uncoloured.replace("\r\n", "\n").replace('\r', "\n").trim_start_matches('\n').trim_end())
}

/// The first and last lines. The end is kept because a command reports its result there.
pub fn excerpt(raw: &str, max_lines: usize) -> String {
    let count = raw.lines().count();
    let shown = |line| text::clip(line, OUTPUT_WIDTH);
    let lines: Vec<String> = if count <= max_lines + 1 {
        raw.lines().map(shown).collect()
    } else {
        let (start, end) = (raw.lines().take(max_lines / 2), raw.lines().skip(count - max_lines / 2));
        start.map(shown).chain([format!("… {} more lines …", count - max_lines)]).chain(end.map(shown)).collect()
    };
    lines.join("\n")
}

/// A run of backticks that is longer than any in `inside`.
fn backticks(inside: &str, at_least: usize) -> String {
    "`".repeat(inside.split(|c| c != '`').map(|run| run.len() + 1).fold(at_least, usize::max))
}

pub fn code(raw: &str) -> String {
    let line = text::one_line(raw, OUTPUT_WIDTH);
    let (ticks, pad) = (backticks(&line, 1), if line.contains('`') || line.is_empty() { " " } else { "" });
    format!("{ticks}{pad}{line}{pad}{ticks}")
}

pub fn fence(language: &str, raw: &str) -> String {
    let inside = clean(raw);
    let ticks = backticks(&inside, 3);
    format!("{ticks}{language}\n{inside}\n{ticks}")
}

/// Renders Markdown inside a block quote. Text that could affect the rest of the page, or load
/// something when it is opened, is shown as source.
pub fn prose(raw: &str) -> String {
    let inside = clean(&text::clip(raw, PROSE_LIMIT));
    let escaped = escape_tags(&inside);
    let quoted: Vec<String> = escaped.split('\n').map(|line| format!("> {line}").trim_end().into()).collect();
    let quoted = quoted.join("\n");
    let is_active = |event: Event| match event {
        Event::Html(_) | Event::InlineHtml(_) | Event::Start(Tag::Image { .. }) => true,
        Event::Start(Tag::Link { dest_url, .. }) => {
            dest_url.contains(':') && !["https://", "http://"].iter().any(|scheme| dest_url.starts_with(scheme))
        }
        _ => false,
    };
    // Tables split code spans, and not every viewer has tables.
    let is_inert = |options| !Parser::new_ext(&quoted, options).any(is_active);
    let may_be_active = inside.contains(['<', '[']);
    if inside.contains("]:") || (may_be_active && ![Options::empty(), Options::ENABLE_TABLES].into_iter().all(is_inert))
    {
        return fence("text", &inside);
    }
    quoted
}

/// Keeps `Vec<String>` in a sentence from being read as HTML.
fn escape_tags(markdown: &str) -> String {
    let (mut escaped, mut done) = (String::new(), 0);
    for (event, span) in Parser::new(markdown).into_offset_iter() {
        if matches!(event, Event::InlineHtml(_)) && span.start >= done {
            escaped.extend([&markdown[done..span.start], "\\"]);
            done = span.start;
        }
    }
    escaped + &markdown[done..]
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn long_output_keeps_both_ends_without_colour_codes() {
        let output: String = (1..=9).map(|number| format!("\u{1b}[1;32m{number}\u{1b}[0m\r\n")).collect();
        assert_eq!(fence("text", &excerpt(&output, 4)), "```text\n1\n2\n… 5 more lines …\n8\n9\n```");
    }

    #[test]
    fn a_reply_that_names_a_type_is_still_markdown() {
        assert_eq!(prose("- a **Vec<String>**\n- `Box<T>`"), "> - a **Vec\\<String>**\n> - `Box<T>`");
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn quoted_text_cannot_load_anything_or_affect_the_rest_of_the_page(
            raw in r"(`|```|~~~|\n|\r| |\t|<b>|<!--|!\[a\]\(http://x\)|\[a\]\(javascript:x\)|\[end\]: x|\||-|\\|a){0,12}",
        ) {
            for block in [prose(&raw), fence("text", &raw), format!("Step {}", code(&raw))] {
                let page = format!("{block}\n\n## [end]\n");
                let events: Vec<_> = Parser::new_ext(&page, Options::ENABLE_TABLES).collect();
                let is_active = |event: &Event| matches!(event, Event::Html(_) | Event::InlineHtml(_) | Event::Start(Tag::Image { .. } | Tag::Link { .. }));
                prop_assert!(!events.iter().any(is_active), "{}", page);
                prop_assert!(matches!(events.last(), Some(Event::End(pulldown_cmark::TagEnd::Heading(_)))), "{}", page);
            }
        }
    }
}
