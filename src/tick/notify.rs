//! Word to the person through `notify.command`, once for each event.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::facts::{self, Facts};
use crate::store::cache;
use crate::store::troubles::{self, Kind};
use crate::sys::process;
use crate::{text, transcript};

const FILE: &str = "notify.json";
const TIME_LIMIT: Duration = Duration::from_secs(10);
/// More events than this at one time are sent as one that counts the rest.
const MOST_AT_ONCE: usize = 10;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Topic {
    NeedsYou,
    QueueDrained,
    BudgetSpent,
    LoopFailed,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Outbox {
    waiting: Vec<(Topic, String)>,
    /// Digests of the needs that have been sent and still stand.
    sent: BTreeSet<String>,
}

pub fn queue(facts: &Facts, topic: Topic, message: &str) -> Result<()> {
    if facts.config.notify.command.is_none() {
        return Ok(());
    }
    let event = (topic, transcript::redact(&facts.config, message));
    cache::update(&facts.project.local(FILE), |outbox: &mut Outbox| {
        if !outbox.waiting.contains(&event) {
            outbox.waiting.push(event);
        }
    })
}

/// Sends what was queued, the new troubles, and what the project's files newly ask of the person.
pub fn send(facts: &Facts) -> Result<()> {
    let Some(command) = &facts.config.notify.command else { return Ok(()) };
    let project = &facts.project;
    let needs = needs(facts);
    let mut events = cache::update(&project.local(FILE), |outbox: &mut Outbox| {
        let new = needs.iter().filter(|need| !outbox.sent.contains(&text::digest(need)));
        let events: Vec<_> = outbox.waiting.drain(..).chain(new.map(|need| (Topic::NeedsYou, need.clone()))).collect();
        outbox.sent = needs.iter().map(text::digest).collect();
        events
    })?;
    let troubles = troubles::take_unnotified(project)?.into_iter().filter_map(|(kind, what)| match kind {
        Kind::Notify => None,
        Kind::Budget => Some((Topic::BudgetSpent, what)),
        Kind::Loop => Some((Topic::LoopFailed, what)),
        _ => Some((Topic::NeedsYou, what)),
    });
    events.splice(..0, troubles);
    if events.len() > MOST_AT_ONCE {
        let rest = events.split_off(MOST_AT_ONCE - 1).len();
        events.push((Topic::NeedsYou, format!("{rest} more things need you; see `scaffold status`.")));
    }
    for (topic, message) in events {
        match run(facts, command, topic, &transcript::redact(&facts.config, &message)) {
            Ok(()) => troubles::clear(project, Kind::Notify)?,
            Err(cause) => {
                let what = transcript::redact(&facts.config, &format!("notify.command failed: {cause}"));
                troubles::raise(project, Kind::Notify, &what, facts.now)?;
            }
        }
    }
    Ok(())
}

fn needs(facts: &Facts) -> Vec<String> {
    let blocked = facts.queue().items.iter().filter(|item| item.state == facts::queue::State::Blocked);
    let blocked = blocked.map(|item| format!("Blocked: {}", transcript::excerpt(&facts.config, &item.text, 300)));
    let questions = facts::intent::notes(&facts.project).open_questions;
    let questions =
        questions.iter().map(|question| format!("Question: {}", transcript::excerpt(&facts.config, question, 300)));
    let briefs = facts.briefs();
    let briefs = briefs.held_back.iter().chain(&briefs.ignored).filter(|brief| !brief.is_temporary());
    let briefs = briefs.map(|brief| format!("Brief {}: {}", brief.name, brief.why));
    blocked.chain(questions).chain(briefs).collect()
}

fn run(facts: &Facts, line: &str, topic: Topic, message: &str) -> Result<(), String> {
    let project = &facts.project;
    let event = json!({
        "event": topic,
        "project": project.name(),
        "path": project.root().to_string_lossy(),
        "at": facts.now,
        "message": message,
    });
    let mut command = process::shell(line);
    command
        .current_dir(project.root())
        .env("SCAFFOLD_MESSAGE", format!("{}: {}", project.name(), text::plain(message)));
    match process::run_limited(&mut command, format!("{event}\n").as_bytes(), TIME_LIMIT) {
        Ok(finished) if finished.succeeded() => Ok(()),
        Ok(finished) if finished.timed_out => Err(format!("it took more than {} seconds", TIME_LIMIT.as_secs())),
        Ok(finished) => Err(format!(
            "status {}. {}",
            finished.code.unwrap_or(-1),
            transcript::excerpt(&facts.config, &finished.stderr, 200)
        )),
        Err(error) => Err(error.to_string()),
    }
}
