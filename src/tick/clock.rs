//! Time, passed in so that a test can run a month in seconds.

use std::time::Duration;

use chrono::{DateTime, Local, NaiveDate, Utc};

use crate::schedule::Schedule;

pub trait Clock {
    fn now(&self) -> DateTime<Utc>;
    fn date_of(&self, at: DateTime<Utc>) -> NaiveDate;
    fn slot_after(&self, schedule: &Schedule, after: DateTime<Utc>) -> DateTime<Utc>;
    /// Waits a while, and no longer than `until` unless the machine sleeps.
    fn nap(&self, until: DateTime<Utc>);

    fn today(&self) -> NaiveDate {
        self.date_of(self.now())
    }
}

pub struct SystemClock;

impl Clock for SystemClock {
    fn now(&self) -> DateTime<Utc> {
        Utc::now()
    }

    fn date_of(&self, at: DateTime<Utc>) -> NaiveDate {
        at.with_timezone(&Local).date_naive()
    }

    fn slot_after(&self, schedule: &Schedule, after: DateTime<Utc>) -> DateTime<Utc> {
        schedule.next_after(after, &Local)
    }

    fn nap(&self, until: DateTime<Utc>) {
        std::thread::sleep((until - self.now()).to_std().unwrap_or_default().min(Duration::from_millis(250)));
    }
}

/// "07:30" within the next or last twenty hours, and with its date otherwise.
pub fn time_of_day(at: DateTime<Utc>, now: DateTime<Utc>) -> String {
    let format = if (at - now).num_hours().abs() < 20 { "%H:%M" } else { "%a %-d %b %H:%M" };
    at.with_timezone(&Local).format(format).to_string()
}
