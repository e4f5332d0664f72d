//! Day by day: the cost, and each tick.

use std::collections::BTreeMap;

use chrono::{DateTime, Local, NaiveDate, SubsecRound, TimeDelta, Utc};
use serde::Serialize;

use super::chart::{Chart, percent};
use super::{Subject, dollars, local, within};
use crate::model::Spend;
use crate::report::activity::{Duty, Event, Story, Tick};
use crate::report::audit::{Audit, Staleness};
use crate::text;

/// Over a longer period the whole timeline is too dense to read, so each day has its own as well.
const READABLE_PERIOD: TimeDelta = TimeDelta::days(3);
const COMMITS_KEPT: usize = 20;
const DAY: &str = "%a %-d %b %Y";

#[derive(Serialize)]
pub struct Day<'a> {
    name: String,
    chart: Option<Chart>,
    ticks: Vec<TickView<'a>>,
}

#[derive(Serialize)]
struct TickView<'a> {
    id: String,
    time: String,
    class: &'static str,
    verdict: Option<String>,
    mid_turn: bool,
    gist: String,
    usd: String,
    story: Option<&'a Story>,
    commits: Vec<(&'a str, String)>,
    commit_count: usize,
}

#[derive(Serialize)]
pub struct CostBar {
    day: String,
    percent: f64,
    usd: String,
    tokens: String,
}

fn date(at: DateTime<Utc>) -> NaiveDate {
    at.with_timezone(&Local).date_naive()
}

pub fn costs(replies: &[Event<Spend>]) -> Vec<CostBar> {
    let mut days: BTreeMap<NaiveDate, Spend> = BTreeMap::new();
    replies.iter().for_each(|reply| *days.entry(date(reply.at)).or_default() += reply.what);
    let dearest = days.values().map(|spend| spend.usd).fold(0.0, f64::max);
    let bar = |(day, spend): (NaiveDate, Spend)| CostBar {
        day: day.format("%a %-d %b").to_string(),
        percent: percent(spend.usd, dearest),
        usd: dollars(spend.usd),
        tokens: text::rounded(spend.tokens),
    };
    days.into_iter().map(bar).collect()
}

pub fn of<'a>(subject: &Subject<'a>) -> Vec<Day<'a>> {
    let has_charts = subject.period().is_some_and(|(start, end)| end - start > READABLE_PERIOD);
    let (ticks, mut first) = (&subject.audit.activity.ticks, 0);
    let day = |ticks: &[Event<Tick>]| {
        let places = first..first + ticks.len();
        first = places.end;
        let (start, end) = (ticks[0].at, end_of(subject.audit, places.end - 1));
        Day {
            name: local(start, DAY),
            chart: has_charts.then(|| Chart::of(subject, start, end)),
            ticks: places.map(|index| view(subject, index)).collect(),
        }
    };
    ticks.chunk_by(|a, b| date(a.at) == date(b.at)).map(day).collect()
}

/// Its last reply, or the next tick if that cut in while a step was running.
fn end_of(audit: &Audit, index: usize) -> DateTime<Utc> {
    let (tick, next) = (&audit.activity.ticks[index], audit.activity.ticks.get(index + 1));
    let last_reply = tick.what.story.as_ref().and_then(|story| story.last_reply);
    next.filter(|next| next.what.mid_turn).map(|next| next.at).or(last_reply).unwrap_or(tick.at).max(tick.at)
}

fn view<'a>(subject: &Subject<'a>, index: usize) -> TickView<'a> {
    let audit = subject.audit;
    let (tick, end) = (&audit.activity.ticks[index], end_of(audit, index));
    let commits = within(&audit.commits, |commit| commit.at, tick.at.trunc_subsecs(0), end).map(|(_, commit)| commit);
    let commits: Vec<_> = commits.filter(|commit| commit.is_work).collect();
    let usd =
        within(&audit.activity.replies, |reply| reply.at, tick.at, end).fold(0.0, |sum, (_, it)| sum + it.what.usd);
    let story = tick.what.story.as_deref();
    let gist = commits.last().map(|commit| &commit.subject).or(story.map(|story| &story.said));
    let (class, verdict) = verdict(audit, index);
    TickView {
        id: subject.tick_id(index),
        time: local(tick.at, "%H:%M"),
        class,
        verdict,
        mid_turn: tick.what.mid_turn,
        gist: gist.map(|words| subject.line(words)).unwrap_or_default(),
        usd: dollars(usd),
        story,
        commits: commits.iter().take(COMMITS_KEPT).map(|it| (&it.id[..7], subject.line(&it.subject))).collect(),
        commit_count: commits.len(),
    }
}

/// A tick's CSS class and, unless it is an ordinary one, what sets it apart.
pub fn verdict(audit: &Audit, index: usize) -> (&'static str, Option<String>) {
    match audit.staleness[index] {
        Staleness::Answered(delay) => {
            ("answered", Some(format!("stale, answered in {:.1} min", delay.as_seconds_f64() / 60.0)))
        }
        _ if audit.activity.ticks[index].what.failed => ("failed", Some("failed".into())),
        Staleness::Unanswered => ("unanswered", Some("stale, unanswered".into())),
        Staleness::Fine => ("plain", None),
    }
}

/// The duties that a tick cued, less the queue, which nearly every tick does.
pub fn duties(tick: &Tick) -> Vec<&'static str> {
    Duty::ALL.into_iter().filter(|duty| *duty != Duty::Queue && tick.told.cued(*duty)).map(Duty::name).collect()
}
