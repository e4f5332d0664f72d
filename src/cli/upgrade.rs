//! `scaffold upgrade`

use std::process::ExitCode;

use anyhow::Result;

use super::choices;
use super::out::say;
use crate::error::user_error;
use crate::generate::{VERSION, upgrade};

#[derive(clap::Args)]
pub struct Args {
    /// Show the diff, and change nothing
    #[arg(long)]
    dry_run: bool,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let upgrade = upgrade::plan(&super::current_project()?)?;
    if upgrade.plan.changes.is_empty() {
        say!("Up to date with scaffold {VERSION}.");
        return Ok(ExitCode::SUCCESS);
    }
    if args.dry_run {
        choices::show_diff(&upgrade.plan);
        return Ok(ExitCode::SUCCESS);
    }
    let uncommitted = upgrade.apply()?;
    say!("Upgraded to scaffold {VERSION}.");
    choices::list_changes(&upgrade.plan);
    if !upgrade.conflicts.is_empty() {
        return Err(user_error(
            format!(
                "your edits conflict with this version in {}; nothing is committed yet",
                upgrade.conflicts.join(", ")
            ),
            "between <<<<<<< and >>>>>>>, keep the lines that you want; then commit all the files above",
        ));
    }
    choices::list_uncommitted(&uncommitted);
    Ok(ExitCode::SUCCESS)
}
