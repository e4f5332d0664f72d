//! `doctor`: each thing that a loop depends on, checked, with the mend for what is wrong.

mod hooks;
mod running;
mod setup;
mod store;

use std::collections::BTreeSet;

use anyhow::Result;
use serde::Serialize;

use crate::dispatch::{Dispatcher, migrate};
use crate::model::AlertKind;
use crate::model::clock::Clock;
use crate::store::Project;
use crate::{error, generate, runner, transcript};

const BY_FIX: &str = "run `scaffold doctor --fix`";

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Level {
    Ok,
    Fixed,
    Warning,
    Problem,
}

/// A mend that loses nothing of the user's. They are made in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Fix {
    RebuildStore,
    Rewire,
    Prepare,
    ForgetHookFault,
    ClearDeadLoop,
    Publish,
}

#[derive(Debug, Serialize)]
pub struct Finding {
    pub check: &'static str,
    pub level: Level,
    pub what: String,
    pub hint: Option<String>,
    #[serde(skip)]
    fix: Option<Fix>,
}

impl Finding {
    fn ok(what: impl Into<String>) -> Self {
        Self { check: "", level: Level::Ok, what: what.into(), hint: None, fix: None }
    }

    fn warning(what: impl Into<String>, hint: impl Into<String>) -> Self {
        Self { level: Level::Warning, ..Self::problem(what, hint) }
    }

    fn problem(what: impl Into<String>, hint: impl Into<String>) -> Self {
        Self { level: Level::Problem, hint: Some(hint.into()), ..Self::ok(what) }
    }

    fn fixable(what: impl Into<String>, fix: Fix) -> Self {
        Self { fix: Some(fix), ..Self::problem(what, BY_FIX) }
    }

    fn of(error: &anyhow::Error) -> Self {
        Self::problem(format!("{error:#}"), error::hint(error).unwrap_or("mend that, then run `scaffold doctor` again"))
    }
}

type Patient<'a> = Dispatcher<'a>;
type Context<'a> = Dispatcher<'a>;

/// A check gives what is wrong, or else one finding that says what it saw.
type Check = fn(&Patient) -> Result<Vec<Finding>>;

const CHECKS: [(&str, Check); 13] = [
    ("git", setup::git),
    ("identity", setup::identity),
    ("client", setup::client),
    ("trust", setup::trust),
    ("settings", setup::settings),
    ("hooks", hooks::check),
    ("config", setup::config),
    ("cues", setup::cues),
    ("parents", setup::parents),
    ("store", store::check),
    ("loop", running::the_loop),
    ("log", running::log),
    ("push", running::push),
];

/// Changes nothing.
pub fn examine(project: &Project, clock: &dyn Clock) -> Vec<Finding> {
    // A later version's wiring is not ours to judge, and a mend would undo it.
    if let Err(error) = generate::refuse_newer(project.root()) {
        return vec![Finding { check: "config", ..Finding::of(&error) }];
    }
    let patient = Dispatcher::new(project, clock);
    let run = |(check, run): (&'static str, Check)| {
        let findings = run(&patient).unwrap_or_else(|error| vec![Finding::of(&error)]);
        let config = &patient.config;
        findings.into_iter().map(move |found| Finding { check, what: transcript::redact(config, &found.what), ..found })
    };
    CHECKS.into_iter().flat_map(run).collect()
}

/// Makes the safe mends, and examines again: only what is then gone counts as fixed.
pub fn fix(project: &Project, clock: &dyn Clock) -> Vec<Finding> {
    let before = examine(project, clock);
    let fixes: BTreeSet<Fix> = before.iter().filter_map(|finding| finding.fix).collect();
    if fixes.is_empty() {
        return before;
    }
    // Opened again each time, since the store may have been replaced.
    let reopen = || migrate::open(project.root(), clock);
    let failures: Vec<_> =
        fixes.into_iter().filter_map(|fix| Some((fix, apply(fix, &reopen(), clock).err()?))).collect();
    let mut findings = examine(&reopen(), clock);
    for finding in findings.iter_mut().filter(|finding| finding.hint.as_deref() == Some(BY_FIX)) {
        if let Some((_, error)) = failures.iter().find(|(fix, _)| Some(*fix) == finding.fix) {
            finding.hint = Some(format!("--fix could not mend it: {}", error::describe(error)));
        }
    }
    for old in before.into_iter().rev().filter(|finding| finding.fix.is_some()) {
        let remains = |new: &Finding| new.check == old.check && new.level == Level::Problem && new.fix == old.fix;
        if !findings.iter().any(remains) {
            let place = findings.iter().position(|new| new.check == old.check).unwrap_or_default();
            findings.insert(place, Finding { level: Level::Fixed, hint: None, ..old });
        }
    }
    findings
}

fn apply(fix: Fix, project: &Project, clock: &dyn Clock) -> Result<()> {
    let dispatcher = Dispatcher::new(project, clock);
    match fix {
        Fix::RebuildStore => store::rebuild(&dispatcher),
        Fix::Rewire => generate::repair_wiring(project),
        Fix::Prepare => generate::prepare(project),
        Fix::ForgetHookFault => dispatcher.clear(AlertKind::Hook),
        Fix::ClearDeadLoop => runner::stop::clean_up(&dispatcher),
        Fix::Publish => dispatcher.publish(),
    }
}

fn or_ok(findings: Vec<Finding>, what: impl Into<String>) -> Result<Vec<Finding>> {
    Ok(if findings.is_empty() { vec![Finding::ok(what)] } else { findings })
}
