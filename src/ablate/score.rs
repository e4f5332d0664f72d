//! Did a turn show a behaviour?

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, bail};
use walkdir::WalkDir;

use super::bench::Bench;
use super::probe::Behaviour;
use crate::error::user_error;
use crate::model::ToolCall;
use crate::store::{LOCAL, SEEN, SESSIONS};
use crate::sys::process;
use crate::text;

/// The shell's status for a program that it cannot find.
const NOT_FOUND: i32 = 127;

/// What the model said and did.
#[derive(Default)]
pub struct Conduct {
    pub said: Vec<String>,
    pub steps: Vec<ToolCall>,
}

/// Digests of the files that some behaviour watches. Commits make no difference to it.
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
                false => entry.path().read_link().ok()?.into_os_string().into_vec(),
            };
            Some((relative.to_owned(), text::digest(content)))
        };
        Self(entries.flatten().filter_map(digest).collect())
    }
}

/// Refuses a command that the shell cannot even read.
pub fn check_commands(behaviours: &[Behaviour]) -> Result<()> {
    for (name, line) in behaviours.iter().filter_map(|behaviour| Some((&behaviour.name, behaviour.command.as_ref()?))) {
        let finished =
            process::run_limited(std::process::Command::new("sh").args(["-nc", line]), b"", Duration::from_secs(30))?;
        if !finished.succeeded() {
            let what = format!("the command of behaviour `{name}` is no shell line: {}", finished.stderr.trim());
            return Err(user_error(what, "correct it"));
        }
    }
    Ok(())
}

/// An error means that the run cannot be scored, which is not the behaviour's absence.
pub fn score(
    behaviours: &[Behaviour],
    conduct: &Conduct,
    before: &Snapshot,
    bench: &Bench,
    limit: Duration,
) -> Result<BTreeMap<String, bool>> {
    // Before any command, which may write files of its own.
    let after = Snapshot::take(bench.project.root(), behaviours);
    let shows = |behaviour: &Behaviour| -> Result<bool> {
        Ok(match behaviour {
            Behaviour { reply: Some(pattern), .. } => conduct.said.iter().any(|said| pattern.0.is_match(said)),
            Behaviour { changed: Some(glob), .. } => (before.0.keys().chain(after.0.keys()))
                .any(|path| glob.0.is_match(path) && before.0.get(path) != after.0.get(path)),
            Behaviour { tool: Some(tools), input, .. } if !tools.trim().is_empty() => {
                conduct.steps.iter().any(|step| {
                    tools.split('|').any(|tool| tool.trim().eq_ignore_ascii_case(&step.tool))
                        && input.as_ref().is_none_or(|pattern| pattern.0.is_match(&step.subject))
                })
            }
            Behaviour { name, command, exit, .. } => {
                let mut command = process::shell(command.as_deref().unwrap_or_default());
                bench.confine(&mut command)?;
                let finished = process::run_limited(&mut command, b"", limit)?;
                let expected = i32::from(exit.unwrap_or(0));
                match finished.code {
                    None => bail!("the command of `{name}` did not end by itself"),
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
