//! The record of the briefs and the work that the agent has seen.
//!
//! It goes into the store at once, and is committed with the next log, so that a fresh clone has it too.
//! Committed files are never edited, so branches merge without conflict: each `briefs-*.json` adds to
//! the others, and the state of the work is the name of an empty `work-*` file.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::Result;
use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use crate::error::OrLog;
use crate::model::layout::SEEN_FORMAT_1;
use crate::store::{Key, Project, SEEN, cache};
use crate::{sys, text};

pub const LOCAL_RECORD: Key<Record> = Key::new("seen");

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Record {
    briefs: BTreeMap<String, Sighting>,
    /// The marker of the last state of the work that was seen here.
    work: Option<String>,
    /// The committed markers that it replaces. Any other was pulled from a clone that saw more.
    replaces: BTreeSet<String>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Sighting {
    pub digest: String,
    /// It was announced again and again, and never opened.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub ignored: bool,
    at: DateTime<Utc>,
}

/// Names with their digests. Format 1 committed one of these, and kept a list for each name in `local/`.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Format1<D> {
    work: BTreeMap<String, D>,
    briefs: BTreeMap<String, D>,
    ignored: BTreeMap<String, D>,
}

impl<D> Format1<D> {
    fn convert(&self, at: DateTime<Utc>, latest: impl Fn(&D) -> Option<&String>) -> Record {
        let sighting = |ignored, (name, digests): (&String, &D)| {
            Some((name.clone(), Sighting { digest: latest(digests)?.clone(), ignored, at }))
        };
        let ignored = self.ignored.iter().filter_map(|entry| sighting(true, entry));
        let briefs = ignored.chain(self.briefs.iter().filter_map(|entry| sighting(false, entry))).collect();
        let work = |name| self.work.get(name).and_then(&latest);
        Record {
            briefs,
            work: work("files").zip(work("intent")).map(|(files, intent)| marker(files, intent)),
            ..Record::default()
        }
    }
}

impl Record {
    pub fn import(&mut self, project: &Project, local: &Format1<Vec<String>>) {
        let imported = local.convert(DateTime::UNIX_EPOCH + chrono::TimeDelta::seconds(1), |digests| digests.first());
        merge(&mut self.briefs, imported.briefs);
        (self.work, self.replaces) = (imported.work.or(self.work.take()), committed_markers(project));
    }
}

fn marker(fingerprint: &str, intent: &str) -> String {
    format!("work-{}", &text::digest(format!("{fingerprint} {intent}"))[..24])
}

fn committed_files(project: &Project, prefix: &str) -> impl Iterator<Item = String> {
    let names = sys::fs::entries(&project.path(SEEN)).filter_map(|entry| entry.file_name().into_string().ok());
    names.filter(move |name| name.starts_with(prefix))
}

fn committed_markers(project: &Project) -> BTreeSet<String> {
    committed_files(project, "work-").collect()
}

fn committed_format_1(project: &Project) -> Record {
    cache::load::<Format1<String>>(&project.path(SEEN_FORMAT_1)).convert(DateTime::UNIX_EPOCH, |digest| Some(digest))
}

fn committed_briefs(project: &Project) -> BTreeMap<String, Sighting> {
    let mut briefs = committed_format_1(project).briefs;
    for name in committed_files(project, "briefs-") {
        merge(&mut briefs, cache::load(&project.path(SEEN).join(name)));
    }
    briefs
}

/// The later sighting of each brief wins.
fn merge(all: &mut BTreeMap<String, Sighting>, more: BTreeMap<String, Sighting>) {
    for (name, sighting) in more {
        if all.get(&name).is_none_or(|known| known.at < sighting.at) {
            all.insert(name, sighting);
        }
    }
}

fn local(project: &Project) -> Record {
    project.store().get(&LOCAL_RECORD).or_log("read what the agent has seen").unwrap_or_default()
}

pub(super) fn briefs(project: &Project) -> BTreeMap<String, Sighting> {
    let mut briefs = committed_briefs(project);
    merge(&mut briefs, local(project).briefs);
    briefs
}

/// `digests` are the names and digests of files in data_lake/.
pub(super) fn record_briefs(
    project: &Project,
    digests: &[(String, String)],
    ignored: bool,
    now: DateTime<Utc>,
) -> Result<()> {
    let known = if digests.is_empty() { BTreeMap::new() } else { committed_briefs(project) };
    project.store().update(&LOCAL_RECORD, |record| {
        for (name, digest) in digests {
            // Another clone's clock may be ahead of ours.
            let at = known.get(name).map_or(now, |known| now.max(known.at + chrono::TimeDelta::seconds(1)));
            record.briefs.insert(name.clone(), Sighting { digest: digest.clone(), ignored, at });
        }
    })
}

/// Whether the agent has seen this state of the work, or `None` if it has seen none at all.
pub fn has_seen_work(project: &Project, fingerprint: &str, intent: &str) -> Option<bool> {
    let (mut markers, local) = (committed_markers(project), local(project));
    markers.retain(|marker| !local.replaces.contains(marker));
    markers.extend(local.work);
    markers.extend(markers.is_empty().then(|| committed_format_1(project).work).flatten());
    (!markers.is_empty()).then(|| markers.contains(&marker(fingerprint, intent)))
}

/// For a successful tick: the fingerprint at its start, and INTENT.md at its end. So the agent's own
/// edit of INTENT.md is not a change, but the user's later one is.
pub fn record_work(project: &Project, fingerprint: &str, intent: &str) -> Result<()> {
    let committed = committed_markers(project);
    project.store().update(&LOCAL_RECORD, |record| {
        let previous = record.work.replace(marker(fingerprint, intent));
        record.replaces = committed.iter().cloned().chain(previous).collect();
    })
}

/// The files to add to [`SEEN`], and those to remove (`None`), to bring it up to date.
pub fn to_publish(project: &Project) -> Result<Vec<(PathBuf, Option<Vec<u8>>)>> {
    let (Record { mut briefs, work, replaces }, mut files) = (project.store().get(&LOCAL_RECORD)?, Vec::new());
    let (committed, markers) = (committed_briefs(project), committed_markers(project));
    let is_covered =
        |old: &Sighting, new: &Sighting| old.at >= new.at || (&old.digest, old.ignored) == (&new.digest, new.ignored);
    briefs.retain(|name, new| !committed.get(name).is_some_and(|old| is_covered(old, new)));
    if !briefs.is_empty() {
        let json = serde_json::to_string_pretty(&briefs)? + "\n";
        files.push((format!("briefs-{}.json", &text::digest(&json)[..16]), Some(json.into_bytes())));
    }
    if let Some(work) = work.filter(|work| !markers.contains(work) && markers.is_subset(&replaces)) {
        files.extend(markers.into_iter().map(|old| (old, None)).chain([(work, Some(Vec::new()))]));
    }
    Ok(files.into_iter().map(|(name, bytes)| (Path::new(SEEN).join(name), bytes)).collect())
}
