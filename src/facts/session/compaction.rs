//! Counts a session's compactions, and records each in the journal with its sizes.

use std::path::{Path, PathBuf};

use anyhow::Result;
use chrono::{DateTime, TimeDelta, Utc};
use serde::{Deserialize, Serialize};

use crate::agent::context;
use crate::error::OrLog;
use crate::store::journal::Event;
use crate::store::{Key, Project};

pub const COMPACTIONS: Key<u32> = Key::new("compactions");
const UNMEASURED: Key<Option<Unmeasured>> = Key::new("unmeasured-compaction");
const MEASURE_TIMEOUT: TimeDelta = TimeDelta::minutes(1);

/// A compaction whose sizes the client has yet to write into its transcript.
#[derive(Serialize, Deserialize)]
struct Unmeasured {
    at: DateTime<Utc>,
    trigger: String,
    /// With its length at the time.
    transcript: Option<(PathBuf, u64)>,
    tokens_before: Option<u64>,
}

pub fn compactions(project: &Project, session: &str) -> u32 {
    project.store().get(&COMPACTIONS.of(session)).or_log("count a session's compactions").unwrap_or_default()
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
    let tokens_before = transcript.and_then(context::current_tokens);
    let transcript = transcript.and_then(|path| Some((path.to_owned(), path.metadata().ok()?.len())));
    let is_measurable = transcript.is_some();
    project.store().write(|transaction| {
        transaction.update(&COMPACTIONS.of(session), |count| *count += 1)?;
        transaction.put(
            &UNMEASURED.of(session),
            &Some(Unmeasured { at: now, trigger: trigger.into(), transcript, tokens_before }),
        )
    })?;
    measure_compaction(project, session, now, !is_measurable)
}

/// Records the session's last compaction, once its sizes are known or can no longer be expected.
pub fn measure_compaction(project: &Project, session: &str, now: DateTime<Utc>, is_last_chance: bool) -> Result<()> {
    let key = UNMEASURED.of(session);
    let Some(Unmeasured { at, trigger, transcript, tokens_before }) = project.store().get(&key)? else { return Ok(()) };
    let (tokens_before, tokens_after) =
        match transcript.and_then(|(path, length)| context::compaction_after(&path, length)) {
            Some((before, after)) => (before.or(tokens_before), after),
            None if is_last_chance || now - at > MEASURE_TIMEOUT => (tokens_before, None),
            None => return Ok(()),
        };
    let event = Event::Compacted { session: session.into(), trigger, tokens_before, tokens_after };
    // Of two hooks that get here together, only one finds it still waiting.
    project
        .store()
        .write(|transaction| transaction.update(&key, Option::take)?.map_or(Ok(()), |_| transaction.record(at, event)))
}
