//! Whether the client will run our hooks, and stand-ins for its events with which to try them.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::Result;
use serde_json::{Value, json};

use super::settings::{self, LOCAL, SHARED, Settings};
use crate::agent::{Client, LaunchOptions};
use crate::error::user_error;
use crate::model::TICK;
use crate::sys::process;

const SWITCH: &str = "disableAllHooks";
const TIME_LIMIT: Duration = Duration::from_secs(30);

pub fn check_wiring(root: &Path) -> Result<()> {
    let missing = Settings::load(root, SHARED)?.unwired_events().join(", ");
    check_hooks_are_on(root)?;
    if missing.is_empty() {
        return Ok(());
    }
    Err(user_error(format!("the client's settings lack our hooks for {missing}"), "run `scaffold doctor --fix`"))
}

/// Fails if a setting at any level keeps the project's hooks from running.
pub fn check_hooks_are_on(root: &Path) -> Result<()> {
    let read = |file: &PathBuf, key: &str| {
        Settings::load(root, &file.to_string_lossy()).ok()?.values.get(key).and_then(Value::as_bool)
    };
    let managed = |key| Some((settings::managed_files().into_iter().find(|file| read(file, key).is_some())?, key));
    // The local file overrides the other two. The shared one cannot switch on what the user has switched off.
    let own = settings::user_folder().map(|folder| folder.join("settings.json"));
    let deciding = match read(&LOCAL.into(), SWITCH) {
        Some(_) => [Some(LOCAL.into()), None],
        None => [Some(SHARED.into()), own],
    };
    let switches = [SWITCH, "allowManagedHooksOnly"].into_iter().filter_map(managed);
    let mut switches = switches.chain(deciding.into_iter().flatten().map(|file| (file, SWITCH)));
    match switches.find(|(file, key)| read(file, key) == Some(true)) {
        Some((file, key)) => Err(user_error(
            format!(
                "`{key}` in {} keeps our hooks from running, so there are no cues and no session log",
                file.display()
            ),
            format!("remove `{key}` from that file"),
        )),
        None => Ok(()),
    }
}

/// What the client itself finds wrong in the project's settings. One wrong value makes it drop a
/// whole file, hooks included, and only the client knows every setting.
///
/// It is asked about copies, with a home of its own, so that it changes nothing of the user's.
pub fn rejected_settings(client: &Client, root: &Path) -> Result<Vec<String>> {
    let scratch = tempfile::tempdir()?;
    let folder = scratch.path().canonicalize()?.join("project");
    fs::create_dir_all(folder.join(".claude"))?;
    for name in [SHARED, LOCAL].into_iter().filter(|name| root.join(name).is_file()) {
        fs::copy(root.join(name), folder.join(name))?;
    }
    let mut command = super::client::command(client, &LaunchOptions::in_dir(&folder));
    command.arg("doctor").env("CLAUDE_CONFIG_DIR", scratch.path().join("user"));
    command.envs([("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1"), ("DISABLE_AUTOUPDATER", "1"), ("NO_COLOR", "1")]);
    // It asks npm how it was installed, and npm writes a log.
    command.env("npm_config_cache", scratch.path().join("npm")).env("npm_config_update_notifier", "false");
    let said = process::run_limited(&mut command, b"", TIME_LIMIT)?.stdout;
    let section = said.lines().skip_while(|line| line.trim() != "Invalid settings").take_while(|line| !line.is_empty());
    let opening = format!("{}/", folder.display());
    Ok(section.filter_map(|line| Some(line.split_once(&opening)?.1.replacen(" › ", ": ", 1))).collect())
}

/// One of our hooks, with an event to give it.
pub struct Trial {
    pub event: String,
    /// It only watches the clock, and has nothing to do outside a loop.
    pub is_background: bool,
    pub command: Command,
    pub payload: String,
}

impl Trial {
    pub fn is_tick(&self) -> bool {
        self.event == "UserPromptSubmit"
    }
}

/// Our hooks among `settings`, as the client would start them in the project at `root`.
pub fn trials(settings: &Settings, root: &Path) -> Vec<Trial> {
    let trial = |(event, hook): (&String, &Value)| {
        let mut command = process::shell(hook["command"].as_str().unwrap_or_default());
        command.current_dir(root).env("CLAUDE_PROJECT_DIR", root).env("CLAUDE_CODE_SESSION_ATTENDED", "1");
        let payload = json!({
            "session_id": "doctor",
            "cwd": root.to_string_lossy(),
            "hook_event_name": event,
            "prompt": TICK,
            "tool_name": "Bash",
            "tool_input": {"command": "true"},
        });
        Trial {
            event: event.clone(),
            is_background: hook["asyncRewake"] == true,
            command,
            payload: payload.to_string(),
        }
    };
    settings.our_hooks().map(trial).collect()
}
