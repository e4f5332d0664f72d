//! The transcripts that belong in the log, as the hooks name them.

use std::ffi::OsString;
use std::fs;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use anyhow::Result;
use chrono::{DateTime, Utc};

use crate::store::{Project, cache};
use crate::{sys, text};

const WATCHED: &str = "log/watched";
const AWAITED: &str = "log/awaited.json";
/// A session this quiet is forgotten, until one of its hooks fires again.
const FORGET_AFTER: Duration = Duration::from_secs(3 * 86_400);
/// The client writes its transcript several times a second.
const REPLY_PATIENCE: Duration = Duration::from_secs(3);

/// Remembers a session's transcript. It takes no lock, so no hook ever waits here.
pub fn watch(project: &Project, session: &str, transcript: &Path) -> Result<()> {
    let (note, transcript) = (project.local(WATCHED).join(session), std::path::absolute(transcript)?);
    if fs::read(&note).is_ok_and(|noted| noted == transcript.as_os_str().as_bytes()) {
        return Ok(());
    }
    sys::fs::replace(&note, transcript.as_os_str().as_bytes(), 0o600)
}

/// Each session with its transcript.
pub fn watched(project: &Project) -> Vec<(String, PathBuf)> {
    let read = |note: fs::DirEntry| {
        let session = note.file_name().into_string().ok().filter(|name| !name.contains('.'))?;
        let path = PathBuf::from(OsString::from_vec(fs::read(note.path()).ok()?));
        (path.is_absolute() && !path.as_os_str().as_bytes().contains(&0)).then_some((session, path))
    };
    project.local(WATCHED).read_dir().into_iter().flatten().flatten().filter_map(read).collect()
}

pub fn is_watched(project: &Project, session: &str) -> bool {
    project.local(WATCHED).join(session).exists()
}

pub fn forget_quiet(project: &Project, now: DateTime<Utc>) {
    let cutoff = SystemTime::from(now) - FORGET_AFTER;
    let is_recent = |path: &Path| path.metadata().and_then(|about| about.modified()).is_ok_and(|at| at > cutoff);
    for (session, transcript) in watched(project) {
        let note = project.local(WATCHED).join(session);
        if !is_recent(&note) && !is_recent(&transcript) {
            let _ = fs::remove_file(note);
        }
    }
}

/// Notes a turn's last words, which the client may write only after it has told us of them.
pub fn expect_reply(project: &Project, session: &str, words: &str) -> Result<()> {
    cache::save(&project.local(AWAITED), &(session, text::digest(words.trim())))
}

/// Gives that reply a moment to arrive, so that it is committed with its turn.
pub fn wait_for_reply(project: &Project) {
    let Some((session, digest)): Option<(String, String)> = cache::load(&project.local(AWAITED)) else { return };
    let _ = fs::remove_file(project.local(AWAITED));
    let Some((_, path)) = watched(project).into_iter().find(|(watched, _)| *watched == session) else { return };
    let has_arrived =
        || crate::agent::context::final_message(&path).is_some_and(|text| text::digest(text.trim()) == digest);
    let start = Instant::now();
    while !has_arrived() && start.elapsed() < REPLY_PATIENCE {
        std::thread::sleep(Duration::from_millis(40));
    }
}
