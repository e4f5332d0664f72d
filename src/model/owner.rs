//! The process that runs a project's loop.

use chrono::{DateTime, Local, Utc};
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Mode {
    Start,
    Run,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Owner {
    pub pid: u32,
    pub mode: Mode,
    pub since: DateTime<Utc>,
    /// Passed to its client, so that hooks can tell that they belong to the loop. The part before the
    /// dot is inherited from an owner that died, so that `stop` ends the jobs of both.
    pub token: String,
}

impl Owner {
    /// "`scaffold run` (pid 412, since Fri 22:05)".
    pub fn describe(&self) -> String {
        let command = if self.mode == Mode::Start { "start" } else { "run" };
        let since = self.since.with_timezone(&Local).format("%a %H:%M");
        format!("`scaffold {command}` (pid {}, since {since})", self.pid)
    }
}
