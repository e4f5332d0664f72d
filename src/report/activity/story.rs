//! What one tick was told and what it did, cut to a size that a month of them can share a page.

use chrono::{DateTime, Utc};
use serde::Serialize;

use crate::model::transcript::{Reply, ToolResult};
use crate::text;
use crate::transcript::Redactor;

const TOLD_LIMIT: usize = 3000;
const SAID_LIMIT: usize = 800;
const STEP_LIMIT: usize = 160;
const STEPS_KEPT: usize = 30;
/// A secret that straddles a cut must be seen whole to be known.
const REDACTION_MARGIN: usize = 4096;

#[derive(Debug, Default, Serialize)]
pub struct Story {
    told: String,
    steps: Vec<Step>,
    pub step_count: usize,
    /// The agent's last words.
    pub said: String,
    #[serde(skip)]
    pub last_reply: Option<DateTime<Utc>>,
}

#[derive(Debug, Serialize)]
struct Step {
    #[serde(skip)]
    call: String,
    tool: String,
    subject: String,
    failed: bool,
}

impl Story {
    pub fn add_told(&mut self, words: &str, redactor: &Redactor) {
        if self.told.len() < TOLD_LIMIT {
            let all = format!("{}\n{}", self.told, excerpt(words, TOLD_LIMIT, redactor));
            self.told = text::clip(all.trim(), TOLD_LIMIT);
        }
    }

    pub fn add_reply(&mut self, at: DateTime<Utc>, reply: &Reply, redactor: &Redactor) {
        self.last_reply = Some(at);
        self.step_count += reply.calls.len();
        if !reply.text.trim().is_empty() {
            self.said = excerpt(&reply.text, SAID_LIMIT, redactor);
        }
        for call in reply.calls.iter().take(STEPS_KEPT - self.steps.len()) {
            let subject = excerpt(&call.subject, STEP_LIMIT, redactor);
            let (tool, subject) = (text::one_line(&call.tool, 40), text::one_line(&subject, STEP_LIMIT));
            self.steps.push(Step { call: call.id.clone(), tool, subject, failed: false });
        }
    }

    pub fn add_result(&mut self, result: &ToolResult) {
        if let Some(step) = self.steps.iter_mut().rfind(|step| step.call == result.call) {
            step.failed = result.failed;
        }
    }
}

/// Another tool's transcripts were never redacted, and the page is made to be passed on.
pub fn excerpt(words: &str, limit: usize, redactor: &Redactor) -> String {
    text::plain(&text::clip(&redactor.text(&text::clip(words.trim(), limit + REDACTION_MARGIN)), limit))
}
