//! The repository, as the publisher needs to see it.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Deref;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};

use crate::git::repository::Repository;
use crate::git::{self, Git, list};
use crate::store::{Project, SESSIONS};
use crate::sys;

const INDEX_LOCK_TIMEOUT: Duration = Duration::from_secs(1);
const COMMIT_HOOKS: [&str; 4] = ["pre-commit", "prepare-commit-msg", "commit-msg", "post-commit"];

pub struct Repo {
    /// Runs in the project's folder, which paths are relative to.
    pub git: Git,
    root: PathBuf,
    repository: Repository,
}

impl Deref for Repo {
    type Target = Repository;

    fn deref(&self) -> &Repository {
        &self.repository
    }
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

/// What keeps the log from being committed just now, and how to fix that.
pub fn why_git_is_busy(project: &Project) -> Result<Option<String>> {
    Ok(Repo::open(project)?.head_if_free().err())
}

pub fn has_commit_hooks(project: &Project) -> Result<bool> {
    let folder = Repo::open(project)?.hooks_folder()?;
    Ok(COMMIT_HOOKS.iter().any(|name| sys::fs::is_executable(&folder.join(name))))
}

impl Repo {
    pub fn open(project: &Project) -> Result<Self> {
        let repository = Repository::find(project.root()).context("the project is not in a git repository")?;
        Ok(Self { git: project.git(), root: project.root().into(), repository })
    }

    pub fn hooks_folder(&self) -> Result<PathBuf> {
        Ok(self.top.join(self.git().with_hooks().run(["rev-parse", "--git-path", "hooks"])?))
    }

    /// Where HEAD is, or else why git is busy.
    pub fn head_if_free(&self) -> Result<Head, String> {
        if let Some(operation) = self.operation_in_progress() {
            return Err(format!("{operation} is in progress; finish or abort it"));
        }
        let Ok(branch) = self.git.run(["symbolic-ref", "-q", "HEAD"]) else {
            return Err("HEAD is detached; switch to a branch".into());
        };
        let branch_lock = self.common_dir.join(format!("{branch}.lock"));
        let locks = [self.own_dir.join("index.lock"), self.own_dir.join("HEAD.lock"), branch_lock];
        if let Some(lock) = locks.iter().find(|lock| lock.exists()) {
            return Err(format!("{} exists; if no git is running, remove it", lock.display()));
        }
        Ok(Head { commit: self.git.resolve(&branch), branch })
    }

    /// Like [`Self::head_if_free`], but waits out a lock that is held for a moment, as by an editor's `git status`.
    pub fn wait_until_free(&self) -> Result<Head, String> {
        sys::poll_until(INDEX_LOCK_TIMEOUT, || !self.own_dir.join("index.lock").exists());
        self.head_if_free()
    }

    pub fn has_moved(&self, head: &Head) -> bool {
        self.head_if_free().as_ref() != Ok(head)
    }

    /// The project's paths as input for git, relative to the top of the work tree.
    pub fn list_from_top<'a>(&self, paths: impl IntoIterator<Item = &'a PathBuf>) -> Vec<u8> {
        list::write(paths.into_iter().map(|path| self.prefix.join(path)))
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
            let (header, path) = entry.split_once('\t')?;
            Some((path.into(), header.rsplit(' ').next()?.into()))
        };
        Ok(listing.split('\0').filter_map(entry).collect())
    }

    /// The project's paths at which the index differs from HEAD.
    pub fn staged(&self, head: &Head) -> Result<BTreeSet<PathBuf>> {
        let args = ["diff-index", "--cached", "--name-only", "--relative", "-z", &self.base(head)?, "--"];
        Ok(list::read(&git::output(&mut self.git.command(args))?).collect())
    }

    /// Whether the file in the work tree is this blob.
    pub fn file_matches(&self, path: &str, blob: &str) -> bool {
        self.git.run(["hash-object", "--", path]).is_ok_and(|found| found == blob)
    }

    /// A blob as it would be checked out, which undoes filters such as LFS.
    pub fn content(&self, path: &str, blob: &str) -> Result<Vec<u8>> {
        let full = format!("--path={}", self.prefix.join(path).display());
        git::output(&mut self.git().command(["cat-file", "--filters", &full, blob]))
    }

    /// Resets our files to what HEAD has, and unstages the briefs.
    pub fn restore(&self, ours: &[PathBuf], briefs: &[PathBuf]) -> Result<()> {
        if ours.is_empty() && briefs.is_empty() {
            return Ok(());
        }
        let reset = ["--literal-pathspecs", "reset", "-q", "--pathspec-from-file=-", "--pathspec-file-nul"];
        git::output_with_input(&mut self.git.command(reset), &list::write(ours.iter().chain(briefs)))?;
        let tracked: BTreeSet<PathBuf> = list::read(&git::output(&mut self.git.command(["ls-files", "-z"]))?).collect();
        let (tracked, untracked): (Vec<_>, Vec<_>) = ours.iter().partition(|path| tracked.contains(*path));
        untracked.iter().try_for_each(|path| sys::fs::remove(&self.root.join(path)))?;
        let mut checkout = self.git.command(["checkout-index", "-z", "-f", "-u", "--stdin"]);
        git::output_with_input(&mut checkout, &list::write(tracked)).map(drop)
    }
}
