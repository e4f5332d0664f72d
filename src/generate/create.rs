//! A new project.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use chrono::Utc;

use super::briefs::Briefs;
use super::commit::{self, Interrupt};
use super::github::Remote;
use super::plan::{Plan, Undo};
use super::recipe::Recipe;
use super::record::Record;
use super::{is_maintained, prepare, wiring};
use crate::agent::claude::settings::{self, Settings};
use crate::error::{usage_error, user_error};
use crate::facts::{self, Facts};
use crate::store::config::Config;
use crate::store::{CONFIG, DATA_LAKE, LOCAL, Project};
use crate::text;

/// Git matches every named path against every file, so more than these wait for the log's first commit.
const FIRST_COMMIT_BRIEFS: usize = 2_000;

/// Where a project of this name would go, if the name is sound and the place is free.
pub fn place(name: &Path) -> Result<PathBuf> {
    let shown = text::one_line(&name.to_string_lossy(), 80);
    let bad =
        |cause: &str| usage_error(format!("`{shown}` cannot name a project: {cause}"), "choose a name such as `atlas`");
    let last = name.file_name().unwrap_or(name.as_os_str()).to_str().ok_or_else(|| bad("it is not UTF-8"))?;
    let flaw = match last {
        _ if last.trim().is_empty() => Some("it is empty"),
        _ if last.trim() != last => Some("it starts or ends with a space"),
        _ if last.len() > 255 => Some("it is longer than 255 bytes"),
        _ if last.starts_with('-') => Some("it would be taken for an option"),
        _ if last.contains(['\n', '\t']) || text::plain(last) != last => Some("it holds a control character"),
        _ if name.iter().any(|part| part.eq_ignore_ascii_case(".git")) => Some("that name is git's own"),
        _ => None,
    };
    flaw.map_or(Ok(()), |flaw| Err(bad(flaw)))?;

    let parent = Path::new(".").join(name.parent().unwrap_or(name));
    let root =
        name.canonicalize().or_else(|_| parent.canonicalize().map(|parent| parent.join(last))).map_err(|error| {
            user_error(
                format!("cannot create {shown}: {}: {error}", parent.display()),
                "create that folder first, or give a plain name",
            )
        })?;
    let is_welcome =
        |entry: &std::fs::DirEntry| [DATA_LAKE, ".git", ".DS_Store"].iter().any(|name| entry.file_name() == *name);
    let quoted = shlex::try_quote(&shown)?;
    match root.read_dir().map(|entries| entries.flatten().all(|entry| is_welcome(&entry))) {
        Ok(true) => Ok(root),
        Err(error) if error.kind() == ErrorKind::NotFound && !root.is_symlink() => Ok(root),
        Err(error) => {
            Err(user_error(format!("{shown} already exists, and is no usable folder: {error}"), "choose another name"))
        }
        Ok(false) if root.join(CONFIG).exists() => Err(user_error(
            format!("{shown} already exists, and is a project"),
            format!("open it with `scaffold -C {quoted} start`"),
        )),
        Ok(false) => Err(user_error(
            format!("{shown} already exists and is not empty"),
            format!("choose another name, or adopt that folder with `scaffold init {quoted}`"),
        )),
    }
}

pub fn plan(root: &Path, recipe: &Recipe) -> Result<Plan> {
    let mut plan = Plan::new(root);
    let mut record = Record::new(&recipe.template, &recipe.answers);
    for (path, file) in &recipe.files {
        if is_maintained(path) {
            record.files.insert(path.clone(), text::decode(&file.bytes));
        }
        // Only in data_lake/ can a file be there already.
        let is_in_linked_lake = path.starts_with(DATA_LAKE) && root.join(DATA_LAKE).is_symlink();
        if !root.join(path).exists() && !is_in_linked_lake {
            plan.write_file(path, file.clone())?;
        }
    }
    let shared = Settings::parse(settings::SHARED, &plan.text(settings::SHARED)?.unwrap_or_default())?;
    wiring::plan(&mut plan, shared)?;
    recipe.configure(&mut plan)?;
    record.write(&mut plan)?;
    Ok(plan)
}

/// Writes the files, commits them and creates the remote. If any of it fails, nothing is left.
pub fn create(plan: &Plan, briefs: &Briefs, remote: Option<&Remote>) -> Result<Project> {
    let project = Project::at(plan.root());
    let interrupt = Interrupt::defer()?;
    let mut undo = Undo::default();
    undo.make_folder(project.root())?;
    commit::make_ready(project.root(), &mut undo)?;
    plan.apply(&mut undo)?;
    undo.will_create(project.path(LOCAL));
    undo.will_create(project.path(settings::LOCAL));
    briefs.copy_in(&mut undo, &interrupt)?;
    let mut paths = plan.paths();
    if !briefs.is_empty() {
        paths.extend(briefs_to_commit(&project)?);
    }
    interrupt.check()?;
    commit::commit(project.root(), &paths, &format!("Create {}", project.name()), &mut undo)?;
    if let Some(remote) = remote {
        remote.create(&project)?;
    }
    undo.keep();
    prepare(&project)?;
    ensure!(!interrupt.came(), "interrupted: {} was created, and its loop was not started", project.name());
    Ok(project)
}

/// Those that look secret or are too large stay out, now and from the agent's own commits.
fn briefs_to_commit(project: &Project) -> Result<Vec<PathBuf>> {
    let paths = facts::briefs::to_commit(&Facts::new(project, &Config::load(project)?, Utc::now()))?;
    Ok(if paths.len() > FIRST_COMMIT_BRIEFS { Vec::new() } else { paths })
}
