//! The publisher: one at a time, in the background, and only while git is quiet.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use chrono::{DateTime, TimeDelta, Utc};

use super::commit::{self, Draft};
use super::ledger::Ledger;
use super::names::{self, PRIVATE, PartName, twin};
use super::parts::{Drafter, put};
use super::redact::Redactor;
use super::repo::{Head, Repo};
use super::{excerpt, push, spool, watch};
use crate::store::config::Config;
use crate::store::troubles::{self, Kind};
use crate::store::{Project, SESSIONS};
use crate::sys::{self, process};
use crate::{error, text};

/// How a trouble with the log begins.
pub const NOT_COMMITTED: &str = "the session log is not committed";
/// Shared by every publisher that runs or waits to.
const QUEUE_LOCK: &str = "log/queue.lock";
const TURN_LOCK: &str = "log/publish.lock";
const SCRATCH: &str = "log/scratch";
/// A rebase takes minutes. Past this, git has been left in that state, and the person should know.
const PATIENCE: TimeDelta = TimeDelta::hours(1);
const ATTEMPTS: u32 = 3;

/// What else goes into the log's commit.
#[derive(Default)]
pub struct Also {
    /// The user's files, relative to the project, committed as they are.
    pub paths: Vec<PathBuf>,
    /// Ours, written only with the commit.
    pub files: Vec<(PathBuf, Vec<u8>)>,
}

pub fn publish_in_background(project: &Project) -> Result<()> {
    let mut command = Command::new(process::own_binary()?);
    command.arg("-C").arg(project.root()).args(["hook", "Publish"]);
    // The lock passes to the child, so there is no instant at which it runs unseen.
    process::spawn_background(&mut command, join_queue(project)?.into()).context("cannot start the log's publisher")
}

fn join_queue(project: &Project) -> Result<File> {
    let lock = sys::fs::open_append(&project.local(QUEUE_LOCK))?;
    lock.lock_shared()?;
    Ok(lock)
}

/// Whether every publisher has ended within `limit`.
pub fn wait_for_publisher(project: &Project, limit: Duration) -> bool {
    let Ok(lock) = File::open(project.local(QUEUE_LOCK)) else { return true };
    let start = Instant::now();
    while let Err(fs::TryLockError::WouldBlock) = lock.try_lock() {
        if start.elapsed() >= limit {
            return false;
        }
        std::thread::sleep(Duration::from_millis(10));
    }
    true
}

/// Collects, commits and pushes. What fails becomes a trouble; an error means that even that failed.
pub fn publish(project: &Project, now: DateTime<Utc>, also: impl FnOnce() -> Result<Also>) -> Result<()> {
    let _queued = join_queue(project)?;
    let lock = sys::fs::lock(&project.local(TURN_LOCK))?;
    watch::wait_for_reply(project);
    let (config, broken) = Config::load_for_log(project);
    let config = &config;
    let report = |kind: Kind, outcome: Result<()>| match outcome {
        Ok(()) => troubles::clear(project, kind),
        Err(error) => {
            let cause = excerpt(config, &format!("{error:#}"), 400);
            let hint = error::hint(&error).map_or(String::new(), |hint| format!(" (hint: {hint})"));
            troubles::raise(project, kind, &(cause + &hint), now)
        }
    };

    // What is kept secret, or out of git, is never guessed: the transcripts can wait.
    if let Some(error) = broken {
        return report(Kind::Log, Err(error.context(NOT_COMMITTED)));
    }
    // A hook that outlived an earlier publisher may still write in that one's folder.
    let _ = fs::remove_dir_all(project.local(SCRATCH));
    let scratch = std::path::absolute(project.local(SCRATCH).join(std::process::id().to_string()))?;
    let repo = Repo::open(project);
    let mut publisher = Publisher { project, config, now, lock, scratch, ledger: Ledger::load(project) };
    let collected = spool::collect(project, config, None).and_then(|()| spool::forget_quiet_sessions(project, now));
    let published = publisher.run(&repo, also);
    let _ = fs::remove_dir_all(project.local(SCRATCH));
    let saved = publisher.ledger.save(project);
    let logged = report(Kind::Log, collected.and(published).and(saved).context(NOT_COMMITTED));

    match repo.as_ref().map(|repo| (repo, repo.quiet())) {
        _ if !config.git.push => report(Kind::Push, Ok(()))?,
        Ok((repo, Ok(head))) => report(Kind::Push, push::push(repo, &head))?,
        _ => {}
    }
    logged
}

struct Publisher<'a> {
    project: &'a Project,
    config: &'a Config,
    now: DateTime<Utc>,
    lock: File,
    scratch: PathBuf,
    ledger: Ledger,
}

impl Publisher<'_> {
    fn run(&mut self, repo: &Result<Repo>, also: impl FnOnce() -> Result<Also>) -> Result<()> {
        let is_ignored = |repo: &Repo| {
            let part = format!("{SESSIONS}/{}/001.jsonl", names::folder("session", self.now));
            repo.git.run(["check-ignore", "-q", "--no-index", &part]).is_ok()
        };
        let private = !self.config.log.commit || repo.as_ref().is_ok_and(is_ignored);
        if private {
            self.keep_private(repo.as_ref().ok())?;
        }
        let repo = repo.as_ref().map_err(|error| anyhow!("{}", error::describe(error)))?;

        let (mut ask, mut also, mut asked) = (Some(also), Also::default(), Ok(()));
        for attempt in 1..=ATTEMPTS {
            let head = match repo.quiet_soon() {
                Ok(head) => head,
                Err(cause) => return self.wait(cause),
            };
            self.ledger.waiting_since = None;
            commit::undo_landing(self.project, repo)?;
            match ask.take().map(|ask| ask()) {
                Some(Ok(answer)) => also = answer,
                Some(Err(error)) => asked = Err(error),
                None => {}
            }
            match self.attempt(repo, &head, &also, private) {
                Ok(true) => break,
                Ok(false) => {}
                // Someone else's git got in our way, which is no fault.
                Err(error) if was_overtaken(repo, &head) || (attempt < ATTEMPTS && met_a_lock(&error)) => {}
                Err(error) => return Err(error),
            }
        }
        asked
    }

    fn wait(&mut self, cause: String) -> Result<()> {
        let since = *self.ledger.waiting_since.get_or_insert(self.now);
        if self.now - since > PATIENCE && spool::unpublished_bytes(self.project) > 0 {
            Err(anyhow!(cause))
        } else {
            Ok(())
        }
    }

    /// Whether all is published.
    fn attempt(&mut self, repo: &Repo, head: &Head, also: &Also, private: bool) -> Result<bool> {
        let (project, logs) = (self.project, repo.logs(head.commit.as_deref())?);
        self.ledger.recover(project, repo, head, &logs, self.now)?;
        let waiting = if private { spool::Waiting::new() } else { spool::seal(project)? };
        if waiting.is_empty() && also.paths.is_empty() && also.files.is_empty() {
            return Ok(true);
        }

        let (staged, drafts) = (repo.staged(head)?, commit::drafts(repo, &self.scratch));
        // Read from git, since a checkout may change the work tree at any moment.
        let reopen = |path: &str| {
            let is_staged = staged.contains(Path::new(path)) || staged.contains(Path::new(&twin(path)));
            let is_open = !is_staged && self.ledger.is_untouched(repo, &logs, path);
            is_open.then(|| repo.content(path, &logs[path]).ok())?
        };
        let taken = logs.keys().chain(self.ledger.parts.keys()).cloned().collect();
        let drafter = Drafter {
            project,
            repo: Some(repo),
            drafts: &drafts,
            private,
            taken,
            reopen: &reopen,
            redactor: Redactor::new(self.config),
            now: self.now,
        };
        let drafted = drafter.draft(&waiting)?;
        fs::create_dir_all(&drafts)?;
        let mut ours: BTreeSet<PathBuf> =
            drafted.parts.iter().flat_map(|path| [path.into(), twin(path).into()]).collect();
        for (path, bytes) in &also.files {
            put(&drafts.join(path), bytes)?;
            ours.insert(path.clone());
        }
        let theirs = also.paths.iter().filter(|path| !staged.contains(*path)).cloned().collect();

        let draft = Draft { repo, head, scratch: &self.scratch, ours, theirs };
        let made = draft.make(|briefs| subject(&drafted.parts, briefs))?;
        if let Some(made) = &made {
            if was_overtaken(repo, head) {
                return Ok(false);
            }
            spool::doubt(project, &waiting)?;
            draft.land(project, made, &self.lock)?;
            self.ledger.record(&made.commit, &repo.logs(Some(&made.commit))?, &drafted.parts, self.now);
            self.ledger.save(project)?;
        }
        spool::release(project, &waiting, &drafted.damaged)?;
        made.inspect(|made| draft.follow_up(made));
        if !drafted.damaged.is_empty() {
            spool::collect(project, self.config, None)?;
        }
        Ok(drafted.damaged.is_empty())
    }

    /// Writes what waits where git will never take it, whatever the setting is later.
    fn keep_private(&self, repo: Option<&Repo>) -> Result<()> {
        let (project, waiting) = (self.project, spool::seal(self.project)?);
        if waiting.is_empty() {
            return Ok(());
        }
        let (drafts, taken) = (&self.scratch, self.ledger.parts.keys().cloned().collect());
        let drafter = Drafter {
            project,
            repo,
            drafts,
            private: true,
            taken,
            reopen: &|path| fs::read(project.path(path)).ok(),
            redactor: Redactor::new(self.config),
            now: self.now,
        };
        let drafted = drafter.draft(&waiting)?;
        sys::fs::replace(&project.path(PRIVATE).join(".gitignore"), b"*\n", 0o644)?;
        spool::doubt(project, &waiting)?;
        for path in drafted.parts.iter().flat_map(|path| [twin(path), path.clone()]) {
            let target = project.path(&path);
            fs::create_dir_all(target.parent().expect("in a folder"))?;
            fs::rename(drafts.join(&path), &target).with_context(|| format!("cannot write {path}"))?;
        }
        spool::release(project, &waiting, &drafted.damaged)
    }
}

fn was_overtaken(repo: &Repo, head: &Head) -> bool {
    repo.quiet().as_ref() != Ok(head)
}

/// By the file's name, which git gives in any language.
fn met_a_lock(error: &anyhow::Error) -> bool {
    error.to_string().contains("index.lock")
}

/// In the form that commit linters most often ask for, since the user's hooks judge it.
fn subject(parts: &[String], briefs: usize) -> String {
    let sessions: BTreeSet<String> = parts.iter().filter_map(PartName::parse).map(|name| name.session).collect();
    let sessions = match sessions.first() {
        Some(only) if sessions.len() == 1 => Some(format!("session {}", names::short(only))),
        Some(_) => Some(text::count(sessions.len(), "session")),
        None => None,
    };
    let things: Vec<String> = sessions.into_iter().chain((briefs > 0).then(|| text::count(briefs, "brief"))).collect();
    format!("chore: log {}", if things.is_empty() { "what the agent has seen".into() } else { things.join(" and ") })
}
