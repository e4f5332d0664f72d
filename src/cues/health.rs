//! Telling the person about cues that do not work.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::cue::Flaw;
use super::engine::Verdict;
use super::library::{Library, Origin};
use super::scope::Scope;
use super::{Occasion, model, template};
use crate::facts::Facts;
use crate::store::{CONFIG, cache};
use crate::{error, text, transcript};

const FILE: &str = "cues/failures.json";
const NAMED: usize = 3;

/// What failed only when it ran. It stands until it works, or a cue is edited.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct Failures {
    stamp: u64,
    cues: BTreeMap<String, String>,
    model: Option<String>,
}

impl Failures {
    fn learn(&mut self, library: &Library, verdicts: &[Verdict], model_fault: &Option<Option<String>>) {
        if self.stamp != library.stamp {
            *self = Self::default();
        }
        for verdict in verdicts {
            match &verdict.ran {
                Some(Err(flaw)) => self.cues.insert(verdict.entry.name.clone(), flaw.describe(&verdict.entry.file)),
                Some(Ok(())) => self.cues.remove(&verdict.entry.name),
                None => None,
            };
        }
        self.cues.retain(|name, _| library.working().any(|(entry, _)| entry.name == *name));
        if let Some(fault) = model_fault {
            self.model.clone_from(fault);
        }
        self.stamp = if self.cues.is_empty() && self.model.is_none() { 0 } else { library.stamp };
    }
}

/// The text of the alert on cues, if any is broken. Writes only if something has changed, since every step comes here.
pub fn report(
    facts: &Facts,
    library: &Library,
    verdicts: &[Verdict],
    model_fault: Option<Option<String>>,
) -> Result<Option<String>> {
    let path = facts.project.local(FILE);
    let known: Failures = cache::load(&path);
    let mut failures = known.clone();
    failures.learn(library, verdicts, &model_fault);
    if failures != known {
        cache::update(&path, |failures: &mut Failures| failures.learn(library, verdicts, &model_fault))?;
    }

    let mut broken: Vec<_> = library.broken().collect();
    broken.sort_by_key(|(entry, _)| !entry.is_meant_as_gate);
    let broken = broken.into_iter().map(|(entry, flaw)| {
        let loss = if entry.is_meant_as_gate { "This gate refuses nothing" } else { "This cue is left out" };
        format!("{loss} until it is mended: {}", flaw.describe(&entry.file))
    });
    let mut faults: Vec<String> = broken.chain(failures.cues.into_values()).chain(failures.model).collect();
    if faults.is_empty() {
        return Ok(None);
    }
    if faults.len() > NAMED {
        let more = faults.split_off(NAMED).len();
        faults.push(format!("and {more} more; see `scaffold cues lint`"));
    }
    Ok(Some(transcript::excerpt(&facts.config, &faults.join("; "), 1200)))
}

/// Each fault that can be found with no event at hand, with its file: in the cues, and in the settings for them.
pub fn lint(facts: &Arc<Facts>, library: &Library) -> Vec<(String, Flaw)> {
    let mut faults: Vec<_> = library.broken().map(|(entry, flaw)| (entry.file.clone(), flaw.clone())).collect();
    for (entry, cue) in library.working().filter(|(entry, _)| entry.origin != Origin::BuiltIn) {
        let view = Scope::new(facts, &Occasion::new(cue.on[0], ""), false).view(cue);
        faults.extend(template::unknown_call(cue, &view.facts()).map(|flaw| (entry.file.clone(), flaw)));
    }
    let settings = text::read(&facts.project.path(CONFIG), 1 << 20).unwrap_or_default();
    let mut in_settings = |value: &str, what: String, hint: String| {
        let sets_it = |line: &str| !line.trim_start().starts_with('#') && line.contains(value);
        faults.push((
            CONFIG.into(),
            Flaw::new(settings.lines().position(sets_it).map_or(1, |index| index + 1), what, hint),
        ));
    };
    let names = || library.entries.iter().map(|entry| entry.name.as_str());
    for name in facts.config.cues.off.iter().filter(|off| names().all(|name| !name.eq_ignore_ascii_case(off))) {
        in_settings(name, format!("cues.off: no cue is named `{name}`"), text::did_you_mean(name, names()));
    }
    if let (Some(folder), Err(error)) = (&facts.config.cues.model, model::locate(&facts.project, &facts.config)) {
        in_settings(&folder.to_string_lossy(), error.to_string(), error::hint(&error).unwrap_or_default().into());
    }
    faults
}
