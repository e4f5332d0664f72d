//! An error in a cue, with its line and a hint.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Diagnostic {
    pub line: usize,
    #[serde(rename = "what")]
    pub message: String,
    pub hint: String,
}

impl Diagnostic {
    pub fn new(line: usize, message: impl Into<String>, hint: impl Into<String>) -> Self {
        Self { line, message: message.into(), hint: hint.into() }
    }

    pub fn describe(&self, file: &str) -> String {
        format!("{file}:{}: {} (hint: {})", self.line, self.message, self.hint)
    }
}
