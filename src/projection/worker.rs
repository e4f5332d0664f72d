//! The worker subagent's definition.
//!
//! It is of use only beside a running proxy, so it is never committed: its folder ignores itself,
//! which keeps it out of `git status` and out of what counts as the agent's work.

use std::fs;
use std::io::ErrorKind;
use std::path::PathBuf;

use anyhow::{Context, Result};

use super::{MARKER, circles};
use crate::agent::claude::subagent;
use crate::store::Project;
use crate::sys;

const DESCRIPTION: &str = "Does a long job (many reads, edits and test runs) at a far lower cost than you can. \
    Use it proactively for any job of more than about 30 steps. It sees none of your conversation, \
    so give it the whole goal, the constraints, and how to tell that it is done.";
const PROMPT: &str = include_str!("worker.md");

fn folder(project: &Project) -> PathBuf {
    project.path(subagent::FOLDER).join("scaffold")
}

fn files() -> [(&'static str, String); 2] {
    // The client's limit is only a backstop: ours leaves the worker a turn in which to report.
    let turns = circles::MOST_STEPS + 1;
    let definition = subagent::definition("scaffold-worker", DESCRIPTION, turns, &format!("{MARKER}\n\n{PROMPT}"));
    [(".gitignore", "# Written by scaffold while projection is on.\n*\n".into()), ("worker.md", definition)]
}

pub fn install(project: &Project) -> Result<()> {
    for (name, content) in files() {
        let path = folder(project).join(name);
        if fs::read_to_string(&path).ok().as_ref() != Some(&content) {
            sys::fs::replace(&path, content.as_bytes(), 0o644)?;
        }
    }
    Ok(())
}

pub fn remove(project: &Project) -> Result<()> {
    let folder = folder(project);
    if !fs::read_to_string(folder.join("worker.md")).is_ok_and(|definition| definition.contains(MARKER)) {
        return Ok(());
    }
    for (name, _) in files().into_iter().rev() {
        let path = folder.join(name);
        let removed = fs::remove_file(&path)
            .or_else(|error| if error.kind() == ErrorKind::NotFound { Ok(()) } else { Err(error) });
        removed.with_context(|| format!("cannot remove {}", path.display()))?;
    }
    // Only empty folders go.
    for folder in folder.ancestors().take(2) {
        let _ = fs::remove_dir(folder);
    }
    Ok(())
}
