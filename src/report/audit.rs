//! Were the duties kept? Measured from git and `sessions/` alone, so that anyone can check.

use std::path::Path;
use std::thread;

use anyhow::{Context, Result};
use chrono::{DateTime, SubsecRound, TimeDelta, Utc};
use serde::Serialize;

use super::activity::{Activity, Duty, Event, Progress, Tick};
use crate::error::user_error;
use crate::facts::history::{self, Commit, Document};
use crate::git::repository::Repository;
use crate::store::config::Config;
use crate::store::{CONFIG, INTENT, Project, SESSIONS};
use crate::text;
use crate::transcript::{self, Redactor};

/// From this age on, INTENT.md is stale.
pub const STALE_HOURS: f64 = 2.0;
/// How near work must be to a stale tick, and how soon an answer must follow its cue.
const WINDOW: TimeDelta = TimeDelta::minutes(30);

pub struct Audit {
    pub project: Project,
    /// Its older commits are missing, so the measures fall short.
    pub is_shallow: bool,
    /// By author time.
    pub(super) commits: Vec<Commit>,
    pub(super) activity: Activity,
    /// One for each tick.
    pub(super) staleness: Vec<Staleness>,
    pub measures: Measures,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Staleness {
    Fine,
    Answered(TimeDelta),
    Unanswered,
}

#[derive(Debug, Serialize)]
pub struct Measures {
    pub project: String,
    pub work_commits: usize,
    /// Unknown if no commit holds INTENT.md.
    pub max_gap_hours: Option<f64>,
    pub ticks: usize,
    pub stale_ticks: usize,
    pub stale_ticks_answered: usize,
    #[serde(serialize_with = "by_name")]
    pub duties: Vec<(&'static str, Answers)>,
    pub damaged_lines: u64,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct Answers {
    pub fired: usize,
    pub answered: usize,
    /// From the cue to its answer, among those answered.
    pub median_minutes: Option<f64>,
}

fn by_name<S: serde::Serializer>(duties: &[(&str, Answers)], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map(duties.iter().copied())
}

impl Audit {
    /// Audits the project that holds `dir`. `for_page` keeps what each tick was told and did.
    pub fn of(dir: &Path, for_page: bool, progress: &Progress) -> Result<Self> {
        let (project, repository) = find(dir)?;
        let redactor = for_page.then(|| redactor(&project));
        let (commits, activity) = thread::scope(|scope| {
            let commits = scope.spawn(|| history::walk(project.root())?.collect::<Result<Vec<_>>>());
            let activity = Activity::read(&transcript::transcripts(project.root()), redactor.as_ref(), progress);
            (super::joined(commits), activity)
        });
        let mut commits = commits.with_context(|| format!("cannot read the history of {}", dir.display()))?;
        commits.reverse();
        commits.sort_by_key(|commit| commit.at);

        let work = Work::of(&commits);
        let staleness: Vec<_> = activity.ticks.iter().map(|tick| work.staleness(tick)).collect();
        let intent = Answers::of(staleness.iter().filter_map(|staleness| match staleness {
            Staleness::Fine => None,
            Staleness::Answered(delay) => Some(Some(*delay)),
            Staleness::Unanswered => Some(None),
        }));
        let others = Duty::ALL.map(|duty| (duty.name(), work.answers(duty, &activity.ticks)));
        let measures = Measures {
            project: text::one_line(&project.name(), 255),
            work_commits: work.0.len(),
            max_gap_hours: longest_gap(&commits).map(|gap| (gap.as_seconds_f64() / 36.0).round() / 100.0),
            ticks: activity.ticks.len(),
            stale_ticks: intent.fired,
            stale_ticks_answered: intent.answered,
            duties: [("intent", intent)].into_iter().chain(others).collect(),
            damaged_lines: activity.damaged,
        };
        let is_shallow = repository.common_dir.join("shallow").exists();
        Ok(Self { project, is_shallow, commits, activity, staleness, measures })
    }
}

pub(super) fn redactor(project: &Project) -> Redactor {
    Redactor::new(&Config::load_or_last_good(project).0)
}

/// Any folder with an INTENT.md or transcripts will do, as cleanvibe's has no settings of ours.
fn find(dir: &Path) -> Result<(Project, Repository)> {
    let refuse = |cause: &str| {
        user_error(
            format!("{} {cause}", dir.display()),
            "name the folder of a scaffold or cleanvibe project, or a clone of one",
        )
    };
    let path = dir.canonicalize().map_err(|error| refuse(&format!("cannot be opened: {error}")))?;
    if !path.is_dir() {
        return Err(refuse("is not a folder"));
    }
    let repository = Repository::find(&path).ok_or_else(|| refuse("is not a project: it is in no git repository"))?;
    let is_project = |project: &Project| {
        project.path(CONFIG).exists()
            || project.document(INTENT).exists()
            || !transcript::transcripts(project.root()).is_empty()
    };
    let project =
        path.ancestors().take_while(|folder| folder.starts_with(&repository.top)).map(Project::at).find(is_project);
    let lacks = format!("is not a project: it has no {CONFIG}, no {INTENT} and no transcript in {SESSIONS}/");
    Ok((project.ok_or_else(|| refuse(&lacks))?, repository))
}

/// A gap runs from a change of INTENT.md to a later work commit that does not change it.
fn longest_gap(commits: &[Commit]) -> Option<TimeDelta> {
    let (mut changed, mut longest) = (None, TimeDelta::zero());
    for commit in commits {
        if commit.changed.contains(&Document::Intent) {
            changed = Some(commit.at);
        } else if let Some(changed) = changed.filter(|_| commit.is_work) {
            longest = longest.max(commit.at - changed);
        }
    }
    changed.and(Some(longest))
}

/// The work commits, in order of time.
struct Work<'a>(Vec<&'a Commit>);

impl<'a> Work<'a> {
    fn of(commits: &'a [Commit]) -> Self {
        Self(commits.iter().filter(|commit| commit.is_work).collect())
    }

    fn between(&self, start: DateTime<Utc>, end: DateTime<Utc>) -> &[&'a Commit] {
        // Git keeps whole seconds.
        let rest = &self.0[self.0.partition_point(|commit| commit.at < start.trunc_subsecs(0))..];
        &rest[..rest.partition_point(|commit| commit.at <= end)]
    }

    /// How soon one of `documents` was committed, if within the window.
    fn answer(&self, cue: DateTime<Utc>, documents: &[Document]) -> Option<TimeDelta> {
        let answers = |commit: &&&Commit| documents.iter().any(|document| commit.changed.contains(document));
        self.between(cue, cue + WINDOW).iter().find(answers).map(|commit| (commit.at - cue).max(TimeDelta::zero()))
    }

    fn staleness(&self, tick: &Event<Tick>) -> Staleness {
        let is_old = tick.what.told.hours.is_some_and(|hours| hours >= STALE_HOURS);
        if !is_old || self.between(tick.at - WINDOW, tick.at + WINDOW).is_empty() {
            return Staleness::Fine;
        }
        self.answer(tick.at, &[Document::Intent]).map_or(Staleness::Unanswered, Staleness::Answered)
    }

    fn answers(&self, duty: Duty, ticks: &[Event<Tick>]) -> Answers {
        let cued = ticks.iter().enumerate().filter(|(_, tick)| tick.what.told.cued(duty));
        Answers::of(cued.map(|(index, tick)| match duty {
            Duty::Log => self.answer(tick.at, &[Document::Log]),
            Duty::Queue => self.answer(tick.at, &[Document::Queue]),
            Duty::Readme => self.answer(tick.at, &[Document::Readme]),
            Duty::Briefs => self.answer(tick.at, &[Document::Intent, Document::Queue]),
            // A history does not record pushes, but the next tick says whether this one still fails.
            Duty::Push => ticks.get(index + 1).filter(|next| !next.what.told.cued(duty)).map(|next| next.at - tick.at),
        }))
    }
}

impl Answers {
    /// From the delay of each cue's answer, if it had one.
    fn of(cues: impl Iterator<Item = Option<TimeDelta>>) -> Self {
        let mut fired = 0;
        let mut delays: Vec<TimeDelta> = cues.inspect(|_| fired += 1).flatten().collect();
        delays.sort();
        let median = delays.get(delays.len() / 2).map(|upper| (*upper + delays[(delays.len() - 1) / 2]) / 2);
        let median_minutes = median.map(|median| (median.as_seconds_f64() / 6.0).round() / 10.0);
        Self { fired, answered: delays.len(), median_minutes }
    }
}
