//! The work tree: what is uncommitted, and a fingerprint of the work.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::{FactResult, Facts, describe_error, document, worktrees};
use crate::error::OrLog;
use crate::git::repository::Repository;
use crate::git::{self, Git};
use crate::model::layout::{FileRole, RECORDS};
use crate::store::{INTENT, Project, SESSIONS, cache};
use crate::sys::fs::{is_stamp_reliable, path_bytes, path_from_bytes, stamp};
use crate::text;

/// An uncommitted file larger than this is identified by its stamp, without being read.
const HASH_LIMIT: u64 = 32 << 20;
const FINGERPRINT_CACHE: &str = "fingerprint.json";
/// The most paths on one command line.
pub(super) const BATCH: usize = 500;

#[derive(Clone, Debug, Default, Serialize)]
pub struct Work {
    pub fingerprint: String,
    /// A digest of INTENT.md.
    pub intent: String,
    pub any: bool,
    /// Why the work cannot be read. The fingerprint is then a digest of this error.
    pub error: Option<String>,
}

/// A path, from the project's root, on which HEAD, the index and the disk do not all agree.
#[derive(Debug)]
pub(super) struct Change {
    pub path: PathBuf,
    /// Its blob in HEAD.
    pub committed: Option<String>,
    /// The index matches the file on disk.
    pub is_staged: bool,
}

pub(super) fn changes(repository: &Repository, git: &Git) -> Result<Vec<Change>> {
    let options = "-c status.relativePaths=false status --porcelain=v2 -z --untracked-files=all --no-renames \
        --ignore-submodules=none -- .";
    let excluded = RECORDS.map(|path| format!(":(exclude){path}"));
    let worktrees: Vec<PathBuf> = repository.worktrees().into_iter().map(|worktree| worktree.top).collect();
    let output = git::output(git.command(options.split(' ')).args(excluded))?;
    let change = |record: &[u8]| {
        let columns = match record.first()? {
            b'1' => 9,
            b'u' => 11,
            b'?' => 2,
            _ => return None,
        };
        let fields: Vec<&[u8]> = record.splitn(columns, |byte| *byte == b' ').collect();
        let blob = fields.get(6).filter(|blob| columns == 9 && blob.iter().any(|digit| *digit != b'0'));
        Some(Change {
            path: path_from_bytes(fields.last()?).strip_prefix(&repository.prefix).ok()?.into(),
            committed: blob.map(|blob| String::from_utf8_lossy(blob).into()),
            is_staged: columns == 9 && fields[1].ends_with(b"."),
        })
    };
    let is_worktree = |change: &Change| worktrees.contains(&repository.top.join(&repository.prefix).join(&change.path));
    Ok(output.split(|byte| *byte == 0).filter_map(change).filter(|change| !is_worktree(change)).collect())
}

pub(super) struct Index {
    /// As `git ls-files --stage -t -z` prints it.
    listing: Vec<u8>,
    /// The index file's stamp, taken before it was read.
    stamp: Option<String>,
}

pub(super) struct Tracked<'a> {
    pub path: &'a Path,
    blob: &'a [u8],
    /// The skip-worktree flag is set.
    pub is_skipped: bool,
}

impl Index {
    pub fn read(repository: &Repository, git: &Git) -> Result<Self> {
        let stamp = index_stamp(repository);
        let mut command = git.command(["ls-files", "--stage", "-t", "-z", "--", "."]);
        Ok(Self { listing: git::output(command.arg(format!(":(exclude){SESSIONS}")))?, stamp })
    }

    pub fn files(&self) -> impl Iterator<Item = Tracked<'_>> {
        self.listing.split(|byte| *byte == 0).filter_map(|record| {
            let (header, path) = record.split_at(memchr::memchr(b'\t', record)?);
            let blob = header.split(|byte| *byte == b' ').nth(2)?;
            Some(Tracked { path: path_from_bytes(&path[1..]), blob, is_skipped: header.starts_with(b"S") })
        })
    }
}

/// The last fingerprint, which is valid while the index and the unstaged files are unchanged.
#[derive(Default, Serialize, Deserialize)]
struct CachedFingerprint {
    index: String,
    unstaged: String,
    fingerprint: String,
}

fn index_stamp(repository: &Repository) -> Option<String> {
    repository.own_dir.join("index").metadata().ok().filter(is_stamp_reliable).as_ref().map(stamp)
}

/// Whether computing the fingerprint will certainly need the index.
pub(super) fn needs_index(facts: &Facts) -> bool {
    facts.repository().ok().and_then(index_stamp)
        != Some(cache::load::<CachedFingerprint>(&facts.project.local(FINGERPRINT_CACHE)).index)
}

pub(super) fn work(facts: &Facts) -> Work {
    let intent = document::content_digest(&document::read_or_empty(&facts.project, INTENT));
    let read = || {
        // Editing only the settings, which are in hidden folders, does not start a project.
        let is_content = |change: &Change| {
            let is_setting = change.path.iter().count() > 1 && path_bytes(&change.path).starts_with(b".");
            FileRole::of(&change.path) != FileRole::Brief && !is_setting
        };
        let in_worktrees = worktrees::list(&facts.project, facts.repository()?);
        let in_worktrees: String = in_worktrees.iter().filter_map(|worktree| nested_state(&worktree.top)).collect();
        let fingerprint = if in_worktrees.is_empty() {
            fingerprint(facts)?
        } else {
            text::digest(fingerprint(facts)? + &in_worktrees)
        };
        FactResult::Ok((
            fingerprint,
            !in_worktrees.is_empty() || facts.changes()?.iter().any(is_content) || facts.history()?.any_work,
        ))
    };
    match read() {
        Ok((fingerprint, any)) => Work { fingerprint, intent, any, error: None },
        Err(error) => Work { fingerprint: text::digest(&error), intent, any: true, error: Some(error) },
    }
}

fn is_work(path: &Path) -> bool {
    FileRole::of(path) == FileRole::Work
}

/// A digest of each file's path and blob id, so that committing a file changes nothing.
fn fingerprint(facts: &Facts) -> FactResult<String> {
    let unstaged = facts.changes()?.iter().filter(|change| !change.is_staged && is_work(&change.path));
    let mut on_disk = blob_ids(&facts.project, unstaged.map(|change| change.path.as_path())).map_err(describe_error)?;
    on_disk.sort_unstable();
    let (file, unstaged) = (facts.project.local(FINGERPRINT_CACHE), text::digest(format!("{on_disk:?}")));
    let last: CachedFingerprint = cache::load(&file);
    if index_stamp(facts.repository()?) == Some(last.index) && last.unstaged == unstaged {
        return Ok(last.fingerprint);
    }
    let index = facts.index()?;
    let mut files: BTreeMap<&OsStr, &[u8]> =
        index.files().filter(|file| is_work(file.path)).map(|file| (file.path.as_os_str(), file.blob)).collect();
    for (path, blob) in &on_disk {
        match blob {
            Some(blob) => files.insert(path.as_os_str(), blob.as_bytes()),
            None => files.remove(path.as_os_str()),
        };
    }
    let listing: Vec<&[u8]> = files.into_iter().flat_map(|(path, blob)| [path.as_encoded_bytes(), blob]).collect();
    let fingerprint = text::digest(listing.join(&0));
    if let Some(index) = index.stamp.clone() {
        cache::save(&file, &CachedFingerprint { index, unstaged, fingerprint: fingerprint.clone() })
            .or_log("write a cache");
    }
    Ok(fingerprint)
}

/// The id that git would give each file, or `None` if it is deleted. Ids are cached by file stamp.
fn blob_ids<'a>(project: &Project, paths: impl Iterator<Item = &'a Path>) -> Result<Vec<(&'a Path, Option<String>)>> {
    let (git, cache_file) = (project.git(), project.local("blobs.json"));
    let cached: BTreeMap<String, String> = cache::load(&cache_file);
    let (mut ids, mut new_cache, mut to_hash) = (Vec::new(), BTreeMap::new(), Vec::new());
    for path in paths {
        let full = project.path(path);
        match full.symlink_metadata() {
            Err(_) => ids.push((path, None)),
            Ok(file) if cached.contains_key(&stamp(&file)) => {
                let id = &cached[&stamp(&file)];
                new_cache.insert(stamp(&file), id.clone());
                ids.push((path, Some(id.clone())));
            }
            Ok(file) if file.is_symlink() => {
                let target = fs::read_link(&full)?;
                let id = git::output_with_input(&mut git.command(["hash-object", "--stdin"]), path_bytes(&target))?;
                let id = String::from_utf8_lossy(id.trim_ascii_end()).into_owned();
                new_cache.insert(stamp(&file), id.clone());
                ids.push((path, Some(id)));
            }
            Ok(file) if file.is_dir() => ids.push((path, nested_state(&full))),
            Ok(file) if file.is_file() && file.len() <= HASH_LIMIT && fs::File::open(&full).is_ok() => {
                to_hash.push((path, file))
            }
            Ok(file) => ids.push((path, Some(stamp(&file)))),
        }
    }
    for batch in to_hash.chunks(BATCH) {
        let hashed = git::output(git.command(["hash-object", "--"]).args(batch.iter().map(|(path, _)| path)))?;
        for ((path, file), id) in batch.iter().zip(String::from_utf8_lossy(&hashed).lines()) {
            new_cache.extend(is_stamp_reliable(file).then(|| (stamp(file), id.to_owned())));
            ids.push((path, Some(id.into())));
        }
    }
    if new_cache != cached {
        cache::save(&cache_file, &new_cache).or_log("write a cache");
    }
    Ok(ids)
}

/// The state of a nested submodule, worktree or repository: its HEAD, and the stamps of its changed files.
fn nested_state(folder: &Path) -> Option<String> {
    let repository = Repository::find(folder).filter(|repository| repository.prefix.as_os_str().is_empty())?;
    let changes =
        changes(&repository, &repository.git()).or_log("list a nested repository's changes").unwrap_or_default();
    let stamps =
        changes.iter().map(|change| folder.join(&change.path).metadata().map_or("gone".into(), |file| stamp(&file)));
    Some(repository.head().or_log("read a nested repository's HEAD").flatten().into_iter().chain(stamps).collect())
}
