//! `scaffold cues list`.

use std::process::ExitCode;

use anyhow::Result;
use serde_json::{Value, json};

use crate::cli::out::{self, say};
use crate::cues::Cue;
use crate::cues::library::Entry;

#[derive(clap::Args)]
pub struct Args {
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let (_, library) = super::open_and_warn()?;
    if args.json {
        out::json(&json!({"cues": library.entries.iter().map(to_json).collect::<Vec<_>>()}))?;
    } else {
        super::table(["NAME", "FROM", "ON", "ACTION", "FIRES"], library.entries.iter().map(row));
        say!("\nWrite one with `scaffold cues add`.");
    }
    Ok(ExitCode::SUCCESS)
}

fn state(entry: &Entry) -> &'static str {
    match (entry.off, &entry.cue) {
        (true, _) => "off",
        (false, Ok(_)) => "on",
        (false, Err(_)) => "broken",
    }
}

fn to_json(entry: &Entry) -> Value {
    let cue = entry.cue.as_ref().ok();
    json!({
        "name": entry.name,
        "from": entry.origin.name(),
        "file": entry.file,
        "state": state(entry),
        "on": cue.map(|cue| &cue.on),
        "action": cue.map(|cue| cue.action),
        "every": cue.and_then(|cue| cue.every).map(|every| every.to_string()),
    })
}

fn row(entry: &Entry) -> [String; 5] {
    let (name, from) = (entry.name.clone(), entry.origin.name().into());
    match &entry.cue {
        Ok(cue) if !entry.off => {
            let moments: Vec<&str> = cue.on.iter().map(|moment| moment.name()).collect();
            [name, from, moments.join(","), cue.action.name().into(), conditions(cue)]
        }
        _ => [name, from, "-".into(), "-".into(), format!("never: it is {}", state(entry))],
    }
}

fn conditions(cue: &Cue) -> String {
    let patterns = [("prompt", &cue.prompt), ("command", &cue.command), ("file", &cue.file)];
    let mut parts = Vec::from_iter(patterns.iter().filter_map(|(field, patterns)| match &patterns[..] {
        [] => None,
        [only] => Some(format!("{field} {}", only.source)),
        several => Some(format!("{} {field} patterns", several.len())),
    }));
    parts.extend(cue.about.iter().map(|about| format!("about {about}")));
    parts.extend(cue.when.iter().map(|when| format!("when {}", when.text)));
    parts.extend(cue.every.map(|every| format!("every {every}").replace("every once", "once")));
    if parts.is_empty() { "always".into() } else { parts.join("; ") }
}
