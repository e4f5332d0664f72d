//! Conditions that need the person, each kept until it is mended.
//!
//! Raising one is all that a module has to do: the person is told once on the client's screen
//! and through `notify.command`, and `status` and `doctor` list it while it lasts.

use std::collections::BTreeMap;

use anyhow::Result;
use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use super::journal::{self, Event};
use super::{Project, cache};

const FILE: &str = "troubles.json";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    SignIn,
    /// A dialog of the client's that we cannot decline.
    Dialog,
    Budget,
    /// Ticks fail, for a reason other than the sign-in.
    Loop,
    Config,
    Hook,
    Cue,
    /// The session log cannot be saved or committed.
    Log,
    Push,
    Notify,
}

impl Kind {
    pub fn name(self) -> String {
        serde_json::json!(self).as_str().unwrap_or_default().to_owned()
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Trouble {
    /// The cause and the mend, redacted.
    pub what: String,
    pub since: DateTime<Utc>,
    shown: bool,
    notified: bool,
}

pub type Troubles = BTreeMap<Kind, Trouble>;

pub fn current(project: &Project) -> Troubles {
    cache::load(&project.local(FILE))
}

pub fn raise(project: &Project, kind: Kind, what: &str, now: DateTime<Utc>) -> Result<()> {
    let is_new = cache::update(&project.local(FILE), |troubles: &mut Troubles| {
        let new = Trouble { what: what.into(), since: now, shown: false, notified: false };
        let Some(old) = troubles.get_mut(&kind) else {
            troubles.insert(kind, new);
            return true;
        };
        if old.what != what {
            (old.what, old.shown) = (new.what, false);
        }
        false
    })?;
    if is_new {
        journal::record(project, now, Event::Trouble { kind: kind.name(), what: what.into() })?;
    }
    Ok(())
}

pub fn clear(project: &Project, kind: Kind) -> Result<()> {
    if current(project).contains_key(&kind) {
        cache::update(&project.local(FILE), |troubles: &mut Troubles| troubles.remove(&kind))?;
    }
    Ok(())
}

/// Those not yet put on a screen, which the caller now does.
pub fn take_unshown(project: &Project) -> Result<Vec<(Kind, String)>> {
    take(project, |trouble| &mut trouble.shown)
}

/// Those not yet sent to `notify.command`, which the caller now does.
pub fn take_unnotified(project: &Project) -> Result<Vec<(Kind, String)>> {
    take(project, |trouble| &mut trouble.notified)
}

fn take(project: &Project, flag: fn(&mut Trouble) -> &mut bool) -> Result<Vec<(Kind, String)>> {
    let take = |troubles: &mut Troubles| -> Vec<_> {
        let untold = |(kind, trouble): (&Kind, &mut Trouble)| {
            (!std::mem::replace(flag(trouble), true)).then(|| (*kind, trouble.what.clone()))
        };
        troubles.iter_mut().filter_map(untold).collect()
    };
    // Every tool step asks, so the lock is taken only when there is something to take.
    if take(&mut current(project)).is_empty() {
        return Ok(Vec::new());
    }
    cache::update(&project.local(FILE), take)
}
