//! One client event in, one reply out.

pub mod background;
mod dialogs;
pub mod messages;
mod prompt;
pub mod status_line;
mod step;
mod turn_end;
pub mod wake;

use std::sync::Arc;

use anyhow::{Context as _, Result};

use crate::cues::{self, Moment, Occasion};
use crate::facts::{self, Facts};
use crate::model::clock::Clock;
use crate::model::{CONTEXT_LIMIT, HookEvent as Event, HookPayload as Payload, HookReply as Reply};
use crate::store::Project;
use crate::store::config::Config;
use crate::store::owner::{Mode, Owner};
use crate::store::troubles::{self, Kind};
use crate::sys::process::LOOP_MARK;
use crate::tick::state::{LoopState, Session};
use crate::{error, tick, transcript};

pub use prompt::TICK_PATIENCE;

/// How the session that sent an event stands to the loop.
#[derive(Clone, Debug, PartialEq)]
enum Role {
    /// The loop's own.
    Owned(Mode),
    /// Another, while this owner holds the loop.
    Guest(Owner),
    /// There is no loop.
    Free,
    /// Launched by an owner that has died.
    Orphan(Mode),
}

impl Role {
    fn of(project: &Project, payload: &Payload) -> Self {
        let mark = std::env::var(LOOP_MARK).unwrap_or_default();
        let Some(owner) = Owner::alive(project) else {
            return Owner::dead(project)
                .filter(|dead| dead.token == mark)
                .map_or(Self::Free, |dead| Self::Orphan(dead.mode));
        };
        // A client that the agent itself starts inherits the mark, and is still only a guest.
        let is_launched = owner.token == mark
            && match owner.mode {
                Mode::Start => payload.is_attended,
                Mode::Run => LoopState::load(project).session.is_some_and(|session| session.id == payload.session),
            };
        if is_launched { Self::Owned(owner.mode) } else { Self::Guest(owner) }
    }
}

/// All that handling one event needs.
struct Hook<'a> {
    facts: Arc<Facts>,
    payload: &'a Payload,
    role: Role,
    clock: &'a dyn Clock,
}

/// Never fails: a fault of ours is recorded and shown to the person, and the session goes on.
pub fn handle(project: &Project, event_name: &str, input: &[u8], clock: &dyn Clock) -> Reply {
    let attempt = std::panic::AssertUnwindSafe(|| answer(project, event_name, input, clock));
    let result = std::panic::catch_unwind(attempt).unwrap_or_else(|_| Err(anyhow::anyhow!("a bug in scaffold")));
    let mut reply = result.unwrap_or_else(|error| Reply {
        notices: record_fault(project, event_name, &error, clock).into_iter().collect(),
        ..Reply::default()
    });
    if crate::agent::selected().shows_notices(event_name) {
        let troubles = troubles::take_unshown(project).unwrap_or_default();
        reply.notices.extend(troubles.iter().map(|(_, what)| format!("scaffold: {}", crate::text::plain(what))));
    }
    reply
}

/// Gives the words back if they could not even be recorded.
pub fn record_fault(project: &Project, event_name: &str, error: &anyhow::Error, clock: &dyn Clock) -> Option<String> {
    let what =
        format!("the {event_name} hook failed: {}. `scaffold doctor` checks the set-up.", error::describe(error));
    let what = transcript::redact(&Config::load_or_last_good(project).0, &what);
    troubles::raise(project, Kind::Hook, &what, clock.now()).err().map(|_| format!("scaffold: {what}"))
}

fn answer(project: &Project, event_name: &str, input: &[u8], clock: &dyn Clock) -> Result<Reply> {
    let payload =
        crate::agent::selected().decode_hook(event_name, input).context("the client's payload cannot be read")?;
    let facts = Facts::new(project, &tick::settings(project, clock), clock.now());
    let hook = Hook { facts, payload: &payload, role: Role::of(project, &payload), clock };
    // No event, and least of all a gate, fails for want of this record.
    let _ =
        facts::session::measure_compaction(project, &payload.session, clock.now(), payload.event == Event::SessionEnd);
    match &payload.event {
        Event::SessionStart { after_compaction } => hook.session_start(*after_compaction),
        Event::Prompt(text) | Event::BackgroundReport(text) => hook.prompt(text),
        Event::BeforeStep(step) => hook.before_step(step),
        Event::AfterStep(step) => hook.after_step(step),
        Event::PermissionAsked(step) => hook.permission_asked(step),
        Event::PermissionDenied(step) => hook.record_declined(step).map(|()| Reply::default()),
        Event::Dialog(words) => hook.dialog(words),
        Event::SubagentStart => hook.cued(hook.occasion(Moment::Subagent)),
        Event::Compacted { .. } if payload.subagent.is_some() => Ok(Reply::default()),
        Event::Compacted { trigger } => {
            let transcript = payload.transcript.as_deref();
            facts::session::record_compaction(project, &payload.session, trigger, transcript, clock.now())?;
            Ok(Reply::default())
        }
        Event::SubagentStop => hook.spool().map(|()| Reply::default()),
        Event::Stop { was_continued: continued } => hook.stop(*continued),
        Event::Failed(failure) => hook.failed(*failure, payload.final_message.as_deref().unwrap_or_default()),
        Event::SessionEnd => hook.save_log().map(|()| Reply::default()),
        Event::Other => Ok(Reply::default()),
    }
}

impl Hook<'_> {
    fn project(&self) -> &Project {
        &self.facts.project
    }

    fn occasion(&self, moment: Moment) -> Occasion<'_> {
        Occasion {
            agent: self.payload.subagent.as_deref(),
            transcript: self.payload.transcript.as_deref(),
            cwd: self.payload.cwd.as_deref(),
            room: CONTEXT_LIMIT,
            ..Occasion::new(moment, &self.payload.session)
        }
    }

    fn cued(&self, occasion: Occasion) -> Result<Reply> {
        let mut reply = Reply::default();
        self.add_cues(&mut reply, occasion)?;
        Ok(reply)
    }

    fn add_cues(&self, reply: &mut Reply, occasion: Occasion) -> Result<()> {
        let delivery = cues::deliver(&self.facts, &Occasion { room: reply.room(), ..occasion })?;
        // Word to the person may fail, and the gate must stay shut.
        if let Some(step) = occasion.step.filter(|_| delivery.is_left_for_person()) {
            let _ = self.record_declined(step);
        }
        if delivery.has_new_trouble {
            let _ = background::notify_soon(&self.facts);
        }
        reply.add_context(&delivery.text);
        reply.refusal = delivery.refusal;
        Ok(())
    }

    /// Whether ticks and the person's messages are for this session. A subagent gets neither.
    fn is_addressed(&self) -> bool {
        self.payload.subagent.is_none() && matches!(self.role, Role::Owned(_) | Role::Free)
    }

    fn watch_transcript(&self) -> Result<()> {
        let Some(transcript) = &self.payload.transcript else { return Ok(()) };
        transcript::watch(self.project(), &self.payload.session, transcript)
    }

    fn session_start(&self, after_compaction: bool) -> Result<Reply> {
        let project = self.project();
        self.watch_transcript()?;
        // The shim's note that it could not find this binary.
        let _ = std::fs::remove_dir(project.local("told-no-binary"));
        troubles::clear(project, Kind::Hook)?;
        if let Role::Owned(_) = self.role {
            self.adopt_session()?;
        } else if self.role == Role::Free
            && !after_compaction
            && transcript::has_unread_besides(project, &self.payload.session)
        {
            // A crash left it. A loop looks for such transcripts itself.
            transcript::publish_in_background(project)?;
        }
        self.cued(self.occasion(if after_compaction { Moment::Compact } else { Moment::Start }))
    }

    /// Makes this the loop's session, as after a launch or `/clear`.
    fn adopt_session(&self) -> Result<()> {
        let Payload { session: id, transcript, .. } = self.payload;
        let is_known = |state: &LoopState| state.session.as_ref().is_some_and(|session| session.id == *id);
        if !is_known(&LoopState::load(self.project())) {
            tick::spend::settle(self.project(), self.clock, None)?;
        }
        LoopState::update(self.project(), |state| {
            if !is_known(state) {
                let mut session = Session { id: id.clone(), ..Session::default() };
                // What a resumed session spent before the loop had it is not today's.
                transcript.iter().for_each(|path| _ = crate::agent::meter::read(&mut session.meter, path));
                (state.session, state.turn) = (Some(session), None);
            }
            state.is_hooked = true;
            state.session.iter_mut().for_each(|session| session.transcript.clone_from(transcript));
        })
    }
}
