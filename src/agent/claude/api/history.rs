//! Splits a conversation into steps.

use std::ops::Range;

use serde_json::Value;

use super::notes::{self, Note};
use super::tools::Call;
use super::{blocks, size, texts};

/// Reply blocks that have a lasting effect and cannot be carried over a fold.
const UNFOLDABLE: [&str; 2] = ["compaction", "tool_search_tool_result"];

pub struct History<'a> {
    /// The messages before the first reply: CLAUDE.md, the goal and the opening cues.
    pub head: Range<usize>,
    pub head_size: usize,
    pub steps: Vec<Step<'a>>,
}

/// One reply from the model, and everything that came back before the next.
pub struct Step<'a> {
    pub messages: Range<usize>,
    pub size: usize,
    pub remarks: Vec<&'a str>,
    /// In the order of the calls, which is the order in which they took effect.
    pub calls: Vec<Call<'a>>,
    pub notes: Vec<Note<'a>>,
}

impl<'a> History<'a> {
    /// `None` unless every message has a known role and every call has exactly one result.
    pub fn of(messages: &'a [Value]) -> Option<Self> {
        let is_valid = |message: &Value| {
            let content = &message["content"];
            matches!(message["role"].as_str(), Some("user" | "assistant" | "system"))
                && (content.is_string() || content.as_array().is_some_and(|all| all.iter().all(Value::is_object)))
        };
        if !messages.iter().all(is_valid) {
            return None;
        }
        let replies = (0..messages.len()).filter(|index| messages[*index]["role"] == "assistant");
        let bounds: Vec<usize> = replies.chain([messages.len()]).collect();
        let head = &messages[..bounds[0]];
        if head.first()?["role"] != "user" || head.iter().flat_map(results).next().is_some() {
            return None;
        }
        let steps = bounds.windows(2).map(|pair| Step::of(messages, pair[0]..pair[1])).collect::<Option<_>>()?;
        Some(Self { head: 0..bounds[0], head_size: head.iter().map(size).sum(), steps })
    }
}

impl<'a> Step<'a> {
    fn of(all: &'a [Value], messages: Range<usize>) -> Option<Self> {
        let (reply, after) = all[messages.clone()].split_first()?;
        let content = blocks(&reply["content"]);
        let is_unfoldable = |block: &Value| UNFOLDABLE.iter().any(|kind| block["type"] == *kind);
        if after.first()?["role"] != "user" || content.iter().any(is_unfoldable) {
            return None;
        }
        let mut unpaired: Vec<&Value> = after.iter().flat_map(results).collect();
        let (mut calls, mut notes) = (Vec::new(), Vec::new());
        for call in content.iter().filter(|block| block["type"] == "tool_use") {
            let found = unpaired.iter().position(|result| result["tool_use_id"] == call["id"])?;
            calls.push(Call::of(call, unpaired.remove(found), &mut notes)?);
        }
        for message in after {
            notes::collect(message, &mut notes);
        }
        let size = all[messages.clone()].iter().map(size).sum();
        let remarks = texts(&reply["content"]).collect();
        unpaired.is_empty().then_some(Self { messages, size, remarks, calls, notes })
    }
}

fn results(message: &Value) -> impl Iterator<Item = &Value> {
    blocks(&message["content"]).iter().filter(|block| block["type"] == "tool_result")
}
