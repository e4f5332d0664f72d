//! Making a project of a folder that is already the user's. Only what is missing is added.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::commit::{self, BesideEdits};
use super::plan::Plan;
use super::recipe::Recipe;
use super::record::Record;
use super::{GITIGNORE, OWN_DOCUMENTS, cleanvibe, ignores, is_maintained, is_placeholder, prepare, wiring};
use crate::agent::claude::settings::{self, AGENTS, IMPORT_AGENTS, INNER_INSTRUCTIONS, INSTRUCTIONS, RULES, Settings};
use crate::error::user_error;
use crate::git::repository::Repository;
use crate::store::{ORIGINALS, Project, README};
use crate::text;

pub struct Adoption {
    pub plan: Plan,
    pub from_cleanvibe: bool,
}

/// The folder to adopt: the project that already holds `dir`, or else `dir`.
pub fn place(dir: &Path) -> Result<PathBuf> {
    let dir = dir.canonicalize().with_context(|| format!("cannot open {}", dir.display()))?;
    let own_repository = Repository::find(&dir).map(|repository| repository.top);
    let holder =
        Project::find(&dir).ok().filter(|project| own_repository.is_none_or(|top| project.root().starts_with(top)));
    let root = holder.map_or(dir, |project| project.root().to_owned());
    if std::env::home_dir().and_then(|home| home.canonicalize().ok()).is_some_and(|home| home.starts_with(&root)) {
        return Err(user_error(
            format!("{} is or holds your home folder, where our hooks would run in every project", root.display()),
            "run this in the project's own folder, or make one with `scaffold new NAME`",
        ));
    }
    Ok(root)
}

/// What the project at `root` was made from, if it is one already.
pub fn earlier_recipe(root: &Path) -> Result<Option<Recipe>> {
    Record::load(root)?.map(|record| Recipe::new(record.template()?, record.answers)).transpose()
}

pub fn plan(root: &Path, recipe: &Recipe) -> Result<Adoption> {
    let project = Project::at(root);
    let mut plan = Plan::new(root);
    let mut shared = Settings::load(root, settings::SHARED)?;
    let from_cleanvibe = cleanvibe::retire(&mut plan, &mut shared)?;
    let mut record = Record::load(root)?.unwrap_or_else(|| Record::new(&recipe.template, &recipe.answers));

    for (path, file) in &recipe.files {
        let generated = text::decode(&file.bytes);
        match path.as_str() {
            INSTRUCTIONS => add_instructions(&mut plan, &mut record, generated)?,
            settings::SHARED => shared.add_missing(&Settings::parse(path, &generated)?),
            GITIGNORE => ignores::add(&mut plan, &mut record, &generated)?,
            _ if is_present(&project, path) => {}
            _ => {
                plan.write_file(path, file.clone())?;
                if is_maintained(path) || OWN_DOCUMENTS.contains(&path.as_str()) || is_placeholder(path) {
                    record.files.insert(path.clone(), generated);
                }
            }
        }
    }
    wiring::plan(&mut plan, shared)?;
    recipe.configure(&mut plan)?;
    record.write(&mut plan)?;
    Ok(Adoption { plan, from_cleanvibe })
}

/// Gives the files that were left uncommitted.
pub fn adopt(plan: &Plan) -> Result<Vec<PathBuf>> {
    let project = Project::at(plan.root());
    let left = commit::land(plan, "Adopt this folder with scaffold", BesideEdits::CommitTheRest)?;
    prepare(&project)?;
    project.store().update(&ORIGINALS, |originals| {
        for path in [settings::SHARED, GITIGNORE].map(PathBuf::from) {
            if let Some(file) = plan.changes.get(&path).and_then(|change| change.before.as_ref()) {
                originals.entry(path).or_insert_with(|| file.bytes.clone());
            }
        }
    })?;
    Ok(left)
}

fn is_present(project: &Project, path: &str) -> bool {
    let exists = |path: PathBuf| path.symlink_metadata().is_ok();
    match path.rsplit_once('/') {
        Some((folder, _)) if is_placeholder(path) => exists(project.path(folder)),
        Some(_) => exists(project.path(path)),
        None if path == README => [README, "README", "README.rst", "README.txt", "README.adoc"]
            .iter()
            .any(|name| exists(project.document(name))),
        None => exists(project.document(path)),
    }
}

/// The user's own CLAUDE.md is never edited: ours goes beside it, as a rules file.
fn add_instructions(plan: &mut Plan, record: &mut Record, mut generated: String) -> Result<()> {
    let is_ours = |path: &&str| {
        plan.has(path)
            && (record.files.contains_key(*path)
                || plan.text(path).ok().flatten().is_some_and(|text| text.contains("[scaffold tick]")))
    };
    if [INSTRUCTIONS, RULES].iter().any(is_ours) {
        return Ok(());
    }
    let path = if plan.has(INSTRUCTIONS) || plan.has(INNER_INSTRUCTIONS) { RULES } else { INSTRUCTIONS };
    if plan.has(path) {
        return Err(user_error(
            format!("{path} is in the way of the loop's instructions"),
            "give that file another name",
        ));
    }
    record.files.retain(|path, _| path != INSTRUCTIONS && path != RULES);
    record.files.insert(path.into(), generated.clone());
    if path == INSTRUCTIONS && plan.has(AGENTS) {
        generated.insert_str(0, IMPORT_AGENTS);
    }
    plan.write_text(path, &generated)
}
