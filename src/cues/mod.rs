//! All that the agent is told: event → facts → cues that match → budget → context.

mod cue;
mod engine;
mod fact;
mod front_matter;
mod health;
pub mod library;
mod meaning;
pub mod model;
mod one_way;
mod pace;
mod pattern;
mod scope;
mod template;
pub mod trial;
pub mod tune;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;

pub use cue::{Action, Cue, Flaw, Moment};
pub use health::lint;
use library::Library;
use pace::Ledger;
use scope::Scope;

use crate::error::OrLog;
use crate::facts::{Facts, session};
use crate::model::{CONTEXT_LIMIT, ToolCall};
use crate::store::journal::Event;
use crate::store::{Project, cache};

/// A session's files are removed when none has changed for this long.
const KEPT_FOR: Duration = Duration::from_secs(30 * 86_400);

#[derive(Clone, Copy, Debug)]
pub struct Occasion<'a> {
    pub moment: Moment,
    pub session: &'a str,
    pub agent: Option<&'a str>,
    pub transcript: Option<&'a Path>,
    pub cwd: Option<&'a Path>,
    pub prompt: Option<&'a str>,
    /// Set also on a tick that is delivered at a step.
    pub step: Option<&'a ToolCall>,
    /// A message arrives amid work.
    pub interrupts: bool,
    /// Characters left in this reply.
    pub room: usize,
}

impl<'a> Occasion<'a> {
    pub fn new(moment: Moment, session: &'a str) -> Self {
        let room = CONTEXT_LIMIT;
        Self {
            moment,
            session,
            agent: None,
            transcript: None,
            cwd: None,
            prompt: None,
            step: None,
            interrupts: false,
            room,
        }
    }
}

#[derive(Debug, Default)]
pub struct Delivery {
    /// For the agent's context.
    pub text: String,
    /// Why the step must not run.
    pub refusal: Option<String>,
    pub fired: Vec<String>,
    /// Describes the cues that do not work.
    pub alert: Option<String>,
}

impl Delivery {
    /// The step was refused because only the person can decide on it.
    pub fn is_left_for_user(&self) -> bool {
        self.fired.iter().any(|name| name == "public-transcripts")
    }
}

/// Says what there is to say on this occasion, and remembers it.
pub fn deliver(facts: &Arc<Facts>, occasion: &Occasion) -> Result<Delivery> {
    let project = &facts.project;
    let library = Library::cached(project, &facts.config);
    let path = session::file(project, occasion.session, occasion.agent, "json");
    let known: Ledger = cache::load(&path);
    let scope = Scope::new(facts, occasion, known.started).live();
    if occasion.moment == Moment::After {
        scope.session.note_step(occasion.step)?;
    }
    let mut sorted = engine::sort(&library, &scope);
    if occasion.agent.is_some() && !occasion.moment.is_step() && occasion.moment != Moment::Subagent {
        sorted.matched.clear();
    }

    let mut verdicts = Vec::new();
    let has_waiting = !known.waiting.is_empty() && engine::carries_waiting(occasion.moment);
    let mut kept = Ok(());
    if !sorted.matched.is_empty() || has_waiting || matches!(occasion.moment, Moment::Start | Moment::Compact) {
        let mut undecided = Some(sorted.matched);
        let mut decide = |ledger: &mut Ledger| {
            if let Some(matched) = undecided.take() {
                verdicts = engine::decide(&library, matched, &scope, ledger, occasion.room);
            }
        };
        kept = cache::update(&path, &mut decide);
        // With no ledger to be had, a gate must still be asked.
        decide(&mut Ledger::default());
    }
    let alert = kept.and_then(|()| health::report(facts, &library, &verdicts, sorted.model_fault));
    record_fires(facts, occasion.session, &verdicts).or_log("record the cues that fired");
    if occasion.moment == Moment::Start && !known.started {
        forget_old_sessions(project);
    }
    // A hold that cannot be remembered would never let its retry pass; a `deny` needs no memory.
    let denies = verdicts.iter().any(|verdict| verdict.cue.action == Action::Deny && verdict.said().is_some());
    let alert = if denies { alert.or_log("remember what the cues did").flatten() } else { alert? };
    Ok(Delivery { alert, ..engine::delivery(&verdicts) })
}

fn record_fires(facts: &Facts, session: &str, verdicts: &[engine::Verdict]) -> Result<()> {
    let event = |verdict: &engine::Verdict| {
        let (name, moment) = (verdict.entry.name.clone(), verdict.cause().moment.name().into());
        Some(Event::CueFired { name, moment, session: session.into(), bytes: verdict.said()?.len() })
    };
    let events: Vec<Event> = verdicts.iter().filter_map(event).collect();
    if events.is_empty() {
        return Ok(());
    }
    facts
        .project
        .store()
        .write(|transaction| events.into_iter().try_for_each(|event| transaction.record(facts.now, event)))
}

/// What [`deliver`] would say, changing nothing and running nobody's commands.
pub fn preview(facts: &Arc<Facts>, occasion: &Occasion) -> Result<Delivery> {
    let library = Library::read(&facts.project, &facts.config);
    let mut ledger: Ledger = cache::load(&session::file(&facts.project, occasion.session, occasion.agent, "json"));
    let scope = Scope::new(facts, occasion, ledger.started);
    let matched = engine::sort(&library, &scope).matched;
    Ok(engine::delivery(&engine::decide(&library, matched, &scope, &mut ledger, occasion.room)))
}

fn forget_old_sessions(project: &Project) {
    let files: Vec<_> = project.local(session::FOLDER).read_dir().into_iter().flatten().flatten().collect();
    let owner = |file: &std::fs::DirEntry| file.path().file_stem().map(ToOwned::to_owned);
    let age = |file: &std::fs::DirEntry| file.metadata().ok()?.modified().ok()?.elapsed().ok();
    let is_recent = |file: &&std::fs::DirEntry| age(file).is_none_or(|age| age < KEPT_FOR);
    let active: std::collections::HashSet<_> = files.iter().filter(is_recent).map(owner).collect();
    for file in files.iter().filter(|file| !active.contains(&owner(file))) {
        std::fs::remove_file(file.path()).or_log("remove an old session's file");
    }
}
