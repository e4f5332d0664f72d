//! What the transcripts in `sessions/` show: ticks, cues, compactions and cost.

mod story;
mod told;
mod turns;

use std::collections::HashSet;
use std::sync::atomic::{AtomicU64, Ordering};

use chrono::{DateTime, Utc};

use crate::model::Spend;
use crate::transcript::{Redactor, Transcript};
pub use story::Story;
pub use told::{Duty, Told};

#[derive(Debug, Default)]
pub struct Activity {
    pub ticks: Vec<Event<Tick>>,
    /// The first line of each that came outside a tick's own facts. Kept only with the stories.
    pub cues: Vec<Event<String>>,
    pub compactions: Vec<Event<()>>,
    /// Estimated from the tokens of each.
    pub replies: Vec<Event<Spend>>,
    /// Lines that were skipped.
    pub damaged: u64,
}

#[derive(Debug)]
pub struct Event<T> {
    pub at: DateTime<Utc>,
    /// The same in each copy, as a forked session repeats its parent's lines.
    id: u64,
    pub what: T,
}

#[derive(Debug, Default)]
pub struct Tick {
    pub told: Told,
    /// It came at a tool step, in a turn that was already under way.
    pub mid_turn: bool,
    /// Its last reply was an API error.
    pub failed: bool,
    pub story: Option<Box<Story>>,
}

/// Bytes of transcript, for a progress bar on another thread.
#[derive(Debug, Default)]
pub struct Progress {
    read: AtomicU64,
    total: AtomicU64,
}

impl Progress {
    pub fn read_and_total(&self) -> (u64, u64) {
        (self.read.load(Ordering::Relaxed), self.total.load(Ordering::Relaxed))
    }
}

impl Activity {
    /// Each list is in order of time. With a `redactor`, each tick keeps its [`Story`].
    pub fn read(transcripts: &[Transcript], redactor: Option<&Redactor>, progress: &Progress) -> Self {
        progress.total.fetch_add(transcripts.iter().map(|transcript| transcript.bytes).sum(), Ordering::Relaxed);
        let read_one = |transcript: &Transcript| {
            let mut turns = turns::Turns::new(transcript.agent.is_some(), redactor);
            let mut lines = transcript.lines();
            while let Some(line) = lines.next() {
                turns.take(line);
                progress.read.fetch_add(std::mem::take(&mut lines.bytes_read), Ordering::Relaxed);
            }
            turns.finish(lines.damaged)
        };
        let mut all = Self::default();
        for mut one in super::parallel_map(transcripts, read_one) {
            all.ticks.append(&mut one.ticks);
            all.cues.append(&mut one.cues);
            all.compactions.append(&mut one.compactions);
            all.replies.append(&mut one.replies);
            all.damaged += one.damaged;
        }
        put_in_order(&mut all.ticks);
        put_in_order(&mut all.cues);
        put_in_order(&mut all.compactions);
        put_in_order(&mut all.replies);
        all
    }
}

fn put_in_order<T>(events: &mut Vec<Event<T>>) {
    let mut seen = HashSet::with_capacity(events.len());
    events.retain(|event| seen.insert(event.id));
    events.sort_by_key(|event| event.at);
}

/// Those of `events`, which are in order, from `start` on.
pub fn since<T>(events: &[Event<T>], start: DateTime<Utc>) -> &[Event<T>] {
    &events[events.partition_point(|event| event.at < start)..]
}
