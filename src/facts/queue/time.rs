//! The time in a `WAITING until` tag.

use chrono::{DateTime, FixedOffset, NaiveDate, NaiveTime, TimeDelta, TimeZone, Utc};

/// Parses a date, a time of day or both, in `zone` unless the text names its own. A bare time of day is the occurrence
/// nearest to when the file was `written`.
pub fn parse(text: &str, written: DateTime<Utc>, zone: &impl TimeZone) -> Option<DateTime<Utc>> {
    let date = ["%Y-%m-%d", "%Y/%m/%d"].iter().find_map(|format| NaiveDate::parse_and_remainder(text, format).ok());
    // Otherwise 04/05/2031 would be a day in the year 4.
    let date = date.filter(|_| text.bytes().take_while(u8::is_ascii_digit).count() == 4);
    let rest = date.map_or(text, |(_, rest)| rest.trim_start_matches(['T', ' ', ',', '\n']).trim_start_matches("at "));
    let formats = ["%I:%M %p", "%H:%M:%S%.f", "%H:%M"];
    let time = formats.iter().find_map(|format| NaiveTime::parse_and_remainder(rest, format).ok());
    // Otherwise "2031-05-04 14h30" would be that day's midnight.
    if time.is_none() && rest.starts_with(|c: char| c.is_ascii_digit()) {
        return None;
    }
    let suffix = time.map_or("", |(_, suffix)| suffix.trim_start());
    let word = suffix.split(|c: char| !c.is_ascii_alphabetic()).next().unwrap_or_default();
    let is_utc = ["Z", "UTC", "GMT"].contains(&word);
    let numbers = if is_utc { &suffix[word.len()..] } else { suffix };
    let offset = parse_offset(numbers).or(FixedOffset::east_opt(0).filter(|_| is_utc));
    let on = |day: NaiveDate| {
        let local = day.and_time(time.map_or(NaiveTime::MIN, |(time, _)| time));
        match offset {
            Some(offset) => offset.from_local_datetime(&local).single().map(|at| at.to_utc()),
            // An hour that summer time skips is read as the next.
            None => [local, local.checked_add_signed(TimeDelta::hours(1))?]
                .iter()
                .find_map(|local| zone.from_local_datetime(local).latest().map(|at| at.to_utc())),
        }
    };
    match date {
        Some((day, _)) => on(day),
        None => time.and_then(|_| {
            let days = (-1..=1).map(|days| written.date_naive() + TimeDelta::days(days));
            days.filter_map(on).min_by_key(|at| (*at - written).abs())
        }),
    }
}

/// `+02:00`, `-0700` or `+1`.
fn parse_offset(text: &str) -> Option<FixedOffset> {
    let mut sign_and_digits = text.split(|c: char| !c.is_ascii_digit() && !matches!(c, '+' | '-' | ':'));
    let offset = sign_and_digits.next().filter(|offset| offset.starts_with(['+', '-']))?.trim_end_matches(':');
    offset.parse().ok().or_else(|| FixedOffset::east_opt(i32::from(offset.parse::<i8>().ok()?) * 3600))
}
