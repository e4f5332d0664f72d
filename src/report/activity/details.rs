//! A tick's context, steps and final message, truncated so that a month of ticks fits on one page.

use chrono::{DateTime, Utc};
use serde::Serialize;

use crate::model::transcript::{Reply, ToolResult};
use crate::text;
use crate::transcript::Redactor;

const CONTEXT_LIMIT: usize = 3000;
const MESSAGE_LIMIT: usize = 800;
const STEP_LIMIT: usize = 160;
const MAX_STEPS: usize = 30;
/// Extra text to redact before truncating, because half of a secret cannot be recognised.
const REDACTION_MARGIN: usize = 4096;

#[derive(Debug, Default, Serialize)]
pub struct TickDetails {
    context: String,
    steps: Vec<Step>,
    pub step_count: usize,
    pub final_message: String,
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

impl TickDetails {
    pub fn add_context(&mut self, raw: &str, redactor: &Redactor) {
        if self.context.len() < CONTEXT_LIMIT {
            let all = format!("{}\n{}", self.context, excerpt(raw, CONTEXT_LIMIT, redactor));
            self.context = text::clip(all.trim(), CONTEXT_LIMIT);
        }
    }

    pub fn add_reply(&mut self, at: DateTime<Utc>, reply: &Reply, redactor: &Redactor) {
        self.last_reply = Some(at);
        self.step_count += reply.calls.len();
        if !reply.text.trim().is_empty() {
            self.final_message = excerpt(&reply.text, MESSAGE_LIMIT, redactor);
        }
        for call in reply.calls.iter().take(MAX_STEPS - self.steps.len()) {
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

/// Redacts and truncates. Another tool's transcripts were never redacted, and the page is meant to be shared.
pub fn excerpt(raw: &str, limit: usize, redactor: &Redactor) -> String {
    text::plain(&text::clip(&redactor.text(&text::clip(raw.trim(), limit + REDACTION_MARGIN)), limit))
}
