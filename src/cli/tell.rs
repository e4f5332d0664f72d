use std::io::Read;
use std::process::ExitCode;

use anyhow::Result;
use chrono::Utc;

use super::out::say;
use crate::model::clock::SystemClock;
use crate::runner::steer;
use crate::store::owner::Owner;
use crate::text;
use crate::tick::state::LoopState;
use crate::tick::{self, Situation};

#[derive(clap::Args)]
pub struct Args {
    /// The message, or - to read it from standard input
    #[arg(required = true, value_name = "TEXT")]
    words: Vec<String>,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let project = super::current_project()?;
    let mut message = args.words.join(" ");
    if message == "-" {
        let mut bytes = Vec::new();
        std::io::stdin().take(1 << 20).read_to_end(&mut bytes)?;
        message = text::decode(&bytes).trim_end().into();
    }
    steer::tell(&project, &message, Utc::now())?;

    let (config, with_message) =
        (tick::settings(&project, &SystemClock), Situation { news: true, ..Situation::default() });
    match tick::reason_to_skip(&LoopState::load(&project), &config, &with_message, &SystemClock, Utc::now()) {
        _ if Owner::alive(&project).is_none() => {
            say!("Saved. No loop is running, so the agent gets it at the next `scaffold start` or `scaffold run`.");
        }
        Some(reason) => say!("Saved for the agent's next step or tick. For now ticks are skipped: {reason}."),
        None => say!("Sent. The agent gets it at its next step, or in a moment if it is between turns."),
    }
    Ok(ExitCode::SUCCESS)
}
