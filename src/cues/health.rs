//! Reports broken cues to the user.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::diagnostic::Diagnostic;
use super::embedding;
use super::engine::Decision;
use super::event::CueEvent;
use super::fact::View;
use super::library::{Library, Origin};
use super::scope::Scope;
use super::template::UNKNOWN_CALL_HINT;
use crate::error::OrLog;
use crate::facts::Facts;
use crate::store::{CONFIG, cache};
use crate::{error, text, transcript};

const FILE: &str = "cues/failures.json";
const MAX_LISTED: usize = 3;

/// Run-time failures. Each is kept until the cue next succeeds, or any cue is edited.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct Failures {
    stamp: u64,
    cues: BTreeMap<String, String>,
    model: Option<String>,
}

impl Failures {
    fn update(&mut self, library: &Library, decisions: &[Decision], model_error: &Option<Option<String>>) {
        if self.stamp != library.stamp {
            *self = Self::default();
        }
        for decision in decisions {
            match &decision.result {
                Some(Err(error)) => self.cues.insert(decision.entry.name.clone(), error.describe(&decision.entry.file)),
                Some(Ok(())) => self.cues.remove(&decision.entry.name),
                None => None,
            };
        }
        self.cues.retain(|name, _| library.active().any(|(entry, _)| entry.name == *name));
        if let Some(error) = model_error {
            self.model.clone_from(error);
        }
        self.stamp = if self.cues.is_empty() && self.model.is_none() { 0 } else { library.stamp };
    }
}

/// The text of the alert about broken cues, if there are any. This runs on every step, so it writes only on a change.
pub fn report(
    facts: &Facts,
    library: &Library,
    decisions: &[Decision],
    model_error: Option<Option<String>>,
) -> Result<Option<String>> {
    let path = facts.project.local(FILE);
    let saved: Failures = cache::load(&path);
    let mut failures = saved.clone();
    failures.update(library, decisions, &model_error);
    if failures != saved {
        cache::update(&path, |failures: &mut Failures| failures.update(library, decisions, &model_error))?;
    }

    let mut broken: Vec<_> = library.broken().collect();
    broken.sort_by_key(|(entry, _)| !entry.is_meant_as_gate);
    let broken = broken.into_iter().map(|(entry, error)| {
        let consequence = if entry.is_meant_as_gate { "This gate refuses nothing" } else { "This cue is skipped" };
        format!("{consequence} until it is fixed: {}", error.describe(&entry.file))
    });
    let mut problems: Vec<String> = broken.chain(failures.cues.into_values()).chain(failures.model).collect();
    if problems.is_empty() {
        return Ok(None);
    }
    if problems.len() > MAX_LISTED {
        let more = problems.split_off(MAX_LISTED).len();
        problems.push(format!("and {more} more; see `scaffold cues lint`"));
    }
    Ok(Some(transcript::excerpt(&facts.config, &problems.join("; "), 1200)))
}

/// The problems in the cues and their settings that can be found without an event, each with its file.
pub fn lint(facts: &Arc<Facts>, library: &Library) -> Vec<(String, Diagnostic)> {
    let mut problems: Vec<_> = library.broken().map(|(entry, error)| (entry.file.clone(), error.clone())).collect();
    for (entry, cue) in library.active().filter(|(entry, _)| entry.origin != Origin::BuiltIn) {
        // An unknown filter, test or method only shows up when a template is evaluated.
        let view = View::new(&Scope::new(facts, &CueEvent::new(cue.on[0], ""), false), cue.run.clone());
        let in_condition = cue.when.as_ref().and_then(|when| when.is_true(view.facts()).err());
        let mut errors = in_condition.into_iter().chain(cue.body.render(view.facts()).err());
        problems.extend(errors.find(|error| error.hint == UNKNOWN_CALL_HINT).map(|error| (entry.file.clone(), error)));
    }
    let settings = text::read(&facts.project.path(CONFIG), 1 << 20).or_log("read the settings").unwrap_or_default();
    let mut add_setting_error = |value: &str, message: String, hint: String| {
        let sets_it = |line: &str| !line.trim_start().starts_with('#') && line.contains(value);
        let line = settings.lines().position(sets_it).map_or(1, |index| index + 1);
        problems.push((CONFIG.into(), Diagnostic::new(line, message, hint)));
    };
    let names = || library.entries.iter().map(|entry| entry.name.as_str());
    for name in facts.config.cues.off.iter().filter(|off| names().all(|name| !name.eq_ignore_ascii_case(off))) {
        add_setting_error(name, format!("cues.off: no cue is named `{name}`"), text::did_you_mean(name, names()));
    }
    if let (Some(folder), Err(error)) = (&facts.config.cues.model, embedding::locate(&facts.project, &facts.config)) {
        add_setting_error(&folder.to_string_lossy(), error.to_string(), error::hint(&error).unwrap_or_default().into());
    }
    problems
}
