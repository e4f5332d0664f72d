//! Notices a new brief between ticks. It polls, since network mounts send no events.

use chrono::{DateTime, TimeDelta, Utc};

use crate::facts::{self, Facts};

/// A brief may still be being typed.
const QUIET_TIME: TimeDelta = TimeDelta::seconds(30);
const POLL_INTERVAL: TimeDelta = TimeDelta::seconds(1);

pub struct Watcher {
    last_poll: DateTime<Utc>,
    signature: Option<String>,
    quiet_at: Option<DateTime<Utc>>,
}

impl Watcher {
    pub fn new(facts: &Facts) -> Self {
        let signature = facts::briefs::signature(&facts.project).map(|(signature, _)| signature);
        Self { last_poll: facts.now, signature, quiet_at: None }
    }

    /// True once for each change that left a new brief, when the folder has been quiet.
    pub fn has_settled_brief(&mut self, facts: &Facts) -> bool {
        if (facts.now - self.last_poll).abs() < POLL_INTERVAL {
            return false;
        }
        self.last_poll = facts.now;
        let (signature, written) = facts::briefs::signature(&facts.project).unzip();
        if signature != self.signature {
            self.signature = signature;
            self.quiet_at = written.map(|written| facts.now.min(written.into()) + QUIET_TIME);
            return false;
        }
        self.quiet_at.take_if(|at| *at <= facts.now).is_some() && !facts.briefs().new.is_empty()
    }
}
