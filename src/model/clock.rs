//! Time, passed in so that a test can run a month in seconds.

use std::sync::LazyLock;
use std::time::{Duration, Instant};

use chrono::{DateTime, Local, NaiveDateTime, Utc};

use super::schedule::Schedule;

const POLL_INTERVAL: Duration = Duration::from_millis(250);

/// The local time zone's view of a time. It reads no clock.
pub trait Calendar {
    fn local_time(&self, at: DateTime<Utc>) -> NaiveDateTime;
    fn slot_after(&self, schedule: &Schedule, after: DateTime<Utc>) -> DateTime<Utc>;

    /// "07:30" within twenty hours of `now`, and with its date otherwise.
    fn time_of_day(&self, at: DateTime<Utc>, now: DateTime<Utc>) -> String {
        let format = if (at - now).num_hours().abs() < 20 { "%H:%M" } else { "%a %-d %b %H:%M" };
        self.local_time(at).format(format).to_string()
    }
}

pub trait Clock: Calendar {
    fn now(&self) -> DateTime<Utc>;
    /// For timeouts. It never jumps, and it stands still while the machine sleeps.
    fn uptime(&self) -> Duration;
    /// Sleeps for one polling interval, or until `deadline` if that is sooner.
    fn sleep(&self, deadline: Option<DateTime<Utc>>);
}

pub struct SystemClock;

impl Calendar for SystemClock {
    fn local_time(&self, at: DateTime<Utc>) -> NaiveDateTime {
        at.with_timezone(&Local).naive_local()
    }

    fn slot_after(&self, schedule: &Schedule, after: DateTime<Utc>) -> DateTime<Utc> {
        schedule.next_after(after, &Local)
    }
}

impl Clock for SystemClock {
    fn now(&self) -> DateTime<Utc> {
        Utc::now()
    }

    fn uptime(&self) -> Duration {
        static START: LazyLock<Instant> = LazyLock::new(Instant::now);
        START.elapsed()
    }

    fn sleep(&self, deadline: Option<DateTime<Utc>>) {
        let left = deadline.map(|deadline| (deadline - self.now()).to_std().unwrap_or_default());
        std::thread::sleep(left.unwrap_or(POLL_INTERVAL).min(POLL_INTERVAL));
    }
}

pub fn time_of_day(at: DateTime<Utc>, now: DateTime<Utc>) -> String {
    SystemClock.time_of_day(at, now)
}
