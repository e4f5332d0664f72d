//! Usage statistics for cues, from the journal.

use std::collections::BTreeMap;

use chrono::{DateTime, TimeDelta, Utc};
use serde::Serialize;

use super::library::{Library, Origin};
use crate::store::journal::{Entry, Event};

const BYTES_PER_TOKEN: usize = 4;
/// This many fires in one session within an hour is too often. Ticks are scheduled, so they do not count.
pub const HOURLY_LIMIT: usize = 10;

#[derive(Debug, Serialize)]
pub struct Usage {
    pub name: String,
    pub fires: usize,
    /// Estimated from the bytes.
    pub tokens: usize,
    pub most_in_an_hour: usize,
}

#[derive(Debug, Serialize)]
pub struct Tuning {
    /// The cues that fired, most expensive first.
    pub cues: Vec<Usage>,
    /// Excludes built-in cues and gates, for which not firing is normal.
    pub never: Vec<String>,
    pub too_often: Vec<String>,
}

#[derive(Default)]
struct Tally<'a> {
    fires: usize,
    bytes: usize,
    times_by_session: BTreeMap<&'a str, Vec<DateTime<Utc>>>,
}

pub fn tune(library: &Library, journal: &[Entry]) -> Tuning {
    let mut by_name: BTreeMap<&str, Tally> = BTreeMap::new();
    for entry in journal {
        if let Event::CueFired { name, moment, session, bytes } = &entry.event {
            let tally = by_name.entry(name).or_default();
            tally.fires += 1;
            tally.bytes += bytes;
            tally.times_by_session.entry(session).or_default().extend((moment != "tick").then_some(entry.at));
        }
    }
    let (mut cues, mut never) = (Vec::new(), Vec::new());
    for (entry, cue) in library.active() {
        let name = entry.name.clone();
        match by_name.remove(name.as_str()) {
            Some(Tally { fires, bytes, times_by_session }) => {
                let most_in_an_hour = times_by_session.into_values().map(most_in_an_hour).max().unwrap_or(0);
                cues.push(Usage { name, fires, tokens: bytes.div_ceil(BYTES_PER_TOKEN), most_in_an_hour });
            }
            None if entry.origin != Origin::BuiltIn && !cue.is_gate() => never.push(name),
            None => {}
        }
    }
    cues.sort_by_key(|usage| std::cmp::Reverse(usage.tokens));
    let too_often =
        cues.iter().filter(|usage| usage.most_in_an_hour >= HOURLY_LIMIT).map(|usage| usage.name.clone()).collect();
    Tuning { cues, never, too_often }
}

fn most_in_an_hour(mut times: Vec<DateTime<Utc>>) -> usize {
    times.sort();
    let within_hour = |first: usize| times[first..].partition_point(|at| *at - times[first] < TimeDelta::hours(1));
    (0..times.len()).map(within_hour).max().unwrap_or(0)
}
