//! The worker subagent's definition.
//!
//! It is of use only beside a running proxy, so it is never committed: its folder ignores itself,
//! which keeps it out of `git status` and out of what counts as the agent's work.

use std::fs;
use std::io::ErrorKind;

use anyhow::{Context, Result};

use super::{MARKER, circles};
use crate::project::{Project, state};

const FOLDER: &str = ".claude/agents/scaffold";
const DEFINITION: &str = include_str!("worker.md");

fn files() -> [(&'static str, String); 2] {
    // The client's limit is only a backstop: ours leaves the worker a turn in which to report.
    let definition = DEFINITION.replace("{marker}", MARKER).replace("{turns}", &(circles::MOST_STEPS + 1).to_string());
    [(".gitignore", "# Written by scaffold while projection is on.\n*\n".into()), ("worker.md", definition)]
}

pub fn install(project: &Project) -> Result<()> {
    for (name, content) in files() {
        let path = project.path(FOLDER).join(name);
        if fs::read_to_string(&path).ok().as_ref() != Some(&content) {
            state::replace(&path, content.as_bytes(), 0o644)?;
        }
    }
    Ok(())
}

pub fn remove(project: &Project) -> Result<()> {
    let folder = project.path(FOLDER);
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
