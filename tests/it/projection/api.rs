//! The rules by which the real API refuses a request, and by which it bills one.

use std::collections::HashSet;
use std::hash::{DefaultHasher, Hash, Hasher};

use serde_json::{Value, json};

use super::history::text;

pub fn messages(request: &Value) -> &[Value] {
    request["messages"].as_array().unwrap()
}

fn blocks(content: &Value) -> Vec<Value> {
    content.as_array().cloned().unwrap_or_else(|| content.as_str().map(text).into_iter().collect())
}

/// Every block in the order in which it is cached, less its breakpoint, and whether it had one.
pub fn prompt(request: &Value) -> Vec<(Value, bool)> {
    let contents = messages(request).iter().map(|message| &message["content"]);
    let all = [&request["tools"], &request["system"]].into_iter().chain(contents).flat_map(blocks);
    let split = |mut block: Value| {
        let breakpoint = block.as_object_mut().unwrap().shift_remove("cache_control");
        (block, breakpoint.is_some())
    };
    all.map(split).collect()
}

pub fn extends(request: &Value, earlier: &Value) -> bool {
    let [later, earlier] =
        [request, earlier].map(|one| prompt(one).into_iter().map(|(block, _)| block).collect::<Vec<_>>());
    later.starts_with(&earlier)
}

/// `is_signed` knows the thinking blocks that the model really gave.
pub fn check(request: &Value, is_signed: impl Fn(&Value) -> bool) -> Result<(), String> {
    let require = |holds: bool, rule: &str| if holds { Ok(()) } else { Err(rule.to_owned()) };
    let prompt = prompt(request);
    require(prompt.iter().filter(|(_, breakpoint)| *breakpoint).count() <= 4, "at most 4 breakpoints")?;
    for (block, breakpoint) in &prompt {
        require(block["type"] != "thinking" || (is_signed(block) && !breakpoint), "thinking cannot be modified")?;
        require(block["type"] != "text" || block["text"] != "", "text cannot be empty")?;
    }
    let all = messages(request);
    require(all[0]["role"] == "user" && all[all.len() - 1]["role"] != "assistant", "the user begins and ends")?;
    if request["thinking"]["type"] == "enabled" {
        let is_plain = |message: &Value| blocks(&message["content"]).iter().all(|block| block["type"] != "tool_result");
        let turn = all.iter().rposition(|message| message["role"] == "user" && is_plain(message)).unwrap();
        let first = all[turn..].iter().find(|message| message["role"] == "assistant");
        require(first.is_none_or(|reply| reply["content"][0]["type"] == "thinking"), "a turn opens with thinking")?;
    }
    let (mut open, mut ids) = (Vec::new(), HashSet::new());
    for (index, message) in all.iter().enumerate() {
        let content = blocks(&message["content"]);
        require(!content.is_empty(), "content cannot be empty")?;
        if message["role"] == "system" {
            let is_placed =
                all[index - 1]["role"] != "assistant" && all.get(index + 1).is_none_or(|next| next["role"] != "user");
            require(is_placed, "a system message goes between the user and the assistant")?;
        }
        let field = |kind: &str, name: &str, within: &[Value]| {
            let mut all: Vec<_> = within.iter().filter(|b| b["type"] == kind).map(|b| b[name].to_string()).collect();
            all.sort();
            all
        };
        require(field("tool_result", "tool_use_id", &content) == open, "each call has its result in the next message")?;
        require(field("tool_result", "tool_use_id", &content[..open.len()]) == open, "results come first")?;
        open = field("tool_use", "id", &content);
        require(open.iter().all(|id| ids.insert(id.clone())), "calls' ids are unique")?;
    }
    Ok(())
}

/// Each thinking block with the conversation before it, and then all of the conversation. Models
/// with preserved thinking refuse a block that comes back after any other than it was given for.
pub fn prefixes(request: &Value) -> (Vec<(Value, u64)>, u64) {
    let (mut hasher, mut thoughts) = (DefaultHasher::new(), Vec::new());
    for (block, _) in prompt(&json!({"messages": request["messages"]})) {
        thoughts.extend((block["type"] == "thinking").then(|| (block.clone(), hasher.finish())));
        block.to_string().hash(&mut hasher);
    }
    (thoughts, hasher.finish())
}

/// [`check`], for the thinking of a [`History`](super::history::History).
#[track_caller]
pub fn assert_valid(request: &Value) {
    let is_signed = |block: &Value| {
        let signature = block["signature"].as_str().unwrap();
        signature.len() == 400 && *block == json!({"type": "thinking", "thinking": "", "signature": signature})
    };
    check(request, is_signed).unwrap();
}

/// A prompt cache that never expires, at four bytes of JSON a token.
#[derive(Default)]
pub struct Meter {
    cached: HashSet<u64>,
    pub raw: usize,
    pub billed: f64,
    pub sizes: Vec<usize>,
}

impl Meter {
    /// A request is written to the cache at its breakpoints, and looked up in the 20 blocks before each.
    pub fn charge(&mut self, prompt: &[(String, bool)]) {
        let (mut hasher, mut bytes) = (DefaultHasher::new(), 0);
        let prefix = |(block, _): &(String, bool)| {
            block.hash(&mut hasher);
            bytes += block.len();
            (hasher.finish(), bytes / 4)
        };
        let prefixes: Vec<(u64, usize)> = prompt.iter().map(prefix).collect();
        let breakpoints: Vec<usize> = (0..prompt.len()).filter(|index| prompt[*index].1).collect();
        let searched = breakpoints.iter().flat_map(|at| &prefixes[at.saturating_sub(19)..=*at]);
        let read = searched.filter(|(key, _)| self.cached.contains(key)).map(|(_, tokens)| *tokens).max().unwrap_or(0);
        let (stored, all) = (prefixes[*breakpoints.last().unwrap()].1, bytes / 4);
        self.cached.extend(breakpoints.iter().map(|at| prefixes[*at].0));
        self.billed += read as f64 * 0.1 + (stored - read) as f64 * 1.25 + (all - stored) as f64;
        self.raw += all;
        self.sizes.push(all);
    }
}
