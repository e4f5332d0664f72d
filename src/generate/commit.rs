//! Committing generated files, and nothing of the user's.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Result, ensure};

use super::plan::{Plan, Undo};
use crate::error::{self, user_error};
use crate::git::repository::Repository;
use crate::git::{self, Git, list};
use crate::sys::signals;

/// The repository that will track `root`, which need not exist yet. One that ignores it does not count.
pub fn repository(root: &Path) -> Option<PathBuf> {
    let Repository { top, prefix, .. } = Repository::find(root)?;
    let inside = Path::new(".").join(prefix).join(crate::store::CONFIG);
    let is_ignored = || Git::at(&top).run([OsStr::new("check-ignore"), "-q".as_ref(), inside.as_ref()]).is_ok();
    (top == root || !is_ignored()).then_some(top)
}

/// Makes sure that `root` is in a repository that can take a commit now.
pub(super) fn make_ready(root: &Path, undo: &mut Undo) -> Result<()> {
    let git = Git::at(root);
    if repository(root).is_none() {
        undo.will_create(root.join(".git"));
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
pub fn commit(root: &Path, paths: &[PathBuf], subject: &str, undo: &mut Undo) -> Result<()> {
    let on_paths = |args: &[&str]| -> Result<Command> {
        let mut command = Git::at(root).with_hooks().command(["--literal-pathspecs", "-c", "maintenance.auto=false"]);
        command.args(args).args(["--pathspec-from-file=-", "--pathspec-file-nul"]).stdin(as_input(paths)?);
        Ok(command)
    };
    let mut unstage = on_paths(&["reset", "-q"])?;
    undo.push(move || drop(unstage.output()));
    git::output(&mut on_paths(&["add", "--force"])?).map_err(explain)?;
    let message = git::message(subject, git::SETUP_COMMIT);
    git::output(&mut on_paths(&["commit", "-q", "--only", "-m", &message])?).map(drop).map_err(explain)
}

/// What to do when some of a plan's files hold edits that the user has not committed.
#[derive(Clone, Copy, PartialEq)]
pub enum BesideEdits {
    CommitTheRest,
    CommitNothing,
}

/// Carries out a plan in a folder of the user's, wholly or not at all.
/// Gives the files that it left uncommitted, because they hold the user's edits or git ignores them.
pub(super) fn land(plan: &Plan, subject: &str, beside_edits: BesideEdits) -> Result<Vec<PathBuf>> {
    let (root, paths) = (plan.root(), plan.paths());
    if paths.is_empty() {
        return Ok(paths);
    }
    let _interrupt = Interrupt::defer()?;
    let mut undo = Undo::default();
    make_ready(root, &mut undo)?;
    let mut edited = uncommitted(root, &paths)?;
    edited.retain(|path| plan.changes.get(path).is_some_and(|change| change.before.is_some()));
    plan.apply(&mut undo)?;

    let ignored = ignored(root, &paths)?;
    let holds_back_all = beside_edits == BesideEdits::CommitNothing && !edited.is_subset(&ignored);
    let is_left = |path: &PathBuf| holds_back_all || edited.contains(path) || ignored.contains(path);
    let (left, ours): (Vec<_>, Vec<_>) = uncommitted(root, &paths)?.into_iter().partition(is_left);
    if !ours.is_empty() {
        commit(root, &ours, subject, &mut undo)?;
    }
    undo.keep();
    plan.prune();
    Ok(left)
}

/// Those of `paths` whose present content is in no commit.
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
    let output = command.stdin(as_input(paths)?).output().map_err(git::not_started)?;
    // 1 means that none is ignored.
    ensure!(
        matches!(output.status.code(), Some(0 | 1)),
        "git check-ignore failed: {}",
        String::from_utf8_lossy(&output.stderr)
    );
    Ok(list::read(&output.stdout).collect())
}

/// A folder of briefs can hold more names than a command line.
fn as_input(paths: &[PathBuf]) -> Result<std::fs::File> {
    git::input_file(&list::write(paths))
}

fn explain(error: anyhow::Error) -> anyhow::Error {
    let words = error.to_string();
    let mentions = |parts: &[&str]| parts.iter().any(|part| words.contains(part));
    if error::hint(&error).is_some() {
        return error;
    }
    if mentions(&["user.email", "user.name", "empty ident", "auto-detection is disabled"]) {
        return user_error(
            "git has no identity (user.name and user.email) to commit with, so nothing was changed",
            "git config --global user.name \"Your Name\" && git config --global user.email you@example.com",
        );
    }
    let hint = if mentions(&["gpg", "signing", "to sign", "ssh-keygen", "failed to write commit object"]) {
        "mend commit signing, or turn off `commit.gpgsign`, then try again"
    } else {
        "mend what git or its hook reports, then try again"
    };
    user_error(format!("{words}\nNothing was changed."), hint)
}

/// While this lives, Ctrl-C ends git but not us, so that we can take back what we wrote.
pub struct Interrupt(Arc<AtomicBool>);

impl Interrupt {
    pub fn defer() -> Result<Self> {
        let came = Arc::default();
        signals::catch(&came)?;
        Ok(Self(came))
    }

    pub fn came(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }

    pub fn check(&self) -> Result<()> {
        ensure!(!self.came(), "interrupted, so nothing was changed");
        Ok(())
    }
}

impl Drop for Interrupt {
    fn drop(&mut self) {
        signals::release();
    }
}
