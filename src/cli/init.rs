//! `scaffold init`

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;

use super::choices::{self, Choices};
use super::out::{self, BOLD, say};
use crate::error::user_error;
use crate::generate::adopt;
use crate::store::config::Config;
use crate::store::{Project, SESSIONS};
use crate::{sys, text};

#[derive(clap::Args)]
pub struct Args {
    /// The folder to adopt
    #[arg(default_value = ".")]
    folder: PathBuf,
    #[command(flatten)]
    choices: Choices,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let project = Project::at(&adopt::project_root(&args.folder)?);
    let name = text::plain(&project.name());
    let existing = adopt::existing_recipe(project.root())?;
    let is_first_time = existing.is_none();
    let recipe = match (existing, &args.choices.template) {
        (None, _) => args.choices.recipe(project.root())?,
        (Some(recipe), Some(requested)) if !requested.contains(&recipe.template.name) => {
            return Err(user_error(
                format!("{name} is a project already, made from the template {}", recipe.template.name),
                "to change templates, run `scaffold uninstall` first; it keeps your work",
            ));
        }
        (Some(recipe), _) => args.choices.with_schedule(recipe),
    };
    let adoption = adopt::plan(project.root(), &recipe)?;
    if adoption.plan.changes.is_empty() {
        if !args.choices.dry_run {
            crate::generate::prepare(&project)?;
        }
        say!("{name} is a project already, and nothing is missing.");
        return Ok(ExitCode::SUCCESS);
    }
    if is_first_time && !adoption.from_cleanvibe && has_unrelated_files(&project) {
        out::warning(&format!(
            "{SESSIONS}/ already contains other files. Transcripts go there, and changes there do not count as work."
        ));
    }
    if args.choices.dry_run {
        choices::show_diff(&adoption.plan);
        return Ok(ExitCode::SUCCESS);
    }

    let uncommitted = adopt::adopt(&adoption.plan)?;
    say!("Adopted {BOLD}{name}/{BOLD:#}.");
    choices::list_changes(&adoption.plan);
    if adoption.from_cleanvibe {
        say!("cleanvibe's hooks and loop instructions were removed. Your own additions to the instructions were kept.");
    }
    choices::list_uncommitted(&uncommitted);
    choices::explain_project(&project, Config::load(&project)?.log.commit);
    say!(
        "Next: put a brief in data_lake/ or an item in queue.md, then {BOLD}{}{BOLD:#}",
        choices::start_command(project.root())
    );
    Ok(ExitCode::SUCCESS)
}

fn has_unrelated_files(project: &Project) -> bool {
    let mut entries = sys::fs::entries(&project.path(SESSIONS)).map(|entry| entry.path());
    entries.any(|path| path.extension().is_some_and(|extension| extension != "md" && extension != "jsonl"))
}
