//! `scaffold cues test`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::ArgGroup;
use serde_json::json;

use crate::cli::out::{self, BOLD, DIM, GOOD, WARN, say};
use crate::cues::simulate::{self, Finding};
use crate::cues::{Action, CueEvent, Moment};
use crate::model::{ToolCall, shell};
use crate::text;

#[derive(clap::Args)]
#[command(group = ArgGroup::new("event").required(true).multiple(true))]
pub struct Args {
    /// As if the user typed this
    #[arg(long, value_name = "TEXT", group = "event", allow_hyphen_values = true)]
    prompt: Option<String>,
    /// As if the agent ran this shell line. The line itself is not run
    #[arg(long, value_name = "LINE", group = "event")]
    command: Option<String>,
    /// As if the agent edited this file
    #[arg(long, value_name = "PATH", group = "event", conflicts_with = "command")]
    file: Option<PathBuf>,
    /// Only at this moment
    #[arg(long, value_name = "MOMENT", group = "event")]
    on: Option<Moment>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let (facts, library) = super::open_and_warn()?;
    let command = args.command.as_ref().map(|line| ToolCall::shell(line));
    let step = command.or(args.file.map(ToolCall::file_edit));
    let implied =
        [(Moment::Prompt, args.prompt.is_some()), (Moment::Before, step.is_some()), (Moment::After, step.is_some())];
    let moments = implied.into_iter().filter_map(|(moment, is_implied)| is_implied.then_some(moment));
    let cwd = std::env::current_dir()?;

    let mut findings: Vec<Finding> = Vec::new();
    for moment in args.on.map_or_else(|| moments.collect(), |moment| vec![moment]) {
        let (prompt, step) = (args.prompt.as_deref(), step.as_ref().filter(|_| moment.is_step()));
        let event =
            CueEvent { prompt, step, cwd: Some(&cwd), interrupts: prompt.is_some(), ..CueEvent::new(moment, "") };
        let (found, model_error) = simulate::event(&library, &facts, &event);
        findings.extend(found);
        model_error.iter().for_each(|error| out::warning(error));
    }
    findings.iter().flat_map(|finding| &finding.error).for_each(|error| out::warning(error));
    let commands = args.command.as_deref().map(shell::commands).unwrap_or_default();
    if args.json {
        out::json(&json!({"commands": commands, "cues": findings}))?;
    } else {
        print(&commands, &findings);
    }
    Ok(if findings.iter().any(|finding| finding.error.is_some()) { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

fn print(commands: &[String], findings: &[Finding]) {
    commands.iter().for_each(|command| say!("{DIM}seen as: {}{DIM:#}", text::plain(command)));
    for finding in findings.iter().filter(|finding| finding.fires) {
        let (style, verb) = match finding.action {
            Action::Tell => (GOOD, "fires"),
            Action::Hold => (WARN, "holds"),
            Action::Deny => (WARN, "denies"),
        };
        let (name, why) = (text::plain(&finding.name), text::plain(&finding.why));
        say!("{style}{verb:6}{style:#} {BOLD}{name}{BOLD:#} ({}): {why}", finding.moment.name());
        finding.text.iter().flat_map(|text| text.lines()).for_each(|line| say!("       {line}"));
    }
    let mut reasons: Vec<(&str, Vec<&str>)> = Vec::new();
    for finding in findings.iter().filter(|finding| !finding.fires) {
        match reasons.iter_mut().find(|(why, _)| *why == finding.why) {
            Some((_, names)) if names.contains(&finding.name.as_str()) => {}
            Some((_, names)) => names.push(&finding.name),
            None => reasons.push((&finding.why, vec![&finding.name])),
        }
    }
    for (why, names) in reasons {
        say!("{DIM}silent {}: {}{DIM:#}", text::plain(&names.join(", ")), text::plain(why));
    }
    if findings.iter().all(|finding| !finding.fires) {
        say!("No cue would fire.");
    }
}
