//! What a loop leaves behind when it goes wrong.

use std::time::Duration;

use anyhow::Result;

use super::{BY_FIX, Finding, Fix, Level, Patient, or_ok};
use crate::dispatch::needs;
use crate::dispatch::owner::{self, Liveness};
use crate::engine::State;
use crate::model::AlertKind;
use crate::{agent, text, transcript};

const PUBLISHER_TIMEOUT: Duration = Duration::from_secs(10);

pub fn the_loop(patient: &Patient) -> Result<Vec<Finding>> {
    let project = &patient.project;
    // The store has a check of its own.
    let Ok(state) = patient.state() else { return Ok(Vec::new()) };
    let (owner, mut findings) = (owner::running(project)?, Vec::new());
    if let Liveness::Died(dead) = owner::liveness(project, &state)? {
        let hint = format!("{BY_FIX} to clear up, then `scaffold start` or `scaffold run`");
        let what = format!("{} died, and no loop is running", dead.describe());
        findings.push(Finding { hint: Some(hint), ..Finding::fixable(what, Fix::ClearDeadLoop) });
    } else if owner.is_none() && agent::selected().has_scheduled_tick(project.root()) {
        findings.push(Finding::fixable("a loop that has ended left its task in the client's cron", Fix::ClearDeadLoop));
    }
    for (kind, alert) in needs::active_alerts(patient, &state) {
        let (level, hint) = match kind {
            AlertKind::SignIn => (Level::Problem, "sign in again or renew the key, then run `scaffold resume`"),
            AlertKind::Loop => {
                (Level::Problem, "mend the cause; `scaffold resume` tries again, and a good tick clears this")
            }
            AlertKind::Notify => {
                (Level::Problem, "try `notify.command` in a shell; the next notice that is sent clears this")
            }
            AlertKind::Budget => (Level::Warning, "wait, or raise the budget in .scaffold/config.toml"),
            AlertKind::Dialog => (Level::Warning, "answer it in the loop's terminal"),
            AlertKind::Checkout
            | AlertKind::Config
            | AlertKind::Hook
            | AlertKind::Cue
            | AlertKind::Log
            | AlertKind::Push => continue,
        };
        findings.push(Finding { level, ..recorded(alert, hint) });
    }
    if state.is_paused() {
        findings.push(Finding::warning("the loop is paused", "run `scaffold resume` to continue"));
    }
    or_ok(findings, owner.map_or("not running".into(), |owner| format!("held by {}", owner.describe())))
}

pub fn log(patient: &Patient) -> Result<Vec<Finding>> {
    let project = &patient.project;
    // The store has a check of its own.
    let Ok(state) = patient.state() else { return Ok(Vec::new()) };
    if !transcript::wait_for_publisher(project, PUBLISHER_TIMEOUT) {
        return Ok(vec![Finding::warning(
            "a commit or a push of the log is still under way",
            "look again in a minute",
        )]);
    }
    if let Some(alert) = state.alert(AlertKind::Log) {
        return Ok(vec![to_retry(patient, &state, alert)]);
    }
    let waiting = transcript::unpublished_bytes(project)?;
    let what = format!("{} of transcript not yet in sessions/", text::size(waiting));
    Ok(vec![match waiting {
        0 => Finding::ok("nothing waits to be committed"),
        _ if is_mid_turn(patient, &state) => Finding::ok(format!("{what}, until this turn ends")),
        _ => match transcript::why_git_is_busy(project) {
            Ok(Some(cause)) => Finding::problem(what, format!("{cause}; then {BY_FIX}")),
            _ => Finding::fixable(what, Fix::Publish),
        },
    }])
}

pub fn push(patient: &Patient) -> Result<Vec<Finding>> {
    let project = &patient.project;
    // The store has a check of its own.
    let Ok(state) = patient.state() else { return Ok(Vec::new()) };
    Ok(vec![if !patient.config.git.push {
        Finding::ok("off")
    } else if project.git().run(["remote"]).is_ok_and(|remotes| remotes.is_empty()) {
        Finding::problem(
            "`git.push` is on, but the repository has no remote",
            "add one with `git remote add origin URL`, or set `git.push = false`",
        )
    } else if let Some(alert) = state.alert(AlertKind::Push) {
        to_retry(patient, &state, alert)
    } else {
        Finding::ok("on, and none has failed")
    }])
}

/// A commit now would race the agent's own.
fn is_mid_turn(patient: &Patient, state: &State) -> bool {
    owner::is_lock_held(&patient.project) && state.turn_session().is_some()
}

fn to_retry(patient: &Patient, state: &State, alert: &str) -> Finding {
    let mut finding = recorded(alert, "mend the cause");
    if !is_mid_turn(patient, state) {
        finding.hint = finding.hint.map(|hint| format!("{hint}; `scaffold doctor --fix` tries again"));
        finding.fix = Some(Fix::Publish);
    }
    finding
}

/// An alert often ends with its own hint.
fn recorded(alert: &str, hint: &str) -> Finding {
    let split = alert.strip_suffix(')').and_then(|what| what.rsplit_once(" (hint: "));
    let (what, hint) = split.unwrap_or((alert, hint));
    Finding::problem(what, hint)
}
