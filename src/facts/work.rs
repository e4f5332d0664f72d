//! The work tree: what is uncommitted or unpushed, and a fingerprint of the work.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::{Facts, document, stamp};
use crate::git::repository::Repository;
use crate::git::{self, Git};
use crate::project::{DATA_LAKE, DEVLOG, INTENT, LOCAL, Project, SEEN, SESSIONS, state};
use crate::text;

/// An uncommitted file past this size is known by its size and time, unread.
const HASH_LIMIT: u64 = 32 << 20;
/// Paths for one command line.
pub(super) const BATCH: usize = 500;

#[derive(Clone, Debug, Default, Serialize)]
pub struct GitFacts {
    /// Files with uncommitted changes, less those that we commit ourselves.
    pub uncommitted: Option<usize>,
    /// Commits that no remote has; 0 if there is no remote.
    pub unpushed: Option<u64>,
    /// Why a count is unknown.
    pub error: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Work {
    pub fingerprint: String,
    /// A digest of INTENT.md.
    pub intent: String,
    pub any: bool,
    /// Why the work cannot be read. The fingerprint then stands for that failure.
    pub error: Option<String>,
}

/// A path, from the project's root, on which HEAD, the index and the disk do not all agree.
#[derive(Debug)]
pub(super) struct Change {
    pub path: PathBuf,
    /// Its blob in HEAD.
    pub committed: Option<String>,
    /// The index has what the disk has.
    pub is_staged: bool,
}

fn as_path(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

pub(super) fn changes(repository: &Repository, git: &Git) -> Result<Vec<Change>> {
    let options = "-c status.relativePaths=false status --porcelain=v2 -z --untracked-files=all --no-renames \
        --ignore-submodules=none -- .";
    let left_out = [SESSIONS, LOCAL, SEEN].map(|path| format!(":(exclude){path}"));
    let output = git::output(git.command(options.split(' ')).args(left_out))?;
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
            path: as_path(fields.last()?).strip_prefix(&repository.prefix).ok()?.into(),
            committed: blob.map(|blob| String::from_utf8_lossy(blob).into()),
            is_staged: columns == 9 && fields[1].ends_with(b"."),
        })
    };
    Ok(output.split(|byte| *byte == 0).filter_map(change).collect())
}

/// The index, as `git ls-files --stage -t -z` prints it.
pub(super) struct Index(Vec<u8>);

pub(super) struct Tracked<'a> {
    pub path: &'a Path,
    blob: &'a [u8],
    /// Git has been told not to look at the file on disk.
    pub is_skipped: bool,
}

impl Index {
    pub fn read(git: &Git) -> Result<Self> {
        let mut command = git.command(["ls-files", "--stage", "-t", "-z", "--", "."]);
        git::output(command.arg(format!(":(exclude){SESSIONS}"))).map(Self)
    }

    pub fn files(&self) -> impl Iterator<Item = Tracked<'_>> {
        self.0.split(|byte| *byte == 0).filter_map(|record| {
            let (about, path) = record.split_at(memchr::memchr(b'\t', record)?);
            let blob = about.split(|byte| *byte == b' ').nth(2)?;
            Some(Tracked { path: as_path(&path[1..]), blob, is_skipped: about.starts_with(b"S") })
        })
    }
}

pub(super) fn git_facts(facts: &Facts) -> GitFacts {
    let is_theirs =
        |change: &&Change| !change.path.starts_with(DATA_LAKE) || !facts.project.path(&change.path).exists();
    let uncommitted = facts.changes().map(|changes| changes.iter().filter(is_theirs).count());
    let unpushed = facts.unpushed();
    GitFacts {
        error: uncommitted.clone().and(unpushed.clone()).err(),
        uncommitted: uncommitted.ok(),
        unpushed: unpushed.ok(),
    }
}

#[derive(Default, PartialEq, Serialize, Deserialize)]
struct Unpushed {
    remotes: String,
    head: String,
    count: u64,
}

/// Counts on from the last answer, while no remote's branch has moved.
pub(super) fn unpushed(project: &Project, repository: &Repository) -> Result<u64> {
    let settings = fs::read(repository.common_dir.join("config")).unwrap_or_default();
    let has_remote = memchr::memmem::find(&settings, b"[remote ").is_some();
    let Some(head) = has_remote.then(|| repository.head()).transpose()?.flatten() else { return Ok(0) };
    let places = ["refs/remotes", "packed-refs", "reftable", "shallow"].map(|name| repository.common_dir.join(name));
    let files = places.iter().flat_map(walkdir::WalkDir::new).flatten();
    let remotes =
        text::digest(files.flat_map(|file| file.path().metadata()).map(|file| stamp(&file)).collect::<String>());

    let file = project.local("unpushed.json");
    let last: Unpushed = state::load(&file);
    let count =
        |range: &str| repository.git().run(["rev-list", "--count", "--left-right", range, "--not", "--remotes", "--"]);
    let sides = |counts: String| {
        let (lost, gained) = counts.split_once('\t')?;
        lost.parse::<u64>().ok().zip(gained.parse::<u64>().ok())
    };
    if last.remotes == remotes && last.head == head {
        return Ok(last.count);
    }
    let step = (last.remotes == remotes).then(|| count(&format!("{}...{head}", last.head)).ok().and_then(sides));
    let count = match step.flatten() {
        Some((lost, gained)) => (last.count + gained).saturating_sub(lost),
        None => sides(count(&head)?).map_or(0, |(_, all)| all),
    };
    let _ = state::save(&file, &Unpushed { remotes, head, count });
    Ok(count)
}

pub(super) fn work(facts: &Facts) -> Work {
    let intent = document::essence(&document::read(&facts.project, INTENT).ok().flatten().unwrap_or_default());
    let read = || {
        let is_work =
            |change: &Change| ![DATA_LAKE, ".scaffold", ".claude"].iter().any(|ours| change.path.starts_with(ours));
        let any = facts.changes()?.iter().any(is_work) || facts.history()?.any_work;
        Ok::<_, String>((fingerprint(&facts.project, facts.index()?, facts.changes()?).map_err(super::why)?, any))
    };
    match read() {
        Ok((fingerprint, any)) => Work { fingerprint, intent, any, error: None },
        Err(why) => Work { fingerprint: text::digest(&why), intent, any: true, error: Some(why) },
    }
}

fn is_work(path: &Path) -> bool {
    let path = path.as_os_str().as_bytes();
    let is_under = |ours: &str| path.strip_prefix(ours.as_bytes()).is_some_and(|rest| matches!(rest, [] | [b'/', ..]));
    ![DATA_LAKE, SEEN, LOCAL].into_iter().any(is_under)
        && ![INTENT, DEVLOG].iter().any(|name| path.eq_ignore_ascii_case(name.as_bytes()))
}

/// A digest of each file's path and blob id, so that committing a file changes nothing.
fn fingerprint(project: &Project, index: &Index, changes: &[Change]) -> Result<String> {
    let unstaged = changes.iter().filter(|change| !change.is_staged && is_work(&change.path));
    let on_disk = blob_ids(project, unstaged.map(|change| change.path.as_path()))?;
    let mut files: BTreeMap<&OsStr, &[u8]> =
        index.files().filter(|file| is_work(file.path)).map(|file| (file.path.as_os_str(), file.blob)).collect();
    for (path, blob) in &on_disk {
        match blob {
            Some(blob) => files.insert(path.as_os_str(), blob.as_bytes()),
            None => files.remove(path.as_os_str()),
        };
    }
    let listing: Vec<&[u8]> = files.into_iter().flat_map(|(path, blob)| [path.as_bytes(), blob]).collect();
    Ok(text::digest(listing.join(&0)))
}

/// The id that git would give each file, or `None` if it is gone. Ids are kept by the file's stamp.
fn blob_ids<'a>(project: &Project, paths: impl Iterator<Item = &'a Path>) -> Result<Vec<(&'a Path, Option<String>)>> {
    let (git, cache_file) = (project.git(), project.local("blobs.json"));
    let known: BTreeMap<String, String> = state::load(&cache_file);
    let (mut ids, mut kept, mut unknown) = (Vec::new(), BTreeMap::new(), Vec::new());
    for path in paths {
        let full = project.path(path);
        match full.symlink_metadata() {
            Err(_) => ids.push((path, None)),
            Ok(file) if known.contains_key(&stamp(&file)) => {
                kept.insert(stamp(&file), known[&stamp(&file)].clone());
                ids.push((path, Some(known[&stamp(&file)].clone())));
            }
            Ok(file) if file.is_symlink() => {
                let target = fs::read_link(&full)?;
                let mut command = git.command(["hash-object", "--stdin"]);
                let hashed = crate::process::run_limited(&mut command, target.as_os_str().as_bytes(), super::PATIENCE)?;
                kept.insert(stamp(&file), hashed.stdout.trim().into());
                ids.push((path, Some(hashed.stdout.trim().into())));
            }
            Ok(file) if file.is_dir() => ids.push((path, nested_state(&full))),
            Ok(file) if file.is_file() && file.len() <= HASH_LIMIT && fs::File::open(&full).is_ok() => {
                unknown.push((path, file))
            }
            Ok(file) => ids.push((path, Some(stamp(&file)))),
        }
    }
    for batch in unknown.chunks(BATCH) {
        let hashed = git::output(git.command(["hash-object", "--"]).args(batch.iter().map(|(path, _)| path)))?;
        for ((path, file), id) in batch.iter().zip(String::from_utf8_lossy(&hashed).lines()) {
            kept.extend(super::is_stamp_sure(file).then(|| (stamp(file), id.to_owned())));
            ids.push((path, Some(id.into())));
        }
    }
    if kept != known {
        let _ = state::save(&cache_file, &kept);
    }
    Ok(ids)
}

/// A submodule or a repository inside the project: its HEAD, and the stamps of its changed files.
fn nested_state(folder: &Path) -> Option<String> {
    let repository = Repository::find(folder).filter(|repository| repository.prefix.as_os_str().is_empty())?;
    let changes = changes(&repository, &repository.git()).unwrap_or_default();
    let stamps =
        changes.iter().map(|change| folder.join(&change.path).metadata().map_or("gone".into(), |file| stamp(&file)));
    Some(repository.head().ok().flatten().into_iter().chain(stamps).collect())
}
