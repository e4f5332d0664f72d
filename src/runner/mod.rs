//! The interactive and the headless loop, and what the two share.

mod briefs;
mod cron;
pub mod headless;
pub mod interactive;
pub mod steer;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::Result;

use crate::agent::claude::tasks;
use crate::agent::{self, Client, LaunchOptions};
use crate::error::user_error;
use crate::facts::Facts;
use crate::hook::background;
use crate::model::clock::Clock;
use crate::store::config::Config;
use crate::store::journal::{self, Event};
use crate::store::owner::{Mode, Ownership};
use crate::store::troubles::{self, Kind};
use crate::store::{Project, SHIM};
use crate::sys::process::{self, LAUNCH_MARK, LOOP_MARK};
use crate::sys::{awake, jobs, signals};
use crate::tick::state::{Hold, LoopState};
use crate::{generate, projection, tick, transcript};

const FOUND_DEAD: &str = "its process was found dead";

/// Checks all that a loop needs, before anything starts.
pub fn preflight(project: &Project) -> Result<(Config, Client)> {
    let config = Config::load(project)?;
    let client = agent::selected().find_client(&config.agent.command, project.root())?;
    agent::selected().check_version(&client)?;
    project.git().run(["rev-parse", "--git-dir"]).map_err(|error| {
        user_error(format!("{error:#}"), "the project must be in a git repository; `scaffold init` makes one")
    })?;
    check_wiring(project)?;
    projection::Managed::check(project, &config)?;
    Ok((config, client))
}

/// Without its hooks the agent would work with no facts, no gates and no log.
fn check_wiring(project: &Project) -> Result<()> {
    if !project.path(SHIM).is_file() {
        return Err(user_error(format!("{SHIM} is missing"), "run `scaffold doctor --fix`"));
    }
    agent::selected().check_wiring(project.root())
}

/// Holds a project's loop.
pub struct Supervisor<'a> {
    project: Project,
    clock: &'a dyn Clock,
    config: Config,
    ownership: Ownership,
    signalled: Arc<AtomicBool>,
    briefs: briefs::Watcher,
    proxy: projection::Managed,
    _awake: Option<awake::Guard>,
}

impl<'a> Supervisor<'a> {
    /// Takes the loop, clears up after an owner that died, and asks for a first tick at once.
    pub fn begin(project: &Project, mode: Mode, clock: &'a dyn Clock) -> Result<Self> {
        let ownership = Ownership::take(project, mode, clock.now())?;
        let config = tick::settings(project, clock);
        let facts = Facts::new(project, &config, clock.now());
        if ownership.inherited_from.is_some() {
            if let Some(launch) = LoopState::load(project).launch {
                jobs::kill_marked(LAUNCH_MARK, &launch);
            }
            wind_up(&facts, clock, FOUND_DEAD)?;
        }
        // Only `start` needs the file, and says so if it is damaged.
        let _ = tasks::remove_ours(project.root());
        tick::spend::settle(project, clock, None)?;
        tick::abandon(&facts)?;
        LoopState::update(project, |state| {
            state.next_slot = Some(clock.slot_after(&config.r#loop.schedule, clock.now()));
            (state.wanted, state.until, state.cron_is_late) = (Some(clock.now()), None, false);
            // A new launch may well have new credentials.
            state.hold.take_if(|hold| *hold == Hold::SignIn);
        })?;
        journal::record(project, clock.now(), Event::LoopStarted { mode })?;
        let (briefs, signalled) = (briefs::Watcher::new(&facts), Arc::default());
        let proxy = projection::Managed::default();
        Ok(Self { project: project.clone(), clock, config, ownership, signalled, briefs, proxy, _awake: None })
    }

    /// Readies this process and the project for a real client.
    pub fn equip(&mut self) -> Result<()> {
        signals::catch(&self.signalled)?;
        self._awake = awake::keep_awake();
        generate::prepare(&self.project)
    }

    fn facts(&self) -> Arc<Facts> {
        Facts::new(&self.project, &self.config, self.clock.now())
    }

    fn options(&self) -> LaunchOptions<'_> {
        let agent = &self.config.agent;
        LaunchOptions {
            dir: self.project.root(),
            max_usd: None,
            model: agent.model.as_deref(),
            permission_mode: Some(&agent.permission_mode),
            allow: &agent.allow,
        }
    }

    /// Marks a client as this loop's, routes it through the proxy if that is on, and gives the mark of its launch.
    fn mark(&mut self, command: &mut std::process::Command) -> Result<String> {
        self.proxy.apply(&self.project, &self.config, command)?;
        let launch = uuid::Uuid::new_v4().to_string();
        command.env(LOOP_MARK, &self.ownership.owner.token).env(LAUNCH_MARK, &launch);
        command.env("SCAFFOLD_BIN", process::own_binary()?);
        LoopState::update(&self.project, |state| {
            (state.launch, state.is_hooked, state.waker) = (Some(launch.clone()), false, None);
        })?;
        Ok(launch)
    }

    fn is_asked_to_stop(&self, state: &LoopState) -> bool {
        self.signalled.load(Ordering::Relaxed)
            || state.stopping.as_ref() == Some(&self.ownership.owner.token)
            || Project::find(self.project.root()).is_err()
    }

    /// Takes in what changed outside: the settings, new briefs, a usage limit's reset.
    fn look_around(&mut self) -> Result<LoopState> {
        self.ownership.keep()?;
        let (now, old) = (self.clock.now(), LoopState::load(&self.project));
        let config = tick::settings(&self.project, self.clock);
        let is_rescheduled = config.r#loop.schedule != self.config.r#loop.schedule || old.next_slot.is_none();
        self.config = config;
        let limit_has_reset = matches!(old.hold, Some(Hold::UsageLimit(reset)) if reset <= now);
        let has_brief = old.turn.is_none() && self.briefs.has_settled_news(&self.facts());
        if !(is_rescheduled || limit_has_reset || has_brief) {
            return Ok(old);
        }
        LoopState::update(&self.project, |state| {
            if is_rescheduled {
                state.next_slot = Some(self.clock.slot_after(&self.config.r#loop.schedule, now));
            }
            if limit_has_reset || has_brief {
                state.hold.take_if(|_| limit_has_reset);
                state.wanted.get_or_insert(now);
            }
            state.clone()
        })
    }

    /// A fault of ours, such as a full disk, must not end the loop.
    fn survive<T>(&self, result: Result<T>) -> Option<T> {
        let raise = |error: anyhow::Error| {
            let what = transcript::redact(&self.config, &crate::error::describe(&error));
            if self.project.path(".scaffold").is_dir() {
                let _ = troubles::raise(&self.project, Kind::Loop, &what, self.clock.now());
            }
        };
        result.map_err(raise).ok()
    }

    /// Saves the log and lets go. After a stop, nothing that the agent started is left running.
    fn end(self, reason: &str) -> Result<()> {
        if self.is_asked_to_stop(&LoopState::load(&self.project)) {
            jobs::kill_marked(LOOP_MARK, &self.ownership.owner.token);
        }
        Project::find(self.project.root())?;
        wind_up(&self.facts(), self.clock, reason)?;
        background::publish(&self.project, self.clock)
    }
}

/// Closes the records of a loop that has ended or died.
fn wind_up(facts: &Facts, clock: &dyn Clock, reason: &str) -> Result<()> {
    let project = &facts.project;
    tick::spend::settle(project, clock, None)?;
    tick::abandon(facts)?;
    LoopState::update(project, |state| {
        (state.next_slot, state.until, state.wanted, state.launch) = Default::default()
    })?;
    journal::record(project, clock.now(), Event::LoopEnded { reason: reason.into() })?;
    troubles::clear(project, Kind::Dialog)
}
