//! A conversation, cut into steps.

use std::ops::Range;

use serde_json::Value;

use super::notes::{self, Note};
use super::tools::Call;
use super::{blocks, texts, weight};

/// Blocks of a reply whose effect lasts, and which we have no way to carry over a fold.
const UNFOLDABLE: [&str; 2] = ["compaction", "tool_search_tool_result"];

pub struct History<'a> {
    /// The messages before the first reply: CLAUDE.md, the goal and the opening cues.
    pub head: Range<usize>,
    pub head_weight: usize,
    pub steps: Vec<Step<'a>>,
}

/// One reply of the model, and all that came back before its next.
pub struct Step<'a> {
    pub messages: Range<usize>,
    pub weight: usize,
    pub said: Vec<&'a str>,
    /// In the order of the calls, which is the order in which they took effect.
    pub calls: Vec<Call<'a>>,
    pub notes: Vec<Note<'a>>,
}

impl<'a> History<'a> {
    /// `None` unless every message has a known role, and every call its one result.
    pub fn of(messages: &'a [Value]) -> Option<Self> {
        let is_sound = |message: &Value| {
            let content = &message["content"];
            matches!(message["role"].as_str(), Some("user" | "assistant" | "system"))
                && (content.is_string() || content.as_array().is_some_and(|all| all.iter().all(Value::is_object)))
        };
        if !messages.iter().all(is_sound) {
            return None;
        }
        let replies = (0..messages.len()).filter(|index| messages[*index]["role"] == "assistant");
        let bounds: Vec<usize> = replies.chain([messages.len()]).collect();
        let head = &messages[..bounds[0]];
        if head.first()?["role"] != "user" || head.iter().flat_map(results).next().is_some() {
            return None;
        }
        let steps = bounds.windows(2).map(|pair| Step::of(messages, pair[0]..pair[1])).collect::<Option<_>>()?;
        Some(Self { head: 0..bounds[0], head_weight: head.iter().map(weight).sum(), steps })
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
            notes::of_message(message, &mut notes);
        }
        let weight = all[messages.clone()].iter().map(weight).sum();
        let said = texts(&reply["content"]).collect();
        unpaired.is_empty().then_some(Self { messages, weight, said, calls, notes })
    }
}

fn results(message: &Value) -> impl Iterator<Item = &Value> {
    blocks(&message["content"]).iter().filter(|block| block["type"] == "tool_result")
}
