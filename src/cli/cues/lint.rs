//! `scaffold cues lint`.

use std::process::ExitCode;

use anyhow::Result;
use serde_json::json;

use crate::cli::out::{self, BAD, BOLD, GOOD, say};
use crate::{cues, text};

#[derive(clap::Args)]
pub struct Args {
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let (facts, library) = super::open()?;
    let faults = cues::lint(&facts, &library);
    if args.json {
        let problem = |(file, flaw): &(String, cues::Flaw)| json!({"file": file, "line": flaw.line, "what": flaw.what, "hint": flaw.hint});
        out::json(
            &json!({"checked": library.entries.len(), "problems": faults.iter().map(problem).collect::<Vec<_>>()}),
        )?;
    } else if faults.is_empty() {
        say!("{GOOD}{} checked, and all are sound.{GOOD:#}", text::count(library.entries.len(), "cue"));
    } else {
        for (file, flaw) in &faults {
            say!("{BAD}{}:{}:{BAD:#} {}", text::plain(file), flaw.line, text::plain(&flaw.what));
            say!("  {BOLD}hint:{BOLD:#} {}", text::plain(&flaw.hint));
        }
        say!("{} in {}.", text::count(faults.len(), "problem"), text::count(library.entries.len(), "cue"));
    }
    Ok(if faults.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
