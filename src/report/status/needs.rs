//! What needs the person, the most pressing first.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
use serde::Serialize;

use super::{Loop, State, WIDTH};
use crate::facts::briefs::Aside;
use crate::facts::{Facts, intent, queue};
use crate::model::clock::time_of_day;
use crate::store::journal::{Entry, Event};
use crate::store::troubles::{Kind, Troubles};
use crate::{error, text};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum NeedKind {
    /// It lasts until it is mended, and its text ends with the mend.
    Trouble,
    Blocked,
    Question,
    Declined,
    Failed,
    HeldBack,
    Ignored,
}

#[derive(Debug, Serialize)]
pub struct Need {
    pub kind: NeedKind,
    pub text: String,
}

/// What went wrong, as the other parts of the status found it.
pub struct Faults<'a> {
    pub recorded: &'a Troubles,
    pub config: Option<&'a anyhow::Error>,
    pub history: Option<&'a anyhow::Error>,
    pub failures: &'a [(DateTime<Utc>, String)],
}

pub fn list(facts: &Facts, r#loop: &Loop, journal: &[Entry], faults: &Faults) -> Vec<Need> {
    let troubles = current_troubles(facts, r#loop, faults);
    let blocked = facts.queue().items.iter().filter(|item| item.state == queue::State::Blocked);
    let declined = journal.iter().filter_map(|entry| match &entry.event {
        Event::Declined { tool, detail } => Some((entry.at, format!("{tool}: {detail}"))),
        _ => None,
    });
    let is_told = |reason: &str| troubles.iter().any(|trouble| trouble.contains(reason));
    let failed = repeats(faults.failures.iter().filter(|(_, reason)| !is_told(reason)).cloned(), facts.now);
    let briefs = facts.briefs();
    let aside =
        |list: &[_]| -> Vec<String> { list.iter().map(|Aside { name, why }| format!("{name}: {why}")).collect() };
    let groups = [
        (NeedKind::Trouble, troubles),
        (NeedKind::Blocked, blocked.map(|item| item.text.clone()).collect()),
        (NeedKind::Question, intent::notes(&facts.project).open_questions),
        (NeedKind::Declined, repeats(declined, facts.now)),
        (NeedKind::Failed, failed),
        (NeedKind::HeldBack, aside(&briefs.held_back)),
        (NeedKind::Ignored, aside(&briefs.ignored)),
    ];
    let needs = groups.into_iter().flat_map(|(kind, texts)| texts.into_iter().map(move |text| (kind, text)));
    needs.map(|(kind, text)| Need { kind, text: text::one_line(&text, 2 * WIDTH) }).collect()
}

fn current_troubles(facts: &Facts, r#loop: &Loop, faults: &Faults) -> Vec<String> {
    let dead = r#loop.owner.as_ref().filter(|_| r#loop.state == State::Died).map(|owner| {
        format!("the loop died: {} is gone. `scaffold start` or `scaffold run` goes on.", owner.describe())
    });
    let mut recorded = faults.recorded.clone();
    // The file was just read, which tells more than a record of it.
    recorded.remove(&Kind::Config);
    let history = faults.history.map(error::describe).or(facts.uncommitted().err());
    let found = [faults.config.map(error::describe), facts.queue().error.clone(), history];
    dead.into_iter()
        .chain(recorded.into_values().map(|trouble| trouble.what))
        .chain(found.into_iter().flatten())
        .collect()
}

/// Each text once, the latest first, with when and how often it came.
fn repeats(events: impl Iterator<Item = (DateTime<Utc>, String)>, now: DateTime<Utc>) -> Vec<String> {
    let mut seen = BTreeMap::<String, (DateTime<Utc>, usize)>::new();
    for (at, text) in events {
        let (last, times) = seen.entry(text).or_default();
        (*last, *times) = (at, *times + 1);
    }
    let mut seen: Vec<_> = seen.into_iter().collect();
    seen.sort_by_key(|(_, (last, _))| Reverse(*last));
    let describe = |(text, (last, times))| match times {
        1 => format!("{} {text}", time_of_day(last, now)),
        _ => format!("{} ({times} times) {text}", time_of_day(last, now)),
    };
    seen.into_iter().map(describe).collect()
}
