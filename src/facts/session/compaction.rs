//! Counting a session's compactions, and journalling each with its sizes.

use std::path::{Path, PathBuf};

use anyhow::Result;
use chrono::{DateTime, TimeDelta, Utc};
use serde::{Deserialize, Serialize};

use super::file;
use crate::agent::context;
use crate::store::journal::{self, Event};
use crate::store::{Project, cache};

const MEASURED_WITHIN: TimeDelta = TimeDelta::minutes(1);

/// A compaction that is counted, and whose sizes the client has yet to write into its transcript.
#[derive(Serialize, Deserialize)]
struct Unmeasured {
    at: DateTime<Utc>,
    trigger: String,
    transcript: Option<PathBuf>,
    length: Option<u64>,
    tokens_before: Option<u64>,
}

/// Counts it now. It reaches the journal through [`measure_compaction`].
pub fn record_compaction(
    project: &Project,
    session: &str,
    trigger: &str,
    transcript: Option<&Path>,
    now: DateTime<Utc>,
) -> Result<()> {
    measure_compaction(project, session, now, true)?;
    cache::update(&file(project, session, None, "compactions"), |count: &mut u32| *count += 1)?;
    let length = transcript.and_then(|path| Some(path.metadata().ok()?.len()));
    let tokens_before = transcript.and_then(context::current_tokens);
    let unmeasured =
        Unmeasured { at: now, trigger: trigger.into(), transcript: transcript.map(Into::into), length, tokens_before };
    cache::save(&file(project, session, None, "unmeasured"), &unmeasured)?;
    measure_compaction(project, session, now, length.is_none())
}

/// Journals the session's last compaction, once its sizes are known or there is no more hope of them.
pub fn measure_compaction(project: &Project, session: &str, now: DateTime<Utc>, is_last_chance: bool) -> Result<()> {
    let path = file(project, session, None, "unmeasured");
    let Some(Unmeasured { at, trigger, transcript, length, tokens_before }) = cache::load(&path) else { return Ok(()) };
    let (tokens_before, tokens_after) =
        match transcript.zip(length).and_then(|(transcript, length)| context::compaction_after(&transcript, length)) {
            Some((before, after)) => (before.or(tokens_before), after),
            _ if is_last_chance || now - at > MEASURED_WITHIN => (tokens_before, None),
            _ => return Ok(()),
        };
    // Of two hooks that get here together, one removes the file.
    if std::fs::remove_file(path).is_err() {
        return Ok(());
    }
    journal::record(project, at, Event::Compacted { session: session.into(), trigger, tokens_before, tokens_after })
}
