//! Bringing generated files up to this version, by a three-way merge with the user's edits.

use std::path::PathBuf;

use anyhow::Result;
use diffy::{ConflictStyle, MergeOptions};

use super::commit::{self, BesideEdits};
use super::plan::Plan;
use super::record::{RECORD, Record, VERSION};
use super::{GITIGNORE, ignores, is_maintained, prepare, wiring};
use crate::agent::claude::settings::{self, Settings};
use crate::error::user_error;
use crate::store::Project;
use crate::store::config::Config;
use crate::text;

const YOURS: &str = "<<<<<<< yours";

pub struct Upgrade {
    pub plan: Plan,
    pub conflicts: Vec<String>,
}

pub fn plan(project: &Project) -> Result<Upgrade> {
    let mut record = Record::load(project.root())?.ok_or_else(|| {
        user_error(
            format!("{RECORD} is missing, so your edits cannot be told from what was generated"),
            format!("restore it with `git checkout -- {RECORD}`, or start a new record with `scaffold init`"),
        )
    })?;
    let mut upgrade = Upgrade { plan: Plan::new(project.root()), conflicts: Vec::new() };
    let plan = &mut upgrade.plan;
    let earlier: Vec<String> =
        record.files.keys().filter(|path| is_maintained(path) && *path != GITIGNORE).cloned().collect();
    for path in &earlier {
        if plan.text(path)?.is_some_and(|text| text.lines().any(|line| line == YOURS)) {
            let hint = "keep the lines that you want, remove the markers, and commit";
            return Err(user_error(format!("{path} still holds a conflict from the last upgrade"), hint));
        }
    }
    Config::load(project)?;

    let mut latest = std::collections::BTreeMap::new();
    for (path, file) in record.template()?.render(&record.answers)? {
        if is_maintained(&path) && path != GITIGNORE {
            latest.insert(record.place(&path).to_owned(), text::decode(&file.bytes));
        }
    }
    for path in earlier.iter().filter(|path| !latest.contains_key(*path)) {
        if plan.text(path)? == record.files.remove(path) {
            plan.remove(path)?;
        }
    }
    for (path, theirs) in latest {
        match (record.files.get(&path), plan.text(&path)?) {
            // The user's own file of that name stays theirs, and one that they deleted stays deleted.
            (None, Some(_)) => continue,
            (Some(_), None) => {}
            (None, None) => plan.write_text(&path, &theirs)?,
            (Some(base), Some(_)) if *base == theirs => {}
            (Some(base), Some(yours)) => {
                let merged = merge(base, &yours, &theirs).inspect_err(|_| upgrade.conflicts.push(path.clone()));
                plan.write_text(&path, &merged.unwrap_or_else(|marked| marked))?;
            }
        }
        record.files.insert(path, theirs);
    }
    ignores::add(plan, &mut record, ignores::BASE)?;
    wiring::plan(plan, Settings::load(project.root(), settings::SHARED)?)?;
    record.version = VERSION.into();
    record.write(plan)?;
    Ok(upgrade)
}

impl Upgrade {
    /// Gives the files that were left uncommitted: all, if any has a conflict or an edit of the user's.
    pub fn apply(&self) -> Result<Vec<PathBuf>> {
        let left = if self.conflicts.is_empty() {
            commit::land(&self.plan, &format!("Upgrade to scaffold {VERSION}"), BesideEdits::CommitNothing)?
        } else {
            self.plan.apply_alone()?;
            self.plan.paths()
        };
        prepare(&Project::at(self.plan.root()))?;
        Ok(left)
    }
}

/// The merged text, or else the text with git's conflict markers.
fn merge(base: &str, yours: &str, theirs: &str) -> Result<String, String> {
    // An editor that drops the last line end has not changed the last line.
    let ended = |text: &str| if text.is_empty() || text.ends_with('\n') { text.into() } else { format!("{text}\n") };
    let merged =
        MergeOptions::new().set_conflict_style(ConflictStyle::Merge).merge(&ended(base), &ended(yours), &ended(theirs));
    merged.map_err(|marked| {
        marked
            .replace("<<<<<<< ours\n", &format!("{YOURS}\n"))
            .replace(">>>>>>> theirs\n", &format!(">>>>>>> scaffold {VERSION}\n"))
    })
}
