//! `scaffold cues tune`.

use std::process::ExitCode;

use anyhow::Result;
use chrono::TimeDelta;

use crate::cli::out::{self, say};
use crate::cues::tune::{self, HOURLY_LIMIT, Usage};
use crate::store::journal;
use crate::text;

#[derive(clap::Args)]
pub struct Args {
    /// How far back to look
    #[arg(long, default_value_t = 30, value_parser = clap::value_parser!(u16).range(1..))]
    days: u16,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let (facts, library) = super::open_and_warn()?;
    let journal = journal::read(&facts.project, facts.now - TimeDelta::days(args.days.into()))?;
    let tuning = tune::tune(&library, &journal.entries);
    if args.json {
        return out::json(&tuning).map(|()| ExitCode::SUCCESS);
    }
    let period = text::count(args.days, "day");
    match tuning.cues.first() {
        None => say!("No cue has fired on this machine in the last {period}."),
        Some(costliest) => {
            let row = |usage: &Usage| [usage.name.clone(), usage.fires.to_string(), usage.tokens.to_string()];
            super::table(["CUE", "FIRES", "TOKENS"], tuning.cues.iter().map(row));
            let share = 100 * costliest.tokens / tuning.cues.iter().map(|usage| usage.tokens).sum::<usize>().max(1);
            say!(
                "\nCosts the most: {}, with {share}% of the tokens of the last {period}.",
                text::plain(&costliest.name)
            );
        }
    }
    let names = |names: &[String]| text::plain(&names.join(", "));
    if !tuning.too_often.is_empty() {
        say!(
            "Too often ({HOURLY_LIMIT} times or more in an hour): {}. Narrow the trigger, or set `every`.",
            names(&tuning.too_often)
        );
    }
    if !tuning.never.is_empty() {
        say!("Never fired: {}. See why with `scaffold cues test`.", names(&tuning.never));
    }
    Ok(ExitCode::SUCCESS)
}
