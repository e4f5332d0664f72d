//! The one process that holds a project's loop. The kernel frees its lock when it dies.

use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::time::Duration;

use anyhow::Result;
use chrono::{DateTime, Local, Utc};
use serde::{Deserialize, Serialize};

use super::{Project, cache};
use crate::error::user_error;
use crate::sys;

const LOCK: &str = "owner.lock";
const RECORD: &str = "owner.json";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Mode {
    Start,
    Run,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Owner {
    pub pid: u32,
    pub mode: Mode,
    pub since: DateTime<Utc>,
    /// Passed to its client, whose hooks show by it that they belong to the loop. Up to its dot it is
    /// that of an owner that died before, so that a stop ends the jobs of both.
    pub token: String,
}

impl Owner {
    pub fn alive(project: &Project) -> Option<Self> {
        let is_held = File::open(project.local(LOCK)).ok()?.try_lock_shared().is_err();
        is_held.then(|| Self::recorded(project)).flatten()
    }

    /// An owner that ended without cleaning up.
    pub fn dead(project: &Project) -> Option<Self> {
        Self::recorded(project).filter(|_| Self::alive(project).is_none())
    }

    fn recorded(project: &Project) -> Option<Self> {
        cache::load(&project.local(RECORD))
    }

    pub fn in_the_way(&self, project: &Project) -> anyhow::Error {
        user_error(
            format!("the loop of {} is already held by {}", project.name(), self.describe()),
            "see it with `scaffold status`, or end it with `scaffold stop`",
        )
    }

    /// "`scaffold run` (pid 412, since Fri 22:05)".
    pub fn describe(&self) -> String {
        let command = match self.mode {
            Mode::Start => "start",
            Mode::Run => "run",
        };
        let since = self.since.with_timezone(&Local).format("%a %H:%M");
        format!("`scaffold {command}` (pid {}, since {since})", self.pid)
    }
}

/// Holds the loop until it is dropped.
pub struct Ownership {
    pub owner: Owner,
    /// The owner before this one, if it died.
    pub inherited_from: Option<Owner>,
    project: Project,
    lock: File,
}

impl Ownership {
    pub fn take(project: &Project, mode: Mode, now: DateTime<Utc>) -> Result<Self> {
        let lock = acquire(project)?;
        let inherited_from = Owner::recorded(project);
        let own = uuid::Uuid::new_v4().to_string();
        let stem = inherited_from.as_ref().and_then(|dead| dead.token.split('.').next());
        let token = stem.map_or(own.clone(), |stem| format!("{stem}.{own}"));
        let owner = Owner { pid: std::process::id(), mode, since: now, token };
        cache::save(&project.local(RECORD), &owner)?;
        Ok(Self { owner, inherited_from, project: project.clone(), lock })
    }

    /// Puts the lock and the record back if they were deleted, as `git clean -x` does.
    pub fn keep(&mut self) -> Result<()> {
        let on_disk = self.project.local(LOCK).metadata().map(|file| file.ino()).ok();
        if on_disk != Some(self.lock.metadata()?.ino()) {
            Project::find(self.project.root())?;
            self.lock = acquire(&self.project)?;
        }
        if Owner::recorded(&self.project).as_ref() != Some(&self.owner) {
            cache::save(&self.project.local(RECORD), &self.owner)?;
        }
        Ok(())
    }
}

impl Drop for Ownership {
    fn drop(&mut self) {
        if Owner::recorded(&self.project).as_ref() == Some(&self.owner) {
            let _ = std::fs::remove_file(self.project.local(RECORD));
        }
    }
}

fn acquire(project: &Project) -> Result<File> {
    let lock = sys::fs::open_append(&project.local(LOCK))?;
    // `Owner::alive` holds the lock for an instant, so one refusal proves nothing.
    for _ in 0..20 {
        if lock.try_lock().is_ok() {
            return Ok(lock);
        }
        std::thread::sleep(Duration::from_millis(15));
    }
    Err(match Owner::recorded(project) {
        Some(owner) => owner.in_the_way(project),
        None => user_error("another process is taking this project's loop", "see `scaffold status` in a moment"),
    })
}
