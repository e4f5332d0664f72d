//! What must be in place before a loop starts.

use std::slice;

use anyhow::Result;

use super::{Finding, Fix, Level, Patient, or_ok};
use crate::agent::claude::checkup;
use crate::agent::claude::settings::{self, LOCAL, SHARED, Settings};
use crate::agent::{self, Client};
use crate::cues::library::Library;
use crate::error::user_error;
use crate::facts::Facts;
use crate::model::AlertKind;
use crate::store::CONFIG;
use crate::store::config::Config;
use crate::text::{count, one_line};
use crate::{cues, generate, transcript};

pub fn git(patient: &Patient) -> Result<Vec<Finding>> {
    let git = patient.project.git();
    let version = git.run(["--version"])?;
    if generate::commit::repository(patient.project.root()).is_none() {
        return Err(user_error("no git repository tracks the project", "`scaffold init` makes one"));
    }
    git.run(["status", "--porcelain", "--untracked-files=no", "--", CONFIG])?;
    let busy = transcript::why_git_is_busy(&patient.project)?.map(|cause| {
        let (what, hint) = cause.split_once("; ").unwrap_or((&cause, "see `git status`"));
        Finding::warning(format!("{what}, so the session log waits"), hint)
    });
    or_ok(busy.into_iter().collect(), version)
}

pub fn identity(patient: &Patient) -> Result<Vec<Finding>> {
    let git = patient.project.git();
    if git.run(["--version"]).is_err() {
        return Ok(Vec::new());
    }
    let who = git.run(["var", "GIT_COMMITTER_IDENT"]).and(git.run(["var", "GIT_AUTHOR_IDENT"])).map_err(|_| {
        user_error(
            "git has no identity (user.name and user.email), so nothing can be committed",
            "git config --global user.name \"Your Name\" && git config --global user.email you@example.com",
        )
    })?;
    Ok(vec![Finding::ok(who.split_inclusive('>').next().unwrap_or_default())])
}

fn find_client(patient: &Patient) -> Result<Client> {
    agent::selected().find_client(&patient.config.agent.command, patient.project.root())
}

pub fn client(patient: &Patient) -> Result<Vec<Finding>> {
    Ok(vec![match find_client(patient) {
        Ok(client) => Finding::ok(format!("Claude Code {}", agent::selected().check_version(&client)?)),
        Err(error) => Finding { level: Level::Warning, ..Finding::of(&error) },
    }])
}

pub fn trust(patient: &Patient) -> Result<Vec<Finding>> {
    Ok(vec![if settings::is_trusted(patient.project.root()) {
        Finding::ok("Claude Code trusts this folder")
    } else {
        Finding::warning(
            "Claude Code does not trust this folder yet: `start` will ask, and `run` ignores its `permissions.allow`",
            "run `scaffold start`, and accept the dialog",
        )
    }])
}

pub fn settings(patient: &Patient) -> Result<Vec<Finding>> {
    let root = patient.project.root();
    let unreadable = [SHARED, LOCAL].into_iter().filter_map(|name| Settings::load(root, name).err());
    let mut findings: Vec<_> = unreadable.map(|error| Finding::of(&error)).collect();
    if let (true, Ok(client)) = (findings.is_empty(), find_client(patient)) {
        findings.extend(checkup::rejected_settings(&client, root)?.iter().map(|fault| {
            let hint = "correct it by hand: for one wrong value, Claude Code may ignore the whole file, hooks included";
            Finding::problem(one_line(fault, 300), hint)
        }));
    }
    findings.extend(checkup::check_hooks_are_on(root).err().map(|error| Finding::of(&error)));
    or_ok(findings, "valid, and hooks are on")
}

pub fn config(patient: &Patient) -> Result<Vec<Finding>> {
    Ok(vec![Finding::ok(format!("ticks {}", Config::load(&patient.project)?.r#loop.schedule.in_words()))])
}

pub fn cues(patient: &Patient) -> Result<Vec<Finding>> {
    let Patient { project, config, clock } = patient;
    let library = Library::read(project, config);
    let flaws = cues::lint(&Facts::new(project, config, clock.now()), &library);
    let mut findings: Vec<_> = flaws
        .into_iter()
        .map(|(file, flaw)| Finding::problem(format!("{file}:{}: {}", flaw.line, flaw.what), flaw.hint))
        .collect();
    // Some faults show only when a cue runs, and this one may have been mended since.
    if let (true, Some(alert)) = (findings.is_empty(), patient.state().unwrap_or_default().alert(AlertKind::Cue)) {
        findings.push(Finding::warning(format!("when cues last ran: {alert}"), "try it with `scaffold cues test`"));
    }
    or_ok(findings, format!("{}, all sound", count(library.entries.len(), "cue")))
}

pub fn parents(patient: &Patient) -> Result<Vec<Finding>> {
    let root = patient.project.root();
    let files: Vec<Settings> = [SHARED, LOCAL].into_iter().flat_map(|name| Settings::load(root, name)).collect();
    let above = settings::parent_instructions(root);
    let is_kept_out = |path| {
        files.iter().any(|file| {
            let mut excluding = file.clone();
            excluding.set_excluded(slice::from_ref(path), true);
            excluding == *file
        })
    };
    // `prepare` writes this machine's paths only to a file that git ignores.
    let is_fixable =
        || Settings::load(root, LOCAL).is_ok() && patient.project.git().run(["check-ignore", "-q", LOCAL]).is_ok();
    let leak = |path: &std::path::PathBuf| {
        let what = format!("{} is in a parent folder, and is loaded into this project's sessions", path.display());
        if is_fixable() {
            return Finding::fixable(what, Fix::Prepare);
        }
        Finding::problem(
            what,
            format!("make sure that {LOCAL} is valid and that git ignores it, then {}", super::BY_FIX),
        )
    };
    let what = if above.is_empty() { "no CLAUDE.md above the project" } else { "their instructions are kept out" };
    or_ok(above.iter().filter(|path| !is_kept_out(path)).map(leak).collect(), what)
}
