//! No edit, limit or alert is lost, whatever the user, the agent or their tools do to the repository.

mod branches;
mod budgets;
mod debug_log;
mod git_clean;
mod git_hooks;
mod notifications;
mod transcripts;
mod worktrees;

use serde_json::{Value, json};

use crate::support::looping::RARELY;
use crate::support::model::{Answer, Model, call, tool_use};
use crate::support::terminal::Terminal;
use crate::support::{BINARY, Run, Sandbox, eventually};

/// The price of one [`costly_step`], in USD.
const STEP_COST: f64 = 0.30;

fn status(project: &Sandbox) -> Value {
    project.scaffold(&["status", "--json"]).json()
}

fn cost(project: &Sandbox) -> f64 {
    status(project)["cost"]["usd"].as_f64().unwrap()
}

/// Runs one tick, whatever back-off the last one earned, and waits for its log to be committed.
#[track_caller]
fn run_tick(project: &Sandbox) {
    project.scaffold(&["resume"]).ok();
    project.scaffold(&["run", "--once"]).ok();
    project.settle();
}

/// Launches `start` or `run` in a terminal.
fn launch(project: &Sandbox, command: &str) -> Terminal {
    Terminal::open(project, BINARY, &[command])
}

/// Changes a setting and commits it, so that the work tree stays clean.
fn commit_setting(project: &Sandbox, name: &str, value: &str) {
    project.configure(name, value);
    project.git(&["commit", "-qm", &format!("Set {name}"), ".scaffold/config.toml"]);
}

/// Sets the day's budget, and a model whose price is known.
fn set_budget(project: &Sandbox, usd: &str) {
    commit_setting(project, "agent.model", "'claude-sonnet-4-5'");
    commit_setting(project, "budget.usd_per_day", usd);
}

fn costly_step(command: &str) -> Answer {
    Answer::Blocks(vec![tool_use("Bash", json!({"command": command}))], 100_000)
}

/// The steps that take the agent into `.claude/worktrees/tariffs`. The tool is deferred, so it is loaded first.
fn enter_worktree() -> [Answer; 2] {
    [call("ToolSearch", json!({"query": "select:EnterWorktree"})), call("EnterWorktree", json!({"name": "tariffs"}))]
}

/// Records what `notify.command` is sent, outside the repository.
fn record_notifications(project: &Sandbox) {
    commit_setting(project, "notify.command", "'cat >> ~/notifications'");
}

fn notifications(project: &Sandbox) -> Vec<Value> {
    let lines = std::fs::read_to_string(project.home().join("notifications")).unwrap_or_default();
    lines.lines().flat_map(serde_json::from_str).collect()
}

fn notified_events(project: &Sandbox) -> Vec<String> {
    notifications(project).iter().map(|sent| sent["event"].as_str().unwrap().to_owned()).collect()
}

/// Waits for a notification of `event` whose message contains `text`.
#[track_caller]
fn wait_for_notification(project: &Sandbox, event: &str, text: &str) {
    let matches = |sent: &Value| sent["event"] == event && sent["message"].as_str().unwrap().contains(text);
    let arrived = eventually(|| notifications(project).iter().any(matches));
    assert!(arrived, "{event} with {text:?} was never sent, only {:?}", notifications(project));
}

/// A project with the files and the log of version 0.1.0, set up like [`working`](crate::support::looping::working).
fn released_project(model: &Model) -> Sandbox {
    let machine = Sandbox::new();
    let archive = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/samples/format-1.tar.gz");
    Run::of(&mut machine.command("tar", &["--no-same-owner", "-xzf", archive]), b"").ok();
    let mut project = machine.at("atlas");
    // The sample's hooks are too old for a loop, and `upgrade` would renew its other files too.
    project.write(".claude/settings.json", Sandbox::project().read(".claude/settings.json"));
    project.configure("loop.schedule", RARELY);
    project.use_model(model);
    project.write("queue.md", "- Parse the tariff table\n");
    project.commit("Queue the work", 0.0);
    project
}

/// Adds a bare remote that holds `main`, and turns `git.push` on.
fn add_remote(project: &Sandbox) -> Sandbox {
    let remote = project.at("../remote.git");
    remote.git(&["init", "-q", "--bare"]);
    commit_setting(project, "git.push", "true");
    project.git(&["remote", "add", "origin", remote.dir.to_str().unwrap()]);
    project.git(&["push", "-qu", "--no-verify", "origin", "main"]);
    remote
}

fn clone_of(project: &Sandbox, name: &str) -> Sandbox {
    project.git(&["clone", "-q", ".", &format!("../{name}")]);
    project.at(format!("../{name}"))
}
