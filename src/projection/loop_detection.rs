//! Detects a worker that repeats itself without making progress.

use std::collections::{HashMap, HashSet};
use std::hash::{DefaultHasher, Hash, Hasher};

use crate::agent::claude::api::history::Step;
use crate::agent::claude::api::tools::Call;
use crate::text;

/// The maximum number of steps that a worker may take for one message.
pub const MAX_STEPS: usize = 400;
const WARN_AFTER_REPEATS: usize = 3;
const STOP_AFTER_REPEATS: usize = 20;

/// The result of checking one step. It depends only on the steps up to that one, so it is the same in every later
/// request.
#[derive(Default)]
pub struct Verdict {
    pub warning: Option<String>,
    pub must_report: bool,
}

pub fn verdicts(steps: &[Step]) -> Vec<Verdict> {
    let mut detector = Detector::default();
    steps.iter().map(|step| detector.check(step)).collect()
}

#[derive(Default)]
struct Detector {
    steps: usize,
    /// How often each call gave each result, since the last new edit.
    repeats: HashMap<u64, usize>,
    /// The same for reads. An edit of another file does not reset these.
    reads: HashMap<u64, usize>,
    edits: HashSet<u64>,
}

impl Detector {
    fn check(&mut self, step: &Step) -> Verdict {
        if step.calls.is_empty() {
            // It reported, and has been sent a new message.
            *self = Self::default();
            return Verdict::default();
        }
        self.steps += 1;
        let counted = step.calls.iter().map(|call| (self.count(call), call));
        let most_repeated =
            counted.max_by_key(|((times, _), _)| *times).filter(|((times, _), _)| *times >= WARN_AFTER_REPEATS);
        let mut lines = Vec::new();
        let mut must_report = self.steps >= MAX_STEPS;
        if let Some(((times, since_progress), call)) = most_repeated {
            let label = text::one_line(&call.label(), 120);
            lines.push(format!("[scaffold] You have made this call {times} times with the same result: {label}"));
            must_report |= since_progress >= STOP_AFTER_REPEATS;
        }
        if must_report {
            let steps = text::count(self.steps, "step");
            lines.push(format!("[scaffold] The run ends here, after {steps}. Report what is done and what is left."));
        }
        Verdict { warning: (!lines.is_empty()).then(|| lines.join("\n")), must_report }
    }

    /// Returns the repeat count to report, and the count since the last new edit.
    fn count(&mut self, call: &Call) -> (usize, usize) {
        let mut hasher = DefaultHasher::new();
        call.label().hash(&mut hasher);
        match call {
            // Two screenshots have the same text, but may show different things.
            _ if call.has_media() => call.id.hash(&mut hasher),
            // The same failure usually prints different timings.
            Call { failed: true, output, .. } => super::without_numbers(&output.concat()).hash(&mut hasher),
            Call { output, .. } => output.hash(&mut hasher),
        }
        let key = hasher.finish();
        if call.writes() && !call.failed && self.edits.insert(key) {
            self.repeats.clear();
        }
        let bump = |counts: &mut HashMap<u64, usize>| *counts.entry(key).and_modify(|times| *times += 1).or_insert(1);
        let since_progress = bump(&mut self.repeats);
        (if call.reads() { bump(&mut self.reads) } else { since_progress }, since_progress)
    }
}
