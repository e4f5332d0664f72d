//! The timeline: INTENT.md's age as a sawtooth, over lanes of events. Positions are percentages.

use std::fmt::Write;

use chrono::{DateTime, Local, TimeDelta, Utc};
use serde::Serialize;

use super::{Subject, days, local, within};
use crate::facts::history::Document;
use crate::report::audit::STALE_HOURS;

const TITLES_KEPT: usize = 3;
const MOST_LABELS: i64 = 8;
const DAY: i64 = 24 * 60;
/// In minutes.
const LABEL_STEPS: [i64; 14] = [1, 2, 5, 10, 15, 30, 60, 120, 180, 360, 720, DAY, 2 * DAY, 7 * DAY];

#[derive(Serialize)]
pub struct Chart {
    /// The corners of the sawtooth's area, as SVG points. Empty if INTENT.md was never committed.
    sawtooth: String,
    stale_y: f64,
    hours: Vec<Label>,
    times: Vec<Label>,
    lanes: Vec<Lane>,
}

#[derive(Serialize)]
struct Label {
    at: f64,
    text: String,
}

#[derive(Serialize)]
struct Lane {
    name: &'static str,
    marks: Vec<Mark>,
}

#[derive(Serialize)]
struct Mark {
    x: f64,
    class: &'static str,
    title: String,
    /// The id of what it leads to.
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

    fn labels(self) -> Vec<Label> {
        let least = (self.end - self.start).num_minutes() / MOST_LABELS + 1;
        let step = LABEL_STEPS.into_iter().find(|step| *step >= least).unwrap_or((least / DAY + 1) * DAY);
        // Steps are taken on the wall clock, so that they stay round when its offset changes.
        let wall = |at: DateTime<Utc>| at.with_timezone(&Local).naive_local().and_utc().timestamp().div_euclid(60);
        let label = |index: i64| {
            let wall = DateTime::from_timestamp(index * step * 60, 0)?.naive_utc();
            let at = wall.and_local_timezone(Local).earliest()?.to_utc();
            let format = match index * step % DAY {
                0 if step > 40 * DAY => "%b %Y",
                0 => "%-d %b",
                _ => "%H:%M",
            };
            Some(Label { at: self.x(at), text: wall.format(format).to_string() })
        };
        (wall(self.start).div_euclid(step) + 1..=wall(self.end).div_euclid(step)).filter_map(label).collect()
    }
}

/// To a tenth, which is about a pixel.
pub fn percent(part: f64, whole: f64) -> f64 {
    if whole > 0.0 { (part / whole * 1000.0).round() / 10.0 } else { 0.0 }
}

impl Chart {
    pub fn of(subject: &Subject, start: DateTime<Utc>, end: DateTime<Utc>) -> Self {
        let margin = ((end - start) / 100).max(TimeDelta::seconds(30));
        let axis = Axis { start: start - margin, end: end + margin };
        let ages = ages(subject, start, end);
        let oldest = ages.iter().map(|(_, hours)| *hours).fold(1.25 * STALE_HOURS, f64::max);
        let step = round_step(oldest / 4.0);
        let top = (oldest / step).ceil() * step;
        let y = |hours: f64| percent(top - hours, top);

        let mut sawtooth = String::new();
        let ground = |corner: Option<&(DateTime<Utc>, f64)>| corner.map(|(at, _)| (*at, 0.0));
        for (at, hours) in ground(ages.first()).into_iter().chain(ages.iter().copied()).chain(ground(ages.last())) {
            let _ = write!(sawtooth, "{},{} ", axis.x(at), y(hours));
        }
        let levels = (0..=(top / step) as u32).map(|level| f64::from(level) * step);
        Self {
            sawtooth,
            stale_y: y(STALE_HOURS),
            hours: levels.map(|hours| Label { at: y(hours), text: format!("{hours} h") }).collect(),
            times: axis.labels(),
            lanes: lanes(subject, axis, start, end),
        }
    }
}

/// The least of 1, 2, 5, 10, 20… that reaches `least`.
fn round_step(least: f64) -> f64 {
    let mut steps = (0..12).flat_map(|power| [1.0, 2.0, 5.0].map(|digit| digit * 10f64.powi(power)));
    steps.find(|step| *step >= least).unwrap_or(least)
}

/// INTENT.md's age in hours at each corner of the sawtooth.
fn ages(subject: &Subject, start: DateTime<Utc>, end: DateTime<Utc>) -> Vec<(DateTime<Utc>, f64)> {
    let changes = subject.audit.commits.iter().filter(|commit| commit.changed.contains(&Document::Intent));
    let changes: Vec<_> = changes.map(|commit| commit.at).take_while(|at| *at <= end).collect();
    let teeth = changes.iter().zip(changes.iter().skip(1).chain([&end])).filter(|(_, until)| **until >= start);
    let corners = teeth.flat_map(|(changed, until)| [start.max(*changed), *until].map(|at| (at, at - *changed)));
    corners.map(|(at, age)| (at, age.as_seconds_f64() / 3600.0)).collect()
}

fn lanes(subject: &Subject, axis: Axis, start: DateTime<Utc>, end: DateTime<Utc>) -> Vec<Lane> {
    let (audit, activity) = (subject.audit, &subject.audit.activity);
    let mark = |at, class, words: &str| Mark {
        x: axis.x(at),
        class,
        title: format!("{} {words}", local(at, "%-d %b %H:%M")),
        target: None,
    };
    let commits = within(&audit.commits, |it| it.at, start, end).filter(|(_, it)| it.is_work).map(|(_, it)| {
        mark(it.at, if it.changed.contains(&Document::Intent) { "intent" } else { "plain" }, &subject.line(&it.subject))
    });
    let ticks = || within(&activity.ticks, |it| it.at, start, end);
    let tick_marks = ticks().map(|(index, tick)| {
        let (class, verdict) = days::verdict(audit, index);
        Mark { target: Some(subject.tick_id(index)), ..mark(tick.at, class, verdict.as_deref().unwrap_or("tick")) }
    });
    let duty_cues = ticks().filter_map(|(_, tick)| {
        let duties = days::duties(&tick.what);
        (!duties.is_empty()).then(|| mark(tick.at, "cue", &duties.join(", ")))
    });
    let other_cues = within(&activity.cues, |it| it.at, start, end).map(|(_, it)| mark(it.at, "cue", &it.what));
    let compactions = within(&activity.compactions, |it| it.at, start, end);
    vec![
        Lane::of("Commits", commits),
        Lane::of("Ticks", tick_marks),
        Lane::of("Cues", duty_cues.chain(other_cues)),
        Lane::of("Compactions", compactions.map(|(_, it)| mark(it.at, "compaction", "compaction"))),
    ]
}

impl Lane {
    /// Marks that would hide each other are drawn as one, and the plain ones underneath.
    fn of(name: &'static str, marks: impl Iterator<Item = Mark>) -> Self {
        let mut marks: Vec<_> = marks.collect();
        marks.sort_by_key(|mark| (mark.class != "plain", mark.class, mark.x.to_bits()));
        marks.dedup_by(|later, kept| {
            let is_hidden = (later.class, later.x) == (kept.class, kept.x);
            match kept.title.lines().count() {
                ..TITLES_KEPT if is_hidden => kept.title.extend(["\n", &later.title]),
                TITLES_KEPT if is_hidden => kept.title.push_str("\n…"),
                _ => {}
            }
            is_hidden
        });
        Self { name, marks }
    }
}
