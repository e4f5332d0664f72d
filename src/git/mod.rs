//! Git, behind one door.

pub mod list;
pub mod repository;
pub mod stream;

use std::ffi::OsStr;
use std::io;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Result, bail};

use crate::problem::problem;

/// The trailer that marks a commit as ours. Its value is [`LOG_COMMIT`] or [`SETUP_COMMIT`].
pub const TRAILER: &str = "Scaffold";
/// Transcripts, briefs and the record of what the agent has seen.
pub const LOG_COMMIT: &str = "log";
/// Generated files: `new`, `init`, `upgrade` and the like.
pub const SETUP_COMMIT: &str = "setup";

/// Set when git or an editor runs us. They would point git at another repository, or change what
/// our paths mean.
pub const INHERITED: [&str; 9] = [
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_COMMON_DIR",
    "GIT_PREFIX",
    "GIT_LITERAL_PATHSPECS",
    "GIT_GLOB_PATHSPECS",
    "GIT_NOGLOB_PATHSPECS",
    "GIT_ICASE_PATHSPECS",
];

/// What git leaves in its folder while an operation is under way.
const UNDER_WAY: [(&str, &str); 7] = [
    ("rebase-merge", "a rebase"),
    ("rebase-apply", "a rebase"),
    ("MERGE_HEAD", "a merge"),
    ("CHERRY_PICK_HEAD", "a cherry-pick"),
    ("REVERT_HEAD", "a revert"),
    ("sequencer", "a cherry-pick or revert"),
    ("BISECT_LOG", "a bisect"),
];

pub fn message(subject: &str, kind: &str) -> String {
    format!("{subject}\n\n{TRAILER}: {kind}\n")
}

#[derive(Clone, Debug)]
pub struct Git {
    dir: PathBuf,
}

impl Git {
    pub fn at(dir: &Path) -> Self {
        Self { dir: dir.to_owned() }
    }

    /// A git command that never prompts, takes no lock just to read, and prints plainly.
    pub fn command<S: AsRef<OsStr>>(&self, args: impl IntoIterator<Item = S>) -> Command {
        let mut command = Command::new("git");
        for name in INHERITED {
            command.env_remove(name);
        }
        command
            .current_dir(&self.dir)
            .env("GIT_OPTIONAL_LOCKS", "0")
            .env("GIT_TERMINAL_PROMPT", "0")
            .args(["-c", "core.quotePath=false", "-c", "color.ui=false", "-c", "log.showSignature=false"])
            .args(args)
            .stdin(Stdio::null());
        command
    }

    /// The operation that has yet to be finished or aborted, as in "a rebase". `own_dir` holds this work tree's HEAD.
    pub fn under_way(&self, own_dir: &Path) -> Option<&'static str> {
        // In a reftable repository, some markers are refs with no file.
        let has_reftable = own_dir.join("reftable").exists();
        let is_ref =
            |marker: &str| marker.ends_with("_HEAD") && self.run(["rev-parse", "-q", "--verify", marker]).is_ok();
        let is_left = |marker| own_dir.join(marker).exists() || (has_reftable && is_ref(marker));
        UNDER_WAY.into_iter().find(|(marker, _)| is_left(*marker)).map(|(_, operation)| operation)
    }

    /// Its output, less the last line end.
    pub fn run<S: AsRef<OsStr>>(&self, args: impl IntoIterator<Item = S>) -> Result<String> {
        let stdout = output(&mut self.command(args))?;
        Ok(String::from_utf8_lossy(stdout.strip_suffix(b"\n").unwrap_or(&stdout)).into_owned())
    }
}

/// Runs a command from [`Git::command`]. A failure carries git's own words.
pub fn output(command: &mut Command) -> Result<Vec<u8>> {
    let output = command.output().map_err(not_started)?;
    if !output.status.success() {
        let mut args = command.get_args().map(OsStr::to_string_lossy);
        let verb = args.find(|arg| !arg.starts_with('-') && !arg.contains('=')).unwrap_or_default();
        let words = if output.stderr.is_empty() { &output.stdout } else { &output.stderr };
        bail!("git {verb} failed: {}", String::from_utf8_lossy(words).trim());
    }
    Ok(output.stdout)
}

pub fn not_started(error: io::Error) -> anyhow::Error {
    problem(format!("cannot run git: {error}"), "install git (https://git-scm.com) and put it on PATH")
}
