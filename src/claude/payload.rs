//! What the client sends a hook, and what a hook may reply.

use std::path::PathBuf;

use serde::Deserialize;
use serde_json::{Value, json};

use super::headless::Failure;

/// Added context of this many characters arrives whole; much more is swapped for a file reference.
pub const CONTEXT_LIMIT: usize = 9000;

/// One tool call.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Step {
    pub tool: String,
    /// The call's id, as in the transcript.
    pub call: Option<String>,
    /// The shell line, if it runs one.
    pub command: Option<String>,
    /// The file that it reads or writes, as the client names it.
    pub file: Option<PathBuf>,
    pub writes_file: bool,
    /// Known only after the step.
    pub failed: bool,
    /// What it is about, for a person: the command, file, address or question.
    pub subject: String,
}

impl Step {
    pub fn new(tool: &str, input: &Value) -> Self {
        let field = |pointers: &[&str]| pointers.iter().find_map(|at| input.pointer(at)?.as_str()).map(str::to_owned);
        let command = field(&["/command"]);
        let file = field(&["/file_path", "/notebook_path"]);
        let other = || field(&["/url", "/query", "/pattern", "/questions/0/question", "/description"]);
        Self {
            tool: tool.into(),
            call: None,
            subject: command.clone().or(file.clone()).or_else(other).unwrap_or_default(),
            command,
            file: file.map(PathBuf::from),
            writes_file: matches!(tool, "Write" | "Edit" | "MultiEdit" | "NotebookEdit"),
            failed: false,
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Event {
    SessionStart {
        after_compaction: bool,
    },
    Prompt(String),
    BeforeStep(Step),
    AfterStep(Step),
    /// The dialog is on screen, and the first answer wins.
    PermissionAsked(Step),
    /// The `auto` mode's check refused the step.
    PermissionDenied(Step),
    /// Some other dialog waits for the person.
    Dialog(String),
    SubagentStart,
    SubagentStop,
    Compacted {
        trigger: String,
    },
    /// `continued` if a hook has already kept this turn from ending.
    Stop {
        continued: bool,
    },
    Failed {
        failure: Failure,
        words: String,
    },
    SessionEnd,
    Other,
}

#[derive(Clone, Debug)]
pub struct Payload {
    pub event: Event,
    pub session: String,
    /// Set inside a subagent.
    pub agent: Option<String>,
    pub transcript: Option<PathBuf>,
    /// Follows the agent's `cd`.
    pub cwd: Option<PathBuf>,
    /// The reply that ended the turn, which the transcript may not hold yet.
    pub last_words: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Fields {
    session_id: Option<String>,
    agent_id: Option<String>,
    transcript_path: Option<PathBuf>,
    cwd: Option<PathBuf>,
    source: Option<String>,
    prompt: Option<String>,
    tool_name: Option<String>,
    tool_input: Value,
    tool_use_id: Option<String>,
    notification_type: Option<String>,
    message: Option<String>,
    trigger: Option<String>,
    stop_hook_active: Option<bool>,
    error: Value,
    last_assistant_message: Option<String>,
}

impl Payload {
    pub fn parse(event_name: &str, json: &[u8]) -> serde_json::Result<Self> {
        let fields: Fields = serde_json::from_str(&String::from_utf8_lossy(json))?;
        let step = || Step::new(fields.tool_name.as_deref().unwrap_or_default(), &fields.tool_input);
        let event = match event_name {
            "SessionStart" => Event::SessionStart { after_compaction: fields.source.as_deref() == Some("compact") },
            "UserPromptSubmit" => Event::Prompt(fields.prompt.unwrap_or_default()),
            "PreToolUse" => Event::BeforeStep(Step { call: fields.tool_use_id.clone(), ..step() }),
            "PostToolUse" => Event::AfterStep(step()),
            "PostToolUseFailure" => Event::AfterStep(Step { failed: true, ..step() }),
            "PermissionRequest" => Event::PermissionAsked(step()),
            "PermissionDenied" => Event::PermissionDenied(step()),
            "Notification" => match fields.notification_type.as_deref() {
                Some("agent_needs_input" | "elicitation_dialog" | "elicitation_url_dialog") => {
                    Event::Dialog(fields.message.unwrap_or_default())
                }
                _ => Event::Other,
            },
            "SubagentStart" => Event::SubagentStart,
            "SubagentStop" => Event::SubagentStop,
            "PostCompact" => Event::Compacted { trigger: fields.trigger.unwrap_or_default() },
            "Stop" => Event::Stop { continued: fields.stop_hook_active == Some(true) },
            "StopFailure" => Event::Failed {
                failure: Failure::named(fields.error.as_str().unwrap_or_default()),
                words: fields.last_assistant_message.clone().unwrap_or_default(),
            },
            "SessionEnd" => Event::SessionEnd,
            _ => Event::Other,
        };
        Ok(Self {
            event,
            session: fields.session_id.as_deref().map_or("unknown".into(), file_name_safe),
            agent: fields.agent_id.as_deref().filter(|id| !id.is_empty()).map(file_name_safe),
            transcript: fields.transcript_path,
            cwd: fields.cwd,
            last_words: fields.last_assistant_message,
        })
    }
}

/// Whether the client that runs this hook has a terminal.
pub fn is_attended() -> bool {
    std::env::var_os("CLAUDE_CODE_SESSION_ATTENDED").is_none_or(|attended| attended != "0")
}

/// The root of the project whose client runs this hook.
pub fn project_dir() -> Option<PathBuf> {
    std::env::var_os("CLAUDE_PROJECT_DIR").map(PathBuf::from)
}

/// Whether a prompt is the client's word on background work, and not a person's.
pub fn is_notification(prompt: &str) -> bool {
    prompt.trim_start().starts_with("<task-notification>")
}

/// Whether the person sees the notices in a reply to this event.
pub fn shows_notices(event_name: &str) -> bool {
    is_attended()
        && !matches!(event_name, "SessionEnd" | "StopFailure" | "Notification" | "PostCompact" | "SubagentStop")
}

/// Ids become parts of file names.
fn file_name_safe(id: &str) -> String {
    id.chars().take(80).map(|c| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' }).collect()
}

#[derive(Debug, Default)]
pub struct Reply {
    /// For the model.
    pub context: String,
    /// Refuses the prompt, step or permission with this reason, or keeps a turn from ending.
    pub refusal: Option<String>,
    /// Ends the turn, with this reason.
    pub halt: Option<String>,
    /// For the person's screen.
    pub notices: Vec<String>,
}

impl Reply {
    pub fn refusing(reason: impl Into<String>) -> Self {
        Self { refusal: Some(reason.into()), ..Self::default() }
    }

    /// How many more characters of context arrive whole.
    pub fn room(&self) -> usize {
        CONTEXT_LIMIT.saturating_sub(self.context.chars().count() + 1)
    }

    pub fn add_context(&mut self, lines: &str) {
        if !self.context.is_empty() && !lines.is_empty() {
            self.context.push('\n');
        }
        self.context.push_str(lines);
    }

    /// `None` when there is nothing to say.
    pub fn to_json(&self, event_name: &str) -> Option<Value> {
        let mut reply = json!({});
        let mut specific = json!({});
        if !self.context.is_empty() {
            specific["additionalContext"] = json!(self.context);
        }
        match (&self.refusal, event_name) {
            (None, _) => {}
            (Some(reason), "PreToolUse") => {
                specific["permissionDecision"] = json!("deny");
                specific["permissionDecisionReason"] = json!(reason);
            }
            (Some(reason), "PermissionRequest") => {
                specific["decision"] = json!({"behavior": "deny", "message": reason})
            }
            (Some(reason), _) => reply = json!({"decision": "block", "reason": reason}),
        }
        if specific != json!({}) {
            specific["hookEventName"] = json!(event_name);
            reply["hookSpecificOutput"] = specific;
        }
        if let Some(reason) = &self.halt {
            reply["continue"] = json!(false);
            reply["stopReason"] = json!(reason);
        }
        if !self.notices.is_empty() {
            reply["systemMessage"] = json!(self.notices.join("\n"));
        }
        (reply != json!({})).then_some(reply)
    }
}
