//! Where a probe comes from: a user's file, or the built-in experiment.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Result, ensure};
use chrono::{DateTime, TimeDelta, Utc};
use serde::Deserialize;

use super::arms::{Cues, set_cues_off};
use super::probe::{self, SIZE_LIMIT};
use crate::error::{usage_error, user_error};
use crate::generate::plan::Plan;
use crate::git::{self, repository::Repository};
use crate::store::Project;
use crate::sys::{self, process};
use crate::text;

pub const PROBES: &str = ".scaffold/probes";
const EXAMPLE: &str = include_str!("../../experiments/example.toml");
const BUILT_IN: &str = "stale-intent";
const BUILT_IN_PROBE: &str = include_str!("../../experiments/stale-intent/probe.toml");
const BUILT_IN_HISTORY: &str = include_str!("../../experiments/stale-intent/history.toml");

pub struct Source {
    pub name: String,
    /// Its name in messages.
    pub label: String,
    pub text: String,
    /// The probe's file and its project. The built-in experiment has neither.
    pub custom: Option<(PathBuf, Project)>,
}

impl Source {
    /// `input` is a path, the name of a file in [`PROBES`], or the name of the built-in experiment.
    pub fn find(input: &str) -> Result<Self> {
        let project = current_project();
        let folder = project.as_ref().ok().map(|project| project.path(PROBES));
        let named = folder.iter().flat_map(|folder| [folder.join(input), folder.join(format!("{input}.toml"))]);
        let Some(path) = std::iter::once(input.into()).chain(named).find(|path| path.exists() && !path.is_dir()) else {
            if input == BUILT_IN {
                return Ok(Self { name: input.into(), label: input.into(), text: BUILT_IN_PROBE.into(), custom: None });
            }
            let files = folder.iter().flat_map(|folder| sys::fs::entries(folder));
            let known: Vec<_> = files.map(|entry| stem(&entry.path())).chain([BUILT_IN.into()]).collect();
            let nearest = text::did_you_mean(input, known.iter().map(String::as_str));
            let hint = format!("{nearest} (`scaffold ablate new NAME` writes one)");
            return Err(user_error(format!("there is no probe `{input}`, as a file or in {PROBES}/"), hint));
        };
        let project = project?;
        let label = path.strip_prefix(project.root()).unwrap_or(&path).display().to_string();
        let text = text::read(&path, SIZE_LIMIT)
            .map_err(|error| user_error(format!("cannot read {label}: {error}"), "give a probe's TOML file"))?;
        Ok(Self { name: stem(&path), label, text, custom: Some((path.canonicalize()?, project)) })
    }

    /// The probe's path from the project's root, if it lies inside.
    pub fn path_in_project(&self) -> Option<&Path> {
        let (path, project) = self.custom.as_ref()?;
        path.strip_prefix(project.root()).ok()
    }
}

fn stem(path: &Path) -> String {
    text::one_line(&path.file_stem().unwrap_or_default().to_string_lossy(), 60)
}

/// The project that contains the working directory, or else its repository, since a probe needs no loop.
fn current_project() -> Result<Project> {
    let here = Path::new(".");
    Project::find(here).or_else(|error| Ok(Project::at(&Repository::find(here).ok_or(error)?.top)))
}

/// The full id of the commit that `name` refers to.
pub fn resolve(project: &Project, name: &str) -> Result<String> {
    let revision = if name.trim().eq_ignore_ascii_case("head") { "HEAD" } else { name.trim() };
    let args = ["rev-parse", "--verify", "--quiet", "--end-of-options", &format!("{revision}^{{commit}}")];
    let found = project.git().command(args).output().map_err(git::not_started)?;
    let id = String::from_utf8_lossy(&found.stdout).trim().to_owned();
    if !found.status.success() || !id.chars().all(|c| c.is_ascii_hexdigit()) {
        let message = format!("`{name}` is not a commit of {}", project.name());
        return Err(user_error(message, "choose one from `git log --oneline`"));
    }
    Ok(id)
}

/// Writes a commented probe, pinned to the current commit, and returns its path.
pub fn write_new(input: &str) -> Result<PathBuf> {
    let project = current_project()?;
    let is_path = input.ends_with(".toml");
    let is_name = probe::is_name(input) && !["new", "promote", "help"].contains(&input);
    let hint = "use letters, digits, - and _, or a path that ends in .toml";
    ensure!(is_path || is_name, usage_error(format!("`{input}` is not a valid probe name"), hint));
    let path = if is_path { input.into() } else { project.path(PROBES).join(format!("{input}.toml")) };
    let display_path = path.strip_prefix(std::env::current_dir()?).unwrap_or(&path).to_owned();
    if path.symlink_metadata().is_ok() {
        return Err(user_error(
            format!("{} already exists", display_path.display()),
            "edit it, or choose another name",
        ));
    }
    let commit = resolve(&project, "HEAD")?;
    sys::fs::open_append(&path)?.write_all(EXAMPLE.replace("{commit}", &commit[..12]).as_bytes())?;
    Ok(display_path)
}

#[derive(Deserialize)]
struct History {
    commit: Vec<Commit>,
}

#[derive(Deserialize)]
struct Commit {
    minutes_ago: i64,
    subject: String,
    files: BTreeMap<String, String>,
}

/// Creates the built-in experiment's project in `folder`. Its commits are dated relative to `now`, so it is always
/// equally stale.
pub fn create_built_in_project(folder: &Path, now: DateTime<Utc>) -> Result<Project> {
    let History { commit: commits } = toml_edit::de::from_str(BUILT_IN_HISTORY)?;
    // The user's configuration must not affect it, and it must not be registered as one of their projects.
    let isolated = |mut command: Command, minutes_ago: i64| {
        let date = (now - TimeDelta::minutes(minutes_ago)).to_rfc2822();
        for role in ["AUTHOR", "COMMITTER"] {
            let identity = [("NAME", "ledger"), ("EMAIL", "ledger@example.com"), ("DATE", &date)];
            command.envs(identity.map(|(key, value)| (format!("GIT_{role}_{key}"), value)));
        }
        command.envs([("GIT_CONFIG_GLOBAL", "/dev/null"), ("GIT_CONFIG_NOSYSTEM", "1")]);
        command.env("XDG_STATE_HOME", folder).env("XDG_CONFIG_HOME", folder);
        command
    };
    let project = Project::at(&folder.join("ledger"));
    std::fs::create_dir_all(project.root())?;
    let git = |args: &[&str], minutes_ago| git::output(&mut isolated(project.git().command(args), minutes_ago));
    let start = commits[0].minutes_ago + 10;
    // A repository of its own, even where the temporary folder lies inside another.
    git(&["init", "-q"], start)?;
    let mut new = isolated(Command::new(process::own_binary()?), start);
    let created = process::run_limited(
        new.current_dir(folder).args(["new", "ledger", "--yes", "--no-start"]),
        b"",
        Duration::from_secs(120),
    )?;
    ensure!(created.succeeded(), "cannot create the experiment's project: {}", created.stderr.trim());

    let mut plan = Plan::new(project.root());
    set_cues_off(&mut plan, &Cues::of(&project)?.all())?;
    plan.apply_atomically()?;
    git(&["config", "user.name", "ledger"], start)?;
    git(&["config", "user.email", "ledger@example.com"], start)?;
    git(&["commit", "-qa", "--amend", "--no-edit"], start)?;
    for Commit { minutes_ago, subject, files } in commits {
        for (name, content) in files {
            sys::fs::replace(&project.path(name), content.as_bytes(), 0o644)?;
        }
        git(&["add", "-A"], minutes_ago)?;
        git(&["commit", "-qm", &subject], minutes_ago)?;
    }
    Ok(project)
}
