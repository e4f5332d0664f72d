//! The effect of a tool call, as far as its result shows.

use serde_json::Value;

use super::notes::{self, Channel, Note};
use super::{blocks, texts};

/// Tools that change no file. Any other, known or not, may change every file.
const READ_ONLY_TOOLS: [&str; 12] = [
    "AskUserQuestion",
    "Glob",
    "Grep",
    "Read",
    "TaskCreate",
    "TaskGet",
    "TaskList",
    "TaskUpdate",
    "TodoWrite",
    "ToolSearch",
    "WebFetch",
    "WebSearch",
];
/// Older clients stop a read here without saying so.
const SILENT_LINE_LIMIT: usize = 2000;

pub struct Call<'a> {
    pub id: &'a str,
    pub tool: &'a str,
    /// The result's text, without the client's reminders.
    pub output: Vec<&'a str>,
    pub failed: bool,
    pub(super) block: &'a Value,
    pub(super) result: &'a Value,
}

pub enum Effect<'a> {
    /// `lines` is `None` if the file is not text, such as an image.
    Read {
        path: &'a str,
        lines: Option<Lines>,
    },
    /// The client referred to an earlier read instead of returning the file.
    ReadAgain {
        path: &'a str,
    },
    /// `exact` is false if the file may differ from what the call's input implies.
    Wrote {
        path: &'a str,
        text: &'a str,
        exact: bool,
    },
    Edited {
        path: &'a str,
        edit: Edit<'a>,
        exact: bool,
    },
    LoadedTools,
    /// `in_background` means that it keeps running after returning its result.
    Ran {
        may_write: bool,
        in_background: bool,
    },
}

pub struct Lines {
    pub first: usize,
    pub text: String,
    pub whole: bool,
}

pub struct Edit<'a> {
    old: &'a str,
    new: &'a str,
    pub everywhere: bool,
}

impl<'a> Call<'a> {
    pub(super) fn of(block: &'a Value, result: &'a Value, notes: &mut Vec<Note<'a>>) -> Option<Self> {
        let (id, tool) = (block["id"].as_str()?, block["name"].as_str()?);
        let output: Vec<&str> = texts(&result["content"]).map(|text| notes::strip_reminders(text, notes)).collect();
        let failed = result["is_error"] == true;
        for text in &output {
            if tool == "AskUserQuestion" || (failed && text.contains("the user said:")) {
                notes.push(Note::Persistent(Channel::Result, text));
            } else if failed && text.starts_with("[scaffold] ") {
                notes.push(Note::Cue(Channel::Result, text));
            }
        }
        Some(Self { id, tool, output, failed, block, result })
    }

    /// A description of the call. Equivalent calls have the same label.
    pub fn label(&self) -> String {
        let input = &self.block["input"];
        match input["command"].as_str() {
            Some(command) if self.tool == "Bash" => format!("$ {command}"),
            _ => format!("{} {input}", self.tool),
        }
    }

    /// The file that it reads or writes.
    pub fn path(&self) -> Option<&'a str> {
        self.block["input"]["file_path"].as_str().filter(|_| self.reads() || self.writes())
    }

    pub fn reads(&self) -> bool {
        self.tool == "Read"
    }

    pub fn writes(&self) -> bool {
        matches!(self.tool, "Edit" | "Write")
    }

    /// Whether the client answered a read by pointing to an earlier one.
    pub fn is_deduplicated(&self) -> bool {
        self.reads() && ["File unchanged since", "Wasted call"].iter().any(|start| self.text().starts_with(start))
    }

    /// Whether both ask for the same lines of the same file.
    pub fn reads_the_same_as(&self, other: &Call) -> bool {
        let same = |field: &&str| self.block["input"][field] == other.block["input"][field];
        self.reads() && other.reads() && ["file_path", "offset", "limit"].iter().all(same)
    }

    /// The deferred tools that its result makes callable.
    pub fn loaded_tools(&self) -> impl Iterator<Item = &'a str> {
        let references = blocks(&self.result["content"]).iter().filter(|block| block["type"] == "tool_reference");
        references.filter_map(|block| block["tool_name"].as_str())
    }

    /// Whether its result contains more than text, such as an image.
    pub fn has_media(&self) -> bool {
        blocks(&self.result["content"]).iter().any(|block| block["type"] != "text")
    }

    pub fn effect(&self) -> Effect<'a> {
        let input = &self.block["input"];
        let field = |name: &str| input[name].as_str();
        let path = self.path().filter(|_| !self.failed);
        let is_unmodified = !self.text().contains("modified");
        match (self.tool, path, field("content"), field("old_string"), field("new_string")) {
            ("Read", Some(path), ..) if self.is_deduplicated() => Effect::ReadAgain { path },
            ("Read", Some(path), ..) => Effect::Read { path, lines: self.lines() },
            ("Write", Some(path), Some(text), ..) | ("Edit", Some(path), _, Some(""), Some(text)) => {
                Effect::Wrote { path, text, exact: is_unmodified && is_written_as_is(text) }
            }
            ("Edit", Some(path), _, Some(old), Some(new)) => {
                let everywhere = input["replace_all"] == true || input["replace_all"] == "true";
                Effect::Edited {
                    path,
                    edit: Edit { old, new, everywhere },
                    exact: is_unmodified && is_written_as_is(new),
                }
            }
            _ if self.loaded_tools().next().is_some() => Effect::LoadedTools,
            _ => {
                let first_line = self.text().lines().next().unwrap_or_default();
                let detached =
                    ["in background", "the background", "Async agent"].iter().any(|s| first_line.contains(s));
                let in_background = detached || input["run_in_background"] == true || self.tool == "Monitor";
                let may_write = !(READ_ONLY_TOOLS.contains(&self.tool) || (self.writes() && self.failed));
                Effect::Ran { may_write, in_background: may_write && in_background && !self.failed }
            }
        }
    }

    fn text(&self) -> &'a str {
        self.output.first().copied().unwrap_or_default()
    }

    /// A read's result, without its line numbers.
    fn lines(&self) -> Option<Lines> {
        if self.text().starts_with("<system-reminder>Warning: the file exists but the contents are empty") {
            return Some(Lines { first: 1, text: String::new(), whole: true });
        }
        let first = split_line_number(self.text().split('\n').next()?)?.0;
        let input = &self.block["input"];
        let mut whole = first == 1 && input["limit"].is_null();
        let (mut text, mut count) = (String::with_capacity(self.text().len()), 0);
        for line in self.text().split('\n') {
            let Some((_, line)) = split_line_number(line).filter(|(number, _)| *number == first + count) else {
                whole = false;
                break;
            };
            if count > 0 {
                text.push('\n');
            }
            text.push_str(line);
            count += 1;
        }
        Some(Lines { first, text, whole: whole && count != SILENT_LINE_LIMIT })
    }
}

impl Edit<'_> {
    /// Applies the edit to `text`. `None` if the client must have matched something else, as it does with curly quotes,
    /// or if the result depends on text outside a partial read.
    pub fn applied_to(&self, text: &str, whole: bool) -> Option<String> {
        let mut found = memchr::memmem::find_iter(text.as_bytes(), self.old);
        let (first, is_unique) = (found.next()?, found.next().is_none());
        if !is_unique && !self.everywhere {
            return None;
        }
        // Such a text may have matched a line earlier, just outside the part.
        let bytes = self.old.as_bytes();
        if !whole && self.old.contains('\n') && (1..bytes.len()).any(|end| bytes.ends_with(&bytes[..end])) {
            return None;
        }
        let mut old = self.old.to_owned();
        // When the client deletes text, it also deletes the following newline.
        if self.new.is_empty() && !old.ends_with('\n') {
            if !whole {
                return None;
            }
            old.extend(text.contains(&format!("{old}\n")).then_some('\n'));
        }
        Some(if is_unique && old == self.old {
            [&text[..first], self.new, &text[first + old.len()..]].concat()
        } else {
            text.replace(&old, self.new)
        })
    }
}

fn split_line_number(line: &str) -> Option<(usize, &str)> {
    let line = line.trim_start_matches(' ');
    let (digits, rest) = line.split_at(line.bytes().take_while(u8::is_ascii_digit).count());
    // Before a reminder, the client trims the tab off an empty last line.
    let text = rest.strip_prefix(['\t', '→']).or(rest.is_empty().then_some(""))?;
    Some((digits.parse::<u32>().ok()? as usize, text))
}

/// The client may trim trailing whitespace from the lines that it writes.
fn is_written_as_is(text: &str) -> bool {
    !text.split('\n').any(|line| line.ends_with(char::is_whitespace))
}
