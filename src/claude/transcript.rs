//! The client's transcripts, a JSON object a line, read as typed [`Line`]s.

mod read;
pub mod trim;

use std::borrow::Cow;

use chrono::{DateTime, Utc};
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::cost::Usage;

pub use read::{LINE_LIMIT, RawLines, Reader, last_said, subagents};

#[derive(Clone, Debug, PartialEq)]
pub struct Line {
    pub at: Option<DateTime<Utc>>,
    /// A forked session repeats its parent's lines under the same ids.
    pub uuid: Option<String>,
    pub in_subagent: bool,
    pub entry: Entry,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Entry {
    /// Typed, or sent by the cron; also one typed during a turn.
    Prompt(String),
    /// What the client itself says in the user's place, such as a background task's result.
    Notice(String),
    Reply(Reply),
    Results(Vec<ToolResult>),
    /// What a hook added to the model's context. `event` is the client's name for the moment.
    Context {
        event: String,
        text: String,
    },
    /// The cron fired. Its prompt follows, unless a hook refuses it.
    CronFired,
    Compacted {
        trigger: String,
        tokens_before: Option<u64>,
        tokens_after: Option<u64>,
    },
    /// What a compaction left of the conversation.
    Summary(String),
    /// The session's cost so far, over all its resumes and subagents. It has no time of its own.
    Cost {
        total_usd: f64,
    },
    /// Stands in our log for a line that could not be kept, with the reason.
    Omitted(String),
    Other,
}

/// One reply is split over several lines with the same `id`, and each repeats the `usage`.
#[derive(Clone, Debug, PartialEq)]
pub struct Reply {
    pub id: String,
    pub model: String,
    pub usage: Option<Usage>,
    pub text: String,
    pub calls: Vec<ToolCall>,
    /// The text is an API error, not the model's words.
    pub failed: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ToolCall {
    pub id: String,
    pub tool: String,
    pub input: Value,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ToolResult {
    /// The `id` of its [`ToolCall`].
    pub call: String,
    pub failed: bool,
    pub text: String,
}

impl ToolCall {
    pub fn starts_subagent(&self) -> bool {
        matches!(&*self.tool, "Agent" | "Task")
    }

    /// The text that an edit takes out, and the text that it puts in.
    pub fn edit(&self) -> Option<(&str, &str)> {
        self.input["old_string"].as_str().zip(self.input["new_string"].as_str())
    }
}

impl ToolResult {
    /// Its text, less what the client adds for the model.
    pub fn output(&self) -> &str {
        let error = self.text.strip_prefix("<tool_use_error>").and_then(|rest| rest.strip_suffix("</tool_use_error>"));
        error.unwrap_or(&self.text).trim_start_matches("(Bash completed with no output)")
    }

    /// The subagent that the call started, as [`subagents`] names it.
    pub fn subagent(&self) -> Option<String> {
        let id = self.text.split_once("agentId: ")?.1.split(|c: char| !c.is_ascii_alphanumeric()).next()?;
        Some(format!("agent-{id}"))
    }
}

/// Fields stay raw until the line's type says what they hold, so an unknown type is never damage.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Fields<'a> {
    #[serde(borrow)]
    r#type: Raw<'a>,
    subtype: Raw<'a>,
    timestamp: Raw<'a>,
    uuid: Raw<'a>,
    message: Raw<'a>,
    attachment: Raw<'a>,
    compact_metadata: Raw<'a>,
    reason: Raw<'a>,
    is_sidechain: Raw<'a>,
    is_compact_summary: Raw<'a>,
    is_api_error_message: Raw<'a>,
    #[serde(rename = "totalCostUSD")]
    total_cost_usd: Raw<'a>,
}

type Raw<'a> = Option<&'a RawValue>;

/// A message, one of its content blocks, or an attachment.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Piece<'a> {
    #[serde(borrow)]
    r#type: Cow<'a, str>,
    id: String,
    model: String,
    usage: Raw<'a>,
    content: Raw<'a>,
    prompt: Raw<'a>,
    text: String,
    name: String,
    input: Value,
    tool_use_id: String,
    is_error: Option<bool>,
    #[serde(rename = "hookEvent")]
    hook_event: String,
}

fn get<'a, T: Deserialize<'a> + Default>(raw: Raw<'a>) -> T {
    raw.and_then(|raw| serde_json::from_str(raw.get()).ok()).unwrap_or_default()
}

/// Content is a string, or a list of strings or blocks.
fn blocks(content: Raw<'_>) -> Vec<Piece<'_>> {
    let is_string = |raw: &RawValue| raw.get().starts_with('"');
    let text = |raw| Piece { text: get(Some(raw)), ..Piece::default() };
    match content {
        None => Vec::new(),
        Some(raw) if is_string(raw) => vec![text(raw)],
        Some(raw) => serde_json::from_str(raw.get()).unwrap_or_else(|_| {
            let items = get::<Vec<&RawValue>>(content).into_iter();
            items.map(|raw| if is_string(raw) { text(raw) } else { get(Some(raw)) }).collect()
        }),
    }
}

fn text_of(blocks: Vec<Piece>) -> String {
    let texts = blocks.into_iter().map(|block| if block.r#type == "image" { "[image]".into() } else { block.text });
    texts.filter(|text| !text.is_empty()).reduce(|all, text| all + "\n" + &text).unwrap_or_default()
}

impl Line {
    /// `None` if it is no JSON object.
    pub fn parse(bytes: &[u8]) -> Option<Self> {
        let json = str::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Cow::Borrowed);
        let json = json.trim_start_matches('\u{feff}').trim_start();
        let fields: Fields = serde_json::from_str(json).ok().filter(|_| json.starts_with('{'))?;
        let entry = match get::<&str>(fields.r#type) {
            "user" if get(fields.is_compact_summary) => {
                Entry::Summary(text_of(blocks(get::<Piece>(fields.message).content)))
            }
            "user" => from_user(blocks(get::<Piece>(fields.message).content)),
            "assistant" => from_model(get(fields.message), get(fields.is_api_error_message)),
            "attachment" => from_attachment(get(fields.attachment)),
            "system" => from_system(&fields),
            "cost-state" => Entry::Cost { total_usd: get(fields.total_cost_usd) },
            trim::OMITTED => Entry::Omitted(get(fields.reason)),
            _ => Entry::Other,
        };
        Some(Self { at: get(fields.timestamp), uuid: get(fields.uuid), in_subagent: get(fields.is_sidechain), entry })
    }
}

fn from_user(content: Vec<Piece>) -> Entry {
    const NOTICES: [&str; 5] =
        ["<task-notification>", "<local-command-", "<bash-std", "<system-reminder>", "Stop hook feedback:"];
    if content.iter().any(|block| block.r#type == "tool_result") {
        let result = |block: Piece| ToolResult {
            call: block.tool_use_id,
            failed: block.is_error == Some(true),
            text: text_of(blocks(block.content)),
        };
        return Entry::Results(content.into_iter().filter(|block| block.r#type == "tool_result").map(result).collect());
    }
    let text = text_of(content);
    if NOTICES.iter().any(|start| text.starts_with(start)) {
        return Entry::Notice(text);
    }
    if let Some(command) = tagged(&text, "bash-input").filter(|_| text.starts_with("<bash-input>")) {
        return Entry::Prompt(format!("! {command}"));
    }
    match tagged(&text, "command-name").filter(|_| text.starts_with("<command-")) {
        Some(name) => {
            Entry::Prompt(format!("{name} {}", tagged(&text, "command-args").unwrap_or_default()).trim_end().into())
        }
        None => Entry::Prompt(text),
    }
}

/// What stands between `<tag>` and `</tag>`.
fn tagged<'a>(text: &'a str, tag: &str) -> Option<&'a str> {
    Some(text.split_once(&format!("<{tag}>"))?.1.split_once(&format!("</{tag}>"))?.0)
}

/// What a person would want of an [`Entry::Notice`]: `None` if it only instructs the model.
pub fn gist(notice: &str) -> Option<String> {
    let is_for_model = ["<local-command-caveat>", "<system-reminder>"].iter().any(|start| notice.starts_with(start));
    let inner: Vec<_> = ["summary", "result", "local-command-stdout", "bash-stdout", "bash-stderr"]
        .iter()
        .filter_map(|tag| tagged(notice, tag))
        .collect();
    if inner.is_empty() { (!is_for_model).then(|| notice.into()) } else { Some(inner.join("\n")) }
}

fn from_model(message: Piece, failed: bool) -> Entry {
    let (calls, words): (Vec<_>, _) = blocks(message.content).into_iter().partition(|block| block.r#type == "tool_use");
    let calls = calls.into_iter().map(|call| ToolCall { id: call.id, tool: call.name, input: call.input }).collect();
    let Piece { id, model, usage, .. } = message;
    Entry::Reply(Reply { id, model, usage: get(usage), text: text_of(words), calls, failed })
}

fn from_attachment(attachment: Piece) -> Entry {
    match &*attachment.r#type {
        "hook_additional_context" => {
            Entry::Context { event: attachment.hook_event, text: text_of(blocks(attachment.content)) }
        }
        // At these two moments, what a hook prints as plain text is context too.
        "hook_success" if matches!(&*attachment.hook_event, "UserPromptSubmit" | "SessionStart") => {
            let text = text_of(blocks(attachment.content));
            if text.is_empty() { Entry::Other } else { Entry::Context { event: attachment.hook_event, text } }
        }
        "queued_command" => from_user(blocks(attachment.prompt)),
        _ => Entry::Other,
    }
}

fn from_system(fields: &Fields) -> Entry {
    match get::<&str>(fields.subtype) {
        "scheduled_task_fire" => Entry::CronFired,
        "compact_boundary" => {
            let about: Value = get(fields.compact_metadata);
            Entry::Compacted {
                trigger: about["trigger"].as_str().unwrap_or_default().into(),
                tokens_before: about["preTokens"].as_u64(),
                tokens_after: about["postTokens"].as_u64(),
            }
        }
        _ => Entry::Other,
    }
}
