//! Steering a loop from another terminal.

use std::time::{Duration, Instant};

use anyhow::Result;
use chrono::{DateTime, Utc};

use crate::agent::claude::tasks;
use crate::error::{usage_error, user_error};
use crate::facts::Facts;
use crate::model::clock::Clock;
use crate::store::Project;
use crate::store::inbox::{Inbox, MESSAGE_LIMIT, Message};
use crate::store::owner::{Owner, Ownership};
use crate::sys::jobs;
use crate::sys::process::LOOP_MARK;
use crate::tick;
use crate::tick::state::{Hold, LoopState};

const TIME_TO_STOP: Duration = Duration::from_secs(120);

pub fn tell(project: &Project, text: &str, now: DateTime<Utc>) -> Result<()> {
    if text.trim().is_empty() {
        return Err(usage_error("the message is empty", "scaffold tell \"Use SQLite, not Postgres\""));
    }
    let length = text.chars().count();
    if length > MESSAGE_LIMIT {
        let what = format!("the message has {length} characters, past the limit of {MESSAGE_LIMIT}");
        return Err(user_error(what, "save it in data_lake/ as a brief"));
    }
    Inbox::update(project, |inbox| inbox.waiting.push(Message { at: now, text: text.into() }))?;
    LoopState::update(project, |state| {
        lift_back_off(state);
        state.wanted = Some(now);
    })
}

/// With the person there, only a usage limit is still worth waiting out.
pub fn lift_back_off(state: &mut LoopState) {
    state.hold.take_if(|hold| !matches!(hold, Hold::UsageLimit(_)));
    state.fruitless = 0;
}

pub fn pause(project: &Project) -> Result<()> {
    LoopState::update(project, |state| state.paused = true)
}

pub fn resume(project: &Project, now: DateTime<Utc>) -> Result<()> {
    LoopState::update(project, |state| {
        (state.paused, state.hold, state.fruitless, state.wanted) = (false, None, 0, Some(now));
    })
}

/// Ends the loop and waits until its log is saved. Gives the owner, if one was alive.
pub fn stop(project: &Project, clock: &dyn Clock) -> Result<Option<Owner>> {
    let Some(owner) = Owner::alive(project) else {
        clear_up(project, clock)?;
        return Ok(None);
    };
    // Asked through the state and not by a signal, since its pid may be another container's.
    LoopState::update(project, |state| state.stopping = Some(owner.token.clone()))?;
    let asked = Instant::now();
    while Owner::alive(project).as_ref() == Some(&owner) {
        if asked.elapsed() > TIME_TO_STOP {
            let hint = format!("end it with `kill -KILL {}`, then run `scaffold stop` again to clear up", owner.pid);
            return Err(user_error(format!("{} has not stopped", owner.describe()), hint));
        }
        std::thread::sleep(Duration::from_millis(50));
    }
    Ok(Some(owner))
}

/// Ends what a loop that died left running, removes its task, and saves its log.
pub fn clear_up(project: &Project, clock: &dyn Clock) -> Result<()> {
    if let Some(dead) = Owner::dead(project) {
        let _clearing_up = Ownership::take(project, dead.mode, clock.now())?;
        jobs::kill_marked(LOOP_MARK, &dead.token);
        tasks::remove_ours(project.root())?;
        let facts = Facts::new(project, &tick::settings(project, clock), clock.now());
        super::wind_up(&facts, clock, super::FOUND_DEAD)?;
        crate::transcript::publish_in_background(project)?;
    } else if Owner::alive(project).is_none() {
        tasks::remove_ours(project.root())?;
    }
    Ok(())
}
