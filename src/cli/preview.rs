use std::process::ExitCode;

use anyhow::Result;
use chrono::{DateTime, Utc};
use serde::Serialize;

use super::out::{self, BOLD, DIM, say};
use crate::cues::{self, Moment, Occasion};
use crate::facts::Facts;
use crate::hook::messages;
use crate::model::TICK;
use crate::model::clock::{Clock, SystemClock, time_of_day};
use crate::store::Project;
use crate::store::config::Config;
use crate::store::inbox::Inbox;
use crate::store::owner::Owner;
use crate::text;
use crate::tick::state::LoopState;
use crate::tick::{self, Situation};

#[derive(clap::Args)]
pub struct Args {
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Preview {
    would_run: bool,
    /// Why not.
    reason: Option<String>,
    /// Set while a loop is alive.
    next_tick: Option<DateTime<Utc>>,
    prompt: &'static str,
    context: String,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let project = super::current_project()?;
    if args.json {
        out::json(&preview(&project)?)?
    } else {
        print(&project)?
    }
    Ok(ExitCode::SUCCESS)
}

pub fn print(project: &Project) -> Result<()> {
    let preview = preview(project)?;
    let when = preview.next_tick.map(|slot| format!(", at {},", time_of_day(slot, Utc::now()))).unwrap_or_default();
    match &preview.reason {
        None => say!("{BOLD}The next tick{when} would run, and say:{BOLD:#}"),
        Some(reason) => say!("{BOLD}The next tick{when} would be skipped{BOLD:#} ({reason}). If it ran, it would say:"),
    }
    say!("\n{DIM}{}{DIM:#}\n{}", preview.prompt, text::plain(&preview.context));
    Ok(())
}

fn preview(project: &Project) -> Result<Preview> {
    let clock = SystemClock;
    let facts = Facts::new(project, &Config::load(project)?, clock.now());
    let state = LoopState::load(project);
    let next_tick = Owner::alive(project).and(state.next_tick());
    let at = next_tick.unwrap_or(facts.now).max(facts.now);
    let reason = tick::reason_to_skip(&state, &facts.config, &Situation::of(&facts), &clock, at);
    let session = state.session.as_ref().map_or("preview", |session| &session.id);
    let mut lines: Vec<String> = Inbox::load(project).waiting.iter().map(messages::wording).collect();
    lines.push(cues::preview(&facts, &Occasion::new(Moment::Tick, session))?.text);
    Ok(Preview { would_run: reason.is_none(), reason, next_tick, prompt: TICK, context: lines.join("\n") })
}
