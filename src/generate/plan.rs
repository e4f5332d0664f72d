//! Changes to a folder: decided first, then shown or made, and taken back if anything fails.

use std::collections::BTreeMap;
use std::fs;
use std::io::ErrorKind;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::record::RECORD;
use crate::agent::claude::settings::Settings;
use crate::error::user_error;
use crate::{sys, text};

/// The largest existing file that a plan will change.
const SIZE_LIMIT: u64 = 16 << 20;

#[derive(Clone, Debug, PartialEq)]
pub struct File {
    pub bytes: Vec<u8>,
    pub executable: bool,
}

impl File {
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
    /// By path from the root, with links resolved.
    pub changes: BTreeMap<PathBuf, Change>,
}

impl Plan {
    /// `root` is absolute, holds no links, and need not exist yet.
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

    pub fn write_program(&mut self, path: &str, text: &str) -> Result<()> {
        self.write_file(path, File { bytes: text.into(), executable: true })
    }

    /// Writes text with the line ends that the file has now. The same text in another encoding is no change.
    pub fn write_text(&mut self, path: impl AsRef<Path>, text: &str) -> Result<()> {
        self.change(path.as_ref(), |before| match before {
            Some(file) if text::decode(&file.bytes) == text => Some(file.clone()),
            Some(file) if file.bytes.windows(2).any(|pair| pair == b"\r\n") => {
                Some(File { bytes: text.replace('\n', "\r\n").into(), executable: file.executable })
            }
            _ => Some(File { bytes: text.into(), executable: before.is_some_and(|file| file.executable) }),
        })
    }

    /// A file that already holds these settings keeps its bytes.
    pub fn write_settings(&mut self, path: &str, settings: &Settings) -> Result<()> {
        if Settings::load(&self.root, path)? == *settings { Ok(()) } else { self.write_text(path, &settings.to_text()) }
    }

    /// A link is the user's, so the file behind one is emptied, and the link still leads somewhere.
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

    /// Follows links, so that a link stays one, but never out of the folder.
    fn resolve(&self, path: &Path) -> Result<PathBuf> {
        let is_link = |part: &&Path| !part.as_os_str().is_empty() && self.root.join(part).is_symlink();
        let Some(link) = path.ancestors().find(is_link) else { return Ok(path.to_owned()) };
        let target = self.root.join(link).canonicalize().ok();
        let inside = target.as_ref().and_then(|target| target.strip_prefix(&self.root).ok()).ok_or_else(|| {
            user_error(
                format!("{} is a link that leads out of the project, or nowhere", link.display()),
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
            Ok(found) if !found.is_file() => Err(unusable("it is not a regular file".into())),
            Ok(found) if found.len() > SIZE_LIMIT => Err(unusable(format!("it is past {}", text::size(SIZE_LIMIT)))),
            Ok(found) => {
                let bytes = fs::read(full).map_err(|error| unusable(error.to_string()))?;
                Ok(Some(File { bytes, executable: found.permissions().mode() & 0o100 != 0 }))
            }
        }
    }

    /// The changes as a unified diff.
    pub fn diff(&self) -> String {
        let one = |(path, change): (&PathBuf, &Change)| {
            let side = |file: &Option<File>, prefix: &str| match file {
                Some(file) => (format!("{prefix}/{}", path.display()), text::decode(&file.bytes)),
                None => ("/dev/null".into(), String::new()),
            };
            let ((old_name, old), (new_name, new)) = (side(&change.before, "a"), side(&change.after, "b"));
            let mut options = diffy::DiffOptions::new();
            options.set_original_filename(old_name).set_modified_filename(new_name).create_patch(&old, &new).to_string()
        };
        // The record only repeats the other files.
        self.changes.iter().filter(|(path, _)| *path != Path::new(RECORD)).map(one).collect()
    }

    pub fn apply(&self, undo: &mut Undo) -> Result<()> {
        for (path, change) in &self.changes {
            let path = self.root.join(path);
            undo.make_folder(path.parent().unwrap_or(&self.root))?;
            let mode = path.metadata().ok().map(|found| found.permissions().mode() & 0o777);
            put(&path, change.after.as_ref(), mode)?;
            let before = change.before.clone();
            undo.push(move || drop(put(&path, before.as_ref(), mode)));
        }
        Ok(())
    }

    /// Makes all the changes or none, and commits nothing.
    pub fn apply_alone(&self) -> Result<()> {
        let mut undo = Undo::default();
        self.apply(&mut undo)?;
        undo.keep();
        Ok(())
    }

    /// Removes the folders that the plan's removals emptied.
    pub fn prune(&self) {
        for (path, _) in self.changes.iter().filter(|(_, change)| change.after.is_none()) {
            for folder in path.ancestors().skip(1).filter(|folder| !folder.as_os_str().is_empty()) {
                let _ = fs::remove_dir(self.root.join(folder));
            }
        }
    }
}

/// `mode` is that of the file which was there, if any.
fn put(path: &Path, file: Option<&File>, mode: Option<u32>) -> Result<()> {
    let Some(file) = file else {
        return fs::remove_file(path).with_context(|| format!("cannot remove {}", path.display()));
    };
    let mode = mode.unwrap_or(0o666);
    sys::fs::replace(path, &file.bytes, if file.executable { mode | (mode & 0o444) >> 2 } else { mode & !0o111 })
}

/// Takes back what was done, last first, unless it is told to [`keep`](Self::keep) it.
#[derive(Default)]
#[must_use]
pub struct Undo(Vec<Box<dyn FnOnce()>>);

impl Undo {
    pub fn push(&mut self, step: impl FnOnce() + 'static) {
        self.0.push(Box::new(step));
    }

    /// Notes a file or folder that is about to be created, and that will be wholly ours.
    pub fn will_create(&mut self, path: PathBuf) {
        if path.symlink_metadata().is_err() {
            self.push(move || drop(fs::remove_file(&path).or_else(|_| fs::remove_dir_all(&path))));
        }
    }

    pub fn make_folder(&mut self, folder: &Path) -> Result<()> {
        let missing: Vec<PathBuf> = folder.ancestors().take_while(|part| !part.exists()).map(Into::into).collect();
        for folder in missing.into_iter().rev() {
            fs::create_dir(&folder).with_context(|| format!("cannot create {}", folder.display()))?;
            self.push(move || drop(fs::remove_dir(folder)));
        }
        Ok(())
    }

    pub fn keep(mut self) {
        self.0.clear();
    }
}

impl Drop for Undo {
    fn drop(&mut self) {
        while let Some(step) = self.0.pop() {
            step();
        }
    }
}
