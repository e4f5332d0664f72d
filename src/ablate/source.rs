//! Where a probe comes from: a file of the user's, or the experiment that is built in.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Result, ensure};
use chrono::{DateTime, TimeDelta, Utc};
use serde::Deserialize;

use super::arms::Cues;
use super::probe::{self, SIZE_LIMIT};
use crate::error::{usage_error, user_error};
use crate::generate::plan::Plan;
use crate::git::{self, Git};
use crate::store::Project;
use crate::sys::{self, process};
use crate::text;

pub const PROBES: &str = ".scaffold/probes";
const EXAMPLE: &str = include_str!("../../experiments/example.toml");
const SHIPPED: &str = "stale-intent";
const SHIPPED_PROBE: &str = include_str!("../../experiments/stale-intent/probe.toml");
const SHIPPED_HISTORY: &str = include_str!("../../experiments/stale-intent/history.toml");

pub struct Source {
    pub name: String,
    /// What messages call it.
    pub label: String,
    pub text: String,
    /// The probe's file and the project that it is about. The shipped experiment has neither.
    pub own: Option<(PathBuf, Project)>,
}

impl Source {
    /// `given` is a file, the name of one in [`PROBES`], or the shipped experiment's.
    pub fn find(given: &str) -> Result<Self> {
        let project = here();
        let folder = project.as_ref().ok().map(|project| project.path(PROBES));
        let named = folder.iter().flat_map(|folder| [folder.join(given), folder.join(format!("{given}.toml"))]);
        let Some(path) = std::iter::once(given.into()).chain(named).find(|path| path.exists() && !path.is_dir()) else {
            if given == SHIPPED {
                return Ok(Self { name: given.into(), label: given.into(), text: SHIPPED_PROBE.into(), own: None });
            }
            let files = folder.iter().flat_map(|folder| folder.read_dir()).flatten().flatten();
            let known: Vec<_> = files.map(|entry| stem(&entry.path())).chain([SHIPPED.into()]).collect();
            let nearest = text::did_you_mean(given, known.iter().map(String::as_str));
            let hint = format!("{nearest} (`scaffold ablate new NAME` writes one)");
            return Err(user_error(format!("there is no probe `{given}`, as a file or in {PROBES}/"), hint));
        };
        let project = project?;
        let label = path.strip_prefix(project.root()).unwrap_or(&path).display().to_string();
        let text = text::read(&path, SIZE_LIMIT)
            .map_err(|error| user_error(format!("cannot read {label}: {error}"), "give a probe's TOML file"))?;
        Ok(Self { name: stem(&path), label, text, own: Some((path.canonicalize()?, project)) })
    }

    /// The probe's path from the project's root, if it lies inside.
    pub fn path_in_project(&self) -> Option<&Path> {
        let (path, project) = self.own.as_ref()?;
        path.strip_prefix(project.root()).ok()
    }
}

fn stem(path: &Path) -> String {
    text::one_line(&path.file_stem().unwrap_or_default().to_string_lossy(), 60)
}

/// The project around the working directory, or else its repository: a probe needs no loop.
fn here() -> Result<Project> {
    Project::find(".".as_ref()).or_else(|error| {
        let top = Git::at(".".as_ref()).run(["rev-parse", "--show-toplevel"]).map_err(|_| error)?;
        Ok(Project::at(top.as_ref()))
    })
}

/// The full id of the commit that `name` means.
pub fn resolve(project: &Project, name: &str) -> Result<String> {
    let spelled = if name.trim().eq_ignore_ascii_case("head") { "HEAD" } else { name.trim() };
    let args = ["rev-parse", "--verify", "--quiet", "--end-of-options", &format!("{spelled}^{{commit}}")];
    let found = project.git().command(args).output().map_err(git::not_started)?;
    let id = String::from_utf8_lossy(&found.stdout).trim().to_owned();
    if !found.status.success() || !id.chars().all(|c| c.is_ascii_hexdigit()) {
        let what = format!("`{name}` is no commit of {}", project.name());
        return Err(user_error(what, "choose one from `git log --oneline`"));
    }
    Ok(id)
}

/// Writes a commented probe, pinned to the current commit. It gives the file.
pub fn write_new(given: &str) -> Result<PathBuf> {
    let project = here()?;
    let path = match given {
        _ if given.ends_with(".toml") => given.into(),
        _ if probe::is_name(given) && !["new", "promote", "help"].contains(&given) => {
            project.path(PROBES).join(format!("{given}.toml"))
        }
        _ => {
            return Err(usage_error(
                format!("`{given}` cannot name a probe"),
                "use letters, digits, - and _, or a path that ends in .toml",
            ));
        }
    };
    let shown = path.strip_prefix(std::env::current_dir()?).unwrap_or(&path).to_owned();
    if path.symlink_metadata().is_ok() {
        return Err(user_error(format!("{} already exists", shown.display()), "edit it, or choose another name"));
    }
    let commit = resolve(&project, "HEAD")?;
    sys::fs::open_append(&path)?.write_all(EXAMPLE.replace("{commit}", &commit[..12]).as_bytes())?;
    Ok(shown)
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

/// Makes the shipped experiment's project in `folder`. It is dated from `now`, so it is always as stale.
pub fn build_shipped(folder: &Path, now: DateTime<Utc>) -> Result<Project> {
    let History { commit: commits } = toml_edit::de::from_str(SHIPPED_HISTORY)?;
    // Nothing of the user's shapes it, and it is not listed among their projects.
    let apart = |mut command: Command, minutes_ago: i64| {
        let date = (now - TimeDelta::minutes(minutes_ago)).to_rfc2822();
        for who in ["AUTHOR", "COMMITTER"] {
            let identity = [("NAME", "ledger"), ("EMAIL", "ledger@example.com"), ("DATE", &date)];
            command.envs(identity.map(|(key, value)| (format!("GIT_{who}_{key}"), value)));
        }
        command.envs([("GIT_CONFIG_GLOBAL", "/dev/null"), ("GIT_CONFIG_NOSYSTEM", "1")]);
        command.env("XDG_STATE_HOME", folder).env("XDG_CONFIG_HOME", folder);
        command
    };
    let project = Project::at(&folder.join("ledger"));
    std::fs::create_dir_all(project.root())?;
    let git = |args: &[&str], minutes_ago| git::output(&mut apart(project.git().command(args), minutes_ago));
    let began = commits[0].minutes_ago + 10;
    // A repository of its own, even where the temporary folder lies inside another.
    git(&["init", "-q"], began)?;
    let mut new = apart(Command::new(process::own_binary()?), began);
    let made = process::run_limited(
        new.current_dir(folder).args(["new", "ledger", "--yes", "--no-start"]),
        b"",
        Duration::from_secs(120),
    )?;
    ensure!(made.succeeded(), "cannot make the experiment's project: {}", made.stderr.trim());

    let mut quiet = Plan::new(project.root());
    super::promote::set_cues_off(&mut quiet, &Cues::of(&project)?.all())?;
    quiet.apply_atomically()?;
    git(&["config", "user.name", "ledger"], began)?;
    git(&["config", "user.email", "ledger@example.com"], began)?;
    git(&["commit", "-qa", "--amend", "--no-edit"], began)?;
    for Commit { minutes_ago, subject, files } in commits {
        for (name, content) in files {
            sys::fs::replace(&project.path(name), content.as_bytes(), 0o644)?;
        }
        git(&["add", "-A"], minutes_ago)?;
        git(&["commit", "-qm", &subject], minutes_ago)?;
    }
    Ok(project)
}
