//! What one agent has been told, and whether it is time to tell it again.

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use super::cue::{Cue, Every};
use super::scope::{Cause, Scope};
use crate::text;

/// The same words on a tool step wait 1, 2, 4… steps, up to this power of two.
const LONGEST_FADE: u32 = 6;
/// For this many steps, the next step that a hold would refuse in the same words is the retry.
const RETRY_WITHIN: u64 = 10;
/// For this many steps, the very step that was held is not held again.
const PASSES_FOR: u64 = 50;

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Ledger {
    /// The session has had its `start`.
    pub started: bool,
    /// Cues that did not fit, by name. They are judged afresh at the next chance.
    pub waiting: BTreeMap<String, Cause>,
    fires: BTreeMap<String, Fire>,
    holds: Vec<Hold>,
}

#[derive(Debug, Serialize, Deserialize)]
struct Fire {
    at: DateTime<Utc>,
    step: u64,
    tokens: Option<u64>,
    words: String,
    /// Fires in a row with those words.
    times: u32,
}

#[derive(Debug, Serialize, Deserialize)]
struct Hold {
    name: String,
    step: u64,
    words: String,
    subject: String,
    /// Another call of the same reply was made before the words were read, and is no retry.
    call: Option<String>,
    retried: Option<String>,
}

impl Ledger {
    /// After a compaction, the agent may remember none of it.
    pub fn forget(&mut self) {
        self.fires.clear();
        self.holds.clear();
    }

    pub fn is_due(&self, name: &str, every: Every, scope: &Scope) -> bool {
        let Some(last) = self.fires.get(name) else { return true };
        // A clock or a count that went back proves nothing, and the cue is due.
        let has_passed = |now: u64, then: u64, least| now.checked_sub(then).is_none_or(|distance| distance >= least);
        match every {
            Every::Once => false,
            Every::Time(least) => (scope.now - last.at).to_std().map_or(true, |distance| distance >= least),
            Every::Steps(least) => has_passed(scope.session.steps(), last.step, least),
            Every::Tokens(least) => has_passed(scope.session.tokens().unwrap_or(0), last.tokens.unwrap_or(0), least),
        }
    }

    /// What is left of `words` if they are a repeat: their first paragraph, or for now nothing.
    pub fn fade<'a>(&self, name: &str, cue: &Cue, words: &'a str, scope: &Scope) -> Option<&'a str> {
        let Some(last) = self.fires.get(name).filter(|last| last.words == fingerprint(words)) else {
            return Some(words);
        };
        let distance = Every::Steps(1 << last.times.saturating_sub(1).min(LONGEST_FADE));
        let rests = cue.every.is_none() && scope.cause.moment.is_step() && !self.is_due(name, distance, scope);
        words.split("\n\n").next().filter(|_| !rests)
    }

    pub fn note_fire(&mut self, name: &str, cue: &Cue, words: &str, scope: &Scope) {
        let words = fingerprint(words);
        let times =
            self.fires.get(name).filter(|last| last.words == words).map_or(1, |last| last.times.saturating_add(1));
        let tokens = matches!(cue.every, Some(Every::Tokens(_))).then(|| scope.session.tokens()).flatten();
        self.fires.insert(name.into(), Fire { at: scope.now, step: scope.session.steps(), tokens, words, times });
    }

    /// Whether this step is the retry of one that was held, which may have been corrected meanwhile.
    pub fn lets_pass(&mut self, name: &str, words: &str, scope: &Scope) -> bool {
        let (step, words, subject) = (scope.session.steps(), fingerprint(words), fingerprint(scope.cause.subject()));
        self.holds.retain(|hold| step.abs_diff(hold.step) <= PASSES_FOR);
        let is_same = |hold: &Hold| hold.subject == subject || hold.retried.as_ref() == Some(&subject);
        let is_read = |hold: &Hold| !scope.session.made_together(hold.call.as_deref(), scope.cause.call.as_deref());
        let is_corrected = |hold: &Hold| {
            hold.retried.is_none() && hold.words == words && step <= hold.step + RETRY_WITHIN && is_read(hold)
        };
        let held = self.holds.iter_mut().find(|hold| hold.name == name && (is_same(hold) || is_corrected(hold)));
        held.map(|hold| hold.retried.get_or_insert(subject)).is_some()
    }

    pub fn note_hold(&mut self, name: &str, words: &str, scope: &Scope) {
        let (words, subject) = (fingerprint(words), fingerprint(scope.cause.subject()));
        let (step, call) = (scope.session.steps(), scope.cause.call.clone());
        self.holds.push(Hold { name: name.into(), step, words, subject, call, retried: None });
    }
}

fn fingerprint(words: &str) -> String {
    text::digest(words)[..16].into()
}
