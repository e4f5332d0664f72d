//! Everything that cues can see of one event. Nothing is computed until a cue reads it.

use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use chrono::{DateTime, Utc};

use super::event::{CueEvent, EventFacts};
use super::keyword::Moment;
use crate::facts::Facts;
use crate::facts::session::Session;
use crate::model::shell;

pub const RUN_TIMEOUT: Duration = Duration::from_secs(10);
/// For all of one event's commands together, well inside the client's hook timeout.
pub const TOTAL_RUN_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub struct Scope {
    pub facts: Arc<Facts>,
    pub session: Arc<Session>,
    pub event: Arc<EventFacts>,
    pub now: DateTime<Utc>,
    /// Caches may be written.
    pub is_live: bool,
    /// The deadline for `run` commands, or `None` if they are disabled.
    pub run_deadline: Option<Instant>,
    commands: Arc<OnceLock<Vec<String>>>,
}

impl Scope {
    pub fn new(facts: &Arc<Facts>, cue_event: &CueEvent, started: bool) -> Self {
        Self {
            facts: facts.clone(),
            session: Session::new(&facts.project, cue_event.session, cue_event.agent, cue_event.transcript).into(),
            event: EventFacts::new(facts.project.root(), cue_event, started).into(),
            now: facts.now,
            is_live: false,
            run_deadline: None,
            commands: Arc::default(),
        }
    }

    pub fn live(self) -> Self {
        Self { is_live: true, ..self.with_commands_enabled() }
    }

    pub fn with_commands_enabled(self) -> Self {
        Self { run_deadline: Some(Instant::now() + TOTAL_RUN_TIMEOUT), ..self }
    }

    pub fn with_event(&self, event: EventFacts) -> Self {
        Self { event: event.into(), commands: Arc::default(), ..self.clone() }
    }

    pub fn commands(&self) -> &[String] {
        self.commands.get_or_init(|| self.event.command.as_deref().map(shell::commands).unwrap_or_default())
    }

    /// What `about` is compared with.
    pub fn topic(&self) -> Option<String> {
        match self.event.moment {
            Moment::Tick => self.facts.queue().first.clone(),
            Moment::Prompt => self.event.prompt.clone(),
            _ => None,
        }
    }
}
