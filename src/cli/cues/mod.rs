//! `scaffold cues`: write and check cues.

mod add;
mod fetch_model;
mod lint;
mod list;
mod replay;
mod test;
mod tune;

use std::process::ExitCode;
use std::sync::Arc;

use anyhow::Result;
use chrono::Utc;
use clap::Subcommand;

use super::out::{self, DIM, say};
use crate::cues::library::Library;
use crate::facts::Facts;
use crate::store::config::Config;
use crate::text;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// List the cues that apply here
    List(list::Args),
    /// Write a cue, from a few questions or from the library
    Add(add::Args),
    /// Check every cue, and report the file and line of each problem
    Lint(lint::Args),
    /// Show which cues a simulated prompt, command or file would fire, and why
    Test(test::Args),
    /// Run the current cues over a recorded session, without their `run` commands
    Replay(replay::Args),
    /// List the cues that never fire, fire too often or cost the most
    Tune(tune::Args),
    /// Download the model that `about` uses to match by meaning (24 MB)
    FetchModel(fetch_model::Args),
}

pub fn run(args: Args) -> Result<ExitCode> {
    match args.command {
        Command::List(args) => list::run(args),
        Command::Add(args) => add::run(args),
        Command::Lint(args) => lint::run(args),
        Command::Test(args) => test::run(args),
        Command::Replay(args) => replay::run(args),
        Command::Tune(args) => tune::run(args),
        Command::FetchModel(args) => fetch_model::run(args),
    }
}

fn open() -> Result<(Arc<Facts>, Library)> {
    let project = super::current_project()?;
    let config = Config::load(&project)?;
    Ok((Facts::new(&project, &config, Utc::now()), Library::read(&project, &config)))
}

/// Like [`open`], but warns about broken cues, which the command's output omits.
fn open_and_warn() -> Result<(Arc<Facts>, Library)> {
    let (facts, library) = open()?;
    library.broken().for_each(|(entry, diagnostic)| out::warning(&diagnostic.describe(&entry.file)));
    Ok((facts, library))
}

fn table<const N: usize>(head: [&str; N], rows: impl IntoIterator<Item = [String; N]>) {
    let rows = rows.into_iter().map(|row| row.map(|cell| text::one_line(&cell, 60)));
    let lines = out::aligned(&[head.map(String::from)].into_iter().chain(rows).collect::<Vec<_>>());
    say!("{DIM}{}{DIM:#}", lines[0]);
    lines[1..].iter().for_each(|line| say!("{line}"));
}
