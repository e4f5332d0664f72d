//! Cues, through the hooks that the client calls.

mod bad_input;
mod built_in;
mod client;
mod commands;
mod compaction;
mod one_way;
mod pacing;
mod similarity;
mod triggers;

use serde_json::{Value, json};

use crate::support::{Run, Sandbox};

const INTENT: &str = "# Intent\n\n## Understanding\n\nDraw maps.\n\n## Constraints\n\n- Never call the *paid* API.\n";

fn cue(project: &Sandbox, name: &str, fields: &str, text: &str) {
    project.write(format!(".scaffold/cues/{name}.md"), format!("---\n{fields}\n---\n{text}\n"));
}

fn bash(command: &str) -> Value {
    json!({"tool_name": "Bash", "tool_input": {"command": command}})
}

fn edit(project: &Sandbox, file: &str) -> Value {
    json!({"tool_name": "Edit", "tool_input": {"file_path": project.path(file)}})
}

fn with(mut payload: Value, field: &str, value: impl serde::Serialize) -> Value {
    payload[field] = json!(value);
    payload
}

/// Why the command may not run, if it may not.
#[track_caller]
fn before(project: &Sandbox, command: &str) -> Option<String> {
    project.hook("PreToolUse", bash(command)).refusal()
}

#[track_caller]
fn after(project: &Sandbox, command: &str) -> String {
    project.hook("PostToolUse", bash(command)).context()
}

#[track_caller]
fn prompt(project: &Sandbox, text: &str) -> String {
    project.hook("UserPromptSubmit", json!({"prompt": text})).context()
}

/// `source` is `startup`, `resume` or `compact`.
#[track_caller]
fn start(project: &Sandbox, source: &str) -> String {
    project.hook("SessionStart", json!({"source": source})).context()
}

/// A hook of a session that the user watches.
fn attended(project: &Sandbox, event: &str, fields: Value) -> Run {
    let mut project = project.clone();
    project.set("CLAUDE_CODE_SESSION_ATTENDED", "1");
    project.hook(event, fields)
}

/// A project whose ticks run, since it has an open item.
fn with_open_item() -> Sandbox {
    let project = Sandbox::project();
    project.write("INTENT.md", INTENT);
    project.write("queue.md", "- Parse the tariff table\n");
    project.write("devlog.md", "Began.\n");
    project.commit("Plan", 0.0);
    project
}
