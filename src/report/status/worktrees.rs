//! Work that the agent has done outside the main checkout.

use anyhow::Result;
use serde::Serialize;

use crate::facts::{Facts, worktrees};
use crate::git::repository::Repository;

#[derive(Debug, Serialize)]
pub struct Worktree {
    pub path: String,
    /// `None` if its HEAD is detached.
    pub branch: Option<String>,
    /// Commits that the main checkout lacks.
    pub commits: usize,
    pub uncommitted: usize,
}

pub fn list(facts: &Facts) -> Result<Vec<Worktree>> {
    let Ok(repository) = facts.repository() else { return Ok(Vec::new()) };
    let describe = |worktree: Repository| {
        let (git, merged) = (worktree.git(), repository.head()?.map(|head| format!("^{head}")));
        Ok(Worktree {
            path: worktree.top.display().to_string(),
            branch: git.run(["symbolic-ref", "-q", "--short", "HEAD"]).ok(),
            commits: git
                .run(["rev-list", "--count", "HEAD"].into_iter().chain(merged.as_deref()).chain(["--"]))?
                .parse()?,
            uncommitted: git.run(["status", "--porcelain", "--untracked-files=all"])?.lines().count(),
        })
    };
    worktrees::list(&facts.project, repository).into_iter().map(describe).collect()
}
