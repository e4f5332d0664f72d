//! The linked worktrees in which the agent works: those inside the project, and those created during a tick.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::Result;
use chrono::{DateTime, Utc};

use crate::error::OrLog;
use crate::git::repository::Repository;
use crate::store::{Key, Project};

const CREATED_IN_TICKS: Key<BTreeSet<PathBuf>> = Key::new("worktrees");

pub fn list(project: &Project, repository: &Repository) -> Vec<Repository> {
    let mut all = repository.worktrees();
    if !all.is_empty() {
        let created = project.store().get(&CREATED_IN_TICKS).or_log("list the agent's worktrees").unwrap_or_default();
        all.retain(|worktree| worktree.top.starts_with(project.root()) || created.contains(&worktree.top));
    }
    all
}

/// Takes the worktrees that were created since a tick began to be the agent's.
pub fn adopt_new(project: &Project, tick_began: DateTime<Utc>) -> Result<()> {
    let all = Repository::find(project.root()).map(|repository| repository.worktrees()).unwrap_or_default();
    // Git writes this file once, when it creates the worktree.
    let created = |worktree: &Repository| worktree.own_dir.join("commondir").metadata()?.modified();
    project.store().update(&CREATED_IN_TICKS, |known| {
        let is_agents = |it: &&Repository| {
            known.contains(&it.top) || created(it).is_ok_and(|at| tick_began <= DateTime::<Utc>::from(at))
        };
        *known = all.iter().filter(is_agents).map(|worktree| worktree.top.clone()).collect();
    })
}
