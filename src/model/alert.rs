//! Conditions that need the user, and notifications of them.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

pub const LOG_ALERT_PREFIX: &str = "the session log is not committed: ";

/// At most one alert of each kind is active, until its cause is fixed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AlertKind {
    /// The checkout has lost the project's own files.
    Checkout,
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

/// The `event` that `notify.command` receives.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Topic {
    NeedsYou,
    QueueDrained,
    BudgetSpent,
    LoopFailed,
    LoopEnded,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Notification {
    pub topic: Topic,
    pub message: String,
    pub at: DateTime<Utc>,
}
