//! A session's counters: steps, tokens and compactions.

mod compaction;

use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use anyhow::Result;

use super::document::is_prose;
use crate::agent::context;
use crate::model::{ToolCall, shell};
use crate::store::Project;
use crate::sys;
pub use compaction::{COMPACTIONS, compactions, measure_compaction, record_compaction};

/// The folder for the state files of sessions and subagents.
pub const FOLDER: &str = "cues/sessions";

// A step is stored as one byte, so counting it takes no lock.
const EDIT: u8 = b'e';
const TEST: u8 = b't';
const OTHER: u8 = b'.';

/// A session's main agent, or one of its subagents. Each fact is read on first use.
#[derive(Debug, Default)]
pub struct Session {
    step_log_file: Option<PathBuf>,
    /// The project, and the id of the session whose compactions count.
    origin: Option<(Project, String)>,
    transcript: Option<PathBuf>,
    step_log: OnceLock<Vec<u8>>,
    tokens: OnceLock<Option<u64>>,
    compactions: OnceLock<u32>,
}

impl Session {
    pub fn new(project: &Project, session: &str, agent: Option<&str>, transcript: Option<&Path>) -> Self {
        let own = |parent: &Path| {
            agent.map_or(parent.to_owned(), |agent| crate::agent::selected().subagent_transcript(parent, agent))
        };
        Self {
            step_log_file: Some(file(project, session, agent, "steps")),
            origin: Some((project.clone(), session.into())),
            transcript: transcript.map(own),
            ..Self::default()
        }
    }

    /// A point in a recorded session. `step_log` has the [`step_code`] of each step so far.
    pub fn recorded(step_log: Vec<u8>, tokens: Option<u64>, compactions: u32) -> Self {
        Self { step_log: step_log.into(), tokens: tokens.into(), compactions: compactions.into(), ..Self::default() }
    }

    pub fn record_step(&self, step: Option<&ToolCall>) -> Result<()> {
        let Some(path) = &self.step_log_file else { return Ok(()) };
        Ok(sys::fs::open_append(path)?.write_all(&[step.map_or(OTHER, step_code)])?)
    }

    pub fn steps(&self) -> u64 {
        self.step_log().len() as u64
    }

    /// Edits to source files since tests last ran.
    pub fn untested_edits(&self) -> usize {
        self.step_log().iter().rev().take_while(|code| **code != TEST).filter(|code| **code == EDIT).count()
    }

    /// The size of the context at the last reply.
    pub fn tokens(&self) -> Option<u64> {
        *self.tokens.get_or_init(|| context::current_tokens(self.transcript.as_deref()?))
    }

    /// Whether both calls are known to come from the same reply.
    pub fn are_one_batch(&self, earlier: Option<&str>, later: Option<&str>) -> bool {
        let known = self.transcript.as_deref().zip(earlier.zip(later));
        known.is_some_and(|(transcript, (earlier, later))| context::are_one_batch(transcript, earlier, later))
    }

    pub fn compactions(&self) -> u32 {
        *self
            .compactions
            .get_or_init(|| self.origin.as_ref().map_or(0, |(project, session)| compactions(project, session)))
    }

    fn step_log(&self) -> &[u8] {
        self.step_log.get_or_init(|| self.step_log_file.iter().flat_map(std::fs::read).next().unwrap_or_default())
    }
}

pub fn file(project: &Project, session: &str, agent: Option<&str>, extension: &str) -> PathBuf {
    let agent = agent.map(|agent| format!("+{agent}")).unwrap_or_default();
    project.local(format!("{FOLDER}/{session}{agent}.{extension}"))
}

pub fn step_code(step: &ToolCall) -> u8 {
    if step.writes_file && !step.failed && !step.file.as_deref().is_none_or(is_prose) {
        EDIT
    } else if step.command.as_deref().is_some_and(runs_tests) {
        TEST
    } else {
        OTHER
    }
}

/// A heuristic on the command's words, which must be cheap because it runs on every step.
pub fn runs_tests(line: &str) -> bool {
    const RUNNERS: [&str; 12] =
        ["pytest", "unittest", "tox", "nox", "jest", "vitest", "mocha", "rspec", "phpunit", "ctest", "nextest", "bats"];
    const NON_RUNNERS: [&str; 15] =
        ["test", "git", "ls", "cat", "cd", "grep", "rg", "echo", "find", "mkdir", "rm", "mv", "cp", "sed", "head"];
    shell::commands(line).iter().any(|command| {
        let mut words = command.split_whitespace().take(6).peekable();
        let Some(program) = words.peek().filter(|program| !NON_RUNNERS.contains(program)) else { return false };
        let runs_files = ["python", "node", "bash", "sh", "ruby"].iter().any(|name| program.starts_with(name));
        let mentions_tests = |word: &str| {
            RUNNERS.contains(&word)
                || matches!(word.split(':').next(), Some("test" | "--test"))
                || (runs_files && word.contains("test"))
        };
        program.contains("test") || words.take_while(|word| !matches!(*word, "install" | "add")).any(mentions_tests)
    })
}

/// compact-counter's rule of thumb for a session that has compacted `count` times.
pub fn band(count: u32) -> &'static str {
    match count {
        0..=2 => "warming up",
        3..=8 => "peak",
        9..=15 => "decay",
        _ => "at risk",
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn mentioning_tests_is_not_running_them() {
        for line in [
            "cd a && cargo test -q",
            "CI=1 npm run test:unit",
            "python -m pytest x",
            "tests/run",
            "go test ./...",
            "python3 test_parser.py",
            "timeout 600 uv run pytest",
        ] {
            assert!(runs_tests(line), "{line}");
        }
        for line in ["test -f a", "git commit -m test", "ls test", "pip install pytest", "cargo build"] {
            assert!(!runs_tests(line), "{line}");
        }
    }
}
