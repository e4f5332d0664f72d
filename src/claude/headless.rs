//! One headless turn: its command line, and the events that it prints.

use std::path::Path;
use std::process::Command;

use chrono::{DateTime, Utc};
use serde_json::Value;

use super::client::{Client, Options};
use super::payload::Step;

#[derive(Clone, Copy, Debug)]
pub enum Session<'a> {
    /// Named by a UUID of ours.
    Fresh(&'a str),
    Resume(&'a str),
}

/// The prompt goes on standard input.
pub fn command(client: &Client, dir: &Path, options: &Options, session: Session, max_usd: Option<f64>) -> Command {
    let mut command = client.interactive(dir, options);
    command.args(["-p", "--output-format", "stream-json", "--verbose"]).args(match session {
        Session::Fresh(id) => ["--session-id", id],
        Session::Resume(id) => ["--resume", id],
    });
    // By default the client ends a background subagent after ten minutes, even one that is working.
    command.env("CLAUDE_CODE_PRINT_BG_WAIT_CEILING_MS", "0");
    if let Some(usd) = max_usd {
        command.args(["--max-budget-usd", &format!("{:.4}", usd.max(0.0001))]);
    }
    command
}

#[derive(Clone, Debug, PartialEq)]
pub enum Event {
    /// A turn began. Another may follow a result, when a background job ends.
    Began,
    BackgroundJobs(usize),
    Step(Step),
    Said(String),
    /// A request failed, and the client will try it again.
    Retrying(Failure),
    /// A subscription's limit was reached.
    Limited {
        resets_at: Option<DateTime<Utc>>,
    },
    Ended(Outcome),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Outcome {
    pub failure: Option<Failure>,
    /// The last reply, or the client's words for the failure.
    pub text: String,
    /// For the whole session, earlier turns included.
    pub session_usd: f64,
    /// None were taken if a hook refused the prompt.
    pub turns: u64,
    /// The full name of the model that the turn began with.
    pub model: Option<String>,
    /// Those of this launch that succeeded. A `/compact` that fails is no error.
    pub compactions: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Failure {
    SignIn,
    UsageLimit,
    Outage,
    ContextFull,
    BudgetSpent,
    /// Such as a session that cannot be resumed, or a request that the API refuses.
    Other,
}

impl Failure {
    /// From the `error` field of a StopFailure hook or a retry.
    pub fn named(error: &str) -> Self {
        match error {
            "authentication_failed"
            | "billing_error"
            | "oauth_org_not_allowed"
            | "account_on_hold"
            | "verification_required" => Self::SignIn,
            "rate_limit" => Self::UsageLimit,
            "server_error" | "overloaded" | "cloud_credential_error" | "unknown" => Self::Outage,
            _ => Self::Other,
        }
    }

    fn of_result(line: &Value) -> Self {
        match (line["terminal_reason"].as_str(), line["api_error_status"].as_u64()) {
            (Some("prompt_too_long" | "blocking_limit"), _) | (_, Some(413)) => Self::ContextFull,
            (Some("budget_exhausted"), _) => Self::BudgetSpent,
            (_, Some(401..=403)) => Self::SignIn,
            (_, Some(429)) => Self::UsageLimit,
            (_, Some(408 | 500..)) | (Some("api_error"), None) => Self::Outage,
            _ => Self::Other,
        }
    }
}

/// Reads the client's output line by line. Only structured fields decide what a line means.
#[derive(Default)]
pub struct Reader {
    /// A missing sign-in has no HTTP status; only the reply before the result names it.
    sign_in_failed: bool,
    model: Option<String>,
    compactions: u32,
}

impl Reader {
    pub fn events(&mut self, line: &[u8]) -> Vec<Event> {
        let line: Value = serde_json::from_slice(line).unwrap_or_default();
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let limit = &line["rate_limit_info"];
        match line["type"].as_str() {
            Some("assistant") => {
                self.sign_in_failed = Failure::named(&text(&line["error"])) == Failure::SignIn;
                let blocks = line["message"]["content"].as_array().into_iter().flatten();
                let event = |block: &Value| match block["type"].as_str()? {
                    "text" => Some(Event::Said(text(&block["text"]))),
                    "tool_use" => Some(Event::Step(Step::new(block["name"].as_str()?, &block["input"]))),
                    _ => None,
                };
                blocks.filter_map(event).collect()
            }
            Some("system") if line["subtype"] == "init" => {
                self.model = line["model"].as_str().map(Into::into);
                vec![Event::Began]
            }
            Some("system") if line["subtype"] == "compact_boundary" => {
                self.compactions += 1;
                Vec::new()
            }
            Some("system") if line["subtype"] == "background_tasks_changed" => {
                vec![Event::BackgroundJobs(line["tasks"].as_array().map_or(0, Vec::len))]
            }
            Some("system") if line["subtype"] == "api_retry" => {
                vec![Event::Retrying(Failure::named(&text(&line["error"])))]
            }
            Some("rate_limit_event") if limit["status"] == "rejected" => {
                vec![Event::Limited { resets_at: super::limit::reset_in(limit) }]
            }
            Some("result") => {
                let failure = if self.sign_in_failed { Failure::SignIn } else { Failure::of_result(&line) };
                // Beside an error, `result` may be only the model's last reply.
                let cause = line["errors"].get(0).filter(|_| line["is_error"] == true);
                vec![Event::Ended(Outcome {
                    failure: (line["is_error"] == true).then_some(failure),
                    text: text(cause.unwrap_or(&line["result"])),
                    session_usd: line["total_cost_usd"].as_f64().unwrap_or_default(),
                    turns: line["num_turns"].as_u64().unwrap_or_default(),
                    model: self.model.clone(),
                    compactions: self.compactions,
                })]
            }
            _ => Vec::new(),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn events(line: Value) -> Vec<Event> {
        Reader::default().events(line.to_string().as_bytes())
    }

    #[test]
    fn words_in_a_reply_are_no_failure() {
        let ended =
            events(json!({"type": "result", "is_error": false, "result": "API Error: 429 usage limit reached"}));
        assert!(matches!(&ended[..], [Event::Ended(Outcome { failure: None, .. })]));
    }

    #[test]
    fn an_account_that_needs_the_person_is_no_outage() {
        let mut reader = Reader::default();
        reader.events(br#"{"type": "assistant", "error": "account_on_hold"}"#);
        let ended = reader.events(br#"{"type": "result", "is_error": true, "terminal_reason": "api_error"}"#);
        assert!(matches!(&ended[..], [Event::Ended(Outcome { failure: Some(Failure::SignIn), .. })]));
    }

    #[test]
    fn only_a_rejected_limit_counts() {
        let limit = |status| {
            let info = json!({"status": status, "overageStatus": "rejected", "resetsAt": 60});
            events(json!({"type": "rate_limit_event", "rate_limit_info": info}))
        };
        assert_eq!(limit("allowed_warning"), []);
        assert_eq!(limit("rejected"), [Event::Limited { resets_at: DateTime::from_timestamp(60, 0) }]);
    }
}
