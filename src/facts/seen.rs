//! The record of the briefs and the work that the agent has seen.
//!
//! It is written in `local/` at once, and committed with the next log, so a fresh clone has it too.

use std::collections::BTreeMap;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::Work;
use crate::store::config::FORMAT;
use crate::store::{Project, SEEN, cache};

const LOCAL_FILE: &str = "seen.json";
const FILES: &str = "files";
const INTENT: &str = "intent";
const SUPERSEDED_KEPT: usize = 4;

/// Each part maps names to digests.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Part {
    Work,
    Briefs,
    /// Briefs that were announced again and again, and never opened.
    Ignored,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Record {
    format: u64,
    work: BTreeMap<String, String>,
    briefs: BTreeMap<String, String>,
    ignored: BTreeMap<String, String>,
}

/// For each name, the latest digest and then those that it replaced.
type Local = BTreeMap<Part, BTreeMap<String, Vec<String>>>;

impl Record {
    fn committed(project: &Project) -> Self {
        cache::load(&project.path(SEEN))
    }

    /// The committed record, with what this clone has seen since. A committed digest that this
    /// clone never replaced was pulled from another, and holds.
    pub fn load(project: &Project) -> Self {
        let mut record = Self::committed(project);
        for (part, names) in cache::load::<Local>(&project.local(LOCAL_FILE)) {
            let part = record.part(part);
            for (name, digests) in names {
                if part.get(&name).is_none_or(|committed| digests.contains(committed)) {
                    part.extend(digests.into_iter().next().map(|digest| (name, digest)));
                }
            }
        }
        record.ignored.retain(|name, digest| record.briefs.get(name) != Some(digest));
        record
    }

    fn part(&mut self, part: Part) -> &mut BTreeMap<String, String> {
        match part {
            Part::Work => &mut self.work,
            Part::Briefs => &mut self.briefs,
            Part::Ignored => &mut self.ignored,
        }
    }

    pub fn brief(&self, name: &str) -> Option<&String> {
        self.briefs.get(name)
    }

    pub fn ignored(&self) -> &BTreeMap<String, String> {
        &self.ignored
    }
}

pub(super) fn record(project: &Project, part: Part, digests: Vec<(String, String)>) -> Result<()> {
    if digests.is_empty() {
        return Ok(());
    }
    let mut committed = Record::committed(project);
    cache::update(&project.local(LOCAL_FILE), |local: &mut Local| {
        for (name, digest) in digests {
            let earlier = committed.part(part).remove(&name);
            let kept = local.entry(part).or_default().entry(name).or_default();
            for digest in earlier.into_iter().chain([digest]) {
                kept.retain(|other| *other != digest);
                kept.insert(0, digest);
            }
            kept.truncate(SUPERSEDED_KEPT);
        }
    })
}

/// Whether the agent has had its look at this state of the work, or there is none to look at.
pub fn has_work(project: &Project, work: &Work) -> bool {
    let seen = Record::load(project).work;
    match seen.get(FILES) {
        Some(files) => *files == work.fingerprint && seen.get(INTENT) == Some(&work.intent),
        None => !work.any,
    }
}

/// For a tick that ended well: the fingerprint at its start, and INTENT.md at its end. So the
/// agent's own edit of INTENT.md is no change, and the person's later one is.
pub fn record_work(project: &Project, fingerprint: &str, intent: &str) -> Result<()> {
    record(project, Part::Work, vec![(FILES.into(), fingerprint.into()), (INTENT.into(), intent.into())])
}

/// The next contents of [`SEEN`], if they differ from those on disk.
pub fn to_publish(project: &Project) -> Option<Vec<u8>> {
    let record = Record::load(project);
    if record == Record::committed(project) {
        return None;
    }
    let json = serde_json::to_string_pretty(&Record { format: FORMAT, ..record }).ok()?;
    Some((json + "\n").into_bytes())
}
