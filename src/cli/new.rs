//! `scaffold new`

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};

use super::out::say;
use crate::generate::create::create;
use crate::generate::template::{self, Template};

#[derive(clap::Args)]
pub struct Args {
    /// The folder to create
    name: PathBuf,
    /// Ask nothing
    #[arg(long, short)]
    yes: bool,
    /// Do not start the loop
    #[arg(long)]
    no_start: bool,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let template = Template::built_in(template::DEFAULT).context("the default template is missing")?;
    let name = create(&std::env::current_dir()?.join(args.name), &template)?.name();
    say!("Created {name}/. Drop briefs into {name}/data_lake/ at any time.");
    Ok(ExitCode::SUCCESS)
}
