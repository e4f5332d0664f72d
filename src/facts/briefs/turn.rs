//! What a turn does with briefs. One is used up only when a turn that was told of it, and opened
//! or named it, ends well.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::mention::{has_namesake, lines_naming, names, notes, opens, with_words};
use super::{SHOWN, list};
use crate::error::OrLog;
use crate::facts::Facts;
use crate::facts::seen;
use crate::model::ToolCall;
use crate::store::Key;
use crate::store::{DATA_LAKE, Project, cache};
use crate::sys::fs::stamp;
use crate::{sys, text};

/// After this many turns that end well without a look at it, a brief is left to the person.
pub const CHANCES: u32 = 3;
/// What the agent has written in data_lake/ since its last turn ended.
pub const OWN_WRITES: Key<Stamps> = Key::new("briefs/own-writes");
/// For each brief, its version and how many turns have ignored it.
pub const MISSES: Key<BTreeMap<String, (String, u32)>> = Key::new("briefs/misses");

/// Names in data_lake/, with their stamps.
type Stamps = BTreeMap<String, String>;

#[derive(Default, Serialize, Deserialize)]
struct Turn {
    briefs: BTreeMap<String, Told>,
    /// By the digest of a command that is under way: the files that it names, as they were before.
    commands: BTreeMap<String, Stamps>,
}

#[derive(Default, Serialize, Deserialize)]
struct Told {
    digests: Vec<(String, String)>,
    /// The summary named it, so not opening it is a miss.
    shown: bool,
    opened: bool,
    /// For a changed brief, the lines that named it already, and so say nothing of this version.
    named_before: Vec<String>,
}

fn turn_file(project: &Project, session: &str) -> PathBuf {
    project.local(format!("briefs/turns/{session}.json"))
}

/// One lock serves every session, so that none leaves a file behind.
fn update_turn<R>(project: &Project, session: &str, change: impl FnOnce(&mut Turn) -> R) -> Result<R> {
    let _lock = sys::fs::lock(&project.local("briefs/turns.lock"))?;
    let file = turn_file(project, session);
    let mut turn: Turn = cache::load(&file);
    let result = change(&mut turn);
    if turn.briefs.is_empty() && turn.commands.is_empty() {
        sys::fs::remove(&file)?;
    } else {
        cache::save(&file, &turn)?;
    }
    Ok(result)
}

pub(super) fn own_writes(project: &Project) -> Stamps {
    project.store().get(&OWN_WRITES).or_log("read what the agent wrote in data_lake/").unwrap_or_default()
}

/// The session has just been told of the new briefs.
pub fn announced(facts: &Facts, session: &str) -> Result<()> {
    let new = &facts.briefs().new;
    if new.is_empty() {
        return Ok(());
    }
    let notes = if new.iter().any(|brief| brief.changed) { notes(&facts.project) } else { String::new() };
    update_turn(&facts.project, session, |turn| {
        for (index, brief) in new.iter().enumerate() {
            if turn.briefs.get(&brief.name).is_none_or(|told| told.digests != brief.digests) {
                let named_before =
                    if brief.changed { lines_naming(&facts.project, &notes, &brief.name) } else { Vec::new() };
                let told = Told { digests: brief.digests.clone(), shown: index < SHOWN, opened: false, named_before };
                turn.briefs.insert(brief.name.clone(), told);
            }
        }
    })
}

/// Before a tool step: notes the state of the files in data_lake/ that a command names.
pub fn before_step(project: &Project, session: &str, step: &ToolCall) -> Result<()> {
    let Some(command) = step.command.as_ref().filter(|command| command.contains(DATA_LAKE)) else { return Ok(()) };
    let stamps = stamps_named(project, command);
    update_turn(project, session, |turn| drop(turn.commands.insert(text::digest(command), stamps)))
}

/// After a tool step: notes the briefs that it opened, and the files in data_lake/ that it wrote.
/// What a session writes that is not `is_the_agent` is the person's doing, and so a brief.
pub fn note_step(project: &Project, session: &str, step: &ToolCall, is_the_agent: bool) -> Result<()> {
    let subject = step.command.clone().or_else(|| Some(step.file.as_ref()?.to_string_lossy().into()));
    let Some(subject) = subject else { return Ok(()) };
    let names_lake = subject.contains(DATA_LAKE) || subject.contains("briefs/text/");
    // A command may name a brief from inside data_lake/.
    if !names_lake && (step.command.is_none() || !turn_file(project, session).exists()) {
        return Ok(());
    }
    let seen = if names_lake { seen::briefs(project) } else { BTreeMap::new() };
    let ignored = seen.into_iter().filter(|(_, seen)| seen.ignored).map(|(name, seen)| (name, seen.digest));
    let words = step.command.as_deref().map_or(subject.clone(), with_words);
    let before = update_turn(project, session, |turn| {
        if !step.failed {
            for (name, digest) in ignored.filter(|(name, _)| names(&words, name)) {
                turn.briefs.entry(name.clone()).or_insert(Told { digests: vec![(name, digest)], ..Told::default() });
            }
            for (name, told) in &mut turn.briefs {
                told.opened |= opens(&words, name, &told.digests) && (names_lake || !has_namesake(project, name));
            }
        }
        turn.commands.remove(&text::digest(&subject))
    })?;

    let mut written = Stamps::new();
    if let Some(before) = before {
        written = stamps_named(project, &subject);
        written.retain(|name, stamp| before.get(name) != Some(stamp));
    } else if step.writes_file && !step.failed {
        written.extend(in_lake(project, Path::new(&subject)));
    }
    if written.is_empty() || !is_the_agent {
        return Ok(());
    }
    project.store().update(&OWN_WRITES, |own| own.extend(written.clone()))
}

pub fn turn_ended(facts: &Facts, session: &str, succeeded: bool) -> Result<()> {
    let project = &facts.project;
    let has_turn = turn_file(project, session).exists();
    let turn = if has_turn { update_turn(project, session, std::mem::take)? } else { Turn::default() };
    let mut own = own_writes(project);
    if !own.is_empty() {
        own = project.store().write(|transaction| transaction.update(&OWN_WRITES, std::mem::take))?;
        if !succeeded {
            // A brief that the agent edited is still the person's.
            for (name, _) in turn.briefs.values().flat_map(|told| &told.digests) {
                own.remove(name);
            }
        }
    }
    if succeeded && !turn.briefs.is_empty() {
        settle(facts, turn)?;
    }
    if own.is_empty() {
        return Ok(());
    }
    let files = facts.lake().iter();
    let written = files.filter(|it| own.get(&it.file.name) == Some(&stamp(&it.file.metadata)));
    let digests: Vec<_> = written.map(|it| (it.file.name.clone(), it.content.digest.clone())).collect();
    seen::record_briefs(project, &digests, false, facts.now)
}

/// Records the briefs that were used, and counts a miss for each of the others.
fn settle(facts: &Facts, turn: Turn) -> Result<()> {
    let (project, notes) = (&facts.project, notes(&facts.project));
    let (mut used, mut ignored) = (Vec::new(), Vec::new());
    let count_misses = |misses: &mut BTreeMap<String, (String, u32)>| {
        for (name, told) in turn.briefs {
            let version = text::digest(format!("{:?}", told.digests));
            let missed = misses.remove(&name).filter(|(missed, _)| *missed == version).map_or(0, |(_, count)| count);
            let missed = missed + u32::from(told.shown);
            if told.opened || lines_naming(project, &notes, &name).iter().any(|line| !told.named_before.contains(line))
            {
                used.extend(told.digests);
            } else if missed >= CHANCES {
                ignored.extend(told.digests);
            } else {
                misses.insert(name, (version, missed));
            }
        }
    };
    project.store().write(|transaction| transaction.update(&MISSES, count_misses))?;
    seen::record_briefs(project, &used, false, facts.now)?;
    seen::record_briefs(project, &ignored, true, facts.now)
}

fn stamps_named(project: &Project, command: &str) -> Stamps {
    let words = with_words(command);
    let files = list::list_where(project, |entry| names(&words, entry));
    files.into_iter().map(|file| (file.name, stamp(&file.metadata))).collect()
}

/// The name and stamp of a file, if it is in data_lake/.
fn in_lake(project: &Project, file: &Path) -> Option<(String, String)> {
    let file = project.path(file).canonicalize().ok()?;
    let name = file.strip_prefix(project.path(DATA_LAKE).canonicalize().ok()?).ok()?;
    Some((name.to_string_lossy().into(), stamp(&file.metadata().ok()?)))
}
