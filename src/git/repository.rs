//! Where a folder's repository is, and what HEAD is, mostly without starting git.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::{Git, not_started};

#[derive(Clone, Debug)]
pub struct Repository {
    /// The top of the work tree.
    pub top: PathBuf,
    /// From the top to the folder that was asked for. Empty unless that is part of a monorepo.
    pub prefix: PathBuf,
    /// This work tree's own state, such as HEAD.
    pub own_dir: PathBuf,
    /// What all work trees share, such as refs and `info/exclude`.
    pub common_dir: PathBuf,
}

impl Repository {
    pub fn find(dir: &Path) -> Option<Self> {
        let dir = dir.canonicalize().ok()?;
        dir.ancestors().find_map(|top| {
            let dot_git = top.join(".git");
            let own_dir = match first_line(&dot_git) {
                Some(pointer) => top.join(pointer.strip_prefix("gitdir: ")?),
                None => dot_git.join("HEAD").exists().then_some(dot_git)?,
            };
            let common_dir = first_line(&own_dir.join("commondir")).map_or(own_dir.clone(), |path| own_dir.join(path));
            Some(Self { top: top.into(), prefix: dir.strip_prefix(top).ok()?.into(), own_dir, common_dir })
        })
    }

    /// Git, run at the top.
    pub fn git(&self) -> Git {
        Git::at(&self.top)
    }

    /// `None` before the first commit.
    pub fn head(&self) -> Result<Option<String>> {
        if let Some(id) = self.head_from_files() {
            return Ok(Some(id));
        }
        let output = self.git().command(["rev-parse", "--quiet", "--verify", "HEAD"]).output().map_err(not_started)?;
        match output.status.code() {
            Some(0) => Ok(Some(String::from_utf8_lossy(&output.stdout).trim().into())),
            Some(1) if output.stderr.is_empty() => Ok(None),
            _ => anyhow::bail!("git cannot read HEAD: {}", String::from_utf8_lossy(&output.stderr).trim()),
        }
    }

    fn head_from_files(&self) -> Option<String> {
        let head = first_line(&self.own_dir.join("HEAD"))?;
        let id = match head.strip_prefix("ref: ") {
            Some(branch) => first_line(&self.common_dir.join(branch)).or_else(|| {
                let packed = fs::read_to_string(self.common_dir.join("packed-refs")).ok()?;
                packed.lines().find_map(|line| line.strip_suffix(branch)?.strip_suffix(' ')).map(Into::into)
            })?,
            None => head,
        };
        (matches!(id.len(), 40 | 64) && id.bytes().all(|byte| byte.is_ascii_hexdigit())).then_some(id)
    }
}

fn first_line(path: &Path) -> Option<String> {
    fs::read_to_string(path).ok()?.lines().next().map(Into::into)
}
