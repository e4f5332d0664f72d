//! Removes the client's bookkeeping and inline files from a transcript line.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde_json::{Map, Value};

use crate::agent::Trimmed;

const BOOKKEEPING_LINES: [&str; 10] = [
    "atis-latch",
    "call-started",
    "file-history-delta",
    "file-history-snapshot",
    "last-prompt",
    "mode",
    "permission-mode",
    "progress",
    "queue-operation",
    "tools-used",
];
const BOOKKEEPING_ATTACHMENTS: [&str; 12] = [
    "agent_listing_delta",
    "date",
    "deferred_tools_delta",
    "environment",
    // Every loaded CLAUDE.md, including the user's private one.
    "instructions",
    "mcp_instructions_delta",
    "model",
    "prompt_snapshot",
    "remote_session_change",
    "session_context",
    "silent_turn_reminder",
    "skill_listing",
];
/// Fields that duplicate a line's text. A tool result also contains the full text of each edited file.
const DUPLICATE_FIELDS: [&str; 3] = ["toolUseResult", "rendered", "wireToolInputs"];

pub fn trim(bytes: &[u8]) -> Trimmed {
    // Most bytes are in these lines, which need no parsing.
    if bytes.is_empty() || bytes.starts_with(br#"{"type":"api-request"#) {
        return Trimmed::Bookkeeping;
    }
    let Some(mut line) = serde_json::from_slice(bytes).ok().or_else(|| salvage(bytes)) else {
        return Trimmed::NotAnObject;
    };
    let kind = line.get("type").and_then(Value::as_str).unwrap_or_default();
    let attachment = line.get("attachment").and_then(|attachment| attachment["type"].as_str()).unwrap_or_default();
    if kind.starts_with("api-request")
        || BOOKKEEPING_LINES.contains(&kind)
        || BOOKKEEPING_ATTACHMENTS.contains(&attachment)
    {
        return Trimmed::Bookkeeping;
    }
    if matches!(kind, "user" | "assistant" | "attachment") {
        line.retain(|key, _| !DUPLICATE_FIELDS.contains(&key.as_str()));
    }
    line.values_mut().for_each(drop_inline_files);
    Trimmed::Kept(line)
}

/// Recovers what it can from a line that is not strict JSON.
pub fn salvage(bytes: &[u8]) -> Option<Map<String, Value>> {
    let text = String::from_utf8_lossy(bytes);
    let text = replace_lone_surrogates(text.trim_start_matches('\u{feff}'));
    let parse = |json: &str| serde_json::from_str::<Map<String, Value>>(json).ok();
    // After a crash, the next line is appended directly to a partial one.
    let mut suffixes = text.match_indices("{\"").filter_map(|(start, _)| parse(&text[start..]));
    parse(&text).or_else(|| suffixes.find(|line| line.contains_key("uuid")))
}

/// The client can truncate text in the middle of a surrogate pair, which strict JSON forbids.
fn replace_lone_surrogates(json: &str) -> Cow<'_, str> {
    static ESCAPE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?i-u)\\\\|\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}|(\\ud[89a-f][0-9a-f]{2})").expect("valid")
    });
    ESCAPE.replace_all(json, |found: &Captures| found.get(1).map_or(&found[0], |_| "\u{fffd}").to_owned())
}

fn drop_inline_files(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(drop_inline_files),
        Value::Object(fields) => {
            let key = if fields.get("type").is_some_and(|kind| kind == "base64") { "data" } else { "base64" };
            if let Some(Value::String(data)) = fields.get_mut(key) {
                *data = String::new();
            }
            fields.values_mut().for_each(drop_inline_files);
        }
        _ => {}
    }
}
