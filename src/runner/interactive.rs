//! `start`: the client in the person's terminal, ticked by its own cron.

use std::process::{Child, ExitStatus};
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result};

use super::cron::Cron;
use super::{Supervisor, steer};
use crate::agent::Client;
use crate::agent::claude::presence::{self, Presence};
use crate::agent::claude::{client, settings, tasks};
use crate::hook::{background, wake};
use crate::model::Failure;
use crate::store::journal::{self, Event};
use crate::store::troubles::{self, Kind};
use crate::sys::jobs;
use crate::sys::process::LAUNCH_MARK;
use crate::sys::signals::is_crash;
use crate::tick::state::{LoopState, Session};
use crate::tick::{self, Failed};

/// A client that dies this often, each time within `SHORT_LIFE`, is not started again.
const MOST_QUICK_DEATHS: u32 = 3;
const SHORT_LIFE: Duration = Duration::from_secs(60);
/// A session is replaced only once it has rested this long, with its last lines written.
const REST: Duration = Duration::from_secs(3);
/// A tick whose session has been idle this long was interrupted, which fires no hook.
const INTERRUPTED_AFTER: Duration = Duration::from_secs(30);
/// A tick that an idle session has not taken in this time has been missed by both clocks.
const DEAF_AFTER: Duration = Duration::from_secs(90);

pub enum Exit {
    Stopped,
    /// The client ended by itself, as when the person leaves it.
    Left {
        status: ExitStatus,
        had_session: bool,
    },
}

enum Parting {
    Exit(Exit),
    /// For a fresh session, with the failure of the tick under way, if it failed.
    Relaunch {
        reason: String,
        failed: bool,
    },
}

/// How long the session has been as it is.
struct Spell {
    presence: Option<Presence>,
    since: Instant,
    is_reported: bool,
}

/// What is timed from its last change, by a clock that stands still while the machine sleeps.
#[derive(Default, PartialEq)]
struct Pulse {
    written: Option<SystemTime>,
    is_idle: bool,
    has_tick: bool,
    is_called: bool,
}

impl Supervisor<'_> {
    /// `restore_terminal` is called after a client that was killed, or died.
    pub fn interact(mut self, client: &Client, args: &[String], restore_terminal: &dyn Fn()) -> Result<Exit> {
        let exit = self.keep_client_alive(client, args, restore_terminal);
        let disarmed = tasks::remove_ours(self.project.root());
        self.end(if matches!(exit, Ok(Exit::Stopped)) { "stopped" } else { "the client exited" })?;
        disarmed.and(exit)
    }

    fn keep_client_alive(&mut self, client: &Client, args: &[String], restore_terminal: &dyn Fn()) -> Result<Exit> {
        let (mut args, mut quick_deaths, mut is_relaunch) = (args.to_vec(), 0, false);
        LoopState::update(&self.project, steer::lift_back_off)?;
        loop {
            // Commits the briefs, and a transcript that a crash left behind.
            self.survive(background::publish(&self.project, self.clock));
            let launched = Instant::now();
            let (reason, failed) = match self.launch(client, &args, restore_terminal)? {
                Parting::Relaunch { reason, failed } => (reason, failed),
                Parting::Exit(Exit::Left { status, had_session })
                    if (had_session || is_relaunch) && is_crash(status) =>
                {
                    quick_deaths = if launched.elapsed() < SHORT_LIFE { quick_deaths + 1 } else { 0 };
                    if quick_deaths > MOST_QUICK_DEATHS {
                        self.survive::<()>(Err(anyhow::anyhow!("the client keeps dying ({status})")));
                        return Ok(Exit::Left { status, had_session: true });
                    }
                    (format!("the client died ({status})"), true)
                }
                Parting::Exit(exit) => return Ok(exit),
            };
            tick::spend::settle(&self.project, self.clock, None)?;
            if let Some(turn) = LoopState::load(&self.project).turn.filter(|_| failed) {
                tick::finish(&self.facts(), self.clock, &turn.session, Some(&Failed::new(Failure::Other, &reason)))?;
            }
            journal::record(&self.project, self.clock.now(), Event::SessionReplaced { reason })?;
            (args, is_relaunch) = (client::for_fresh_session(&args), true);
        }
    }

    fn launch(&mut self, client: &Client, args: &[String], restore_terminal: &dyn Fn()) -> Result<Parting> {
        let (root, wanted) = (self.project.root().to_owned(), Some(self.clock.now()));
        LoopState::update(&self.project, |state| (state.session, state.wanted) = (None, wanted))?;
        let mut cron = Cron::default();
        cron.keep(&root, &self.config.r#loop.schedule, wanted, self.clock)?;

        let mut command = client::command(client, &self.options());
        if !settings::has_status_line(&root) {
            command.args(client::status_line_args());
        }
        let launch = self.mark(command.args(args))?;
        let mut child = command.spawn().with_context(|| format!("cannot run {}", command.get_program().display()))?;
        let parting = self.watch(&mut child, &mut cron);

        let has_left_in_order = matches!(parting, Parting::Exit(Exit::Left { status, had_session })
            if !is_crash(status) || (!had_session && status.code().is_some()));
        if !has_left_in_order {
            match parting {
                Parting::Relaunch { failed: false, .. } => jobs::kill_client(&launch),
                _ => jobs::kill_marked(LAUNCH_MARK, &launch),
            }
            let _ = child.kill();
            restore_terminal();
        }
        child.wait()?;
        Ok(parting)
    }

    fn watch(&mut self, child: &mut Child, cron: &mut Cron) -> Parting {
        let mut spell = Spell { presence: None, since: Instant::now(), is_reported: false };
        let mut life = (Pulse::default(), Instant::now());
        loop {
            self.clock.sleep(None);
            let looked = self.look_around();
            let state = self.survive(looked).unwrap_or_else(|| LoopState::load(&self.project));
            if self.is_asked_to_stop(&state) {
                return Parting::Exit(Exit::Stopped);
            }
            if let Ok(Some(status)) = child.try_wait() {
                let had_session = LoopState::load(&self.project).session.is_some();
                return Parting::Exit(Exit::Left { status, had_session });
            }
            self.survive(cron.keep(self.project.root(), &self.config.r#loop.schedule, state.wanted, self.clock));
            self.survive(self.mind_dialogs(state.session.as_ref(), &mut spell));

            let Some(session) = &state.session else { continue };
            let is_idle = wake::is_idle(&state, spell.presence.as_ref());
            let pulse = Pulse {
                written: tick::last_sign_of_life(session),
                is_idle,
                has_tick: state.turn.is_some(),
                is_called: spell.presence == Some(Presence::Idle)
                    && (state.is_due(self.clock.now()) || state.wanted.is_some()),
            };
            if life.0 != pulse {
                life = (pulse, Instant::now());
            }
            let (pulse, quiet, limit) = (&life.0, life.1.elapsed(), self.config.budget.tick_timeout);
            if !is_idle {
                if quiet > limit.0 && (pulse.has_tick || spell.presence == Some(Presence::Busy)) {
                    return Parting::Relaunch { reason: super::headless::silent_for(limit), failed: true };
                }
            } else if pulse.has_tick {
                if quiet > INTERRUPTED_AFTER {
                    self.survive(self.close_interrupted_tick());
                }
            } else if pulse.is_called && quiet > DEAF_AFTER {
                return Parting::Relaunch { reason: "the session no longer took its ticks".into(), failed: false };
            } else if quiet > REST
                && let Some(reason) = tick::reason_to_rotate(&self.project, &self.config, session)
            {
                return Parting::Relaunch { reason, failed: false };
            }
        }
    }

    fn close_interrupted_tick(&self) -> Result<()> {
        tick::spend::settle(&self.project, self.clock, None)?;
        tick::abandon(&self.facts())?;
        crate::transcript::publish_in_background(&self.project)
    }

    /// Reports a dialog that has outlasted the time in which we decline those that we can.
    fn mind_dialogs(&self, session: Option<&Session>, spell: &mut Spell) -> Result<()> {
        let presence = match session {
            Some(session) => presence::of(&session.id),
            None => Some(Presence::Waiting(
                "a question before its first session, such as whether to trust the folder".into(),
            )),
        };
        if presence != spell.presence {
            if matches!(spell.presence, Some(Presence::Waiting(_))) {
                troubles::clear(&self.project, Kind::Dialog)?;
            }
            *spell = Spell { presence, since: Instant::now(), is_reported: false };
        }
        if let Some(Presence::Waiting(dialog)) = &spell.presence
            && spell.since.elapsed() > self.config.agent.answer_within.0 + Duration::from_secs(10)
            && !std::mem::replace(&mut spell.is_reported, true)
        {
            background::report_dialog(&self.facts(), dialog)?;
        }
        Ok(())
    }
}
