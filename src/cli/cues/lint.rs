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
    let problems = cues::lint(&facts, &library);
    if args.json {
        let problems = problems.iter().map(|(file, cues::Diagnostic { line, message, hint })| {
            json!({"file": file, "line": line, "what": message, "hint": hint})
        });
        out::json(&json!({"checked": library.entries.len(), "problems": Vec::from_iter(problems)}))?;
    } else if problems.is_empty() {
        say!("{GOOD}{} checked, and all are valid.{GOOD:#}", text::count(library.entries.len(), "cue"));
    } else {
        for (file, diagnostic) in &problems {
            say!("{BAD}{}:{}:{BAD:#} {}", text::plain(file), diagnostic.line, text::plain(&diagnostic.message));
            say!("  {BOLD}hint:{BOLD:#} {}", text::plain(&diagnostic.hint));
        }
        say!("{} in {}.", text::count(problems.len(), "problem"), text::count(library.entries.len(), "cue"));
    }
    Ok(if problems.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
