//! The projects that this machine has made or run.

use std::collections::BTreeSet;
use std::path::PathBuf;

use super::{Project, cache, user_state_dir};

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
        let _ = cache::update(&file, change);
    }
}

/// Their roots. Some may have moved or gone since.
pub fn roots() -> BTreeSet<PathBuf> {
    file().map(|file| cache::load(&file)).unwrap_or_default()
}
