//! What a client reports during a turn, and how the turn ends.

use chrono::{DateTime, Utc};

use super::tool_call::ToolCall;

#[derive(Clone, Debug, PartialEq)]
pub enum StreamEvent {
    /// Another turn may follow a result, when a background job ends.
    TurnStarted,
    BackgroundJobs(usize),
    Step(ToolCall),
    Text(String),
    /// A request failed, and the client will retry it.
    Retrying(Failure),
    /// A subscription's limit was reached.
    Limited {
        resets_at: Option<DateTime<Utc>>,
    },
    Ended(Outcome),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Outcome {
    pub failure: Option<Failure>,
    /// The final message, or the client's error message.
    pub text: String,
    /// For the whole session, including earlier turns.
    pub session_usd: f64,
    /// Zero if a hook refused the prompt.
    pub turns: u64,
    /// The full name of the model that the turn began with.
    pub model: Option<String>,
    /// The successful ones of this launch.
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

/// What an interactive session is doing.
#[derive(Clone, Debug, PartialEq)]
pub enum Presence {
    Idle,
    Busy,
    /// A dialog is on screen.
    Waiting(String),
}
