//! Parses time arguments, such as "07:00", "8h", "2027-01-04" or "2027-01-04 07:00".

use chrono::{DateTime, Local, NaiveDate, NaiveDateTime, NaiveTime, TimeDelta, Utc};

pub fn future(input: &str) -> Result<DateTime<Utc>, String> {
    let now = Utc::now();
    parse(input, now, 1).and_then(|at| if at > now { Ok(at) } else { Err("that time has passed".into()) })
}

pub fn past(input: &str) -> Result<DateTime<Utc>, String> {
    let now = Utc::now();
    parse(input, now, -1).and_then(|at| if at <= now { Ok(at) } else { Err("that time is in the future".into()) })
}

/// A time of day or a duration is resolved forwards (1) or backwards (-1) from `now`.
fn parse(input: &str, now: DateTime<Utc>, direction: i32) -> Result<DateTime<Utc>, String> {
    let lower = input.trim().to_lowercase();
    let today = now.with_timezone(&Local).date_naive();
    // A time that daylight saving skips is moved an hour later.
    let local = |wall: NaiveDateTime| {
        [wall, wall + TimeDelta::hours(1)]
            .iter()
            .find_map(|wall| wall.and_local_timezone(Local).earliest())
            .map(|at| at.to_utc())
    };
    let exact = || Some(DateTime::parse_from_rfc3339(input.trim()).ok()?.to_utc());
    let duration = || {
        let duration = TimeDelta::from_std(humantime::parse_duration(lower.trim_end_matches(" ago")).ok()?).ok()?;
        now.checked_add_signed(duration * direction)
    };
    let time_of_day = || {
        let with_minutes =
            if lower.contains(':') { lower.clone() } else { lower.replace("am", ":00am").replace("pm", ":00pm") };
        let compact = with_minutes.replace(' ', "");
        let time = ["%H:%M", "%H:%M:%S", "%I:%M%p"]
            .iter()
            .find_map(|format| NaiveTime::parse_from_str(&compact, format).ok())?;
        let on = |days: i32| local((today + TimeDelta::days(days.into())).and_time(time));
        on(0).filter(|at| (*at > now) == (direction > 0)).or_else(|| on(direction))
    };
    let dated = || {
        let formats = ["%Y-%m-%d %H:%M", "%Y-%m-%d %H:%M:%S", "%Y-%m-%dt%H:%M", "%Y-%m-%dt%H:%M:%S"];
        let date = match lower.as_str() {
            "yesterday" => today.pred_opt(),
            "today" => Some(today),
            "tomorrow" => today.succ_opt(),
            date => NaiveDate::parse_from_str(date, "%Y-%m-%d").ok(),
        };
        let wall = formats.iter().find_map(|format| NaiveDateTime::parse_from_str(&lower, format).ok());
        local(wall.or(date.map(NaiveDateTime::from))?)
    };
    let at = exact().or_else(duration).or_else(time_of_day).or_else(dated);
    at.ok_or_else(|| "give a time such as 07:00, a duration such as 8h or 3d, or a date such as 2027-01-04".into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_of_day_resolves_to_the_nearest_one_in_the_given_direction() {
        let local = |wall: &str| wall.parse::<NaiveDateTime>().unwrap().and_local_timezone(Local).unwrap().to_utc();
        let now = local("2027-01-04T22:00:00");
        for (input, direction, expected) in [
            ("07:00", 1, "2027-01-05T07:00:00"),
            ("7 AM", 1, "2027-01-05T07:00:00"),
            ("23:30", 1, "2027-01-04T23:30:00"),
            ("23:30", -1, "2027-01-03T23:30:00"),
            ("2 days ago", -1, "2027-01-02T22:00:00"),
            ("yesterday", -1, "2027-01-03T00:00:00"),
            ("2027-01-06 08:15", 1, "2027-01-06T08:15:00"),
        ] {
            assert_eq!(parse(input, now, direction), Ok(local(expected)), "{input}");
        }
        assert!(parse("25:00", now, 1).is_err());
    }
}
