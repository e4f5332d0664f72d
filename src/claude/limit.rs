//! When a subscription's usage limit resets. Hooks are not told, but the transcript is.

use std::path::Path;
use std::time::Duration;

use chrono::{DateTime, Utc};
use serde_json::Value;

const TAIL: u64 = 256 << 10;

/// From a `rate_limit_info` or `quotaLimits` object.
pub(super) fn reset_in(info: &Value) -> Option<DateTime<Utc>> {
    DateTime::from_timestamp(info["resetsAt"].as_i64().filter(|_| info["status"] == "rejected")?, 0)
}

/// The reset that lies after `now`. It waits briefly, as the line may come after the hook.
pub fn next_reset(transcript: &Path, now: DateTime<Utc>) -> Option<DateTime<Utc>> {
    (0..20).find_map(|attempt| {
        std::thread::sleep(Duration::from_millis(100) * u32::from(attempt > 0));
        latest_reset(transcript).filter(|reset| *reset > now)
    })
}

fn latest_reset(transcript: &Path) -> Option<DateTime<Utc>> {
    let tail = super::context::tail(transcript, TAIL)?;
    let mut lines = tail.rsplit(|byte| *byte == b'\n').flat_map(serde_json::from_slice::<Value>);
    reset_in(&lines.find(|line| line["type"] == "assistant")?["quotaLimits"])
}
