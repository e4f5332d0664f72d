//! From one event to what is said: triggers, pace, facts, then the budget.

use std::cell::OnceCell;
use std::collections::BTreeMap;

use super::Delivery;
use super::cue::{Action, Cue, Flaw, Moment};
use super::library::{Entry, Library};
use super::meaning::{self, Likeness};
use super::pace::Ledger;
use super::pattern::{Folded, Pattern};
use super::scope::{Cause, Scope};
use crate::text;

const PREFIX: &str = "[scaffold] ";
/// One cue's share of a reply, in characters. It leaves room for a tick's own lines.
const CUE_LIMIT: usize = 8000;
const CUT: &str = "That text is too long, and its end was cut off.";
const RETRY: &str = "This step was held once and did not run. Sent again, it will run.";

#[derive(Clone, Debug, PartialEq)]
pub enum Outcome {
    Fires(String),
    /// It has a `run`, and nobody's commands are run.
    NeedsRun,
    Silent,
}

/// What became of one cue, and why.
pub struct Verdict<'a> {
    pub entry: &'a Entry,
    pub cue: &'a Cue,
    pub outcome: Outcome,
    pub why: String,
    /// `None` if the cue's code was not reached; else what went wrong in it, if anything.
    pub ran: Option<Result<(), Flaw>>,
    scope: Scope,
    words: String,
}

/// The cues of a moment, split by their triggers.
pub struct Sorted<'a> {
    pub matched: Vec<Verdict<'a>>,
    pub unmatched: Vec<(&'a Entry, &'a Cue)>,
    /// How near in meaning each cue with an `about` is, by name.
    pub likeness: BTreeMap<String, Likeness>,
    /// Why the model could not be used, if it was wanted.
    pub model_fault: Option<Option<String>>,
}

/// Reads no fact, except the queue's first item for `about`.
pub fn sort<'a>(library: &'a Library, scope: &Scope) -> Sorted<'a> {
    let cause = &scope.cause;
    let mut sorted =
        Sorted { matched: Vec::new(), unmatched: Vec::new(), likeness: BTreeMap::new(), model_fault: None };
    let of_moment = || library.working().filter(|(_, cue)| cue.on.contains(&cause.moment));
    let takes_meaning = matches!(cause.moment, Moment::Prompt | Moment::Tick);
    let (names, abouts): (Vec<String>, Vec<&str>) = of_moment()
        .filter(|_| takes_meaning)
        .filter_map(|(entry, cue)| Some((entry.name.clone(), cue.about.as_deref()?)))
        .unzip();
    if let Some(topic) = (!abouts.is_empty()).then(|| scope.topic()).flatten() {
        let (likeness, fault) = meaning::compare(scope, &topic, &abouts);
        sorted.likeness = names.into_iter().zip(likeness).collect();
        sorted.model_fault = Some(fault);
    }

    let (prompt, command, file) = (Subject::of(&cause.prompt), Subject::of(&cause.command), Subject::of(&cause.file));
    for (entry, cue) in of_moment() {
        let by_meaning =
            || sorted.likeness.get(&entry.name).filter(|likeness| likeness.matches).map(Likeness::to_string);
        let why = match cause.moment {
            Moment::Before | Moment::After if !cue.command.is_empty() || !cue.file.is_empty() => command
                .matched_by(&cue.command, |_| scope.commands().iter().map(String::as_str).collect())
                .or_else(|| file.matched_by(&cue.file, |path| vec![path])),
            Moment::Prompt if !cue.prompt.is_empty() || cue.about.is_some() => {
                prompt.matched_by(&cue.prompt, |prompt| vec![prompt]).or_else(by_meaning)
            }
            Moment::Tick if cue.about.is_some() => by_meaning(),
            moment => Some(format!("it is on `{}`", moment.name())),
        };
        match why {
            Some(why) => sorted.matched.push(Verdict::new(entry, cue, scope.clone(), why)),
            None => sorted.unmatched.push((entry, cue)),
        }
    }
    sorted
}

struct Subject<'a> {
    text: Option<&'a str>,
    folded: OnceCell<Folded>,
}

impl<'a> Subject<'a> {
    fn of(text: &'a Option<String>) -> Self {
        Self { text: text.as_deref(), folded: OnceCell::new() }
    }

    fn matched_by(&self, patterns: &[Pattern], parts: impl Fn(&'a str) -> Vec<&'a str>) -> Option<String> {
        let text = self.text?;
        let mut possible =
            patterns.iter().filter(|pattern| pattern.may_match(self.folded.get_or_init(|| Folded::new(text))));
        let (pattern, part) = possible.find_map(|pattern| Some((pattern, pattern.find(parts(text))?)))?;
        Some(format!("`{}` matches `{}`", text::one_line(&pattern.written, 60), text::one_line(part, 60)))
    }
}

/// Whether what did not fit earlier can be said at this moment.
pub fn carries_waiting(moment: Moment) -> bool {
    matches!(moment, Moment::Tick | Moment::Prompt | Moment::After)
}

/// Decides each matched or waiting cue, and notes in the ledger those that fire.
pub fn decide<'a>(
    library: &'a Library,
    mut verdicts: Vec<Verdict<'a>>,
    scope: &Scope,
    ledger: &mut Ledger,
    mut room: usize,
) -> Vec<Verdict<'a>> {
    match scope.cause.moment {
        Moment::Start => ledger.started = true,
        Moment::Compact => ledger.forget(),
        _ => {}
    }
    if carries_waiting(scope.cause.moment) {
        let mut waiting = std::mem::take(&mut ledger.waiting);
        let waited: Vec<_> =
            library.working().filter_map(|(entry, cue)| Some((entry, cue, waiting.remove(&entry.name)?))).collect();
        // They go before the others, or a cue that is always last would never fit; but a tick's own facts come first.
        let mut place = verdicts.iter().take_while(|verdict| verdict.entry.leads()).count();
        for (entry, cue, cause) in waited {
            let own = verdicts.iter().position(|verdict| verdict.entry.name == entry.name);
            if own.is_none_or(|own| own >= place) {
                let again = || Verdict::new(entry, cue, scope.with_cause(cause), "it did not fit earlier".into());
                let verdict = own.map_or_else(again, |own| verdicts.remove(own));
                verdicts.insert(place, verdict);
                place += 1;
            }
        }
    }

    // A refused step does not happen, so only the strongest action speaks.
    let mut is_refused = false;
    for action in [Action::Deny, Action::Hold, Action::Tell] {
        let was_refused = is_refused;
        for verdict in verdicts.iter_mut().filter(|verdict| verdict.cue.action == action) {
            match if was_refused { Err("another cue refuses the step".into()) } else { verdict.weigh(ledger) } {
                Ok(words) => verdict.speak(&words, ledger, &mut room),
                Err(but) => verdict.why = format!("{}, but {but}", verdict.why),
            }
            is_refused |= verdict.cue.is_gate() && verdict.said().is_some();
        }
    }
    verdicts
}

impl<'a> Verdict<'a> {
    fn new(entry: &'a Entry, cue: &'a Cue, scope: Scope, why: String) -> Self {
        Self { entry, cue, outcome: Outcome::Silent, why, ran: None, scope, words: String::new() }
    }

    pub fn cause(&self) -> &Cause {
        &self.scope.cause
    }

    pub fn said(&self) -> Option<&str> {
        if let Outcome::Fires(text) = &self.outcome { Some(text) } else { None }
    }

    /// What it would say, or why it says nothing.
    fn weigh(&mut self, ledger: &mut Ledger) -> Result<String, String> {
        let (name, cue) = (&self.entry.name, self.cue);
        if let Some(every) = cue.every.filter(|every| !ledger.is_due(name, *every, &self.scope)) {
            return Err(format!("it fired lately, and has `every: {every}`"));
        }
        let view = self.scope.view(cue);
        let holds = cue.when.as_ref().map_or(Ok(true), |when| when.holds(view.facts()));
        let words = holds.clone().and_then(|holds| if holds { view.render(&cue.body) } else { Ok(String::new()) });
        if view.lacks_run() {
            self.outcome = Outcome::NeedsRun;
            return Err("its `run` command was not run".into());
        }
        self.ran = Some(view.run_flaw().map_or(words.clone().map(drop), Err));
        self.words = words.clone().unwrap_or_default().trim().into();
        match (holds, words) {
            (Ok(false), _) => return Err(format!("`{}` is false", cue.when.as_ref().map_or("", |when| &when.text))),
            // A gate that applies holds even if its words fail.
            (Ok(true), _) if cue.is_gate() && self.words.is_empty() => {
                self.words = format!("The cue `{name}` refuses this step.")
            }
            (_, Err(flaw)) => return Err(format!("it failed: {}", flaw.describe(&self.entry.file))),
            _ if self.words.is_empty() => return Err("its text came out empty".into()),
            _ => {}
        }
        match cue.action {
            Action::Hold if ledger.lets_pass(name, &self.words, &self.scope) => Err("this is the retry".into()),
            Action::Hold | Action::Deny => Ok(self.words.clone()),
            Action::Tell => ledger
                .fade(name, cue, &self.words, &self.scope)
                .map(Into::into)
                .ok_or("it has just said the same".into()),
        }
    }

    fn speak(&mut self, words: &str, ledger: &mut Ledger, room: &mut usize) {
        let name = &self.entry.name;
        let mut lines = prefixed(&text::clip(words, CUE_LIMIT));
        if lines.chars().nth(CUE_LIMIT).is_some() {
            lines = format!("{}\n{PREFIX}{CUT}", text::clip(&lines, CUE_LIMIT - PREFIX.len() - CUT.len() - 1));
        }
        let size = lines.chars().count() + 1;
        if size > *room && !self.cue.is_gate() {
            self.why.push_str(", but it does not fit, and waits for the next event");
            ledger.waiting.insert(name.clone(), self.scope.cause.to_keep(&self.scope.facts.config));
            return;
        }
        *room = room.saturating_sub(size);
        ledger.note_fire(name, self.cue, &self.words, &self.scope);
        if self.cue.action == Action::Hold {
            ledger.note_hold(name, &self.words, &self.scope);
        }
        if let Some(when) = &self.cue.when {
            self.why = format!("{}, and `{}` is true", self.why, when.text);
        }
        self.outcome = Outcome::Fires(lines);
    }
}

fn prefixed(words: &str) -> String {
    let lines = words.lines().map(str::trim_end).filter(|line| !line.is_empty());
    text::plain(&lines.map(|line| format!("{PREFIX}{line}")).collect::<Vec<_>>().join("\n"))
}

pub fn delivery(verdicts: &[Verdict]) -> Delivery {
    let (mut fired, mut lines, mut action) = (Vec::new(), Vec::new(), Action::Tell);
    for verdict in verdicts {
        if let Some(text) = verdict.said() {
            fired.push(verdict.entry.name.clone());
            lines.push(text);
            action = verdict.cue.action;
        }
    }
    let text = lines.join("\n");
    let refusal = match action {
        Action::Tell => return Delivery { text, fired, ..Delivery::default() },
        Action::Hold => format!("{}\n{PREFIX}{RETRY}", text::clip(&text, CUE_LIMIT)),
        Action::Deny => text::clip(&text, CUE_LIMIT),
    };
    Delivery { refusal: Some(refusal), fired, ..Delivery::default() }
}
