//! How INTENT.md changed, a commit at a time.

use anyhow::Result;
use diffy::{DiffOptions, Line};
use serde::Serialize;

use super::{Subject, local};
use crate::facts::document;
use crate::facts::history::{Commit, Document};
use crate::git::stream::Objects;
use crate::store::INTENT;
use crate::text;

const REVISIONS_KEPT: usize = 300;
const LINES_KEPT: usize = 120;
const LINE_LIMIT: usize = 1000;
/// Comparing two versions may take time quadratic in their lines.
const LINES_COMPARED: usize = 5000;

#[derive(Serialize)]
pub struct Revisions {
    /// Newest first.
    latest: Vec<Revision>,
    count: usize,
}

#[derive(Serialize)]
struct Revision {
    time: String,
    id: String,
    subject: String,
    added: usize,
    removed: usize,
    /// Each with its HTML element.
    lines: Vec<(&'static str, String)>,
    is_cut: bool,
}

impl Revisions {
    pub fn of(subject: &Subject) -> Result<Self> {
        let changes = subject.audit.commits.iter().rev().filter(|commit| commit.changed.contains(&Document::Intent));
        let mut objects = Objects::new(subject.audit.project.git());
        let latest = changes.clone().take(REVISIONS_KEPT).map(|commit| Revision::of(subject, commit, &mut objects));
        Ok(Self { latest: latest.collect::<Result<_>>()?, count: changes.count() })
    }
}

impl Revision {
    fn of(subject: &Subject, commit: &Commit, objects: &mut Objects) -> Result<Self> {
        let mut is_cut = false;
        let mut version = |commit: &str| -> Result<String> {
            let source = document::read_at(&subject.audit.project, INTENT, commit, objects)?.unwrap_or_default();
            is_cut |= source.lines().nth(LINES_COMPARED).is_some();
            Ok(subject.redactor.text(&source).lines().take(LINES_COMPARED).flat_map(|line| [line, "\n"]).collect())
        };
        let (before, after) = (version(&format!("{}^", commit.id))?, version(&commit.id)?);
        let patch = DiffOptions::new().set_context_len(2).create_patch(&before, &after);
        let mut lines = Vec::new();
        for hunk in patch.hunks() {
            lines.extend((!lines.is_empty()).then_some(("span", "…")));
            lines.extend(hunk.lines().iter().map(|line| match *line {
                Line::Context(words) => ("span", words),
                Line::Delete(words) => ("del", words),
                Line::Insert(words) => ("ins", words),
            }));
        }
        let [added, removed] =
            ["ins", "del"].map(|wanted| lines.iter().filter(|(element, _)| *element == wanted).count());
        let kept = lines.iter().take(LINES_KEPT);
        Ok(Self {
            time: local(commit.at, "%-d %b %H:%M"),
            id: commit.id[..7].into(),
            subject: subject.line(&commit.subject),
            added,
            removed,
            lines: kept
                .map(|(element, words)| (*element, text::plain(&text::clip(words.trim_end(), LINE_LIMIT))))
                .collect(),
            is_cut: is_cut || lines.len() > LINES_KEPT,
        })
    }
}
