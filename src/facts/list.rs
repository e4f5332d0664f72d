//! A lenient parser for Markdown lists.
//!
//! It works line by line, because CommonMark treats "7. Item" after a paragraph, or "• Item", as prose.

use crate::text;

/// An entry's text is truncated to this many characters.
pub const WIDTH: usize = 500;
const BULLETS: [char; 12] = ['-', '*', '+', '•', '◦', '▪', '‣', '●', '○', '·', '–', '—'];
const CHECKED_BOXES: [&str; 7] = ["[x]", "[X]", "[✓]", "[✔]", "☑", "☒", "✅"];
const REMARKS: [&str; 4] = ["done", "finished", "fixed", "dropped"];
const EMPTY_BOXES: [&str; 3] = ["[ ]", "[]", "☐"];

/// A top-level list entry.
pub struct Entry {
    pub line: usize,
    checked: bool,
    pub content: String,
    /// The first line of each nested entry, and this entry's own lines that follow them.
    pub nested: Vec<String>,
}

impl Entry {
    pub fn text(&self) -> String {
        text::one_line(&self.content, WIDTH)
    }

    pub fn is_done(&self) -> bool {
        let text = self.content.trim_start_matches(['*', '_', ' ']);
        let after_strike = [("~~", "~~"), ("<del>", "</del>"), ("<s>", "</s>")]
            .iter()
            .find_map(|(opening, closing)| Some(text.strip_prefix(opening)?.split_once(closing)?.1));
        // A remark may follow. Text that continues a single struck-out word is a correction.
        let is_remark = |rest: &str| {
            let rest = rest.trim_start_matches(['*', '_', ' ']).to_lowercase();
            !rest.starts_with(char::is_alphanumeric) || REMARKS.iter().any(|remark| rest.starts_with(remark))
        };
        let is_phrase = || text.split("~~").nth(1).is_none_or(|struck| struck.trim().contains(' '));
        self.checked || after_strike.is_some_and(|rest| is_remark(rest) || is_phrase())
    }
}

/// `source` must have had its comments removed.
pub fn entries(source: &str) -> Vec<Entry> {
    let mut entries: Vec<Entry> = Vec::new();
    let mut fence: Option<&str> = None;
    // The indent of the current entry.
    let mut current: Option<usize> = None;
    let (mut after_break, mut nested_indent) = (true, 0);
    for (index, line) in source.lines().enumerate().skip(front_matter_lines(source)) {
        let content = line.trim();
        let indent: usize = line.chars().take_while(|c| c.is_whitespace()).map(|c| if c == '\t' { 4 } else { 1 }).sum();
        let is_inside = current.is_some_and(|outer| indent >= outer + 2);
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
            match (after_marker(content), current.and(entries.last_mut())) {
                (Some(text), Some(entry)) if is_inside => {
                    if entry.nested.is_empty() {
                        nested_indent = indent;
                    }
                    entry.nested.push(text.into());
                }
                (Some(text), _) => {
                    let checked = CHECKED_BOXES
                        .iter()
                        .find_map(|checked_box| text.strip_prefix(checked_box))
                        .filter(|rest| !rest.starts_with('('));
                    let text = checked
                        .or_else(|| EMPTY_BOXES.iter().find_map(|empty| text.strip_prefix(empty)))
                        .unwrap_or(text);
                    entries.push(Entry {
                        line: index + 1,
                        checked: checked.is_some(),
                        content: text.trim().into(),
                        nested: Vec::new(),
                    });
                    current = Some(indent);
                }
                (None, Some(entry)) if is_inside || !follows_break => {
                    if entry.nested.is_empty() {
                        entry.content.extend(["\n", content]);
                    } else if indent <= nested_indent {
                        entry.nested.push(content.into());
                    }
                }
                _ => current = None,
            }
        }
    }
    entries.retain(|entry| !is_placeholder(&entry.content));
    entries
}

/// Whether the text is only a placeholder for an empty list.
pub fn is_placeholder(text: &str) -> bool {
    const PLACEHOLDERS: [&str; 9] =
        ["", "none", "none yet", "none so far", "none stated", "n/a", "empty", "nothing left", "no open items"];
    let text = text.trim_matches(|c: char| c.is_ascii_punctuation() || c.is_whitespace() || BULLETS.contains(&c));
    PLACEHOLDERS.iter().any(|placeholder| text.eq_ignore_ascii_case(placeholder))
}

/// The number of lines of YAML front matter.
fn front_matter_lines(source: &str) -> usize {
    let mut lines = source.lines().map(str::trim_end);
    let is_key = |line: &str| line.split_once(':').is_some_and(|(key, _)| !key.contains(' '));
    let opens = lines.next() == Some("---") && lines.next().is_some_and(is_key);
    lines.position(|line| line == "---" || !opens).filter(|_| opens).map_or(0, |index| index + 3)
}

fn fence_of(content: &str) -> Option<&str> {
    let symbol = content.chars().next().filter(|symbol| matches!(symbol, '`' | '~'))?;
    let rest = content.trim_start_matches(symbol);
    Some(&content[..content.len() - rest.len()]).filter(|fence| fence.len() >= 3 && !rest.contains(symbol))
}

fn is_rule(content: &str) -> bool {
    ['-', '*', '_', '=']
        .iter()
        .any(|symbol| content.chars().all(|c| c == *symbol || c == ' ') && content.matches(*symbol).count() >= 3)
}

fn is_heading(content: &str) -> bool {
    content.starts_with('#') && content.trim_start_matches('#').chars().next().is_none_or(char::is_whitespace)
}

/// The rest of a line that begins with a bullet, a number or a bare checkbox.
fn after_marker(content: &str) -> Option<&str> {
    if CHECKED_BOXES
        .iter()
        .chain(&EMPTY_BOXES)
        .any(|symbol| content.strip_prefix(symbol).is_some_and(|rest| rest.starts_with(' ')))
    {
        return Some(content);
    }
    let number = content.strip_prefix('(').unwrap_or(content);
    let after_number = number.trim_start_matches(|c: char| c.is_ascii_digit());
    let rest = match number.len() - after_number.len() {
        0 => content.strip_prefix(BULLETS)?,
        1..=9 => after_number.strip_prefix(['.', ')'])?,
        _ => return None,
    };
    // The space is often omitted, as in "-Parse". After a star or a long dash, that is prose.
    let is_word =
        rest.chars().take(2).all(char::is_alphabetic) && content.starts_with(|c: char| c == '-' || c.is_ascii_digit());
    let is_separated =
        is_word || rest.chars().next().is_none_or(|next| next.is_whitespace() || content.starts_with('•'));
    (is_separated || CHECKED_BOXES.iter().chain(&EMPTY_BOXES).any(|symbol| rest.starts_with(symbol)))
        .then(|| rest.trim_start())
}
