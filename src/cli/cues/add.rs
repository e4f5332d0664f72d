//! `scaffold cues add`.

use std::io::Write;
use std::process::ExitCode;

use anyhow::{Context, Result};
use dialoguer::{Input, Select};

use crate::cli::out::{self, DIM, say};
use crate::cues::{Cue, library};
use crate::error::{usage_error, user_error};
use crate::store::CUES;
use crate::{sys, text};

/// A field, and the question that asks for it.
type Trigger = (&'static str, &'static str);

/// Each choice: its label, the fields that it sets, and the trigger to ask for.
const CHOICES: [(&str, &str, Option<Trigger>); 8] = [
    ("Before a command, holding it once", "on: before\naction: hold", Some(COMMAND)),
    ("Before a command, refusing it always", "on: before\naction: deny", Some(COMMAND)),
    ("After a command", "on: after", Some(COMMAND)),
    (
        "After a file is read or edited",
        "on: after\nevery: 40k tokens",
        Some(("file", "Which files (a glob, such as src/**/*.rs)")),
    ),
    (
        "When a prompt or queue item is on a subject",
        "on: [prompt, tick]\nevery: 40k tokens",
        Some(("about", "The subject, in a line")),
    ),
    ("On a tick, if a condition is true", "on: tick", Some(("when", "The condition (such as git.unpushed > 5)"))),
    ("At the start, and after each compaction", "on: [start, compact]\nevery: once", None),
    ("When a subagent starts", "on: subagent", None),
];
const COMMAND: Trigger = ("command", "Which command (a regex, such as ^terraform apply)");

#[derive(clap::Args)]
pub struct Args {
    /// A library cue, a built-in to copy and change, or a name for a new one
    name: Option<String>,
    /// Write it to your config folder, for all your projects
    #[arg(long)]
    user: bool,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let (folder, root) = match args.user {
        true => (library::user_folder().context("there is no home folder")?, None),
        false => crate::cli::current_project().map(|project| (project.path(CUES), Some(project.root().to_owned())))?,
    };
    let path_of = |name: &str| folder.join(format!("{name}.md"));
    let display_path = |name: &str| {
        let path = path_of(name);
        text::plain(&root.iter().find_map(|root| path.strip_prefix(root).ok()).unwrap_or(&path).to_string_lossy())
    };
    let check = |name: &str| match name {
        _ if !is_valid_name(name) => {
            Err(usage_error(format!("`{name}` is not a valid cue name"), "use up to 60 letters, digits and dashes"))
        }
        _ if path_of(name).exists() => {
            Err(user_error(format!("{} already exists", display_path(name)), "edit it, or choose another name"))
        }
        _ => Ok(()),
    };
    let name = match args.name.map(|name| name.trim_end_matches(".md").to_lowercase()) {
        Some(name) => name,
        None if out::is_interactive() => choose(|name| check(name).map_err(|error| error.to_string()))?,
        None => return Err(usage_error("a cue name is required when there is no terminal", offers())),
    };
    check(&name)?;
    let source = match library::bundled().chain(library::built_in()).find(|(known, _)| *known == name) {
        Some((_, source)) => source.to_owned(),
        None if out::is_interactive() => ask()?,
        None => {
            let names: Vec<String> = library::bundled().map(|(name, _)| name).collect();
            let hint = text::did_you_mean(&name, names.iter().map(String::as_str));
            let message = format!("the library has no `{name}`, and writing a new cue needs a terminal");
            return Err(user_error(message, hint));
        }
    };
    let write = || sys::fs::create_new(&path_of(&name), 0o666)?.write_all(source.as_bytes());
    write().with_context(|| format!("cannot write {}", display_path(&name)))?;
    say!("Wrote {}:\n\n{DIM}{}{DIM:#}", display_path(&name), text::plain(&source));
    say!("It applies from the next event. Try it with `scaffold cues test`.");
    Ok(ExitCode::SUCCESS)
}

fn is_valid_name(name: &str) -> bool {
    (1..=60).contains(&name.len()) && name.chars().all(|c| c.is_alphanumeric() || "-_".contains(c))
}

/// The name of each library cue, and a line that describes it.
fn descriptions() -> Vec<(String, String)> {
    let describe = |(name, source): (String, &str)| {
        let line = format!("{name:20} {}", source.lines().find_map(|line| line.strip_prefix("# ")).unwrap_or_default());
        (name, line)
    };
    library::bundled().map(describe).collect()
}

fn offers() -> String {
    descriptions()
        .iter()
        .fold("run `scaffold cues add NAME`, with one of:".into(), |all, (_, line)| format!("{all}\n  {line}"))
}

fn choose(check: impl Fn(&str) -> Result<(), String>) -> Result<String> {
    let mut offers = descriptions();
    let lines = ["A cue of my own"].into_iter().chain(offers.iter().map(|(_, line)| line.as_str()));
    match Select::new().with_prompt("Which cue").items(lines).default(0).interact()?.checked_sub(1) {
        Some(index) => Ok(offers.remove(index).0),
        None => {
            let input = Input::new().with_prompt("Cue name").validate_with(|name: &String| check(&name.to_lowercase()));
            Ok(input.interact_text()?.to_lowercase())
        }
    }
}

fn ask() -> Result<String> {
    let choice = Select::new()
        .with_prompt("When should it fire")
        .items(CHOICES.map(|(label, ..)| label))
        .default(0)
        .interact()?;
    let (_, fields, trigger) = CHOICES[choice];
    let mut fields = fields.to_owned();
    if let Some((field, question)) = trigger {
        let with = |value: &str| format!("{fields}\n{field}: '{}'", value.trim().replace('\'', "''"));
        fields = with(&answer(question, |value| format!("---\n{}\n---\ntext\n", with(value)))?);
    }
    let source = |text: &str| format!("---\n{fields}\n---\n{}\n", text.trim());
    Ok(source(&answer("Text for the agent", source)?))
}

/// Asks until the answer produces a valid cue.
fn answer(question: &str, source: impl Fn(&str) -> String) -> Result<String> {
    let check = |answer: &String| {
        Cue::parse(&source(answer)).map(drop).map_err(|error| format!("{}; {}", error.message, error.hint))
    };
    Ok(Input::new().with_prompt(question).validate_with(check).interact_text()?)
}
