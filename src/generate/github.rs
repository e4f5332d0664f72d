//! Creates a GitHub repository with the user's `gh` command.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result};

use super::commit;
use crate::error::user_error;
use crate::store::Project;
use crate::sys::process;
use crate::{text, transcript};

const TIMEOUT: Duration = Duration::from_secs(120);

pub struct Remote {
    gh: PathBuf,
    pub is_public: bool,
}

impl Remote {
    /// Checks the prerequisites before anything is created.
    pub fn check(root: &Path, is_public: bool) -> Result<Self> {
        if let Some(top) = commit::repository(root) {
            return Err(user_error(
                format!("--github needs a new repository, and {} is one already", top.display()),
                "omit --github; to push to that repository's remote, set `git.push = true` in .scaffold/config.toml",
            ));
        }
        let gh = which::which("gh").map_err(|_| {
            user_error(
                "--github needs the GitHub CLI, and `gh` was not found",
                "install it from https://cli.github.com, then run `gh auth login`",
            )
        })?;
        Ok(Self { gh, is_public })
    }

    pub(super) fn create(&self, project: &Project) -> Result<()> {
        let visibility = if self.is_public { "--public" } else { "--private" };
        let mut command = Command::new(&self.gh);
        command.args(["repo", "create", &project.name(), visibility, "--source", ".", "--remote", "origin"]);
        command.current_dir(project.root()).env("GH_PROMPT_DISABLED", "1");
        let finished = process::run_limited(&mut command, b"", TIMEOUT).context("cannot run gh")?;
        if finished.succeeded() {
            return Ok(());
        }
        let cause = if finished.timed_out {
            "timed out after two minutes".into()
        } else {
            text::one_line(&finished.stderr, 400)
        };
        Err(user_error(
            format!("gh repo create failed: {cause}\nThe project was not created."),
            "check `gh auth status` and that the name is free on GitHub, or omit --github",
        ))
    }

    /// Makes the first push and returns the remote's URL. The remote already exists, so a failure is not rolled back.
    pub fn push(&self, project: &Project) -> Result<String> {
        transcript::push_now(project)?;
        project.git().run(["remote", "get-url", "origin"])
    }
}
