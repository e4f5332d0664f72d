//! Launches the client for an experiment, with or without configuration and with everything else equal.

use std::path::Path;
use std::process::Command;

use anyhow::Result;
use serde_json::json;

use super::settings::{self, Settings};
use crate::sys;

/// The project's instruction files, relative to its root.
pub const INSTRUCTION_FILES: [&str; 3] = [settings::INSTRUCTIONS, settings::INNER_INSTRUCTIONS, settings::RULES];
/// Globs for every file that configures the client from inside a repository.
pub const CONFIGURATION: [&str; 5] =
    ["**/CLAUDE.md", "**/CLAUDE.local.md", "**/AGENTS.md", "**/.claude/**", "**/.mcp.json"];
/// Set when we run inside a session. If inherited, it would point hooks at that session's project.
pub const PROJECT_VARIABLE: &str = "CLAUDE_PROJECT_DIR";
pub const COMPACT: &str = "/compact";

/// Settings that select the model and its permissions, which even a bare arm keeps.
const ESSENTIAL: [&str; 9] = [
    "apiKeyHelper",
    "awsAuthRefresh",
    "awsCredentialExport",
    "env",
    "model",
    "effortLevel",
    "alwaysThinkingEnabled",
    "permissions",
    "sandbox",
];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ConfigScope {
    /// The user's configuration and the project's.
    All,
    /// Only the project's. The tools and the system prompt are the client's defaults.
    Project,
    /// The client's `--bare`, which also reduces its tools and system prompt, and accepts only an API key.
    Bare,
}

pub struct Isolation<'a> {
    pub scope: ConfigScope,
    pub effort: Option<&'a str>,
    /// Appended to the system prompt.
    pub system_prompt: &'a str,
}

impl Isolation<'_> {
    /// Configures a command that runs in `dir`. Settings can contain keys, so they go in `file` and not in arguments.
    pub fn apply(&self, command: &mut Command, dir: &Path, file: &Path) -> Result<()> {
        let mut extra = Settings::default();
        if self.scope != ConfigScope::All {
            let user_settings = settings::user_folder().map(|folder| essential_settings(&folder, "settings.json"));
            let project_settings = essential_settings(dir, settings::SHARED);
            extra = user_settings.unwrap_or_default();
            // These settings override the project's, whereas the user's own would not, so drop those that conflict.
            extra.values.retain(|key, value| {
                if let Some(inner) = value.as_object_mut() {
                    let is_overridden =
                        |name: &String| project_settings.values.get(key).is_some_and(|all| all.get(name).is_some());
                    inner.retain(|name, value| value.is_array() || !is_overridden(name));
                }
                value.is_object() || !project_settings.values.contains_key(key)
            });
            command.args(["--setting-sources", "project", "--strict-mcp-config"]);
        }
        if self.scope == ConfigScope::Bare {
            command.arg("--bare");
        }
        // Memory is keyed by path, so it would carry over from one run to the next.
        extra.values.insert("autoMemoryEnabled".into(), json!(false));
        extra.set_excluded(&settings::parent_instructions(dir), true);
        sys::fs::replace(file, extra.to_text().as_bytes(), 0o600)?;
        command.arg("--settings").arg(file).args(["--append-system-prompt", self.system_prompt]);
        command.args(self.effort.iter().flat_map(|effort| ["--effort", effort]));
        Ok(())
    }
}

/// A settings file without anything that could steer the model. An invalid one is ignored, as it is by the client.
pub fn essential_settings(folder: &Path, name: &str) -> Settings {
    let mut settings = Settings::load(folder, name).unwrap_or_default();
    settings.values.retain(|key, _| ESSENTIAL.contains(&key.as_str()));
    settings
}

/// Makes a turn as cheap as possible, for checking the sign-in.
pub fn minimize_cost(command: &mut Command) {
    command.args(["--tools", "", "--system-prompt", "Answer in one word.", "--no-session-persistence"]);
}
