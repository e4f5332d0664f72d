//! The cost and the ticks of each day.

use std::collections::BTreeMap;

use chrono::{DateTime, Local, NaiveDate, SubsecRound, TimeDelta, Utc};
use minijinja::value::Serde;
use minijinja::{Value, context};

use super::chart::{percent, timeline, verdict};
use super::{ProjectView, dollars, local, within};
use crate::model::Spend;
use crate::report::activity::{Event, Tick};
use crate::report::audit::Audit;
use crate::text;

/// Over a longer period the full timeline is too dense to read, so each day also gets its own.
const READABLE_PERIOD: TimeDelta = TimeDelta::days(3);
const MAX_COMMITS: usize = 20;

fn date(at: DateTime<Utc>) -> NaiveDate {
    at.with_timezone(&Local).date_naive()
}

pub fn costs(replies: &[Event<Spend>]) -> Vec<Value> {
    let mut days: BTreeMap<NaiveDate, Spend> = BTreeMap::new();
    replies.iter().for_each(|reply| *days.entry(date(reply.at)).or_default() += reply.data);
    let highest = days.values().map(|spend| spend.usd).fold(0.0, f64::max);
    let bar = |(day, spend): (NaiveDate, Spend)| {
        context! {
            day => day.format("%a %-d %b").to_string(),
            percent => percent(spend.usd, highest),
            usd => dollars(spend.usd),
            tokens => text::rounded(spend.tokens),
        }
    };
    days.into_iter().map(bar).collect()
}

pub fn list(view: &ProjectView) -> Vec<Value> {
    let has_charts = view.period().is_some_and(|(start, end)| end - start > READABLE_PERIOD);
    let (ticks, mut first) = (&view.audit.activity.ticks, 0);
    let day = |ticks: &[Event<Tick>]| {
        let range = first..first + ticks.len();
        first = range.end;
        let (start, end) = (ticks[0].at, end_of(view.audit, range.end - 1));
        context! {
            name => local(start, "%a %-d %b %Y"),
            chart => has_charts.then(|| timeline(view, start, end)),
            ticks => range.map(|index| tick_row(view, index)).collect::<Vec<_>>(),
        }
    };
    ticks.chunk_by(|a, b| date(a.at) == date(b.at)).map(day).collect()
}

/// When a tick ended: at its last reply, or at the next tick if that interrupted a step.
fn end_of(audit: &Audit, index: usize) -> DateTime<Utc> {
    let (tick, next) = (&audit.activity.ticks[index], audit.activity.ticks.get(index + 1));
    let last_reply = tick.data.details.as_ref().and_then(|details| details.last_reply);
    next.filter(|next| next.data.mid_turn).map(|next| next.at).or(last_reply).unwrap_or(tick.at).max(tick.at)
}

fn tick_row(view: &ProjectView, index: usize) -> Value {
    let audit = view.audit;
    let (tick, end) = (&audit.activity.ticks[index], end_of(audit, index));
    let commits = within(&audit.commits, |commit| commit.at, tick.at.trunc_subsecs(0), end).map(|(_, commit)| commit);
    let commits: Vec<_> = commits.filter(|commit| commit.is_work).collect();
    let usd =
        within(&audit.activity.replies, |reply| reply.at, tick.at, end).fold(0.0, |sum, (_, it)| sum + it.data.usd);
    let details = tick.data.details.as_deref();
    let summary = commits.last().map(|commit| &commit.subject).or(details.map(|details| &details.final_message));
    let (class, verdict) = verdict(audit, index);
    let listed = commits.iter().take(MAX_COMMITS).map(|commit| (&commit.id[..7], view.line(&commit.subject)));
    context! {
        id => view.tick_id(index),
        time => local(tick.at, "%H:%M"),
        class,
        verdict,
        mid_turn => tick.data.mid_turn,
        summary => summary.map(|text| view.line(text)).unwrap_or_default(),
        usd => dollars(usd),
        details => Serde(details),
        commits => Serde(listed.collect::<Vec<_>>()),
        commit_count => commits.len(),
    }
}
