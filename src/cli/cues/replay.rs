//! `scaffold cues replay`.

use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, Result};
use chrono::Local;
use serde_json::json;

use crate::agent::lines::Reader;
use crate::cli::out::{self, say};
use crate::cues::simulate::{self, Fire};
use crate::error::user_error;
use crate::store::{Project, SESSIONS};
use crate::text::{self, count};
use crate::transcript::{self, Transcript};

#[derive(clap::Args)]
pub struct Args {
    /// A transcript's file or folder, or the start of a session's id [default: the latest in sessions/]
    session: Option<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let (facts, library) = super::open_and_warn()?;
    let (name, replay, damaged) = match args.session.as_deref().filter(|name| Path::new(name).is_file()) {
        Some(file) => {
            let mut lines = Reader::open(file.as_ref()).with_context(|| format!("cannot read {file}"))?;
            (file.to_owned(), simulate::replay(&library, &facts, &mut lines), lines.damaged)
        }
        None => {
            let transcript = find(&facts.project, args.session.as_deref())?;
            let mut lines = transcript.lines();
            (transcript.session, simulate::replay(&library, &facts, &mut lines), lines.damaged)
        }
    };
    if replay.prompts + replay.ticks + replay.steps == 0 {
        return Err(user_error(
            format!("{name} contains no prompt, tick or step"),
            format!("name a .jsonl transcript, such as one in {SESSIONS}/"),
        ));
    }
    if damaged > 0 {
        out::warning(&format!("{name}: skipped {} that could not be read", count(damaged, "line")));
    }
    if args.json {
        let mut report = json!(replay);
        report["session"] = json!(name);
        return out::json(&report).map(|()| ExitCode::SUCCESS);
    }
    if !replay.fires.is_empty() {
        super::table(["TIME", "CUE", "ON", "ACTION", "AT"], replay.fires.iter().map(row));
        say!();
    }
    let fires = replay.fires.iter().filter(|fire| fire.text.is_some()).count();
    let (ticks, prompts, steps) =
        (count(replay.ticks, "tick"), count(replay.prompts, "prompt"), count(replay.steps, "step"));
    say!("{} over {ticks}, {prompts} and {steps} of {}.", count(fires, "fire"), text::plain(&name));
    say!("Project facts have their current values. Use `--json` to see each cue's text.");
    Ok(ExitCode::SUCCESS)
}

fn row(fire: &Fire) -> [String; 5] {
    let time = fire.at.with_timezone(&Local).format("%a %H:%M:%S").to_string();
    let action = if fire.text.is_some() { fire.action.name() } else { "not run" };
    [time, fire.name.clone(), fire.moment.name().into(), action.into(), fire.subject.clone()]
}

fn find(project: &Project, wanted: Option<&str>) -> Result<Transcript> {
    let folder = wanted.and_then(|wanted| Path::new(wanted).canonicalize().ok());
    let is_wanted = |transcript: &Transcript| match &folder {
        Some(folder) => transcript.parts.iter().any(|part| part.starts_with(folder)),
        None => transcript.session.starts_with(wanted.unwrap_or_default()),
    };
    let sessions = transcript::transcripts(project.root()).into_iter().filter(|transcript| transcript.agent.is_none());
    let latest = sessions.filter(is_wanted).max_by_key(|transcript| transcript.lines().find_map(|line| line.at));
    latest.ok_or_else(|| match wanted {
        Some(wanted) => user_error(
            format!("`{wanted}` is neither a file nor a session in {SESSIONS}/"),
            "omit it to replay the latest session",
        ),
        None => user_error(
            format!("{SESSIONS}/ contains no transcript yet"),
            "run a tick first, or name a transcript's file",
        ),
    })
}
