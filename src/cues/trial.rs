//! Trying cues on an imagined event, or on a recorded session.

use std::collections::HashMap;
use std::sync::Arc;

use chrono::{DateTime, Utc};
use serde::Serialize;

use super::engine::{self, Outcome, Verdict};
use super::library::Library;
use super::pace::Ledger;
use super::scope::Scope;
use super::{Action, Moment, Occasion};
use crate::agent::context;
use crate::facts::Facts;
use crate::facts::session::{self, Session};
use crate::model::transcript::{Entry, Line};
use crate::model::{TICK, ToolCall};
use crate::{text, transcript};

const SESSION: &str = "imagined";

#[derive(Debug, Serialize)]
pub struct Finding {
    pub name: String,
    pub moment: Moment,
    pub action: Action,
    /// One of its triggers matched, or it has none.
    pub matched: bool,
    pub fires: bool,
    pub why: String,
    pub text: Option<String>,
    pub error: Option<String>,
}

impl Finding {
    fn of(verdict: Verdict) -> Self {
        let text = verdict.said().map(Into::into);
        Self {
            name: verdict.entry.name.clone(),
            moment: verdict.cause().moment,
            action: verdict.cue.action,
            matched: true,
            fires: text.is_some(),
            error: verdict.ran.and_then(Result::err).map(|flaw| flaw.describe(&verdict.entry.file)),
            why: verdict.why,
            text,
        }
    }
}

/// What each cue of the moment would do in a new session, and the model's fault if it has one. `run` commands run.
pub fn imagine(library: &Library, facts: &Arc<Facts>, occasion: &Occasion) -> (Vec<Finding>, Option<String>) {
    let scope = Scope::new(facts, &Occasion { session: SESSION, ..*occasion }, false).running_commands();
    let sorted = engine::sort(library, &scope);
    let verdicts = engine::decide(library, sorted.matched, &scope, &mut Ledger::default(), occasion.room);
    let missed = sorted.unmatched.into_iter().map(|(entry, cue)| Finding {
        name: entry.name.clone(),
        moment: occasion.moment,
        action: cue.action,
        matched: false,
        fires: false,
        why: sorted.likeness.get(&entry.name).map_or("no trigger matches".into(), ToString::to_string),
        text: None,
        error: None,
    });
    (verdicts.into_iter().map(Finding::of).chain(missed).collect(), sorted.model_fault.flatten())
}

#[derive(Debug, Serialize)]
pub struct Fire {
    pub at: DateTime<Utc>,
    pub name: String,
    pub moment: Moment,
    pub action: Action,
    /// The prompt, command or file.
    pub subject: String,
    /// `None` for a cue that matched and needs its `run`.
    pub text: Option<String>,
}

#[derive(Debug, Default, Serialize)]
pub struct Replay {
    pub prompts: u64,
    pub ticks: u64,
    pub steps: u64,
    pub compactions: u32,
    pub fires: Vec<Fire>,
}

/// Today's cues over one transcript. Time, steps and tokens are the recording's; the project's facts are today's.
pub fn replay(library: &Library, facts: &Arc<Facts>, lines: impl Iterator<Item = Line>) -> Replay {
    let mut player = Player {
        library,
        facts,
        ledger: Ledger::default(),
        replay: Replay::default(),
        now: facts.now,
        trail: Vec::new(),
        tokens: None,
        in_subagent: false,
    };
    let mut calls = HashMap::new();
    // A turn has stopped when a reply with no call is followed by a prompt, or by nothing.
    let (mut has_begun, mut stopped_at) = (false, None);
    for line in lines.filter(|line| line.entry != Entry::Other) {
        if let Some(at) = stopped_at.take_if(|_| matches!(line.entry, Entry::Prompt(_))) {
            player.now = at;
            player.play(Moment::Stop, None, None);
        }
        player.now = line.at.unwrap_or(player.now);
        if !std::mem::replace(&mut has_begun, true) {
            player.in_subagent = line.in_subagent;
            player.play(if line.in_subagent { Moment::Subagent } else { Moment::Start }, None, None);
        }
        player.tokens = context::tokens_after(&line.entry).unwrap_or(player.tokens);
        match line.entry {
            Entry::Prompt(prompt) if prompt.trim() == TICK => {
                player.replay.ticks += 1;
                player.play(Moment::Tick, None, None);
            }
            Entry::Prompt(prompt) => {
                player.replay.prompts += 1;
                player.play(Moment::Prompt, Some(&prompt), None);
            }
            Entry::Context(text) if text.starts_with(TICK) => {
                player.replay.ticks += 1;
                player.play(Moment::Tick, None, None);
            }
            Entry::Reply(reply) => {
                stopped_at = (reply.calls.is_empty() && !reply.failed).then_some(player.now);
                for step in reply.calls {
                    player.play(Moment::Before, None, Some(&step));
                    calls.insert(step.id.clone(), step);
                }
            }
            Entry::Results(results) => {
                for result in results {
                    let Some(step) = calls.remove(&result.call).map(|step| ToolCall { failed: result.failed, ..step })
                    else {
                        continue;
                    };
                    player.replay.steps += 1;
                    player.trail.push(session::mark(&step));
                    player.play(Moment::After, None, Some(&step));
                }
            }
            Entry::Compacted { .. } => {
                player.play(Moment::Compact, None, None);
                player.replay.compactions += 1;
            }
            _ => {}
        }
    }
    if stopped_at.is_some() {
        player.play(Moment::Stop, None, None);
    }
    player.replay
}

struct Player<'a> {
    library: &'a Library,
    facts: &'a Arc<Facts>,
    ledger: Ledger,
    replay: Replay,
    now: DateTime<Utc>,
    trail: Vec<u8>,
    tokens: Option<u64>,
    in_subagent: bool,
}

impl Player<'_> {
    fn play(&mut self, moment: Moment, prompt: Option<&str>, step: Option<&ToolCall>) {
        let agent = self.in_subagent.then_some(SESSION);
        let occasion = Occasion { prompt, step, agent, interrupts: prompt.is_some(), ..Occasion::new(moment, SESSION) };
        let mut scope = Scope::new(self.facts, &occasion, false);
        scope.now = self.now;
        scope.session = Session::recorded(self.trail.clone(), self.tokens, self.replay.compactions).into();
        let matched = engine::sort(self.library, &scope).matched;
        for verdict in engine::decide(self.library, matched, &scope, &mut self.ledger, occasion.room) {
            if verdict.said().is_some() || verdict.outcome == Outcome::NeedsRun {
                let (cause, redact) = (verdict.cause(), |words: &str| transcript::redact(&self.facts.config, words));
                self.replay.fires.push(Fire {
                    at: self.now,
                    name: verdict.entry.name.clone(),
                    moment: cause.moment,
                    action: verdict.cue.action,
                    subject: text::one_line(&redact(cause.prompt.as_deref().unwrap_or(cause.subject())), 100),
                    text: verdict.said().map(redact),
                });
            }
        }
    }
}
