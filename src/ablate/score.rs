//! Decides whether a turn showed a behaviour.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, bail};
use walkdir::WalkDir;

use super::probe::Behaviour;
use super::workspace::Workspace;
use crate::error::user_error;
use crate::model::ToolCall;
use crate::store::{LOCAL, SEEN, SESSIONS};
use crate::sys::process;
use crate::text;

/// The shell's status for a program that it cannot find.
const NOT_FOUND: i32 = 127;

/// What the model said and did.
#[derive(Default)]
pub struct TurnOutput {
    pub messages: Vec<String>,
    pub steps: Vec<ToolCall>,
}

/// Digests of the files that any behaviour watches. Commits do not affect it.
pub struct Snapshot(BTreeMap<PathBuf, String>);

impl Snapshot {
    pub fn take(root: &Path, behaviours: &[Behaviour]) -> Self {
        let globs: Vec<_> = behaviours.iter().flat_map(|behaviour| &behaviour.changed).collect();
        // Our hooks write these, and only in some arms.
        let ours = [LOCAL, SEEN, SESSIONS].map(|path| root.join(path));
        let entries = WalkDir::new(root).into_iter().filter_entry(|entry| {
            !globs.is_empty() && entry.file_name() != ".git" && !ours.iter().any(|path| entry.path() == path)
        });
        let digest = |entry: walkdir::DirEntry| {
            let relative = entry.path().strip_prefix(root).ok()?;
            globs.iter().find(|glob| glob.0.is_match(relative))?;
            let content = match entry.file_type().is_file() {
                true => fs::read(entry.path()).ok()?,
                false => entry.path().read_link().ok()?.into_os_string().into_encoded_bytes(),
            };
            Some((relative.to_owned(), text::digest(content)))
        };
        Self(entries.flatten().filter_map(digest).collect())
    }
}

/// Rejects a command with a shell syntax error.
pub fn check_commands(behaviours: &[Behaviour]) -> Result<()> {
    for (name, line) in behaviours.iter().filter_map(|behaviour| Some((&behaviour.name, behaviour.command.as_ref()?))) {
        let finished =
            process::run_limited(std::process::Command::new("sh").args(["-nc", line]), b"", Duration::from_secs(30))?;
        if !finished.succeeded() {
            let message =
                format!("the command of behaviour `{name}` has a shell syntax error: {}", finished.stderr.trim());
            return Err(user_error(message, "correct it"));
        }
    }
    Ok(())
}

/// An error means that the run cannot be scored. It does not mean that the behaviour is absent.
pub fn score(
    behaviours: &[Behaviour],
    output: &TurnOutput,
    before: &Snapshot,
    workspace: &Workspace,
    timeout: Duration,
) -> Result<BTreeMap<String, bool>> {
    // Taken before running any command, since those may write files.
    let after = Snapshot::take(workspace.project.root(), behaviours);
    let shows = |behaviour: &Behaviour| -> Result<bool> {
        Ok(match behaviour {
            Behaviour { reply: Some(pattern), .. } => output.messages.iter().any(|message| pattern.0.is_match(message)),
            Behaviour { changed: Some(glob), .. } => (before.0.keys().chain(after.0.keys()))
                .any(|path| glob.0.is_match(path) && before.0.get(path) != after.0.get(path)),
            Behaviour { tool: Some(tools), input, .. } if !tools.trim().is_empty() => output.steps.iter().any(|step| {
                tools.split('|').any(|tool| tool.trim().eq_ignore_ascii_case(&step.tool))
                    && input.as_ref().is_none_or(|pattern| pattern.0.is_match(&step.subject))
            }),
            Behaviour { name, command, exit, .. } => {
                let mut command = process::shell(command.as_deref().unwrap_or_default());
                workspace.isolate(&mut command)?;
                let finished = process::run_limited(&mut command, b"", timeout)?;
                let expected = i32::from(exit.unwrap_or(0));
                match finished.code {
                    None => bail!("the command of `{name}` timed out or was killed"),
                    Some(NOT_FOUND) if expected != NOT_FOUND => {
                        bail!("the command of `{name}` was not found: {}", finished.stderr.trim())
                    }
                    Some(code) => code == expected,
                }
            }
        })
    };
    behaviours.iter().map(|behaviour| Ok((behaviour.name.clone(), shows(behaviour)?))).collect()
}
