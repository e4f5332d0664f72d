//! The command line: a file per command, with arguments in and words out.

mod cues;
mod new;
mod out;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::{Parser, Subcommand};

use crate::problem;

/// Leave Claude Code to work through your briefs unattended.
#[derive(Parser)]
#[command(name = "scaffold", version, max_term_width = 100)]
struct Cli {
    /// Run as if started in DIR
    #[arg(short = 'C', value_name = "DIR", global = true)]
    dir: Option<PathBuf>,

    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Generate a project and, in a terminal, start it
    New(new::Args),
    /// Write and check cues: what the agent is told, and when
    Cues(cues::Args),
}

/// Runs the command that the process's arguments name.
pub fn main() -> ExitCode {
    run(Cli::parse()).unwrap_or_else(|error| {
        out::error(&error);
        ExitCode::from(if problem::is_wrong_usage(&error) { 2 } else { 1 })
    })
}

fn run(cli: Cli) -> Result<ExitCode> {
    if let Some(dir) = &cli.dir {
        std::env::set_current_dir(dir).with_context(|| format!("cannot open {}", dir.display()))?;
    }
    match cli.command {
        Command::New(args) => new::run(args),
        Command::Cues(args) => cues::run(args),
    }
}

/// The project that holds the working directory.
fn current_project() -> Result<crate::project::Project> {
    crate::project::Project::find(".".as_ref())
}
