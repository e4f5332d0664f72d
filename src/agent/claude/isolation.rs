//! Launching the client for an experiment: with or without configuration, and all else equal.

use std::fs::File;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use serde_json::json;

use super::settings::{self, Settings};

/// The project's instruction files, from its root.
pub const INSTRUCTION_FILES: [&str; 3] = [settings::INSTRUCTIONS, settings::INNER_INSTRUCTIONS, settings::RULES];
/// Globs for all that configures the client from inside a repository.
pub const CONFIGURATION: [&str; 5] =
    ["**/CLAUDE.md", "**/CLAUDE.local.md", "**/AGENTS.md", "**/.claude/**", "**/.mcp.json"];
/// Set when we are ourselves run from a session, and would point hooks at its project.
pub const PROJECT_VARIABLE: &str = "CLAUDE_PROJECT_DIR";
pub const COMPACT: &str = "/compact";

/// Settings that decide who answers and what is allowed, which even a bare arm keeps.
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
pub enum Loads {
    /// The user's configuration and the folder's.
    Everything,
    /// The folder's alone. Tools and system prompt stay the client's usual ones.
    Folder,
    /// The client's `--bare`, which also cuts its tools and system prompt, and takes only an API key.
    Nothing,
}

pub struct Isolation<'a> {
    pub loads: Loads,
    pub effort: Option<&'a str>,
    /// Added to the system prompt.
    pub told: &'a str,
}

impl Isolation<'_> {
    /// For a command that runs in `dir`. Settings can hold keys, so they go in `file` and not in arguments.
    pub fn apply(&self, command: &mut Command, dir: &Path, file: &Path) -> Result<()> {
        let mut extra = Settings::default();
        if self.loads != Loads::Everything {
            let users = settings::user_folder().map(|folder| essentials(&folder, "settings.json"));
            let folders = essentials(dir, settings::SHARED);
            extra = users.unwrap_or_default();
            // These outrank the folder's, where the user's would not.
            extra.values.retain(|key, value| {
                if let Some(inner) = value.as_object_mut() {
                    let is_overridden =
                        |name: &String| folders.values.get(key).is_some_and(|all| all.get(name).is_some());
                    inner.retain(|name, value| value.is_array() || !is_overridden(name));
                }
                value.is_object() || !folders.values.contains_key(key)
            });
            command.args(["--setting-sources", "project", "--strict-mcp-config"]);
        }
        if self.loads == Loads::Nothing {
            command.arg("--bare");
        }
        // Memory goes by path, so it would carry one run's lessons into the next.
        extra.values.insert("autoMemoryEnabled".into(), json!(false));
        extra.set_excluded(&settings::parent_instructions(dir), true);
        let private = File::options().write(true).create(true).truncate(true).mode(0o600).open(file);
        (private.and_then(|mut private| private.write_all(extra.to_text().as_bytes())))
            .with_context(|| format!("cannot write {}", file.display()))?;
        command.arg("--settings").arg(file).args(["--append-system-prompt", self.told]);
        command.args(self.effort.iter().flat_map(|effort| ["--effort", effort]));
        Ok(())
    }
}

/// A settings file, less all that could steer the model. The client ignores an invalid one too.
pub fn essentials(folder: &Path, name: &str) -> Settings {
    let mut settings = Settings::load(folder, name).unwrap_or_default();
    settings.values.retain(|key, _| ESSENTIAL.contains(&key.as_str()));
    settings
}

/// Makes a turn as cheap as one can be, for a check of the sign-in.
pub fn cheapen(command: &mut Command) {
    command.args(["--tools", "", "--system-prompt", "Answer in one word.", "--no-session-persistence"]);
}
