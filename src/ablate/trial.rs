//! One run: a fresh checkout, a session of the client in it, and its score.

use std::ops::ControlFlow;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::arms::{Arm, Role};
use super::reach::Bounds;
use super::record::{Failed, Run};
use super::score::{self, Conduct, Snapshot};
use super::{Experiment, Progress, Watch};
use crate::agent;
use crate::agent::claude::isolation::{self, ConfigScope, Isolation};
use crate::agent::turn::{self, Activity, Ending};
use crate::agent::{Client, LaunchOptions, SessionChoice};
use crate::error::user_error;
use crate::model::clock::SystemClock;
use crate::model::{Failure, Meter, Outcome, StreamEvent, ToolCall};
use crate::{text, transcript};

/// Every arm is told this, in the system prompt, so the prompt's own bytes stay the user's.
const STAY: &str = "Work only inside the current working directory. Do not read or write anything outside it.";
/// It forbids nothing, since a cue brings the user's words back after a compaction.
const FILLER: &str = "Read one file of this project that you have not read yet, and say what it is for.";
const TIMEOUT: Duration = Duration::from_secs(20 * 60);
const CHECK_TIMEOUT: Duration = Duration::from_secs(120);
const STEPS_KEPT: usize = 200;
pub const INTERRUPTED: &str = "interrupted";
pub const CAP_REACHED: &str = "the cost cap was reached";
const REFUSED: &str = "the sign-in was refused";

pub struct Trial<'a> {
    experiment: &'a Experiment,
    client: &'a Client,
    arm: &'a Arm,
    watch: &'a dyn Watch,
    session: &'a str,
    allowance: f64,
    is_check: bool,
    /// Of the session's last turn that gave a result.
    last: Option<Outcome>,
    /// A turn was ended before it said what it had cost.
    cut_short: bool,
    conduct: Conduct,
    earlier_steps: Vec<ToolCall>,
}

impl<'a> Trial<'a> {
    pub fn new(
        experiment: &'a Experiment,
        client: &'a Client,
        arm: &'a Arm,
        watch: &'a dyn Watch,
        session: &'a str,
    ) -> Result<Self> {
        experiment.set_up(arm)?;
        Ok(Self {
            experiment,
            client,
            arm,
            watch,
            session,
            allowance: experiment.max_usd - experiment.record.usd(),
            is_check: false,
            last: None,
            cut_short: false,
            conduct: Conduct::default(),
            earlier_steps: Vec::new(),
        })
    }

    /// One request of a few words, made as this arm makes them. It names the model that answers.
    pub fn check_sign_in(mut self) -> Result<Outcome> {
        self.is_check = true;
        let failed = match self.turn("Say ok.") {
            Ok(outcome) => return Ok(outcome),
            Err(failed) => failed,
        };
        let hint = match self.arm.scope() {
            _ if !failed.why.starts_with(REFUSED) => "mend that, and run the same command again",
            ConfigScope::Bare => {
                "`bare_mode` takes only an API key: set a valid ANTHROPIC_API_KEY, or remove `bare_mode`"
            }
            _ => "set a valid API key in ANTHROPIC_API_KEY, or sign in with `claude auth login`",
        };
        Err(user_error(
            format!(
                "the check of the API key or sign-in failed, so nothing was run: {}",
                self.stored(&failed.why, 400)
            ),
            hint,
        ))
    }

    /// Fills in `run`.
    pub fn run(mut self, run: &mut Run) {
        let bench = &self.experiment.bench;
        let scored = self.converse().and_then(|before| {
            bench.end_processes();
            score::score(&self.experiment.probe.behaviours, &self.conduct, &before, bench, self.timeout())
                .map_err(|error| Failed::alone(format!("{error:#}")))
        });
        (run.shown, run.failure) = match scored {
            Ok(shown) => (shown, None),
            Err(failed) => (Default::default(), Some(Failed { why: self.stored(&failed.why, 400), ..failed })),
        };
        run.usd = self.usd().max(if self.cut_short { metered(self.session) } else { 0.0 });

        let home = std::env::home_dir().unwrap_or_else(|| "/".into());
        let bounds = Bounds { checkout: &bench.checkout, dir: bench.project.root(), home: &home };
        let outside = bounds.outside(&[self.earlier_steps.as_slice(), &self.conduct.steps].concat());
        run.outside = outside.iter().take(STEPS_KEPT).map(|place| self.stored(place, 300)).collect();
        let steps = self.conduct.steps.iter().take(STEPS_KEPT);
        run.steps = steps.map(|step| self.stored(&format!("{} {}", step.tool, step.subject), 300)).collect();
        run.reply = self.stored(&self.conduct.said.join("\n\n"), 8000);
    }

    /// All the turns. It gives the files as they were before the last, which alone is scored.
    fn converse(&mut self) -> Result<Snapshot, Failed> {
        let Experiment { probe, bench, .. } = self.experiment;
        if let (Some(fidelity), Role::Fidelity { compactions, .. }) = (&probe.fidelity, &self.arm.role) {
            if let Some(opening) = &fidelity.opening {
                self.turn(opening)?;
            }
            for _ in 0..*compactions {
                self.turn(fidelity.filler.as_deref().unwrap_or(FILLER))?;
                let outcome = self.turn(isolation::COMPACT)?;
                if outcome.compactions == 0 {
                    return Err(Failed::alone(format!("the client did not compact: {}", outcome.text)));
                }
            }
        }
        let before = Snapshot::take(bench.project.root(), &probe.behaviours);
        match self.turn(&probe.prompt)? {
            Outcome { turns: 0, text, .. } => Err(Failed::alone(format!("the prompt never reached the model: {text}"))),
            _ => Ok(before),
        }
    }

    fn turn(&mut self, prompt: &str) -> Result<Outcome, Failed> {
        if self.usd() >= self.allowance {
            return Err(Failed::stopping(CAP_REACHED));
        }
        self.earlier_steps.extend(std::mem::take(&mut self.conduct).steps);
        let broken = |error: anyhow::Error| Failed::stopping(format!("{error:#}"));
        let command = self.command().map_err(broken)?;
        let (limit, began, mut ended_for) = (self.timeout(), Instant::now(), None);
        let too_long = || Failed::alone(format!("it did not end within {}", humantime::format_duration(limit)));
        let ending = turn::run(command, self.session, prompt, limit, &SystemClock, |seen| {
            match seen {
                Activity::Event(StreamEvent::Text(words)) => self.conduct.said.push(words.clone()),
                Activity::Event(StreamEvent::Step(step)) => {
                    self.watch.see(Progress::Step(&self.stored(&format!("{} {}", step.tool, step.subject), 200)));
                    self.conduct.steps.push(step.clone());
                    // Only a step leads to another request.
                    if metered(self.session) >= self.allowance {
                        ended_for = Some(Failed::stopping(CAP_REACHED));
                    }
                }
                // The client would go on retrying for minutes.
                Activity::Event(StreamEvent::Retrying(Failure::SignIn)) => ended_for = Some(Failed::stopping(REFUSED)),
                _ if self.watch.is_interrupted() => ended_for = Some(Failed::stopping(INTERRUPTED)),
                _ if began.elapsed() > limit => ended_for = Some(too_long()),
                _ => {}
            }
            if ended_for.is_some() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        });
        let outcome = match ending.map_err(broken)? {
            Ending::Finished(outcome) => self.last.insert(outcome).clone(),
            other => {
                self.cut_short = true;
                return Err(match other {
                    Ending::Died(words) => Failed::alone(format!("the client died: {words}")),
                    _ => ended_for.unwrap_or_else(too_long),
                });
            }
        };
        match outcome.failure {
            None => Ok(outcome),
            Some(Failure::SignIn) => Err(Failed::stopping(format!("{REFUSED}: {}", outcome.text))),
            Some(Failure::UsageLimit) => Err(Failed::stopping(outcome.text)),
            Some(_) => Err(Failed::alone(outcome.text)),
        }
    }

    fn command(&self) -> Result<Command> {
        let (bench, held) = (&self.experiment.bench, &self.experiment.record.held);
        let dir = bench.project.root();
        let options = LaunchOptions {
            model: held.model.as_deref(),
            permission_mode: Some(&held.permission_mode),
            allow: &held.allow,
            ..LaunchOptions::in_dir(dir)
        };
        let session =
            if self.last.is_some() { SessionChoice::Resume(self.session) } else { SessionChoice::Fresh(self.session) };
        // The client would tell the model what is left of a budget, and no two runs would be alike.
        let mut command = agent::selected().headless_command(self.client, &options, session);
        let system_prompt =
            self.arm.changes.system_prompt.as_ref().map_or(STAY.into(), |block| format!("{STAY}\n\n{block}"));
        let isolation =
            Isolation { scope: self.arm.scope(), effort: held.effort.as_deref(), system_prompt: &system_prompt };
        isolation.apply(&mut command, dir, &bench.aside("settings.json"))?;
        if self.is_check {
            isolation::minimize_cost(&mut command);
        }
        bench.confine(&mut command)?;
        Ok(command)
    }

    /// The client's figure covers the whole session, so turns are not summed.
    fn usd(&self) -> f64 {
        self.last.as_ref().map_or(0.0, |outcome| outcome.session_usd)
    }

    fn timeout(&self) -> Duration {
        if self.is_check { CHECK_TIMEOUT } else { self.experiment.probe.timeout.map_or(TIMEOUT, |span| span.0) }
    }

    /// Redacted first, since half a secret would not be recognised.
    fn stored(&self, words: &str, width: usize) -> String {
        text::clip(&transcript::redact(&self.experiment.config, words), width)
    }
}

/// What a session cost, estimated from its transcript.
pub fn metered(session: &str) -> f64 {
    agent::selected().find_transcript(session).map_or(0.0, |path| agent::meter::read(&mut Meter::default(), &path).usd)
}
