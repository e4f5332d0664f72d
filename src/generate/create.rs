//! A new project.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::plan::Plan;
use super::template::{Answers, Template};
use super::{commit, prepare, wiring};
use crate::claude::settings::Settings;
use crate::problem::problem;
use crate::project::{DATA_LAKE, Project};

pub fn create(root: &Path, template: &Template) -> Result<Project> {
    let project = Project::at(root);
    if root.read_dir().into_iter().flatten().flatten().any(|entry| entry.file_name() != DATA_LAKE) {
        return Err(problem(format!("{} is not empty", root.display()), "choose another name"));
    }
    let mut plan = Plan::new(root);
    for (path, file) in template.render(&Answers::from_iter([("name".into(), project.name().into())]))? {
        plan.write_file(path, file)?;
    }
    wiring::plan(&mut plan, Settings::default())?;
    let mut undo = plan.apply()?;
    if commit::repository(root).is_none() {
        commit::init(root, &mut undo)?;
    }
    let paths: Vec<PathBuf> = plan.changes.keys().cloned().collect();
    commit::commit(root, &paths, &format!("Create {}", project.name()), &mut undo)?;
    undo.keep();
    prepare(&project)?;
    Ok(project)
}
