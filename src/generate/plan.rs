//! A set of changes to a folder, which can be previewed, or applied and rolled back on failure.

use std::collections::BTreeMap;
use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::RECORD;
use crate::error::{OrLog, user_error};
use crate::{sys, text};

/// The largest existing file that a plan will change.
const SIZE_LIMIT: u64 = 16 << 20;

#[derive(Clone, Debug, PartialEq)]
pub struct File {
    pub bytes: Vec<u8>,
    pub executable: bool,
}

/// Keyed by path relative to the project root.
pub type Files = BTreeMap<String, File>;

impl File {
    pub fn new(bytes: Vec<u8>, metadata: &fs::Metadata) -> Self {
        Self { bytes, executable: sys::fs::mode(metadata) & 0o100 != 0 }
    }

    pub fn text(text: &str) -> Self {
        Self { bytes: text.into(), executable: false }
    }
}

#[derive(Debug)]
pub struct Change {
    pub before: Option<File>,
    pub after: Option<File>,
}

#[derive(Debug)]
pub struct Plan {
    root: PathBuf,
    /// Keyed by path relative to the root, with symlinks resolved.
    pub changes: BTreeMap<PathBuf, Change>,
}

impl Plan {
    /// `root` must be absolute and free of symlinks. It need not exist yet.
    pub fn new(root: &Path) -> Self {
        Self { root: root.to_owned(), changes: BTreeMap::new() }
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn paths(&self) -> Vec<PathBuf> {
        self.changes.keys().cloned().collect()
    }

    /// Whether anything will be at `path` after the changes so far.
    pub fn has(&self, path: &str) -> bool {
        let planned = self.changes.get(Path::new(path)).map(|change| change.after.is_some());
        planned.unwrap_or_else(|| self.root.join(path).symlink_metadata().is_ok())
    }

    pub fn write_file(&mut self, path: impl AsRef<Path>, file: File) -> Result<()> {
        self.change(path.as_ref(), |_| Some(file))
    }

    /// Writes text with the file's current line endings. The same text in another encoding does not count as a change.
    pub fn write_text(&mut self, path: impl AsRef<Path>, text: &str) -> Result<()> {
        self.change(path.as_ref(), |before| match before {
            Some(file) if text::decode(&file.bytes) == text => Some(file.clone()),
            Some(file) if file.bytes.windows(2).any(|pair| pair == b"\r\n") => {
                Some(File { bytes: text.replace('\n', "\r\n").into(), executable: file.executable })
            }
            _ => Some(File { bytes: text.into(), executable: before.is_some_and(|file| file.executable) }),
        })
    }

    /// A symlink belongs to the user, so its target is emptied instead, which leaves the link valid.
    pub fn remove(&mut self, path: impl AsRef<Path>) -> Result<()> {
        let is_link = self.root.join(&path).is_symlink();
        self.change(path.as_ref(), |_| is_link.then(|| File::text("")))
    }

    /// The file, as it will be after the changes so far.
    pub fn file(&self, path: impl AsRef<Path>) -> Result<Option<File>> {
        let path = self.resolve(path.as_ref())?;
        self.changes.get(&path).map_or_else(|| self.on_disk(&path), |change| Ok(change.after.clone()))
    }

    pub fn text(&self, path: impl AsRef<Path>) -> Result<Option<String>> {
        Ok(self.file(path)?.map(|file| text::decode(&file.bytes)))
    }

    fn change(&mut self, path: &Path, decide: impl FnOnce(Option<&File>) -> Option<File>) -> Result<()> {
        let path = self.resolve(path)?;
        let before = self.on_disk(&path)?;
        let after = decide(before.as_ref());
        if after == before {
            self.changes.remove(&path);
        } else {
            self.changes.insert(path, Change { before, after });
        }
        Ok(())
    }

    /// Follows symlinks, so that writing does not replace them. Fails if one leads out of the folder.
    fn resolve(&self, path: &Path) -> Result<PathBuf> {
        let is_link = |part: &&Path| !part.as_os_str().is_empty() && self.root.join(part).is_symlink();
        let Some(link) = path.ancestors().find(is_link) else { return Ok(path.to_owned()) };
        let target = self.root.join(link).canonicalize().ok();
        let inside = target.as_ref().and_then(|target| target.strip_prefix(&self.root).ok()).ok_or_else(|| {
            user_error(
                format!("{} is a link that leads out of the project, or is broken", link.display()),
                "replace the link with a copy of what it points to",
            )
        })?;
        Ok(inside.components().chain(path.strip_prefix(link)?.components()).collect())
    }

    fn on_disk(&self, path: &Path) -> Result<Option<File>> {
        let full = self.root.join(path);
        let unusable =
            |cause: String| user_error(format!("cannot change {}: {cause}", path.display()), "move it out of the way");
        match full.metadata() {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            Err(error) => Err(unusable(error.to_string())),
            Ok(metadata) if !metadata.is_file() => Err(unusable("it is not a regular file".into())),
            Ok(metadata) if metadata.len() > SIZE_LIMIT => {
                Err(unusable(format!("it is larger than {}", text::size(SIZE_LIMIT))))
            }
            Ok(metadata) => {
                Ok(Some(File::new(fs::read(full).map_err(|error| unusable(error.to_string()))?, &metadata)))
            }
        }
    }

    /// The changes as a unified diff.
    pub fn diff(&self) -> String {
        let file_diff = |(path, change): (&PathBuf, &Change)| {
            let side = |file: &Option<File>, prefix: &str| match file {
                Some(file) => (format!("{prefix}/{}", path.display()), text::decode(&file.bytes)),
                None => ("/dev/null".into(), String::new()),
            };
            let ((old_name, old), (new_name, new)) = (side(&change.before, "a"), side(&change.after, "b"));
            let mut options = diffy::DiffOptions::new();
            options.set_original_filename(old_name).set_modified_filename(new_name).create_patch(&old, &new).to_string()
        };
        // The record only repeats the other files.
        self.changes.iter().filter(|(path, _)| *path != Path::new(RECORD)).map(file_diff).collect()
    }

    pub fn apply(&self, rollback: &mut Rollback) -> Result<()> {
        for (path, change) in &self.changes {
            let path = self.root.join(path);
            rollback.create_folder(path.parent().unwrap_or(&self.root))?;
            let mode = path.metadata().ok().map(|metadata| sys::fs::mode(&metadata) & 0o777);
            write_or_remove(&path, change.after.as_ref(), mode)?;
            let before = change.before.clone();
            rollback.push(move || write_or_remove(&path, before.as_ref(), mode));
        }
        Ok(())
    }

    /// Makes all the changes or none, and commits nothing.
    pub fn apply_atomically(&self) -> Result<()> {
        let mut rollback = Rollback::default();
        self.apply(&mut rollback)?;
        rollback.keep();
        Ok(())
    }

    /// Removes the folders that the plan's removals emptied.
    pub fn prune(&self) {
        for (path, _) in self.changes.iter().filter(|(_, change)| change.after.is_none()) {
            for folder in path.ancestors().skip(1).filter(|folder| !folder.as_os_str().is_empty()) {
                // This is expected to fail on a folder that is not empty.
                let _ = fs::remove_dir(self.root.join(folder));
            }
        }
    }
}

/// `mode` is the mode of the existing file, if there is one.
fn write_or_remove(path: &Path, file: Option<&File>, mode: Option<u32>) -> Result<()> {
    let Some(file) = file else { return sys::fs::remove(path) };
    let mode = mode.unwrap_or(0o666);
    sys::fs::replace(path, &file.bytes, if file.executable { mode | (mode & 0o444) >> 2 } else { mode & !0o111 })
}

/// Undoes the recorded steps in reverse order when dropped, unless [`keep`](Self::keep) was called.
#[derive(Default)]
#[must_use]
pub struct Rollback(Vec<Box<dyn FnOnce() -> Result<()>>>);

impl Rollback {
    pub fn push(&mut self, step: impl FnOnce() -> Result<()> + 'static) {
        self.0.push(Box::new(step));
    }

    /// Registers a file or folder that we are about to create. One that already exists is never removed.
    pub fn remove_on_failure(&mut self, path: PathBuf) {
        if path.symlink_metadata().is_err() {
            self.push(move || sys::fs::remove(&path));
        }
    }

    pub fn create_folder(&mut self, folder: &Path) -> Result<()> {
        let missing: Vec<PathBuf> = folder.ancestors().take_while(|part| !part.exists()).map(Into::into).collect();
        for folder in missing.into_iter().rev() {
            fs::create_dir(&folder).with_context(|| format!("cannot create {}", folder.display()))?;
            self.push(move || Ok(fs::remove_dir(folder)?));
        }
        Ok(())
    }

    pub fn keep(mut self) {
        self.0.clear();
    }
}

impl Drop for Rollback {
    fn drop(&mut self) {
        while let Some(step) = self.0.pop() {
            step().or_log("roll back a change");
        }
    }
}
