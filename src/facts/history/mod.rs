//! What the commits say: which are work, and when each document last changed.

mod log;
mod marks;
mod reader;
#[cfg(test)]
mod tests;

use std::path::Path;

use anyhow::Result;
use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use crate::error::user_error;
use crate::git::repository::Repository;
use crate::store::{DEVLOG, INTENT, QUEUE, README};
use log::{Contents, Log, Place, Verdict};
pub use marks::{History, Mark};

/// The files at the top of a project whose changes we follow.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Document {
    Intent,
    Log,
    Queue,
    Readme,
}

impl Document {
    const ALL: [Self; 4] = [Self::Intent, Self::Log, Self::Queue, Self::Readme];

    pub fn name(self) -> &'static str {
        [INTENT, DEVLOG, QUEUE, README][self as usize]
    }
}

#[derive(Clone, Debug)]
pub struct Commit {
    pub id: String,
    /// Author time, which survives a rebase.
    pub at: DateTime<Utc>,
    /// When it took its place in this history, which is the order of [`walk`].
    pub committed: DateTime<Utc>,
    pub subject: String,
    pub is_work: bool,
    /// The documents that it edited: INTENT.md only if by more than whitespace or a rename.
    pub changed: Vec<Document>,
}

/// The commits that touch `dir`, newest first, as git finds them. Merges are left out, and any
/// repository will do. Where a shallow clone is cut off, the commit's changes are unknown, so it
/// is left out too.
pub fn walk(dir: &Path) -> Result<impl Iterator<Item = Result<Commit>> + use<>> {
    let repository = Repository::find(dir).ok_or_else(|| {
        user_error(
            format!("{} is not in a git repository", dir.display()),
            "name a project's folder, or run `git init`",
        )
    })?;
    let place = Place::project(&repository.prefix);
    let mut log = repository.head()?.map(|head| Log::start(&repository, &place, &[head])).transpose()?;
    let mut contents = Contents::new(&repository, &place);
    let mut next = move || {
        while let Some(log) = &mut log
            && let Some(entry) = log.next()?
        {
            if !entry.touches_project || entry.parents.len() > 1 || contents.is_cut_off(&entry)? {
                continue;
            }
            let mut changed = Vec::new();
            for edit in &entry.edits {
                // Reading every version of a log that keeps growing would take quadratic time.
                if edit.document != Document::Intent || matches!(contents.judge(&entry, edit)?, Verdict::Changed) {
                    changed.push(edit.document);
                }
            }
            let (id, subject) = log.label();
            let [at, committed] =
                [entry.authored, entry.committed].map(|time| DateTime::from_timestamp(time, 0).unwrap_or_default());
            return Ok(Some(Commit { id, at, committed, subject, is_work: entry.is_work, changed }));
        }
        Ok(None)
    };
    Ok(std::iter::from_fn(move || next().transpose()))
}
