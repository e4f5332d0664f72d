//! The repository, as the publisher needs to see it.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::io::{Seek, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};

use crate::git::{self, Git, list};
use crate::store::{LOCAL, Project, SESSIONS};

const LOCK_PATIENCE: Duration = Duration::from_secs(1);

pub struct Repo {
    /// In the project's folder, which paths are relative to unless they are called full.
    pub git: Git,
    pub root: PathBuf,
    pub top: PathBuf,
    /// From the top of the work tree to the project.
    pub prefix: PathBuf,
    pub git_dir: PathBuf,
    pub hooks: PathBuf,
    common_dir: PathBuf,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Head {
    /// As `refs/heads/…`.
    pub branch: String,
    /// `None` before the branch's first commit.
    pub commit: Option<String>,
}

/// The blob at each path.
pub type Tree = BTreeMap<String, String>;

/// What keeps the log from being committed just now, and how to end it.
pub fn why_git_is_busy(project: &Project) -> Result<Option<String>> {
    Ok(Repo::open(project)?.quiet().err())
}

impl Repo {
    pub fn open(project: &Project) -> Result<Self> {
        let asked = "rev-parse --show-toplevel --show-prefix --absolute-git-dir --git-common-dir --git-path hooks";
        let answer = git::output(&mut project.git().command(asked.split(' ')))?;
        let lines: Vec<_> =
            answer.split(|byte| *byte == b'\n').map(|line| Path::new(OsStr::from_bytes(line))).collect();
        let [top, prefix, git_dir, common_dir, hooks, _] = lines[..] else {
            bail!("the repository's path holds a line break");
        };
        Ok(Self {
            git: project.git(),
            root: project.root().into(),
            top: top.into(),
            prefix: prefix.into(),
            git_dir: git_dir.into(),
            hooks: project.path(hooks),
            common_dir: project.path(common_dir),
        })
    }

    /// Where HEAD is if git is quiet, or else why it is not.
    pub fn quiet(&self) -> Result<Head, String> {
        if let Some(operation) =
            crate::git::repository::Repository::find(&self.root).and_then(|it| it.operation_in_progress())
        {
            return Err(format!("{operation} is under way; finish or abort it"));
        }
        let Ok(branch) = self.git.run(["symbolic-ref", "-q", "HEAD"]) else {
            return Err("HEAD is detached; switch to a branch".into());
        };
        let branch_lock = self.common_dir.join(format!("{branch}.lock"));
        let locks = [self.git_dir.join("index.lock"), self.git_dir.join("HEAD.lock"), branch_lock];
        if let Some(lock) = locks.iter().find(|lock| lock.exists()) {
            return Err(format!("{} exists; if no git is running, remove it", lock.display()));
        }
        Ok(Head { commit: self.resolve(&branch), branch })
    }

    /// Like [`Self::quiet`], but outwaits a lock that is held for a moment, as by an editor's `git status`.
    pub fn quiet_soon(&self) -> Result<Head, String> {
        let start = Instant::now();
        while self.git_dir.join("index.lock").exists() && start.elapsed() < LOCK_PATIENCE {
            std::thread::sleep(Duration::from_millis(20));
        }
        self.quiet()
    }

    /// A list of the project's paths, from the top of the work tree.
    pub fn full<'a>(&self, paths: impl IntoIterator<Item = &'a PathBuf>) -> Vec<u8> {
        list::write(paths.into_iter().map(|path| self.prefix.join(path)))
    }

    pub fn resolve(&self, name: &str) -> Option<String> {
        self.git.run(["rev-parse", "-q", "--verify", name]).ok()
    }

    /// The commit, or the empty tree if there is none.
    pub fn base(&self, head: &Head) -> Result<String> {
        head.commit.clone().map_or_else(|| self.git.run(["hash-object", "-t", "tree", "/dev/null"]), Ok)
    }

    /// What `commit` has under `sessions/`.
    pub fn logs(&self, commit: Option<&str>) -> Result<Tree> {
        let Some(commit) = commit else { return Ok(Tree::new()) };
        let listing = self.git.run(["ls-tree", "-r", "-z", commit, "--", SESSIONS])?;
        let entry = |entry: &str| {
            let (about, path) = entry.split_once('\t')?;
            Some((path.into(), about.rsplit(' ').next()?.into()))
        };
        Ok(listing.split('\0').filter_map(entry).collect())
    }

    /// The project's paths at which the index differs from HEAD.
    pub fn staged(&self, head: &Head) -> Result<BTreeSet<PathBuf>> {
        let asked = ["diff-index", "--cached", "--name-only", "--relative", "-z", &self.base(head)?, "--"];
        Ok(list::read(&git::output(&mut self.git.command(asked))?).collect())
    }

    /// Whether the file in the work tree is this blob.
    pub fn holds(&self, path: &str, blob: &str) -> bool {
        self.git.run(["hash-object", "--", path]).is_ok_and(|found| found == blob)
    }

    /// A blob as it would be checked out, which undoes filters such as LFS.
    pub fn content(&self, path: &str, blob: &str) -> Result<Vec<u8>> {
        let full = format!("--path={}", self.prefix.join(path).display());
        git::output(&mut Git::at(&self.top).command(["cat-file", "--filters", &full, blob]))
    }

    /// Runs git on `input`. In a group of its own, it outlives us, and so never leaves a lock behind.
    pub fn feed(&self, command: &mut Command, input: &[u8]) -> Result<Vec<u8>> {
        let mut file = tempfile::tempfile_in(self.root.join(LOCAL))?;
        file.write_all(input)?;
        file.rewind()?;
        git::output(command.process_group(0).stdin(file))
    }
}
