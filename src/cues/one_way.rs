//! What the user has said about a step that is hard to undo.

mod quote;
mod subject;

use chrono::Local;

use crate::error::OrLog;
use crate::facts::{Facts, briefs};
use crate::store::messages::RECENT;
use crate::store::{DATA_LAKE, SESSIONS};
use crate::transcript;
use quote::{Quote, Source};
use subject::Subject;

#[derive(Debug, Default)]
pub struct OneWay {
    /// What the commands do, in words.
    pub subject: Option<String>,
    pub quotes: Vec<Quote>,
    /// It makes public a repository with transcripts in it.
    pub exposes_transcripts: bool,
}

impl OneWay {
    pub fn of(commands: &[String], facts: &Facts) -> Self {
        let mut subjects: Vec<Subject> = commands.iter().filter_map(|command| Subject::of(command)).collect();
        subjects.dedup();
        if subjects.is_empty() {
            return Self::default();
        }
        let (mut one_way, mut names, sources) = (Self::default(), Vec::new(), sources(facts));
        for subject in subjects {
            let quotes = quote::find(subject, &sources);
            if subject == (Subject::Repository { public: true }) && holds_transcripts(facts) {
                // A hold passes on its retry, so only words that ask for this very thing may soften the refusal.
                if !quotes.iter().any(Quote::asks_for_public) {
                    return Self {
                        subject: Some(subject.name().into()),
                        quotes: Vec::new(),
                        exposes_transcripts: true,
                    };
                }
                one_way.exposes_transcripts = true;
            }
            if !quotes.is_empty() && !names.contains(&subject.name()) {
                names.push(subject.name());
                one_way.quotes.extend(quotes.into_iter().map(|Quote { place, text }| Quote {
                    place,
                    text: transcript::excerpt(&facts.config, &text, quote::CHARACTERS),
                }));
            }
        }
        Self { subject: Some(names.join(" and ")), ..one_way }
    }
}

/// The newest message comes first, since it overrules the rest.
fn sources(facts: &Facts) -> Vec<Source> {
    let mut messages = facts.project.store().get(&RECENT).or_log("read the user's messages").unwrap_or_default();
    messages.extend(facts.loop_state().iter().flat_map(|state| state.unhandled_messages().cloned()));
    messages.sort_by_key(|message| std::cmp::Reverse(message.at));
    messages.dedup();
    let messages = messages.into_iter().map(|message| Source {
        place: format!("Message of {}", message.at.with_timezone(&Local).format("%F %H:%M")),
        has_lines: false,
        text: message.text,
    });
    let briefs = briefs::texts(&facts.project).into_iter();
    let briefs = briefs.map(|(name, text)| Source { place: format!("{DATA_LAKE}/{name}"), has_lines: true, text });
    messages.chain(briefs).collect()
}

/// In any commit: one that deletes them does not take them out of the history.
fn holds_transcripts(facts: &Facts) -> bool {
    let paths = [format!("{SESSIONS}/*.jsonl"), format!("{SESSIONS}/*.jsonl.*")];
    let found = facts.project.git().run(["rev-list", "-1", "--all", "--full-history", "--", &paths[0], &paths[1]]);
    found.is_ok_and(|commit| !commit.is_empty())
}
