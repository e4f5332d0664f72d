//! All the cues that apply to a project: its own, then the user's, then ours.

use std::collections::BTreeMap;
use std::fs::Metadata;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use include_dir::{Dir, include_dir};
use serde::{Deserialize, Serialize};

use super::cue::{Cue, Flaw};
use crate::error::OrLog;
use crate::store::config::Config;
use crate::store::{self, CUES, Project, cache};
use crate::sys::fs::is_stamp_reliable;
use crate::text;

static BUILT_IN: Dir = include_dir!("$CARGO_MANIFEST_DIR/hooks/cues");
static READY_MADE: Dir = include_dir!("$CARGO_MANIFEST_DIR/hooks/library");
/// These speak first, in this order, so a full budget never holds up the staleness line.
const FIRST: [&str; 6] = ["intent", "briefs", "queue", "constraints", "item-in-hand", "messages"];
const CACHE: &str = "cues/library.json";
const SIZE_LIMIT: u64 = 64 << 10;
/// Folders within folders, which also ends a loop of links.
const DEPTH_LIMIT: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Origin {
    BuiltIn,
    User,
    Project,
}

impl Origin {
    pub fn name(self) -> &'static str {
        match self {
            Self::BuiltIn => "built-in",
            Self::User => "user",
            Self::Project => "project",
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Entry {
    pub name: String,
    pub origin: Origin,
    /// Its file, as a person would name it.
    pub file: String,
    pub cue: Result<Cue, Flaw>,
    /// It was written to refuse steps, whether or not it can be read.
    pub is_meant_as_gate: bool,
    #[serde(skip)]
    pub off: bool,
}

impl Entry {
    /// It speaks before the cues that have waited.
    pub fn leads(&self) -> bool {
        FIRST.contains(&self.name.as_str())
    }
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Library {
    /// Changes with any of the files.
    pub stamp: u64,
    pub entries: Vec<Entry>,
}

struct Found {
    origin: Origin,
    /// With its subfolders, so that `git/push.md` and `web/push.md` are two cues.
    name: String,
    path: PathBuf,
}

impl Library {
    /// Parses every file, and writes nothing.
    pub fn read(project: &Project, config: &Config) -> Self {
        let (found, stamp, _) = survey(project);
        Self::parse(project, found, stamp).switched(config)
    }

    /// Parses only if a file has changed since the last time.
    pub fn cached(project: &Project, config: &Config) -> Self {
        let (found, stamp, is_settled) = survey(project);
        let mut library: Self = cache::load(&project.local(CACHE));
        if library.stamp != stamp {
            library = Self::parse(project, found, stamp);
            if is_settled {
                // Gates must hold on a full disk too.
                cache::save(&project.local(CACHE), &library).or_log("write a cache");
            }
        }
        library.switched(config)
    }

    /// Those that are on and sound.
    pub fn working(&self) -> impl Iterator<Item = (&Entry, &Cue)> {
        self.entries.iter().filter(|entry| !entry.off).filter_map(|entry| Some((entry, entry.cue.as_ref().ok()?)))
    }

    pub fn broken(&self) -> impl Iterator<Item = (&Entry, &Flaw)> {
        self.entries.iter().filter(|entry| !entry.off).filter_map(|entry| Some((entry, entry.cue.as_ref().err()?)))
    }

    fn parse(project: &Project, found: Vec<Found>, stamp: u64) -> Self {
        let mut by_name = BTreeMap::new();
        let mut add = |name: String, origin, file, source: Result<&str, Flaw>| {
            let is_meant_as_gate = source.as_ref().is_ok_and(|source| source.to_lowercase().lines().any(names_a_gate));
            let cue = source.and_then(Cue::parse);
            by_name.insert(name.clone(), Entry { name, origin, file, cue, is_meant_as_gate, off: false });
        };
        for (name, source) in embedded(&BUILT_IN) {
            add(name.clone(), Origin::BuiltIn, format!("built-in {name}.md"), Ok(source));
        }
        for Found { origin, name, path } in found {
            let unreadable =
                |error| Flaw::new(1, format!("cannot read it: {error}"), "make it a short text file, or remove it");
            let source = text::read(&path, SIZE_LIMIT);
            let is_prose = || source.as_ref().is_ok_and(|source| !source.trim_start().starts_with("---"));
            if name.rsplit('/').next() == Some("readme") && is_prose() {
                continue;
            }
            add(
                name,
                origin,
                path.strip_prefix(project.root()).unwrap_or(&path).display().to_string(),
                source.as_deref().map_err(unreadable),
            );
        }
        let mut entries: Vec<Entry> = by_name.into_values().collect();
        entries.sort_by_key(|entry| {
            (FIRST.iter().position(|name| *name == entry.name).unwrap_or(FIRST.len()), entry.origin)
        });
        Self { stamp, entries }
    }

    fn switched(mut self, config: &Config) -> Self {
        for entry in &mut self.entries {
            entry.off = config.cues.off.iter().any(|name| name.eq_ignore_ascii_case(&entry.name));
        }
        self
    }
}

/// Either the field or its value may be the misspelt one.
fn names_a_gate(line: &str) -> bool {
    line.split_once(':').is_some_and(|(field, value)| {
        let value = value.split(|c: char| !c.is_alphabetic()).find(|word| !word.is_empty()).unwrap_or_default();
        matches!(value, "deny" | "hold") || (field.trim() == "action" && value != "tell")
    })
}

pub fn user_folder() -> Option<PathBuf> {
    Some(store::user_config_dir()?.join("cues"))
}

/// The names and sources of the cues that `cues add` offers.
pub fn ready_made() -> impl Iterator<Item = (String, &'static str)> {
    embedded(&READY_MADE)
}

pub fn built_in() -> impl Iterator<Item = (String, &'static str)> {
    embedded(&BUILT_IN)
}

fn embedded(folder: &'static Dir) -> impl Iterator<Item = (String, &'static str)> {
    let name = |path: &Path| path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
    folder.files().map(move |file| (name(file.path()), file.contents_utf8().unwrap_or_default()))
}

/// The files, weakest first; their stamp; and whether a further edit is sure to change that stamp.
fn survey(project: &Project) -> (Vec<Found>, u64, bool) {
    let mut hasher = DefaultHasher::new();
    (env!("CARGO_PKG_VERSION"), std::env::home_dir()).hash(&mut hasher);
    BUILT_IN.files().for_each(|file| file.contents().hash(&mut hasher));
    let (mut found, mut is_settled) = (Vec::new(), true);
    let mut folders = vec![(Origin::Project, String::new(), project.path(CUES))];
    folders.extend(user_folder().map(|folder| (Origin::User, String::new(), folder)));
    while let Some((origin, prefix, folder)) = folders.pop() {
        let entries = folder.read_dir();
        if entries.as_ref().is_err_and(|error| error.kind() != ErrorKind::NotFound) {
            // It may hold gates, so it is reported like a cue that cannot be read.
            folder.hash(&mut hasher);
            found.push(Found { origin, name: format!("{prefix}*"), path: folder });
        }
        for entry in entries.into_iter().flatten().flatten() {
            let (name, path) = (entry.file_name().to_string_lossy().to_lowercase(), entry.path());
            if name.starts_with(['.', '#', '~']) {
                continue;
            }
            let is_link = entry.file_type().is_ok_and(|kind| kind.is_symlink());
            let file = if is_link { path.metadata() } else { entry.metadata() };
            if file.as_ref().is_ok_and(Metadata::is_dir) {
                if prefix.matches('/').count() < DEPTH_LIMIT {
                    folders.push((origin, format!("{prefix}{name}/"), path));
                }
            } else if let Some(stem) = name.strip_suffix(".md").or(name.strip_suffix(".markdown")) {
                if let Ok(file) = file {
                    crate::sys::fs::stamp(&file).hash(&mut hasher);
                    is_settled &= is_stamp_reliable(&file);
                }
                (origin, path.as_os_str()).hash(&mut hasher);
                found.push(Found { origin, name: format!("{prefix}{stem}"), path });
            }
        }
    }
    found.sort_by(|a, b| (a.origin, a.path.as_os_str()).cmp(&(b.origin, b.path.as_os_str())));
    (found, hasher.finish(), is_settled)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_cue_that_we_ship_is_sound() {
        for (name, source) in built_in().chain(ready_made()) {
            assert_eq!(Cue::parse(source).err(), None, "{name}");
        }
    }
}
