//! What is true of a project now. Each fact is computed on first use, and changes nothing but
//! caches in `local/`. One that cannot be had is `None`, beside the reason: it is never guessed.

pub mod briefs;
pub mod document;
pub mod history;
pub mod intent;
mod list;
pub mod queue;
pub mod seen;
pub mod session;
mod work;

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::sync::{Arc, OnceLock};
use std::thread;
use std::time::Duration;

use chrono::{DateTime, Utc};
use serde::Serialize;

use crate::git::repository::Repository;
use crate::project::Project;
use crate::project::config::Config;
use crate::{problem, text};
use briefs::Briefs;
use history::{Document, History, Mark};
use intent::Intent;
use queue::Queue;
use work::{Change, Index};
pub use work::{GitFacts, Work};

const PATIENCE: Duration = Duration::from_secs(30);

/// A value, or why there is none.
type Known<T> = Result<T, String>;

/// The log or the README.
#[derive(Clone, Debug, Serialize)]
pub struct Upkeep {
    pub exists: bool,
    /// It holds more than headings and comments.
    pub written: bool,
    /// Work commits since it last changed: 0 while it has uncommitted edits.
    pub commits: Option<u64>,
}

pub struct Facts {
    pub project: Project,
    pub config: Config,
    pub now: DateTime<Utc>,
    memo: Memo,
}

#[derive(Default)]
struct Memo {
    repository: OnceLock<Known<Repository>>,
    history: OnceLock<Known<History>>,
    changes: OnceLock<Known<Vec<Change>>>,
    index: OnceLock<Known<Index>>,
    unpushed: OnceLock<Known<u64>>,
    intent: OnceLock<Intent>,
    queue: OnceLock<Queue>,
    briefs: OnceLock<Briefs>,
    git: OnceLock<GitFacts>,
    log: OnceLock<Upkeep>,
    readme: OnceLock<Upkeep>,
    work: OnceLock<Work>,
}

impl Facts {
    pub fn new(project: &Project, config: &Config, now: DateTime<Utc>) -> Arc<Self> {
        Arc::new(Self { project: project.clone(), config: config.clone(), now, memo: Memo::default() })
    }

    /// Computes all that a tick needs, with its git commands side by side.
    pub fn warm(&self) {
        thread::scope(|scope| {
            scope.spawn(|| self.history());
            scope.spawn(|| self.changes());
            scope.spawn(|| self.index());
            scope.spawn(|| self.unpushed());
            self.queue();
            self.briefs();
            self.work();
        });
    }

    pub fn intent(&self) -> &Intent {
        self.memo.intent.get_or_init(|| intent::compute(self))
    }

    pub fn queue(&self) -> &Queue {
        self.memo.queue.get_or_init(|| Queue::read(&self.project, self.now))
    }

    pub fn briefs(&self) -> &Briefs {
        self.memo.briefs.get_or_init(|| briefs::compute(self))
    }

    pub fn git(&self) -> &GitFacts {
        self.memo.git.get_or_init(|| work::git_facts(self))
    }

    pub fn log(&self) -> &Upkeep {
        self.memo.log.get_or_init(|| self.upkeep(Document::Log))
    }

    pub fn readme(&self) -> &Upkeep {
        self.memo.readme.get_or_init(|| self.upkeep(Document::Readme))
    }

    pub fn work(&self) -> &Work {
        self.memo.work.get_or_init(|| work::work(self))
    }

    fn upkeep(&self, document: Document) -> Upkeep {
        let source = document::read(&self.project, document.name());
        let is_it = |change: &Change| change.path.as_os_str().eq_ignore_ascii_case(document.name());
        let commits = self.mark(document).ok().and_then(Mark::commits);
        let is_edited = || self.changes().is_ok_and(|changes| changes.iter().any(is_it));
        Upkeep {
            exists: !matches!(source, Ok(None)),
            written: source.map_or(true, |source| source.is_some_and(|source| document::is_written(&source))),
            commits: commits.map(|commits| if commits > 0 && is_edited() { 0 } else { commits }),
        }
    }

    fn mark(&self, document: Document) -> Known<Mark> {
        self.history()?.marks.get(&document).copied().ok_or_else(|| format!("{} is missing", document.name()))
    }

    /// Asks git once, and keeps the answer or the failure.
    fn ask<'a, T>(
        &'a self,
        memo: &'a OnceLock<Known<T>>,
        question: impl FnOnce(&Repository) -> anyhow::Result<T>,
    ) -> Known<&'a T> {
        let find = || Repository::find(self.project.root()).ok_or("this folder is in no git repository".into());
        let answer = memo.get_or_init(|| question(self.memo.repository.get_or_init(find).as_ref()?).map_err(why));
        answer.as_ref().map_err(Clone::clone)
    }

    fn history(&self) -> Known<&History> {
        self.ask(&self.memo.history, |repository| {
            // The search for a file that was never there would read the whole history.
            let mut wanted = vec![Document::Intent, Document::Log, Document::Readme];
            wanted.retain(|document| self.project.document(document.name()).exists());
            History::read(repository, &wanted, &self.project.local("history.json"))
        })
    }

    fn changes(&self) -> Known<&Vec<Change>> {
        self.ask(&self.memo.changes, |repository| work::changes(repository, &self.project.git()))
    }

    fn index(&self) -> Known<&Index> {
        self.ask(&self.memo.index, |_| Index::read(&self.project.git()))
    }

    fn unpushed(&self) -> Known<u64> {
        self.ask(&self.memo.unpushed, |repository| work::unpushed(&self.project, repository)).copied()
    }
}

fn why(error: anyhow::Error) -> String {
    text::one_line(&problem::describe(&error), 300)
}

/// Changes whenever the file does, even if its size and modification time are put back.
fn stamp(file: &Metadata) -> String {
    format!(
        "{}-{}-{}.{}-{}.{}",
        file.ino(),
        file.len(),
        file.mtime(),
        file.mtime_nsec(),
        file.ctime(),
        file.ctime_nsec()
    )
}

/// File times are coarse, so a second write just after the first may leave the stamp as it was.
fn is_stamp_sure(file: &Metadata) -> bool {
    let grain = if file.ctime_nsec() == 0 { 2000 } else { 20 };
    (Utc::now().timestamp_millis() - (file.ctime() * 1000 + file.ctime_nsec() / 1_000_000)).abs() > grain
}
