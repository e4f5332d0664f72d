//! Keeps our task in the client's cron: armed, renewed, and due when a tick is wanted.

use std::path::Path;

use anyhow::Result;
use chrono::{DateTime, TimeDelta, Utc};

use crate::agent::claude::tasks::Task;
use crate::model::clock::Clock;
use crate::model::schedule::Schedule;

/// The client ends a task after seven days.
const RENEW_AFTER: TimeDelta = TimeDelta::days(3);
/// How far back a task may be dated to make it due, the shortest first.
const BACKDATES: [TimeDelta; 3] = [TimeDelta::minutes(2), TimeDelta::minutes(62), TimeDelta::hours(26)];

#[derive(Default)]
pub struct Cron {
    armed: Option<Armed>,
}

struct Armed {
    task: Task,
    schedule: Schedule,
    wanted: Option<DateTime<Utc>>,
}

impl Cron {
    /// Writes a new task if the one in the file is out of date. The client notices only a new id.
    pub fn update(
        &mut self,
        root: &Path,
        schedule: &Schedule,
        wanted: Option<DateTime<Utc>>,
        clock: &dyn Clock,
    ) -> Result<()> {
        let now = clock.now();
        let is_current = |armed: &Armed| {
            armed.wanted == wanted
                && armed.schedule == *schedule
                && now - armed.task.created < RENEW_AFTER
                && armed.task.is_armed(root)
        };
        if self.armed.as_ref().is_some_and(is_current) {
            return Ok(());
        }
        let id = self.armed.as_ref().map_or(1, |armed| armed.task.id % 4096 + 1);
        let mut task = Task { id, cron: schedule.numeric(), created: now };
        if wanted.is_some() {
            let has_slot = |created: &DateTime<Utc>| clock.slot_after(schedule, *created) < now - TimeDelta::seconds(5);
            match BACKDATES.iter().map(|back| now - *back).find(has_slot) {
                Some(created) => task.created = created,
                // Replaces a sparse schedule until this tick is decided.
                None => (task.cron, task.created) = ("* * * * *".into(), now - BACKDATES[0]),
            }
        }
        task.arm(root)?;
        self.armed = Some(Armed { task, schedule: schedule.clone(), wanted });
        Ok(())
    }
}
