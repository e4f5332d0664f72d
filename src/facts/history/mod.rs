//! Facts from the git history: which commits are work, and when each document last changed.

mod last_change;
mod log;
mod reader;
#[cfg(test)]
mod tests;

use std::path::Path;

use anyhow::Result;
use chrono::{DateTime, Utc};

use crate::error::user_error;
pub use crate::facts::document::Document;
use crate::git::repository::Repository;
pub use last_change::{History, LastChange};
use log::{Contents, EditKind, Location, Log};

#[derive(Clone, Debug)]
pub struct Commit {
    pub id: String,
    /// Author time, which survives a rebase.
    pub at: DateTime<Utc>,
    /// Commit time, which is the order of [`walk`].
    pub committed: DateTime<Utc>,
    pub subject: String,
    pub is_work: bool,
    /// The documents that it edited. For INTENT.md, whitespace changes and renames do not count.
    pub changed: Vec<Document>,
}

/// The commits that touch `dir`, newest first, in any repository. Skips merges, and the boundary commit of a shallow
/// clone, whose changes are unknown.
pub fn walk(dir: &Path) -> Result<impl Iterator<Item = Result<Commit>> + use<>> {
    let repository = Repository::find(dir).ok_or_else(|| {
        user_error(
            format!("{} is not in a git repository", dir.display()),
            "name a project's folder, or run `git init`",
        )
    })?;
    let location = Location::project(&repository.prefix);
    let mut log = repository.head()?.map(|head| Log::start(&repository, &location, &[head])).transpose()?;
    let mut contents = Contents::new(&repository, &location);
    let mut next = move || {
        while let Some(log) = &mut log
            && let Some(entry) = log.next()?
        {
            if !entry.touches_project || entry.parents.len() > 1 || contents.is_shallow_boundary(&entry)? {
                continue;
            }
            let mut changed = Vec::new();
            for edit in &entry.edits {
                // Reading every version of a log that keeps growing would take quadratic time.
                if edit.document != Document::Intent || matches!(contents.classify(&entry, edit)?, EditKind::Changed) {
                    changed.push(edit.document);
                }
            }
            let (id, subject) = log.id_and_subject();
            let [at, committed] =
                [entry.authored, entry.committed].map(|time| DateTime::from_timestamp(time, 0).unwrap_or_default());
            return Ok(Some(Commit { id, at, committed, subject, is_work: entry.is_work, changed }));
        }
        Ok(None)
    };
    Ok(std::iter::from_fn(move || next().transpose()))
}
