//! `run`: our own schedule, and a headless client for each tick that is not skipped.

use std::ops::ControlFlow;

use anyhow::Result;
use chrono::{DateTime, Utc};

use super::{Supervisor, steer};
use crate::agent::Client;
use crate::agent::turn::{self, Activity, Ending};
use crate::agent::{LaunchOptions, SessionChoice};
use crate::hook::background;
use crate::model::StreamEvent;
use crate::model::{Failure, Spend, TICK};
use crate::store::config::Span;
use crate::store::inbox::Inbox;
use crate::store::journal::{self, Event};
use crate::store::troubles;
use crate::tick::state::{LoopState, Session};
use crate::tick::{self, Arrival, Decision, Failed};
use crate::{error, transcript};

#[derive(Clone, Copy, Debug, Default)]
pub struct Plan {
    pub once: bool,
    pub until: Option<DateTime<Utc>>,
}

/// What the loop has to say. Text in it is redacted.
#[derive(Debug, PartialEq)]
pub enum Report {
    /// What the agent is doing now.
    Doing(String),
    Tick(Tick),
    Trouble(String),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Tick {
    Done { progress: bool, steps: u32, spend: Spend, last_words: String },
    Skipped(String),
    Failed(String),
    CutOff,
}

/// One launch of the client.
pub(super) struct Attempt {
    pub ending: Ending,
    pub steps: u32,
    /// Until when, if the client announced a subscription's limit.
    pub limited: Option<DateTime<Utc>>,
}

/// Gives the tick to the agent in the loop's session, which is resumed or fresh.
pub(super) type Agent<'a> = dyn FnMut(&mut Supervisor, SessionChoice) -> Result<Attempt> + 'a;

pub(super) fn silent_for(limit: Span) -> String {
    format!("the client was silent for {} (budget.tick_timeout), and was ended", String::from(limit))
}

impl Supervisor<'_> {
    /// Runs until the plan or the person ends it, and gives the last tick.
    pub fn run(mut self, client: &Client, plan: Plan, report: &dyn Fn(Report)) -> Result<Option<Tick>> {
        LoopState::update(&self.project, |state| {
            state.until = if plan.once { Some(self.clock.now()) } else { plan.until };
            if !plan.once {
                steer::lift_back_off(state);
            }
        })?;
        let (last, reason) =
            self.keep_ticking(plan, report, &mut |this, session| this.attempt(client, session, plan, report));
        let project = self.project.clone();
        let ended = self.end(reason);
        report_troubles(&project, report);
        ended.map(|()| last)
    }

    pub(super) fn keep_ticking(
        &mut self,
        plan: Plan,
        report: &dyn Fn(Report),
        agent: &mut Agent,
    ) -> (Option<Tick>, &'static str) {
        let (mut last, mut retry_at) = (None, DateTime::<Utc>::MIN_UTC);
        loop {
            let looked = self.look_around();
            let state = self.survive(looked).unwrap_or_else(|| LoopState::load(&self.project));
            let now = self.clock.now();
            if self.is_asked_to_stop(&state) {
                return (last, "stopped");
            }
            if plan.until.is_some_and(|until| until <= now) {
                return (last, "its time was up");
            }
            if (state.is_due(now) || state.wanted.is_some()) && retry_at <= now {
                let tick = self.tick(agent).unwrap_or_else(|error| {
                    // The slot may still be due, as on a full disk.
                    retry_at = self.clock.slot_after(&self.config.r#loop.schedule, self.clock.now());
                    let failed = Tick::Failed(transcript::redact(&self.config, &error::describe(&error)));
                    self.survive::<()>(Err(error));
                    failed
                });
                let is_skipped = matches!(tick, Tick::Skipped(_));
                report(Report::Tick(tick.clone()));
                last = Some(tick);
                if plan.once {
                    return (last, "one tick was asked for");
                }
                let publishes = !is_skipped || background::has_leftovers(&self.project);
                self.survive(if publishes { background::publish } else { background::notify }(
                    &self.project,
                    self.clock,
                ));
            } else {
                let next = [state.next_tick(), plan.until].into_iter().flatten().filter(|at| *at > now).min();
                self.clock.sleep(next);
            }
            report_troubles(&self.project, report);
        }
    }

    fn tick(&mut self, agent: &mut Agent) -> Result<Tick> {
        let (project, clock) = (self.project.clone(), self.clock);
        let old = LoopState::load(&project).session;
        let mut rotation = old.as_ref().and_then(|session| tick::reason_to_rotate(&project, &self.config, session));
        let mut resumed = old.filter(|_| rotation.is_none()).map(|session| session.id);
        let fresh = uuid::Uuid::new_v4().to_string();
        transcript::wait_for_publisher(&project, crate::hook::TICK_PATIENCE);
        if let Decision::Skip(reason) =
            tick::admit(&self.facts(), clock, resumed.as_ref().unwrap_or(&fresh), Arrival::Scheduled)?
        {
            return Ok(Tick::Skipped(reason));
        }

        let mut spend = Spend::default();
        let (attempt, failed) = loop {
            let session = match &resumed {
                Some(id) => SessionChoice::Resume(id),
                None => {
                    self.begin_session(&fresh, rotation.take())?;
                    SessionChoice::Fresh(&fresh)
                }
            };
            let attempt = agent(self, session).unwrap_or_else(|error| Attempt {
                ending: Ending::Died(error::describe(&error)),
                steps: 0,
                limited: None,
            });
            let total = if let Ending::Finished(outcome) = &attempt.ending { Some(outcome.session_usd) } else { None };
            spend += tick::spend::settle(&project, clock, total)?;
            let failed = self.failure(&attempt);
            match failed.as_ref().filter(|failed| resumed.is_some() && is_failed_resume(&attempt.ending, failed)) {
                Some(failed) => {
                    (resumed, rotation) = (None, Some(format!("resuming failed: {}", failed.reason(&self.config))))
                }
                None => break (attempt, failed),
            }
            Inbox::update(&project, Inbox::put_back)?;
        };

        if attempt.ending == Ending::Cancelled {
            return Ok(Tick::CutOff);
        }
        let progress = tick::finish(&self.facts(), clock, resumed.as_ref().unwrap_or(&fresh), failed.as_ref())?;
        Ok(match (failed, attempt.ending) {
            (None, Ending::Finished(outcome)) => Tick::Done {
                progress,
                steps: attempt.steps,
                spend,
                last_words: transcript::redact(&self.config, &outcome.text),
            },
            (failed, _) => Tick::Failed(failed.map(|failed| failed.reason(&self.config)).unwrap_or_default()),
        })
    }

    fn begin_session(&self, id: &str, replacing: Option<String>) -> Result<()> {
        LoopState::update(&self.project, |state| {
            state.session = Some(Session { id: id.into(), reported_usd: Some(0.0), ..Session::default() });
            state.turn.iter_mut().for_each(|turn| turn.session = id.into());
        })?;
        replacing.map_or(Ok(()), |reason| {
            let reason = transcript::redact(&self.config, &reason);
            journal::record(&self.project, self.clock.now(), Event::SessionReplaced { reason })
        })
    }

    fn attempt(
        &mut self,
        client: &Client,
        session: SessionChoice,
        plan: Plan,
        report: &dyn Fn(Report),
    ) -> Result<Attempt> {
        super::check_wiring(&self.project)?;
        let allowance = tick::spend::allowance(&LoopState::load(&self.project), &self.config, self.clock);
        let mut command = crate::agent::selected().headless_command(
            client,
            &LaunchOptions { max_usd: Some(allowance), ..self.options() },
            session,
        );
        let launch = self.mark(&mut command)?;
        let (mut steps, mut limited, mut is_hooked) = (0, None, None);
        report(Report::Doing("starting".into()));
        let ending = turn::run(command, &launch, TICK, self.config.budget.tick_timeout.0, self.clock, |seen| {
            let doing = |words: &str| report(Report::Doing(transcript::redact(&self.config, words)));
            // A headless client drops invalid settings without a word. By its first reply, a hook has run.
            if matches!(seen, Activity::Event(StreamEvent::Step(_) | StreamEvent::Text(_)))
                && !*is_hooked.get_or_insert_with(|| LoopState::load(&self.project).is_hooked)
            {
                return ControlFlow::Break(());
            }
            match seen {
                Activity::Event(StreamEvent::Step(step)) => {
                    steps += 1;
                    doing(&format!("step {steps}: {} {}", step.tool, step.subject));
                }
                Activity::Event(StreamEvent::Text(words)) => doing(words),
                Activity::Event(StreamEvent::Retrying(_)) => doing("a request failed, and is being tried again"),
                Activity::Event(StreamEvent::Limited { resets_at }) => limited = *resets_at,
                Activity::Event(_) => {}
                Activity::Working | Activity::WaitingForJobs => {
                    let _ = self.ownership.keep();
                    let (state, now) = (LoopState::load(&self.project), self.clock.now());
                    let holds_up_a_tick =
                        matches!(seen, Activity::WaitingForJobs) && (state.is_due(now) || state.wanted.is_some());
                    if holds_up_a_tick || self.is_asked_to_stop(&state) || plan.until.is_some_and(|until| until <= now)
                    {
                        return ControlFlow::Break(());
                    }
                }
            }
            ControlFlow::Continue(())
        })?;
        if is_hooked == Some(false) {
            return Err(error::user_error(
                "it ran none of our hooks, and was ended",
                "`scaffold doctor` looks for the cause",
            ));
        }
        Ok(Attempt { ending, steps, limited })
    }

    fn failure(&self, attempt: &Attempt) -> Option<Failed> {
        let failed = match &attempt.ending {
            Ending::Cancelled => return None,
            Ending::TimedOut => Failed::new(Failure::Other, silent_for(self.config.budget.tick_timeout)),
            Ending::Died(words) => Failed::new(Failure::Other, format!("the client gave no result: {words}")),
            Ending::Finished(outcome) => match outcome.failure {
                Some(Failure::BudgetSpent) => {
                    let state = LoopState::load(&self.project);
                    Failed::new(Failure::BudgetSpent, tick::spend::which_is_spent(&state, &self.config, self.clock))
                }
                Some(kind) => Failed::new(kind, &outcome.text),
                None if outcome.turns == 0 => {
                    Failed::new(Failure::Other, format!("a hook refused the tick: {}", outcome.text))
                }
                None => return None,
            },
        };
        // A plan's limit is also announced while paid extra use goes on, so it explains no other failure.
        Some(Failed { resets_at: attempt.limited.filter(|_| failed.kind == Failure::UsageLimit), ..failed })
    }
}

fn is_failed_resume(ending: &Ending, failed: &Failed) -> bool {
    let took_no_turn = matches!(ending, Ending::Finished(outcome) if outcome.failure.is_some() && outcome.turns == 0);
    failed.kind == Failure::ContextFull || (failed.kind == Failure::Other && took_no_turn)
}

fn report_troubles(project: &crate::store::Project, report: &dyn Fn(Report)) {
    for (kind, what) in troubles::take_unshown(project).unwrap_or_default() {
        // A tick's own line has said these.
        if !matches!(kind, troubles::Kind::Loop | troubles::Kind::Budget) {
            report(Report::Trouble(what));
        }
    }
}
