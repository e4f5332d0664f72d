//! `scaffold cues fetch-model`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;

use crate::cli::out::{self, say};
use crate::cues::embedding;
use crate::error::user_error;
use crate::text;

#[derive(clap::Args)]
pub struct Args {
    /// Save it here, for use with `cues.model` [default: the user's cache, which every project finds]
    #[arg(long, value_name = "DIR")]
    to: Option<PathBuf>,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let folder = args.to.clone().or_else(embedding::default_folder);
    let folder = std::path::absolute(
        folder.ok_or_else(|| user_error("there is no home folder", "name a folder with `--to DIR`"))?,
    )?;
    let spinner = out::spinner();
    let fetched = embedding::fetch(&folder, |name, bytes, size| {
        spinner.set_message(format!("{name}: {} of {}", text::size(bytes), text::size(size)));
    })?;
    drop(spinner);
    let state = if fetched { "Fetched all-MiniLM-L6-v2 into" } else { "all-MiniLM-L6-v2 is already in" };
    say!("{state} {}.", text::plain(&folder.to_string_lossy()));
    match args.to {
        Some(_) => say!("To use it, set `cues.model` to that folder in a project's config."),
        None => say!("`about` matches by meaning. Try it with `scaffold cues test --prompt TEXT`."),
    }
    Ok(ExitCode::SUCCESS)
}
