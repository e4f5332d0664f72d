//! Lists the files in data_lake/ by name and stamp, without reading them.

use std::collections::{HashMap, HashSet};
use std::fs::{self, Metadata};
use std::path::{Path, PathBuf};
use std::time::Duration;

use walkdir::WalkDir;

use crate::store::{DATA_LAKE, Project};
use crate::sys;
use crate::sys::fs::stamp;

/// The name that stands for data_lake/ itself.
pub const WHOLE_LAKE: &str = "./";
/// A folder with more files than this is one brief, which is neither read nor committed.
pub const FOLDER_LIMIT: usize = 20_000;
/// A file is complete once nothing has written to it for this long.
const SETTLE_TIME: Duration = Duration::from_millis(500);
/// The longest time to wait for a writer that has paused.
const STALL_TIMEOUT: Duration = Duration::from_secs(60);

const GIT_FILES: [&str; 4] = [".gitkeep", ".keep", ".gitignore", ".gitattributes"];
const SYSTEM_FILES: [&str; 9] =
    [".ds_store", "thumbs.db", "desktop.ini", "__macosx", "__pycache__", ".directory", ".localized", "icon\r", ".git"];
const PARTIAL: [&str; 7] = [".crdownload", ".part", ".partial", ".download", ".opdownload", ".filepart", ".!qb"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    File,
    /// A symbolic link, with the metadata of its target if it has one.
    Link,
    Repository,
    /// A folder with more than [`FOLDER_LIMIT`] files.
    HugeFolder,
    /// A browser's unfinished download.
    Partial,
    /// An editor's lock, backup or swap file.
    Temporary,
    /// A file that the operating system leaves behind, which is never reported.
    SystemFile,
}

#[derive(Clone, Debug)]
pub struct Listed {
    /// Relative to data_lake/.
    pub name: String,
    /// Relative to the project's root.
    pub path: PathBuf,
    pub kind: Kind,
    pub metadata: Metadata,
}

impl Listed {
    pub fn is_brief(&self) -> bool {
        !matches!(self.kind, Kind::Partial | Kind::Temporary | Kind::SystemFile)
    }

    /// How long ago it was written; zero for a time in the future.
    fn age(&self) -> Duration {
        self.metadata.modified().ok().and_then(|at| at.elapsed().ok()).unwrap_or_default()
    }
}

/// The top-level entry of data_lake/ that contains the file `name`.
pub fn top_entry(name: &str) -> &str {
    name.split('/').next().unwrap_or(name)
}

/// Sorted by name.
pub fn list(project: &Project) -> Vec<Listed> {
    list_where(project, |_| true)
}

/// Only the entries of data_lake/ whose names are `wanted`.
pub fn list_where(project: &Project, wanted: impl Fn(&str) -> bool) -> Vec<Listed> {
    let lake = project.path(DATA_LAKE);
    let entries = sys::fs::entries(&lake).filter(|entry| wanted(&entry.file_name().to_string_lossy()));
    let mut files: Vec<Listed> = entries.flat_map(|entry| list_entry(&lake, &entry.path())).collect();
    files.sort_unstable_by(|a, b| a.name.cmp(&b.name));
    files
}

fn list_entry(lake: &Path, entry: &Path) -> Vec<Listed> {
    let listed = |path: &Path, kind| {
        let inside = path.strip_prefix(lake).ok()?;
        let metadata = path.metadata().or_else(|_| path.symlink_metadata()).ok()?;
        Some(Listed { name: inside.to_string_lossy().into(), path: Path::new(DATA_LAKE).join(inside), kind, metadata })
    };
    let mut files = Vec::new();
    let mut walk = WalkDir::new(entry).follow_root_links(false).into_iter();
    while let Some(found) = walk.next() {
        let found = match found {
            Ok(found) => found,
            Err(error) => {
                // The error is reported when the file is read.
                files.extend(error.path().and_then(|path| listed(path, Kind::File)));
                continue;
            }
        };
        let (name, is_folder) = (found.file_name().to_string_lossy().to_lowercase(), found.file_type().is_dir());
        let kind = match kind_by_name(&name) {
            Some(kind) => kind,
            None if found.path_is_symlink() => Kind::Link,
            None if is_folder && found.path().join(".git").exists() => Kind::Repository,
            None if is_folder || GIT_FILES.contains(&name.as_str()) => continue,
            None => Kind::File,
        };
        if is_folder {
            walk.skip_current_dir();
        }
        files.extend(listed(found.path(), kind));
        if files.len() > FOLDER_LIMIT {
            return listed(entry, Kind::HugeFolder).into_iter().collect();
        }
    }
    files
}

fn kind_by_name(name: &str) -> Option<Kind> {
    let starts = |starts: &[&str]| starts.iter().any(|start| name.starts_with(start));
    let ends = |ends: &[&str]| ends.iter().any(|end| name.ends_with(end));
    if SYSTEM_FILES.contains(&name) || starts(&["._", ".trash", ".nfs"]) || ends(&[":zone.identifier"]) {
        Some(Kind::SystemFile)
    } else if ends(&PARTIAL) || starts(&[".com.google.chrome.", ".syncthing."]) {
        Some(Kind::Partial)
    } else {
        let is_autosave = starts(&["#"]) && ends(&["#"]);
        let is_temporary = starts(&["~$", ".~lock.", ".#", ".goutputstream-"]) || ends(&["~", ".swp", ".swo", ".tmp"]);
        (is_autosave || is_temporary).then_some(Kind::Temporary)
    }
}

/// The names of the `unknown` files that are still being written. Waits briefly for a file that was just written, so
/// that a complete one never misses its tick.
pub fn still_growing(project: &Project, all: &[Listed], unknown: &[&Listed]) -> HashSet<String> {
    let recent: Vec<&Listed> = unknown.iter().copied().filter(|file| file.age() < STALL_TIMEOUT).collect();
    let Some(youngest) = recent.iter().map(|file| file.age()).min() else { return HashSet::new() };
    std::thread::sleep(SETTLE_TIME.saturating_sub(youngest));

    let entries: HashSet<&str> = recent.iter().map(|file| top_entry(&file.name)).collect();
    let later = list_where(project, |name| entries.contains(name));
    let earlier: HashSet<&str> = all.iter().map(|file| file.name.as_str()).collect();
    let arrivals = later.iter().filter(|file| file.is_brief() && !earlier.contains(file.name.as_str()));
    let filling: HashSet<&str> = arrivals.map(|file| top_entry(&file.name)).collect();
    let stamps: HashMap<&str, String> = later.iter().map(|file| (file.name.as_str(), stamp(&file.metadata))).collect();
    let open = open_for_writing(&project.path(DATA_LAKE));
    let is_growing = |file: &Listed| {
        let has_changed = || stamps.get(file.name.as_str()) != Some(&stamp(&file.metadata));
        let is_recent = file.age() < STALL_TIMEOUT && entries.contains(top_entry(&file.name));
        filling.contains(top_entry(&file.name)) || (is_recent && (has_changed() || open.contains(&file.name)))
    };
    unknown.iter().filter(|file| is_growing(file)).map(|file| file.name.clone()).collect()
}

/// Finds a copy that has paused. Only Linux has `/proc`; elsewhere this finds none.
fn open_for_writing(lake: &Path) -> HashSet<String> {
    let lake = lake.canonicalize().unwrap_or(lake.into());
    let entries = |folder: PathBuf| sys::fs::entries(&folder).map(|entry| entry.path());
    let descriptors = entries("/proc".into()).flat_map(|process| entries(process.join("fd")));
    let written = descriptors.filter_map(|descriptor| {
        let name = fs::read_link(&descriptor).ok()?.strip_prefix(&lake).ok()?.to_string_lossy().into_owned();
        (sys::fs::mode(&descriptor.symlink_metadata().ok()?) & 0o200 != 0).then_some(name)
    });
    written.collect()
}
