//! The timeline: INTENT.md's age as a sawtooth, over lanes of events. Positions are percentages.

use chrono::{DateTime, Local, TimeDelta, Utc};
use minijinja::value::Serde;
use minijinja::{Value, context};
use serde::Serialize;

use super::{ProjectView, local, within};
use crate::facts::history::Document;
use crate::report::activity::Duty;
use crate::report::audit::{Audit, STALE_HOURS, Staleness};

const MAX_TITLES: usize = 3;
const MAX_LABELS: i64 = 8;
const DAY: i64 = 24 * 60;
/// In minutes.
const LABEL_STEPS: [i64; 14] = [1, 2, 5, 10, 15, 30, 60, 120, 180, 360, 720, DAY, 2 * DAY, 7 * DAY];

#[derive(Serialize)]
struct Marker {
    x: f64,
    class: &'static str,
    title: String,
    /// The id of the element that it links to.
    target: Option<String>,
}

#[derive(Clone, Copy)]
struct Axis {
    start: DateTime<Utc>,
    end: DateTime<Utc>,
}

impl Axis {
    fn x(self, at: DateTime<Utc>) -> f64 {
        percent((at - self.start).as_seconds_f64(), (self.end - self.start).as_seconds_f64())
    }

    fn labels(self) -> Vec<Value> {
        let minimum = (self.end - self.start).num_minutes() / MAX_LABELS + 1;
        let step = LABEL_STEPS.into_iter().find(|step| *step >= minimum).unwrap_or((minimum / DAY + 1) * DAY);
        // Steps are in local time, so that labels stay round when the UTC offset changes.
        let wall = |at: DateTime<Utc>| at.with_timezone(&Local).naive_local().and_utc().timestamp().div_euclid(60);
        let label = |index: i64| {
            let wall = DateTime::from_timestamp(index * step * 60, 0)?.naive_utc();
            let at = wall.and_local_timezone(Local).earliest()?.to_utc();
            let format = match index * step % DAY {
                0 if step > 40 * DAY => "%b %Y",
                0 => "%-d %b",
                _ => "%H:%M",
            };
            Some(context! { at => self.x(at), text => wall.format(format).to_string() })
        };
        (wall(self.start).div_euclid(step) + 1..=wall(self.end).div_euclid(step)).filter_map(label).collect()
    }
}

/// Rounded to a tenth, which is about one pixel.
pub fn percent(part: f64, whole: f64) -> f64 {
    if whole > 0.0 { (part / whole * 1000.0).round() / 10.0 } else { 0.0 }
}

pub fn timeline(view: &ProjectView, start: DateTime<Utc>, end: DateTime<Utc>) -> Value {
    let margin = ((end - start) / 100).max(TimeDelta::seconds(30));
    let axis = Axis { start: start - margin, end: end + margin };
    let ages = ages(view, start, end);
    let oldest = ages.iter().map(|(_, hours)| *hours).fold(1.25 * STALE_HOURS, f64::max);
    let step = round_step(oldest / 4.0);
    let top = (oldest / step).ceil() * step;
    let y = |hours: f64| percent(top - hours, top);

    let baseline = |corner: Option<&(DateTime<Utc>, f64)>| corner.map(|(at, _)| (*at, 0.0));
    let corners = baseline(ages.first()).into_iter().chain(ages.iter().copied()).chain(baseline(ages.last()));
    let levels = (0..=(top / step) as u32).map(|level| f64::from(level) * step);
    context! {
        // SVG points. Empty if INTENT.md was never committed.
        sawtooth => corners.map(|(at, hours)| format!("{},{} ", axis.x(at), y(hours))).collect::<String>(),
        stale_y => y(STALE_HOURS),
        hours => levels.map(|hours| context! { at => y(hours), text => format!("{hours} h") }).collect::<Vec<_>>(),
        times => axis.labels(),
        lanes => lanes(view, axis, start, end),
    }
}

/// A tick's CSS class and, unless it is an ordinary tick, a label.
pub fn verdict(audit: &Audit, index: usize) -> (&'static str, Option<String>) {
    match audit.staleness[index] {
        Staleness::Answered(delay) => {
            ("answered", Some(format!("stale, answered in {:.1} min", delay.as_seconds_f64() / 60.0)))
        }
        _ if audit.activity.ticks[index].data.failed => ("failed", Some("failed".into())),
        Staleness::Unanswered => ("unanswered", Some("stale, unanswered".into())),
        Staleness::NotStale => ("plain", None),
    }
}

/// The smallest of 1, 2, 5, 10, 20… that is at least `minimum`.
fn round_step(minimum: f64) -> f64 {
    let mut steps = (0..12).flat_map(|power| [1.0, 2.0, 5.0].map(|digit| digit * 10f64.powi(power)));
    steps.find(|step| *step >= minimum).unwrap_or(minimum)
}

/// INTENT.md's age in hours at each corner of the sawtooth.
fn ages(view: &ProjectView, start: DateTime<Utc>, end: DateTime<Utc>) -> Vec<(DateTime<Utc>, f64)> {
    let changes = view.audit.commits.iter().filter(|commit| commit.changed.contains(&Document::Intent));
    let changes: Vec<_> = changes.map(|commit| commit.at).take_while(|at| *at <= end).collect();
    let teeth = changes.iter().zip(changes.iter().skip(1).chain([&end])).filter(|(_, until)| **until >= start);
    let corners = teeth.flat_map(|(changed, until)| [start.max(*changed), *until].map(|at| (at, at - *changed)));
    corners.map(|(at, age)| (at, age.as_seconds_f64() / 3600.0)).collect()
}

fn lanes(view: &ProjectView, axis: Axis, start: DateTime<Utc>, end: DateTime<Utc>) -> Vec<Value> {
    let (audit, activity) = (view.audit, &view.audit.activity);
    let marker = |at, class, text: &str| Marker {
        x: axis.x(at),
        class,
        title: format!("{} {text}", local(at, "%-d %b %H:%M")),
        target: None,
    };
    let commits = within(&audit.commits, |it| it.at, start, end).filter(|(_, it)| it.is_work).map(|(_, it)| {
        marker(it.at, if it.changed.contains(&Document::Intent) { "intent" } else { "plain" }, &view.line(&it.subject))
    });
    let ticks = || within(&activity.ticks, |it| it.at, start, end);
    let tick_markers = ticks().map(|(index, tick)| {
        let (class, verdict) = verdict(audit, index);
        Marker { target: Some(view.tick_id(index)), ..marker(tick.at, class, verdict.as_deref().unwrap_or("tick")) }
    });
    let duty_cues = ticks().filter_map(|(_, tick)| {
        // The queue is omitted, because nearly every tick cues it.
        let cued = Duty::ALL.into_iter().filter(|duty| *duty != Duty::Queue && tick.data.cues.includes(*duty));
        let duties: Vec<_> = cued.map(Duty::name).collect();
        (!duties.is_empty()).then(|| marker(tick.at, "cue", &duties.join(", ")))
    });
    let other_cues = within(&activity.cues, |it| it.at, start, end).map(|(_, it)| marker(it.at, "cue", &it.data));
    let compactions = within(&activity.compactions, |it| it.at, start, end);
    vec![
        lane("Commits", commits),
        lane("Ticks", tick_markers),
        lane("Cues", duty_cues.chain(other_cues)),
        lane("Compactions", compactions.map(|(_, it)| marker(it.at, "compaction", "compaction"))),
    ]
}

/// Overlapping markers are merged, and plain ones are drawn first so that the others cover them.
fn lane(name: &str, markers: impl Iterator<Item = Marker>) -> Value {
    let mut markers: Vec<_> = markers.collect();
    markers.sort_by_key(|marker| (marker.class != "plain", marker.class, marker.x.to_bits()));
    markers.dedup_by(|later, kept| {
        let is_hidden = (later.class, later.x) == (kept.class, kept.x);
        match kept.title.lines().count() {
            ..MAX_TITLES if is_hidden => kept.title.extend(["\n", &later.title]),
            MAX_TITLES if is_hidden => kept.title.push_str("\n…"),
            _ => {}
        }
        is_hidden
    });
    context! { name, markers => Serde(markers) }
}
