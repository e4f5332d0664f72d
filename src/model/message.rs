//! A message from the user to the agent.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

/// A message must fit whole into the context that one hook can add.
pub const MESSAGE_LIMIT: usize = 6000;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Message {
    pub at: DateTime<Utc>,
    pub text: String,
}

impl Message {
    /// As the agent receives it.
    pub fn to_context(&self) -> String {
        format!("[scaffold] A message from the user:\n{}", self.text)
    }
}
