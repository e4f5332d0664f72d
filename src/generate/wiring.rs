//! Connects the client to this binary: the committed hooks and shim, and the local files that each clone needs.

use std::fs;

use anyhow::{Context, Result};

use super::commit;
use super::plan::{File, Plan};
use crate::agent::{self, SettingsEdit};
use crate::error::OrLog;
use crate::store::{Project, SHIM, registry};
use crate::sys::{self, process};
use crate::transcript::sources;

const SHIM_TEXT: &str = include_str!("../../hooks/hook");

/// Adds the shim and our hooks to the plan. `edits` are applied to the settings first.
pub(super) fn plan(plan: &mut Plan, mut edits: Vec<SettingsEdit>) -> Result<()> {
    plan.write_file(SHIM, File { bytes: SHIM_TEXT.into(), executable: true })?;
    edits.push(SettingsEdit::AddHooks);
    let path = agent::profile().settings;
    let settings = agent::selected().setup().edit_settings(plan.root(), path, &edits)?;
    if settings.changed { plan.write_text(path, &settings.text) } else { Ok(()) }
}

/// Restores the shim and our hooks, and keeps the user's hooks. Nothing is committed.
pub fn repair_wiring(project: &Project) -> Result<()> {
    let mut repairs = Plan::new(project.root());
    plan(&mut repairs, Vec::new())?;
    repairs.apply_atomically()?;
    prepare(project)
}

/// Sets up what a loop needs in any clone. It writes only what git ignores.
pub fn prepare(project: &Project) -> Result<()> {
    if !project.local(".gitignore").exists() {
        sources::apply_purge(project).or_log("check for a purged session");
        sources::prepare_local(project)?;
    }
    link_binary(project).with_context(|| format!("cannot write {}", project.local("bin").display()))?;
    exclude_parent_instructions(project)?;
    registry::add(project);
    Ok(())
}

fn link_binary(project: &Project) -> std::io::Result<()> {
    let (link, binary) = (project.local("bin"), process::own_binary()?);
    // The shim creates this marker so that it warns only once.
    sys::fs::remove(&project.local("told-no-binary")).or_log("reset the shim's warning");
    if link.read_link().is_ok_and(|target| target == binary) {
        return Ok(());
    }
    // Renamed into place, so that a hook running at this moment finds either the old binary or the new one.
    let temporary = tempfile::Builder::new().make_in(project.local(""), |path| sys::fs::symlink(&binary, path))?;
    if link.symlink_metadata().is_ok_and(|found| found.is_dir()) {
        fs::remove_dir_all(&link)?;
    }
    Ok(temporary.persist(link)?)
}

/// Excludes the instructions of parent folders. If the local settings are invalid or not ignored by git, they are left
/// alone and `doctor` reports it.
fn exclude_parent_instructions(project: &Project) -> Result<()> {
    let (root, path) = (project.root(), agent::profile().local_settings);
    let edited = agent::selected().setup().edit_settings(root, path, &[SettingsEdit::ExcludeParents(true)]);
    let Some(settings) = edited.or_log("exclude the instructions of parent folders") else { return Ok(()) };
    if settings.changed && commit::is_ignored(root, path) {
        let mut plan = Plan::new(root);
        plan.write_text(path, &settings.text)?;
        plan.apply_atomically()?;
    }
    Ok(())
}
