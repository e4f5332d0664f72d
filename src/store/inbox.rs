//! The person's messages: those that wait for the agent, and the latest that reached it.

use anyhow::Result;
use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use super::{Project, cache};

const FILE: &str = "inbox.json";
/// A message must fit whole into the context that one hook may add.
pub const MESSAGE_LIMIT: usize = 6000;
const KEPT: usize = 50;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Message {
    pub at: DateTime<Utc>,
    pub text: String,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Inbox {
    /// From `tell`, verbatim and oldest first.
    pub waiting: Vec<Message>,
    /// Handed to the turn under way. They wait again if it fails.
    pub in_flight: Vec<Message>,
    /// Told or typed, redacted and oldest first.
    pub latest: Vec<Message>,
}

impl Inbox {
    pub fn load(project: &Project) -> Self {
        cache::load(&project.local(FILE))
    }

    pub fn update<R>(project: &Project, change: impl FnOnce(&mut Self) -> R) -> Result<R> {
        cache::update(&project.local(FILE), change)
    }

    pub fn remember(&mut self, redacted: Message) {
        if !self.latest.contains(&redacted) {
            self.latest.push(redacted);
            self.latest.drain(..self.latest.len().saturating_sub(KEPT));
        }
    }

    pub fn put_back(&mut self) {
        self.waiting.splice(..0, self.in_flight.drain(..));
    }
}
