//! The work after a turn that the client does not wait for.

use std::process::{Command, Stdio};

use anyhow::Result;

use crate::facts::{self, Facts};
use crate::model::clock::Clock;
use crate::store::troubles::{self, Kind};
use crate::store::{Project, SEEN};
use crate::sys::process;
use crate::tick::{self, notify};
use crate::transcript::{self, Also};

/// Commits the log and the briefs, pushes, and sends the notifications that are due.
pub fn publish(project: &Project, clock: &dyn Clock) -> Result<()> {
    let config = tick::settings(project, clock);
    let facts = Facts::new(project, &config, clock.now());
    let published = transcript::publish(project, clock.now(), || {
        let paths = facts::briefs::to_commit(&facts)?;
        Ok(Also {
            paths,
            files: facts::seen::to_publish(project).map(|seen| (SEEN.into(), seen)).into_iter().collect(),
        })
    });
    notify::send(&facts)?;
    published
}

pub fn notify(project: &Project, clock: &dyn Clock) -> Result<()> {
    notify::send(&Facts::new(project, &tick::settings(project, clock), clock.now()))
}

pub fn notify_soon(facts: &Facts) -> Result<()> {
    if facts.config.notify.command.is_some() {
        let mut command = Command::new(process::own_binary()?);
        command.arg("-C").arg(facts.project.root()).args(["hook", "Notify"]);
        process::spawn_background(&mut command, Stdio::null())?;
    }
    Ok(())
}

/// Tells the person of a dialog that we cannot decline.
pub fn report_dialog(facts: &Facts, words: &str) -> Result<()> {
    let words = transcript::excerpt(&facts.config, words, 300);
    troubles::raise(&facts.project, Kind::Dialog, &format!("Claude Code waits for you: {words}"), facts.now)?;
    notify_soon(facts)
}

/// Whether a commit or a push had to wait. Only then does a skipped tick publish.
pub fn has_leftovers(project: &Project) -> bool {
    let troubles = troubles::current(project);
    transcript::unpublished_bytes(project) > 0
        || troubles.contains_key(&Kind::Push)
        || troubles.contains_key(&Kind::Log)
}

pub(super) fn after_skipped_tick(facts: &Facts) -> Result<()> {
    if has_leftovers(&facts.project) { transcript::publish_in_background(&facts.project) } else { notify_soon(facts) }
}
