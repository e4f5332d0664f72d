//! What connects the client to this binary: the committed hooks and shim, and each clone's own part.

use std::fs;
use std::os::unix::fs::symlink;

use anyhow::{Context, Result};

use super::plan::Plan;
use crate::agent::claude::settings::{self, Settings};
use crate::store::{Project, SHIM, registry};
use crate::sys::process;

const SHIM_TEXT: &str = include_str!("../../hooks/hook");

/// Plans the shim, and our hooks among those in `settings`.
pub(super) fn plan(plan: &mut Plan, mut settings: Settings) -> Result<()> {
    plan.write_program(SHIM, SHIM_TEXT)?;
    settings.wire();
    plan.write_settings(settings::SHARED, &settings)
}

/// Puts back the shim and our hooks, and keeps the user's. Nothing is committed.
pub fn repair_wiring(project: &Project) -> Result<()> {
    let mut repairs = Plan::new(project.root());
    plan(&mut repairs, Settings::load(project.root(), settings::SHARED)?)?;
    repairs.apply_alone()?;
    prepare(project)
}

/// Sets up what a loop needs in any clone. It writes only what git ignores.
pub fn prepare(project: &Project) -> Result<()> {
    if !project.local(".gitignore").exists() {
        crate::transcript::sources::prepare_local(project)?;
    }
    link_binary(project).with_context(|| format!("cannot write {}", project.local("bin").display()))?;
    keep_parents_out(project)?;
    registry::add(project);
    Ok(())
}

fn link_binary(project: &Project) -> std::io::Result<()> {
    let (link, binary) = (project.local("bin"), process::own_binary()?);
    let _ = fs::remove_dir(project.local("told-no-binary"));
    if link.read_link().is_ok_and(|target| target == binary) {
        return Ok(());
    }
    // Renamed into place, so that a hook which runs just now finds one binary or the other.
    let fresh = tempfile::Builder::new().make_in(project.local(""), |path| symlink(&binary, path))?;
    if link.symlink_metadata().is_ok_and(|found| found.is_dir()) {
        fs::remove_dir_all(&link)?;
    }
    Ok(fresh.persist(link)?)
}

/// Settings that are invalid or that git tracks are left alone, and `doctor` names the parent's file.
fn keep_parents_out(project: &Project) -> Result<()> {
    let Ok(before) = Settings::load(project.root(), settings::LOCAL) else { return Ok(()) };
    let mut local = before.clone();
    local.set_excluded(&settings::parent_instructions(project.root()), true);
    if local != before && project.git().run(["check-ignore", "-q", settings::LOCAL]).is_ok() {
        let mut plan = Plan::new(project.root());
        plan.write_settings(settings::LOCAL, &local)?;
        plan.apply_alone()?;
    }
    Ok(())
}
