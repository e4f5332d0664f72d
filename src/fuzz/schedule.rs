use chrono::{DateTime, Utc};
use chrono_tz::{America, Australia, Europe};
use proptest::sample::select;

use super::{fuzz, mutants};
use crate::model::schedule::Schedule;

const SAMPLES: &[&str] = &["7,37 * * * *", "*/20 9-17 1 jan-jun fri-sun", "30 2 29 2 *", "0 0 */2 * 1", "@daily"];
const TOKENS: &[&str] =
    &["0", "1", "7", "31", "99", "4294967296", ",", ",1", "-", "-3", "/", "/2", "*", "?", "L", "#", "+", "sun", "FEB"];

#[test]
fn any_text_is_rejected_or_matches_croner() {
    let zones = select(&[Europe::Berlin, America::Santiago, Australia::Lord_Howe][..]);
    fuzz((mutants(SAMPLES, TOKENS), 1_700_000_000..1_900_000_000_i64, zones), |(mutant, seconds, zone)| {
        let Ok(schedule) = mutant.text().parse::<Schedule>() else { return };
        let after = DateTime::from_timestamp(seconds, 0).unwrap();
        // The numeric form is what the client's cron is given.
        let oracle: croner::Cron = schedule.numeric().parse().unwrap();
        assert_eq!(schedule.next_after(after, &Utc), oracle.find_next_occurrence(&after, false).unwrap());
        assert!(
            (after.timestamp() + 1..after.timestamp() + 9 * 366 * 86_400)
                .contains(&schedule.next_after(after, &zone).timestamp())
        );
        assert_eq!(schedule.to_string().parse(), Ok(schedule));
    });
}
