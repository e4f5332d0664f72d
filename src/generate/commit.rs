//! Committing generated files, and nothing of the user's.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::plan::Undo;
use crate::git::{self, Git};
use crate::problem::problem;

/// The repository that will track `root`, which need not exist yet. One that ignores it does not count.
pub fn repository(root: &Path) -> Option<PathBuf> {
    let top = root.ancestors().find(|folder| folder.join(".git").exists())?;
    let as_folder = root.strip_prefix(top).ok()?.join("");
    let is_ignored =
        || Git::at(top).run([OsStr::new("check-ignore"), "-q".as_ref(), "--".as_ref(), as_folder.as_ref()]).is_ok();
    (top == root || !is_ignored()).then(|| top.to_owned())
}

pub fn init(root: &Path, undo: &mut Undo) -> Result<()> {
    undo.will_create(root.join(".git"));
    Git::at(root).run(["init", "-q"]).map(drop)
}

/// Commits `paths` as they are on disk. Whatever else is staged stays staged.
pub fn commit(root: &Path, paths: &[PathBuf], subject: &str, undo: &mut Undo) -> Result<()> {
    if paths.is_empty() {
        return Ok(());
    }
    let git = Git::at(root);
    let on_paths = |args: &[&str]| {
        let mut command = git.command(["--literal-pathspecs", "-c", "maintenance.auto=false"]);
        command.args(args).arg("--").args(paths);
        command
    };
    git::output(&mut on_paths(&["add", "--force"])).map_err(explain)?;
    let mut unstage = on_paths(&["reset", "-q"]);
    undo.push(move || drop(unstage.output()));
    let message = git::message(subject, git::SETUP_COMMIT);
    git::output(&mut on_paths(&["commit", "-q", "--only", "-m", &message])).map(drop).map_err(explain)
}

fn explain(error: anyhow::Error) -> anyhow::Error {
    let words = error.to_string();
    let mentions = |parts: &[&str]| parts.iter().any(|part| words.contains(part));
    if crate::problem::hint(&error).is_some() {
        error
    } else if mentions(&["user.email", "user.name", "empty ident"]) {
        problem(
            "git does not know your name and email, so it cannot commit; nothing was changed",
            "run `git config --global user.name \"Your Name\"` and `git config --global user.email you@example.com`, then try again",
        )
    } else if mentions(&["gpg", "sign", "ssh-keygen"]) {
        problem(
            format!("{words}\nNothing was changed."),
            "mend commit signing, or turn off `commit.gpgsign`, then try again",
        )
    } else {
        problem(format!("{words}\nNothing was changed."), "mend what git or its hook reports, then try again")
    }
}
