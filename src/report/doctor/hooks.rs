//! The wiring, checked by running each hook.
//!
//! They run in a stand-in for the project that has its shim and its link to the binary, and none
//! of its state, settings or cues. So a trial uses up no brief, runs nobody's command, and leaves no trace.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::Result;

use super::{Finding, Fix, Patient, or_ok};
use crate::agent::{self, HookTrial};
use crate::engine::STATE;
use crate::error::user_error;
use crate::model::AlertKind;
use crate::store::config::{FORMAT, LAST_GOOD};
use crate::store::{CONFIG, INTENT, LOCAL, Project, QUEUE, SHIM};
use crate::sys::process::{self, LOOP_MARK};
use crate::sys::{self};
use crate::text::{count, one_line};
use crate::{git, transcript};

const TIME_LIMIT: Duration = Duration::from_secs(30);

pub fn check(patient: &Patient) -> Result<Vec<Finding>> {
    let project = &patient.project;
    let (setup, settings) = (agent::selected().setup(), agent::profile().settings);
    let Ok(unwired) = setup.unwired_events(project.root()) else {
        return Ok(vec![Finding::warning(
            format!("not tried, since {settings} cannot be read"),
            "mend the settings first",
        )]);
    };
    check_state_is_writable(project)?;
    let mut findings = Vec::new();
    if !unwired.is_empty() {
        let what = format!("{settings} lacks our hooks for {}, or they were altered", unwired.join(", "));
        findings.push(Finding::fixable(what, Fix::Rewire));
    }
    if !project.path(SHIM).is_file() {
        findings.push(Finding::fixable(format!("{SHIM} is missing"), Fix::Rewire));
        return Ok(findings);
    }
    // With no git, which has its own finding, there is no stand-in to be had.
    if project.git().run(["--version"]).is_err() {
        return Ok(findings);
    }

    let scratch = tempfile::tempdir()?;
    let stand_in = stand_in(project, scratch.path())?;
    let mut trials = setup.hook_trials(project.root(), stand_in.root())?;
    trials.retain(|trial| !unwired.contains(&trial.event));
    let total = trials.len();
    // One cause fails them all, and each may take the whole time limit.
    let failure = trials.into_iter().find_map(|mut trial| {
        let cause = attempt(&mut trial, &stand_in, scratch.path()).err()?;
        Some(format!("the {} hook {cause}", trial.event))
    });
    transcript::wait_for_publisher(&stand_in, TIME_LIMIT);

    match (failure, patient.state().unwrap_or_default().alert(AlertKind::Hook)) {
        (Some(what), _) => findings.push(match std::env::var("SCAFFOLD_BIN") {
            Ok(chosen) if is_another_program(&chosen) => {
                Finding::problem(what, format!("SCAFFOLD_BIN is {chosen}: unset it, or point it at this binary"))
            }
            _ => Finding::fixable(what, Fix::Rewire),
        }),
        (None, Some(alert)) => findings.push(Finding {
            fix: Some(Fix::ForgetHookFault),
            ..Finding::warning(format!("each hook runs now, but earlier {alert}"), "`scaffold doctor --fix` forgets it")
        }),
        (None, None) => {}
    }
    or_ok(findings, format!("{} ran", count(total, "hook")))
}

fn is_another_program(path: &str) -> bool {
    Path::new(path).canonicalize().is_ok_and(|path| process::own_binary().is_ok_and(|own| own != path))
}

fn check_state_is_writable(project: &Project) -> Result<()> {
    let local = project.path(LOCAL);
    let nearest = local.ancestors().find(|path| path.symlink_metadata().is_ok()).unwrap_or(&local);
    if nearest.is_dir() && sys::fs::is_writable(nearest) {
        return Ok(());
    }
    Err(user_error(format!("hooks cannot write their state in {LOCAL}/"), "make it a folder that you can write to"))
}

fn stand_in(project: &Project, scratch: &Path) -> Result<Project> {
    let stand_in = Project::at(&scratch.canonicalize()?.join("project"));
    let config = format!("format = {FORMAT}\n");
    for (path, text) in [(CONFIG, &*config), (INTENT, "A trial.\n"), (QUEUE, "- A trial\n")] {
        sys::fs::replace(&stand_in.path(path), text.as_bytes(), 0o644)?;
    }
    fs::copy(project.path(SHIM), stand_in.path(SHIM))?;
    sys::fs::replace(&stand_in.local(".gitignore"), b"*\n", 0o644)?;
    if let Ok(binary) = project.local("bin").canonicalize() {
        sys::fs::symlink(binary, stand_in.local("bin"))?;
    }
    git::output(isolate(&mut stand_in.git().command(["init", "-q"]), scratch))?;
    Ok(stand_in)
}

/// Keeps out the user's own cues, and their git hooks and signing.
fn isolate<'a>(command: &'a mut Command, scratch: &Path) -> &'a mut Command {
    for name in ["XDG_CONFIG_HOME", "XDG_STATE_HOME", "XDG_CACHE_HOME"] {
        command.env(name, scratch);
    }
    for name in ["GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL", "GIT_COMMITTER_NAME", "GIT_COMMITTER_EMAIL"] {
        command.env(name, "doctor");
    }
    command.env("GIT_CONFIG_GLOBAL", "/dev/null").env("GIT_CONFIG_NOSYSTEM", "1").env_remove(LOOP_MARK)
}

/// An error finishes the sentence "the Stop hook…".
fn attempt(trial: &mut HookTrial, stand_in: &Project, scratch: &Path) -> Result<(), String> {
    // A hook with nothing to say is as silent as one that never ran, but it records the config again.
    let store = stand_in.store();
    transcript::wait_for_publisher(stand_in, TIME_LIMIT);
    store.update(&LAST_GOOD, |config| *config = None).map_err(|error| format!("cannot be tried: {error}"))?;
    let finished = process::run_limited(isolate(&mut trial.command, scratch), trial.payload.as_bytes(), TIME_LIMIT)
        .map_err(|error| format!("cannot be started: {error}"))?;
    let said = one_line(&finished.stderr, 200);
    let said = if said.is_empty() { said } else { format!(": {said}") };
    if finished.timed_out {
        Err(format!("gave no answer in {} seconds", TIME_LIMIT.as_secs()))
    } else if !finished.succeeded() {
        Err(format!("failed with status {}{said}", finished.code.unwrap_or(-1)))
    } else if !trial.is_background && !store.get(&LAST_GOOD).is_ok_and(|config| config.is_some()) {
        Err(format!("does not reach the scaffold binary through {SHIM}{said}"))
    } else if let Some(alert) = store.get(&STATE).unwrap_or_default().alert(AlertKind::Hook) {
        Err(format!("reported an error: {alert}"))
    } else if !finished.stdout.is_empty() && serde_json::from_str::<serde_json::Value>(&finished.stdout).is_err() {
        Err(format!("printed something that is not JSON: {}", one_line(&finished.stdout, 100)))
    } else if trial.is_tick && !finished.stdout.contains(INTENT) {
        Err(format!("told a tick nothing about {INTENT}"))
    } else {
        Ok(())
    }
}
