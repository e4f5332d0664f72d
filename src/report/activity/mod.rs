//! Extracts ticks, cues, compactions and cost from the transcripts in `sessions/`.

mod details;
mod duties;
mod parser;

use std::collections::HashSet;

use chrono::{DateTime, Utc};
use indicatif::ProgressBar;

use crate::model::Spend;
use crate::transcript::{Redactor, Transcript};
use details::TickDetails;
pub use duties::Duty;
use duties::TickCues;

#[derive(Debug, Default)]
pub struct Activity {
    pub ticks: Vec<Event<Tick>>,
    /// The first line of each cue that fired apart from the start of a tick. Collected only with the details.
    pub cues: Vec<Event<String>>,
    pub compactions: Vec<Event<()>>,
    /// The cost of each reply, estimated from its tokens.
    pub replies: Vec<Event<Spend>>,
    /// The number of unreadable lines.
    pub damaged: u64,
}

#[derive(Clone, Copy, Debug)]
pub struct Event<T> {
    pub at: DateTime<Utc>,
    /// Identifies duplicates, which arise because a forked session repeats its parent's lines.
    id: u64,
    pub data: T,
}

impl Event<()> {
    fn with<T>(self, data: T) -> Event<T> {
        Event { at: self.at, id: self.id, data }
    }
}

#[derive(Debug, Default)]
pub struct Tick {
    pub cues: TickCues,
    /// It was delivered at a tool step, during a turn that was already running.
    pub mid_turn: bool,
    /// Its last reply was an API error.
    pub failed: bool,
    pub details: Option<Box<TickDetails>>,
}

impl Activity {
    /// Each list is sorted by time. With a `redactor`, each tick keeps its [`TickDetails`]. `progress` counts bytes.
    pub fn read(transcripts: &[Transcript], redactor: Option<&Redactor>, progress: &ProgressBar) -> Self {
        progress.set_length(transcripts.iter().map(|transcript| transcript.bytes).sum());
        let read_one = |transcript: &Transcript| {
            let mut parser = parser::Parser::new(transcript.agent.is_some(), redactor);
            let mut lines = transcript.lines();
            while let Some(line) = lines.next() {
                parser.push(line);
                progress.inc(std::mem::take(&mut lines.bytes_read));
            }
            parser.finish(lines.damaged)
        };
        let mut all = Self::default();
        for mut one in super::parallel_map(transcripts, read_one) {
            all.ticks.append(&mut one.ticks);
            all.cues.append(&mut one.cues);
            all.compactions.append(&mut one.compactions);
            all.replies.append(&mut one.replies);
            all.damaged += one.damaged;
        }
        dedup_and_sort(&mut all.ticks);
        dedup_and_sort(&mut all.cues);
        dedup_and_sort(&mut all.compactions);
        dedup_and_sort(&mut all.replies);
        all
    }

    /// Skips the transcript parts that end before `since`. Some earlier events may remain.
    pub fn read_recent(mut transcripts: Vec<Transcript>, since: DateTime<Utc>) -> Self {
        transcripts.iter_mut().for_each(|transcript| transcript.drop_before(since));
        transcripts.retain(|transcript| !transcript.parts.is_empty());
        Self::read(&transcripts, None, &ProgressBar::hidden())
    }
}

fn dedup_and_sort<T>(events: &mut Vec<Event<T>>) {
    let mut seen = HashSet::with_capacity(events.len());
    events.retain(|event| seen.insert(event.id));
    events.sort_by_key(|event| event.at);
}

/// The events at or after `start`. `events` must be sorted by time.
pub fn since<T>(events: &[Event<T>], start: DateTime<Utc>) -> &[Event<T>] {
    &events[events.partition_point(|event| event.at < start)..]
}
