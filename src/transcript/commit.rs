//! Our commit. It is built on an index of its own, so that the user's hooks and signing can take
//! their time, or refuse, with nothing locked or staged. Only then does the project change.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};

use super::parts::put;
use super::repo::{Head, Repo};
use crate::error::user_error;
use crate::git::{self, Git, list};
use crate::store::{Project, SESSIONS, cache};
use crate::sys::process;

/// For each of the user's hooks, and for signing.
const TIME_LIMIT: Duration = Duration::from_secs(120);
const LANDING: &str = "log/landing.json";

/// The index goes first: a commit made between the steps then includes the log. In the other
/// order it would delete it. One shell runs them all, so that our death cannot part them.
///
/// Another git may meanwhile write back an index that it read before ours, as `commit` and `rebase --abort` do.
/// The next commit would then delete the log, so the index is looked at once more.
const LAND: &str = r#"
is_on() { test "$(git symbolic-ref -q HEAD)" = "$1"; }
stage() {
    git update-index -z --add --replace --index-info <"$1/entries" || return
    # Without -u it needs no lock. Old files beside new entries would be staged by the next `git add -A`.
    git checkout-index -z -f -u --stdin <"$1/ours" || git checkout-index -z -f --stdin <"$1/ours"
}
is_on "$2" || { echo "HEAD has left the branch" >&2; exit 1; }
stage "$1" && git update-ref -m "commit: $5" "$2" "$3" "$4" </dev/null || exit
git --literal-pathspecs diff-index --quiet --cached "$3" -- "$6" ||
    { is_on "$2" && test "$(git rev-parse HEAD)" = "$3" && stage "$1"; }
exit 0"#;

pub struct Draft<'a> {
    pub repo: &'a Repo,
    pub head: &'a Head,
    /// A folder to work in. Our files are under [`drafts`] of it.
    pub scratch: &'a Path,
    pub ours: BTreeSet<PathBuf>,
    /// Committed as they are in the work tree.
    pub theirs: Vec<PathBuf>,
}

pub struct Made {
    pub commit: String,
    subject: String,
    ours: Vec<PathBuf>,
    theirs: Vec<PathBuf>,
}

/// What a landing was about to change, kept until it has ended one way or the other.
#[derive(Default, Serialize, Deserialize)]
struct Landing {
    ours: Vec<OsString>,
    theirs: Vec<OsString>,
}

/// The folder that stands for the project's.
pub fn drafts(repo: &Repo, scratch: &Path) -> PathBuf {
    scratch.join("tree").join(&repo.prefix)
}

impl Draft<'_> {
    /// Makes a commit that no branch holds yet. `None` if it would change nothing.
    /// `subject` is given the number of the user's files in it.
    pub fn make(&self, subject: impl FnOnce(usize) -> String) -> Result<Option<Made>> {
        let (repo, base) = (self.repo, self.repo.base(self.head)?);
        let add = ["update-index", "--add", "--remove", "--replace", "-z", "--stdin"];
        git::output(&mut self.git(&["read-tree", &base]))?;
        if !self.ours.is_empty() {
            let tree = self.scratch.join("tree");
            let mut command = self.git(&add);
            repo.feed(
                command.current_dir(&tree).env("GIT_DIR", &repo.git_dir).env("GIT_WORK_TREE", &tree),
                &repo.full(&self.ours),
            )?;
        }
        if !self.theirs.is_empty() {
            repo.feed(&mut self.git(&add), &repo.full(&self.theirs))?;
        }
        // Fixed before the hooks run: one that stages files must not slip the user's work in.
        let tree = String::from_utf8(git::output(&mut self.git(&["write-tree"]))?)?.trim().to_owned();

        let changes = git::output(&mut self.git(&["diff-tree", "-r", "-z", "--no-renames", &base, &tree]))?;
        let changes: Vec<PathBuf> = list::read(&changes).collect();
        let (mut entries, mut ours, mut theirs) = (Vec::new(), Vec::new(), Vec::new());
        for change in changes.chunks_exact(2) {
            let about = change[0].to_string_lossy();
            let [_, mode, _, blob, _] = about.split(' ').collect::<Vec<_>>()[..] else {
                bail!("git printed `{about}`")
            };
            entries.extend([format!("{mode} {blob}\t").as_bytes(), change[1].as_os_str().as_bytes(), b"\0"].concat());
            let path = change[1].strip_prefix(&repo.prefix)?.to_owned();
            if self.ours.contains(&path) { ours.push(path) } else { theirs.push(path) }
        }
        if changes.is_empty() {
            return Ok(None);
        }
        put(&self.scratch.join("entries"), &entries)?;
        put(&self.scratch.join("ours"), &repo.full(&ours))?;
        let subject = subject(theirs.len());
        Ok(Some(Made { commit: self.commit(&tree, &subject)?, subject, ours, theirs }))
    }

    fn commit(&self, tree: &str, subject: &str) -> Result<String> {
        let file = self.scratch.join("COMMIT_EDITMSG");
        put(&file, git::message(subject, git::LOG_COMMIT).as_bytes())?;
        let index = self.scratch.join("index");
        self.hook("pre-commit", &[], Some(&index))?;
        self.hook("prepare-commit-msg", &[file.as_ref(), "message".as_ref()], Some(&index))?;
        self.hook("commit-msg", &[file.as_ref()], Some(&index))?;
        let mut message = fs::read_to_string(&file)?;
        let trailer = format!("{}: {}", git::TRAILER, git::LOG_COMMIT);
        // Without its trailer in the last paragraph, it would count as the agent's work.
        if !message.trim_end().rsplit("\n\n").next().is_some_and(|last| last.lines().any(|line| line == trailer)) {
            message = git::message(message.trim_end(), git::LOG_COMMIT);
        }

        let mut command = self.git(&["commit-tree", tree]);
        command.args(self.head.commit.iter().flat_map(|parent| ["-p", parent]));
        if self.repo.git.run(["config", "--type=bool", "commit.gpgSign"]).is_ok_and(|signs| signs == "true") {
            command.arg("-S");
        }
        let hint = "check that `git commit` works here without asking for anything";
        Ok(run("git commit", &mut command, message.as_bytes(), hint)?.trim().into())
    }

    /// Moves the branch to `made`, if it is still where we saw it. `lock` is held until that is over.
    pub fn land(&self, project: &Project, made: &Made, lock: &File) -> Result<()> {
        let names = |paths: &[PathBuf]| paths.iter().map(Into::into).collect();
        cache::save(&project.local(LANDING), &Landing { ours: names(&made.ours), theirs: names(&made.theirs) })?;
        let old = self.head.commit.as_deref().unwrap_or_default();
        let mut command = self.shell(LAND);
        command.arg("sh").arg(self.scratch).args([&self.head.branch, &made.commit, old, &made.subject]);
        command.arg(self.repo.prefix.join(SESSIONS));
        let landed = command.process_group(0).stdin(lock.try_clone()?).output()?;
        if !landed.status.success() {
            // If this fails too, the record stays for the next publisher.
            let _ = undo_landing(project, self.repo);
            bail!("git failed: {}", String::from_utf8_lossy(&landed.stderr).trim());
        }
        fs::remove_file(project.local(LANDING))?;
        Ok(())
    }

    /// What `git commit` does once the commit stands. Nothing here can take it back.
    pub fn follow_up(&self, made: &Made) {
        if !made.theirs.is_empty() {
            let _ = self.repo.feed(&mut self.repo.git.command(["update-index", "-q", "--refresh"]), b"");
        }
        let _ = self.hook("post-commit", &[], None);
        if !self.repo.git.run(["config", "--type=bool", "maintenance.auto"]).is_ok_and(|runs| runs == "false") {
            let _ = process::run_limited(&mut self.repo.git.command(["gc", "--auto", "--quiet"]), b"", TIME_LIMIT);
        }
    }

    fn hook(&self, name: &str, args: &[&OsStr], index: Option<&Path>) -> Result<()> {
        let path = self.repo.hooks.join(name);
        if !path.metadata().is_ok_and(|about| about.is_file() && about.permissions().mode() & 0o111 != 0) {
            return Ok(());
        }
        // Through a shell, as git would run a hook that has no `#!` line.
        let mut command = self.shell(r#""$0" "$@""#);
        command.arg(path).args(args).env("GIT_EDITOR", ":").envs(index.map(|index| ("GIT_INDEX_FILE", index)));
        let hint = "let the hook pass commits of sessions/, or set `log.commit = false`";
        run(&format!("git's {name} hook"), &mut command, b"", hint).map(drop)
    }

    /// At the top of the work tree, on our own index.
    fn git(&self, args: &[&str]) -> Command {
        let mut command =
            Git::at(&self.repo.top).command(["-c", "core.splitIndex=false", "-c", "core.fsmonitor=false"]);
        command.args(args).env("GIT_INDEX_FILE", self.scratch.join("index"));
        command
    }

    /// At the top of the work tree, in the environment that we give git.
    fn shell(&self, line: &str) -> Command {
        let mut shell = process::shell(line);
        for (name, value) in self.repo.git.command([""; 0]).get_envs() {
            match value {
                Some(value) => shell.env(name, value),
                None => shell.env_remove(name),
            };
        }
        shell.current_dir(&self.repo.top);
        shell
    }
}

fn run(what: &str, command: &mut Command, input: &[u8], hint: &str) -> Result<String> {
    let finished = process::run_limited(command, input, TIME_LIMIT)?;
    if finished.timed_out {
        return Err(user_error(format!("{what} took more than {} seconds", TIME_LIMIT.as_secs()), hint));
    }
    if !finished.succeeded() {
        return Err(user_error(format!("{what} failed: {} {}", finished.stderr, finished.stdout), hint));
    }
    Ok(finished.stdout)
}

/// Clears up after a landing that did not end. If the branch did move, this changes nothing.
pub fn undo_landing(project: &Project, repo: &Repo) -> Result<()> {
    let record = project.local(LANDING);
    if record.exists() {
        let Landing { ours, theirs } = cache::load(&record);
        let paths = |names: Vec<OsString>| names.into_iter().map(PathBuf::from).collect::<Vec<_>>();
        restore(repo, &paths(ours), &paths(theirs))?;
        fs::remove_file(record)?;
    }
    Ok(())
}

/// Makes our files as HEAD has them, and unstages the user's.
pub fn restore(repo: &Repo, ours: &[PathBuf], theirs: &[PathBuf]) -> Result<()> {
    if ours.is_empty() && theirs.is_empty() {
        return Ok(());
    }
    let reset = ["--literal-pathspecs", "reset", "-q", "--pathspec-from-file=-", "--pathspec-file-nul"];
    repo.feed(&mut repo.git.command(reset), &list::write(ours.iter().chain(theirs)))?;
    let tracked = git::output(&mut repo.git.command(["ls-files", "-z"]))?;
    let tracked: BTreeSet<PathBuf> = list::read(&tracked).collect();
    let (tracked, untracked): (Vec<_>, Vec<_>) = ours.iter().partition(|path| tracked.contains(*path));
    for path in untracked {
        let _ = fs::remove_file(repo.root.join(path));
    }
    repo.feed(&mut repo.git.command(["checkout-index", "-z", "-f", "-u", "--stdin"]), &list::write(tracked)).map(drop)
}
