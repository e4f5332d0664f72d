//! The projects that this machine has made or run.

use std::collections::BTreeSet;
use std::path::PathBuf;

use super::cache;
use super::project::{Project, user_state_dir};
use crate::error::OrLog;

fn file() -> Option<PathBuf> {
    Some(user_state_dir()?.join("projects.json"))
}

/// The list is a convenience, so a home folder that cannot be written is no error.
pub fn add(project: &Project) {
    change(|roots| roots.insert(project.root().to_owned()));
}

pub fn remove(project: &Project) {
    change(|roots| roots.remove(project.root()));
}

fn change(change: impl FnOnce(&mut BTreeSet<PathBuf>) -> bool) {
    if let Some(file) = file() {
        cache::update(&file, change).or_log("update the list of projects");
    }
}

/// The projects that are still there, and the roots of those that were moved or deleted.
pub fn projects() -> (Vec<Project>, Vec<PathBuf>) {
    let roots: BTreeSet<PathBuf> = file().map(|file| cache::load(&file)).unwrap_or_default();
    let (present, gone): (Vec<_>, _) =
        roots.into_iter().partition(|root| Project::find(root).is_ok_and(|it| it.root() == root));
    (present.iter().map(|root| Project::at(root)).collect(), gone)
}
