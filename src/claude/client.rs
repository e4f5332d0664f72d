//! Finding and launching the client.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result};

use crate::problem::problem;
use crate::{process, text};

const PACKAGE: &str = "@anthropic-ai/claude-code";
/// The version that the tests run.
pub const TESTED_VERSION: &str = "2.1.358";
/// The first with every hook event that we wire. An older one drops a settings file that names an unknown event.
const OLDEST_VERSION: [u64; 3] = [2, 1, 89];

/// The command that installs a version. A recent npm skips the install script unless told.
pub fn install(version: &str) -> String {
    format!("npm install -g {PACKAGE}@{version} --allow-scripts={PACKAGE}")
}

#[derive(Clone, Debug)]
pub struct Client {
    program: PathBuf,
    args: Vec<String>,
}

/// Settings that go to the client as flags, since it ignores a project's own until it is trusted.
#[derive(Debug, Default)]
pub struct Options<'a> {
    pub model: Option<&'a str>,
    pub permission_mode: Option<&'a str>,
    pub allow: &'a [String],
}

impl Client {
    /// `SCAFFOLD_CLAUDE`, or else `configured`: a program, which may come with arguments.
    pub fn find(configured: &str, dir: &Path) -> Result<Self> {
        let locate = |name: &str| which::which_in(name, std::env::var_os("PATH"), dir).ok();
        let (name, args) = match std::env::var("SCAFFOLD_CLAUDE") {
            Ok(path) if !path.is_empty() => (path, Vec::new()),
            _ => match shlex::split(configured).as_deref() {
                Some([name, args @ ..]) if locate(configured).is_none() => (name.clone(), args.to_vec()),
                _ => (configured.to_owned(), Vec::new()),
            },
        };
        let program = locate(&name).ok_or_else(|| {
            problem(
                format!("Claude Code is not installed: `{name}` was not found"),
                format!("install it with `{}`, or set SCAFFOLD_CLAUDE to its path", install("latest")),
            )
        })?;
        Ok(Self { program, args })
    }

    /// Its version, or an error if it is too old to run the loop.
    pub fn checked_version(&self) -> Result<String> {
        let name = self.program.display();
        let mut command = Command::new(&self.program);
        let finished = process::run_limited(command.args(&self.args).arg("--version"), b"", Duration::from_secs(30))
            .with_context(|| format!("cannot run {name}"))?;
        let numbers = |word: &str| -> Option<[u64; 3]> {
            let parts: Option<Vec<u64>> = word.split(['.', '-']).take(3).map(|part| part.parse().ok()).collect();
            parts?.try_into().ok()
        };
        let hint = format!("install {TESTED_VERSION} or later with `{}`", install("latest"));
        match finished.stdout.split_whitespace().find_map(|word| Some((word, numbers(word)?))) {
            Some((version, numbers)) if numbers >= OLDEST_VERSION => Ok(version.into()),
            Some((version, _)) => Err(problem(format!("Claude Code {version} ({name}) is too old"), hint)),
            None => {
                let said = text::one_line(&(finished.stdout + &finished.stderr), 200);
                Err(problem(format!("`{name} --version` gave no version: {said}"), hint))
            }
        }
    }

    pub fn interactive(&self, dir: &Path, options: &Options) -> Command {
        let mut command = Command::new(&self.program);
        command.current_dir(dir).args(&self.args);
        if !options.allow.is_empty() {
            command.arg("--allowedTools").args(options.allow);
        }
        for (flag, value) in [("--model", options.model), ("--permission-mode", options.permission_mode)] {
            if let Some(value) = value {
                command.args([flag, value]);
            }
        }
        command
    }
}

/// The arguments that give a session our status line.
pub fn status_line_args() -> [String; 2] {
    let line =
        serde_json::json!({"type": "command", "command": "\"$SCAFFOLD_BIN\" hook StatusLine", "refreshInterval": 60});
    ["--settings".into(), serde_json::json!({"statusLine": line}).to_string()]
}

/// The user's arguments, less those that choose a session.
pub fn for_fresh_session(args: &[String]) -> Vec<String> {
    let mut kept = Vec::new();
    let mut args = args.iter().peekable();
    while let Some(arg) = args.next() {
        match arg.split('=').next() {
            Some("-c" | "--continue" | "--fork-session") => {}
            Some("-r" | "--resume" | "--session-id") => {
                _ = args.next_if(|id| !arg.contains('=') && !id.starts_with('-'))
            }
            _ => kept.push(arg.clone()),
        }
    }
    kept
}
