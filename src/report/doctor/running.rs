//! What a loop leaves behind when it goes wrong.

use std::time::Duration;

use anyhow::Result;

use super::{BY_FIX, Finding, Fix, Level, Patient, or_ok};
use crate::store::owner::Owner;
use crate::store::troubles::{self, Kind, Trouble};
use crate::tick::state::LoopState;
use crate::{text, transcript};

const PUBLISHER_PATIENCE: Duration = Duration::from_secs(10);

pub fn the_loop(patient: &Patient) -> Result<Vec<Finding>> {
    let project = patient.project;
    let (owner, mut findings) = (Owner::alive(project), Vec::new());
    if let Some(dead) = Owner::dead(project) {
        let hint = format!("{BY_FIX} to clear up, then `scaffold start` or `scaffold run`");
        let what = format!("{} died, and no loop is running", dead.describe());
        findings.push(Finding { hint: Some(hint), ..Finding::fixable(what, Fix::ClearDeadLoop) });
    } else if owner.is_none() && crate::agent::selected().has_scheduled_tick(project.root()) {
        findings.push(Finding::fixable("a loop that has ended left its task in the client's cron", Fix::ClearDeadLoop));
    }
    for (kind, trouble) in crate::report::standing_troubles(project, patient.config, patient.clock) {
        let (level, hint) = match kind {
            Kind::SignIn => (Level::Problem, "sign in with `claude` or renew the key, then run `scaffold resume`"),
            Kind::Loop => {
                (Level::Problem, "mend the cause; `scaffold resume` tries again, and a good tick clears this")
            }
            Kind::Notify => {
                (Level::Problem, "try `notify.command` in a shell; the next notice that is sent clears this")
            }
            Kind::Budget => (Level::Warning, "wait, or raise the budget in .scaffold/config.toml"),
            Kind::Dialog => (Level::Warning, "answer it in the loop's terminal"),
            Kind::Config | Kind::Hook | Kind::Cue | Kind::Log | Kind::Push => continue,
        };
        findings.push(Finding { level, ..recorded(&trouble, hint) });
    }
    if LoopState::load(project).paused {
        findings.push(Finding::warning("the loop is paused", "`scaffold resume` goes on"));
    }
    or_ok(findings, owner.map_or("not running".into(), |owner| format!("held by {}", owner.describe())))
}

pub fn log(patient: &Patient) -> Result<Vec<Finding>> {
    let project = patient.project;
    if !transcript::wait_for_publisher(project, PUBLISHER_PATIENCE) {
        return Ok(vec![Finding::warning(
            "a commit or a push of the log is still under way",
            "look again in a minute",
        )]);
    }
    if let Some(trouble) = troubles::current(project).get(&Kind::Log) {
        return Ok(vec![to_retry(patient, trouble)]);
    }
    let waiting = transcript::unpublished_bytes(project);
    let what = format!("{} of transcript not yet in sessions/", text::size(waiting));
    Ok(vec![match waiting {
        0 => Finding::ok("nothing waits to be committed"),
        _ if is_mid_turn(patient) => Finding::ok(format!("{what}, until this turn ends")),
        _ => match transcript::why_git_is_busy(project) {
            Ok(Some(cause)) => Finding::problem(what, format!("{cause}; then {BY_FIX}")),
            _ => Finding::fixable(what, Fix::Publish),
        },
    }])
}

pub fn push(patient: &Patient) -> Result<Vec<Finding>> {
    let project = patient.project;
    Ok(vec![if !patient.config.git.push {
        Finding::ok("off")
    } else if project.git().run(["remote"]).is_ok_and(|remotes| remotes.is_empty()) {
        Finding::problem(
            "`git.push` is on, but the repository has no remote",
            "add one with `git remote add origin URL`, or set `git.push = false`",
        )
    } else if let Some(trouble) = troubles::current(project).get(&Kind::Push) {
        to_retry(patient, trouble)
    } else {
        Finding::ok("on, and none has failed")
    }])
}

/// A commit now would race the agent's own.
fn is_mid_turn(patient: &Patient) -> bool {
    Owner::alive(patient.project).is_some() && LoopState::load(patient.project).turn.is_some()
}

fn to_retry(patient: &Patient, trouble: &Trouble) -> Finding {
    let mut finding = recorded(trouble, "mend the cause");
    if !is_mid_turn(patient) {
        finding.hint = finding.hint.map(|hint| format!("{hint}; `scaffold doctor --fix` tries again"));
        finding.fix = Some(Fix::Publish);
    }
    finding
}

/// A trouble often ends with its own hint.
fn recorded(trouble: &Trouble, hint: &str) -> Finding {
    let split = trouble.what.strip_suffix(')').and_then(|what| what.rsplit_once(" (hint: "));
    let (what, hint) = split.unwrap_or((&trouble.what, hint));
    Finding::problem(what, hint)
}
