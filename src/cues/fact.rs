//! The facts that a cue can read, by name. One that cannot be had is `none`.

use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::sync::OnceLock;

use chrono::{DateTime, Local, Timelike, Utc};
use minijinja::value::Serde;
use minijinja::{Value, context};

use super::cue::Moment;
use super::one_way::OneWay;
use super::scope::View;
use crate::error::OrLog;
use crate::facts::history::Document;
use crate::facts::{intent, session};
use crate::model::LOG_ALERT_PREFIX;
use crate::model::{AlertKind, MESSAGE_LIMIT};
use crate::store::messages::RECENT;
use crate::text;

const MESSAGES: usize = 5;
/// Lines are not counted in a larger file.
const FILE_LIMIT: u64 = 64 << 20;
const OUTPUT_CHARACTERS: usize = 4000;

type Reader = fn(&View) -> Value;

const FACTS: &[(&str, Reader)] = &[
    ("now", |view| local_time(view.scope.now).into()),
    ("hour", |view| view.scope.now.with_timezone(&Local).hour().into()),
    ("moment", |view| view.scope.cause.moment.name().into()),
    ("prompt", |view| view.scope.cause.prompt.clone().unwrap_or_default().into()),
    ("interrupts", |view| view.scope.cause.interrupts.into()),
    ("messages", messages),
    ("intent.line", |view| view.scope.facts.intent().line.clone().into()),
    ("intent.state", |view| Serde(&view.scope.facts.intent().state).into()),
    ("intent.hours", |view| view.scope.facts.intent().hours.into()),
    ("intent.commits", |view| view.scope.facts.intent().commits.into()),
    ("intent.constraints", |view| intent::notes(&view.scope.facts.project).constraints.trim().into()),
    ("queue.open", |view| view.scope.facts.queue().open.into()),
    ("queue.blocked", |view| view.scope.facts.queue().blocked.into()),
    ("queue.waiting", |view| view.scope.facts.queue().waiting.into()),
    ("queue.first", |view| view.scope.facts.queue().first.clone().into()),
    ("queue.error", |view| view.scope.facts.queue().error.clone().into()),
    ("briefs.new", |view| {
        view.scope.facts.briefs().new.iter().map(|brief| brief.name.clone()).collect::<Vec<_>>().into()
    }),
    ("briefs.summary", |view| view.scope.facts.briefs().summary.clone().into()),
    ("git.uncommitted", |view| view.scope.facts.uncommitted().ok().into()),
    ("git.unpushed", |view| view.scope.facts.unpushed().ok().into()),
    ("git.push_error", |view| alert(view, AlertKind::Push)),
    ("log.commits", |view| view.scope.facts.commits_since(Document::Log).into()),
    ("log.written", |view| view.scope.facts.is_written(Document::Log).into()),
    ("log.error", |view| alert(view, AlertKind::Log)),
    ("readme.commits", |view| view.scope.facts.commits_since(Document::Readme).into()),
    ("readme.written", |view| view.scope.facts.is_written(Document::Readme).into()),
    ("session.steps", |view| view.scope.session.steps().into()),
    ("session.tokens", |view| view.scope.session.tokens().into()),
    ("session.compactions", |view| compactions(view).into()),
    ("session.band", |view| session::band(compactions(view)).into()),
    ("session.resumed", |view| view.scope.cause.resumed.into()),
    ("session.subagent", |view| view.scope.cause.subagent.into()),
    ("session.untested_edits", untested_edits),
    ("step.tool", |view| view.scope.cause.tool.clone().unwrap_or_default().into()),
    ("step.command", |view| view.scope.cause.command.clone().unwrap_or_default().into()),
    ("step.writes", |view| view.scope.cause.writes.into()),
    ("step.failed", |view| view.scope.cause.failed.into()),
    ("file.path", |view| view.scope.cause.file.clone().unwrap_or_default().into()),
    ("file.name", |view| {
        view.scope.cause.file.as_deref().and_then(|path| path.rsplit('/').next()).unwrap_or_default().into()
    }),
    ("file.exists", |view| of_file(view, |path| path.exists().then_some(1)).is_true().into()),
    ("file.bytes", |view| of_file(view, |path| Some(path.metadata().ok()?.len()))),
    ("file.lines", |view| of_file(view, count_lines)),
    ("run.status", |view| view.run().and_then(|run| run.code).into()),
    ("run.ok", |view| view.run().is_some_and(|run| run.succeeded()).into()),
    ("run.output", |view| view.run().map(|run| text::clip(&output(run), OUTPUT_CHARACTERS)).unwrap_or_default().into()),
    ("one_way.subject", |view| one_way(view).subject.clone().into()),
    ("one_way.quotes", |view| Serde(&one_way(view).quotes).into()),
    ("one_way.exposes_transcripts", |view| one_way(view).exposes_transcripts.into()),
];

/// Facts that are dear, and that a cue reads more than once.
#[derive(Default)]
pub struct Memo {
    one_way: OnceLock<OneWay>,
}

pub fn names() -> impl Iterator<Item = &'static str> {
    FACTS.iter().map(|(name, _)| *name)
}

pub fn is_fact(name: &str) -> bool {
    names().any(|fact| fact == name || name.strip_prefix(fact).is_some_and(|rest| rest.starts_with('.')))
}

pub fn read(name: &str, view: &View) -> Option<Value> {
    FACTS.iter().find(|(known, _)| *known == name).map(|(_, read)| read(view))
}

fn local_time(at: DateTime<Utc>) -> String {
    at.with_timezone(&Local).format("%a %F %H:%M").to_string()
}

/// The latest that fit into one cue whole, oldest first.
fn messages(view: &View) -> Value {
    let latest = view.scope.facts.project.store().get(&RECENT).or_log("read the user's messages").unwrap_or_default();
    let sizes = latest.iter().rev().take(MESSAGES).scan(0, |total, message| {
        // Each line gains a prefix.
        *total += message.text.chars().count() + 11 * message.text.lines().count();
        Some(*total)
    });
    let kept = sizes.take_while(|total| *total <= MESSAGE_LIMIT).count().max(1);
    let kept = latest[latest.len().saturating_sub(kept)..].iter();
    kept.map(|message| context! { at => local_time(message.at), text => message.text.clone() })
        .collect::<Vec<_>>()
        .into()
}

fn alert(view: &View, kind: AlertKind) -> Value {
    let state = view.scope.facts.loop_state().or_log("read the alerts");
    // The cue has its own introduction.
    state.and_then(|state| Some(state.alert(kind)?.trim_start_matches(LOG_ALERT_PREFIX).to_owned())).into()
}

/// The client reports a compaction as complete only after the moment that follows it.
fn compactions(view: &View) -> u32 {
    view.scope.session.compactions() + u32::from(view.scope.cause.moment == Moment::Compact)
}

/// `pytest && git commit` brings its own tests, and a commit's message that speaks of them does not.
fn untested_edits(view: &View) -> Value {
    let edits = view.scope.session.untested_edits();
    let is_testing = edits > 0 && view.scope.cause.command.as_deref().is_some_and(session::runs_tests);
    if is_testing { 0 } else { edits }.into()
}

fn of_file(view: &View, measure: fn(&Path) -> Option<u64>) -> Value {
    view.scope.cause.file.as_ref().and_then(|file| measure(&view.scope.facts.project.path(file))).into()
}

fn count_lines(path: &Path) -> Option<u64> {
    path.metadata().ok().filter(|file| file.is_file() && file.len() <= FILE_LIMIT)?;
    let mut bytes = Vec::new();
    File::open(path).ok()?.take(FILE_LIMIT).read_to_end(&mut bytes).ok()?;
    Some(memchr::memchr_iter(b'\n', &bytes).count() as u64 + u64::from(bytes.last().is_some_and(|last| *last != b'\n')))
}

/// The shell's own errors come before it has joined the two streams.
fn output(run: &crate::sys::process::Finished) -> String {
    anstream::adapter::strip_str(format!("{}{}", run.stdout, run.stderr).trim()).to_string()
}

fn one_way(view: &View) -> &OneWay {
    view.memo.one_way.get_or_init(|| OneWay::of(view.scope.commands(), &view.scope.facts))
}
