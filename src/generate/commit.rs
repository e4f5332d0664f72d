//! Commits generated files without including any of the user's changes.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Result, ensure};

use super::plan::{Plan, Rollback};
use crate::error::{self, user_error};
use crate::git::repository::Repository;
use crate::git::{self, Git, list};
use crate::sys::signals;

/// The repository that will track `root`, which need not exist yet. A repository that ignores `root` does not count.
pub fn repository(root: &Path) -> Option<PathBuf> {
    let Repository { top, prefix, .. } = Repository::find(root)?;
    let inside = Path::new(".").join(prefix).join(crate::store::CONFIG);
    (top == root || !is_ignored(&top, inside)).then_some(top)
}

pub fn is_ignored(dir: &Path, path: impl AsRef<OsStr>) -> bool {
    Git::at(dir).run([OsStr::new("check-ignore"), "-q".as_ref(), "--".as_ref(), path.as_ref()]).is_ok()
}

/// Ensures that `root` is in a repository that is ready for a commit.
pub(super) fn prepare_repository(root: &Path, rollback: &mut Rollback) -> Result<()> {
    let git = Git::at(root);
    if repository(root).is_none() {
        rollback.remove_on_failure(root.join(".git"));
        return git.run(["init", "-q"]).map(drop);
    }
    match Repository::find(root).and_then(|repository| repository.operation_in_progress()) {
        Some(operation) => Err(user_error(
            format!("git is busy with {operation}, so nothing was changed"),
            "finish or abort that, then try again",
        )),
        None => Ok(()),
    }
}

/// Commits `paths` as they are on disk. Whatever else is staged stays staged.
pub fn commit(root: &Path, paths: &[PathBuf], subject: &str, rollback: &mut Rollback) -> Result<()> {
    // The paths go on standard input, because a folder of briefs can exceed the limit of a command line.
    let on_paths = |args: &[&str]| -> Result<Command> {
        let mut command = Git::at(root).with_hooks().command(["--literal-pathspecs", "-c", "maintenance.auto=false"]);
        command
            .args(args)
            .args(["--pathspec-from-file=-", "--pathspec-file-nul"])
            .stdin(git::input_file(&list::write(paths))?);
        Ok(command)
    };
    let mut unstage = on_paths(&["reset", "-q"])?;
    rollback.push(move || git::output(&mut unstage).map(drop));
    git::output(&mut on_paths(&["add", "--force"])?).map_err(add_hint)?;
    let message = git::message(subject, git::SETUP_COMMIT);
    git::output(&mut on_paths(&["commit", "-q", "--only", "-m", &message])?).map(drop).map_err(add_hint)
}

/// What to do when some of a plan's files have uncommitted edits.
#[derive(Clone, Copy, PartialEq)]
pub enum OnUserEdits {
    CommitOtherFiles,
    CommitNothing,
}

/// Applies and commits a plan atomically. Returns the files that it left uncommitted, because they have the user's
/// edits or git ignores them.
pub(super) fn apply_and_commit(plan: &Plan, subject: &str, on_user_edits: OnUserEdits) -> Result<Vec<PathBuf>> {
    let (root, paths) = (plan.root(), plan.paths());
    if paths.is_empty() {
        return Ok(paths);
    }
    let _interrupt = InterruptGuard::defer()?;
    let mut rollback = Rollback::default();
    prepare_repository(root, &mut rollback)?;
    let mut edited = uncommitted(root, &paths)?;
    edited.retain(|path| plan.changes.get(path).is_some_and(|change| change.before.is_some()));
    plan.apply(&mut rollback)?;

    let ignored = ignored(root, &paths)?;
    let skips_all = on_user_edits == OnUserEdits::CommitNothing && !edited.is_subset(&ignored);
    let is_skipped = |path: &PathBuf| skips_all || edited.contains(path) || ignored.contains(path);
    let (skipped, ours): (Vec<_>, Vec<_>) = uncommitted(root, &paths)?.into_iter().partition(is_skipped);
    if !ours.is_empty() {
        commit(root, &ours, subject, &mut rollback)?;
    }
    rollback.keep();
    plan.prune();
    Ok(skipped)
}

/// The `paths` that have uncommitted changes, or are untracked.
pub fn uncommitted(root: &Path, paths: &[PathBuf]) -> Result<BTreeSet<PathBuf>> {
    let mut found = BTreeSet::new();
    for args in [
        &["ls-files", "--modified", "--others"][..],
        &["diff", "--cached", "--name-only", "--relative", "--no-renames"],
    ] {
        let mut command = Git::at(root).command(["--literal-pathspecs"]);
        found.extend(list::read(&git::output(command.args(args).args(["-z", "--"]).args(paths))?));
    }
    Ok(found)
}

fn ignored(root: &Path, paths: &[PathBuf]) -> Result<BTreeSet<PathBuf>> {
    let mut command = Git::at(root).command(["check-ignore", "-z", "--stdin"]);
    let output = command.stdin(git::input_file(&list::write(paths))?).output().map_err(git::not_started)?;
    // 1 means that none is ignored.
    ensure!(
        matches!(output.status.code(), Some(0 | 1)),
        "git check-ignore failed: {}",
        String::from_utf8_lossy(&output.stderr)
    );
    Ok(list::read(&output.stdout).collect())
}

pub fn no_identity(consequence: &str) -> anyhow::Error {
    user_error(
        format!("git has no identity (user.name and user.email), so {consequence}"),
        "git config --global user.name \"Your Name\" && git config --global user.email you@example.com",
    )
}

fn add_hint(error: anyhow::Error) -> anyhow::Error {
    let message = error.to_string();
    let mentions = |parts: &[&str]| parts.iter().any(|part| message.contains(part));
    if error::hint(&error).is_some() {
        return error;
    }
    if mentions(&["user.email", "user.name", "empty ident", "auto-detection is disabled"]) {
        return no_identity("nothing was changed");
    }
    let hint = if mentions(&["gpg", "signing", "to sign", "ssh-keygen", "failed to write commit object"]) {
        "fix commit signing, or turn off `commit.gpgsign`, then try again"
    } else {
        "fix what git or its hook reports, then try again"
    };
    user_error(format!("{message}\nNothing was changed."), hint)
}

/// While this guard exists, Ctrl-C stops git but not this process, so that we can roll back.
pub struct InterruptGuard(Arc<AtomicBool>);

impl InterruptGuard {
    pub fn defer() -> Result<Self> {
        let received = Arc::default();
        signals::catch(&received)?;
        Ok(Self(received))
    }

    pub fn received(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }

    pub fn check(&self) -> Result<()> {
        ensure!(!self.received(), "interrupted, so nothing was changed");
        Ok(())
    }
}

impl Drop for InterruptGuard {
    fn drop(&mut self) {
        signals::release();
    }
}
