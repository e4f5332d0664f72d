//! The audit as one page, with no script and nothing to fetch.

mod chart;
mod days;
mod revisions;

use anyhow::Result;
use chrono::{DateTime, Local, Utc};
use minijinja::value::Serde;
use minijinja::{Environment, UndefinedBehavior};
use serde::Serialize;

use super::audit::{self, Answers, Audit, Measures};
use crate::facts::history::Document;
use crate::model::Spend;
use crate::text;
use crate::transcript::Redactor;
use chart::Chart;
use days::{CostBar, Day};
use revisions::Revisions;

/// By these names, all that is written into the first two is escaped as HTML.
const TEMPLATES: [(&str, &str); 3] = [
    ("page.html", include_str!("../../../templates/report/page.html")),
    ("chart.html", include_str!("../../../templates/report/chart.html")),
    ("page.css", include_str!("../../../templates/report/page.css")),
];

#[derive(Serialize)]
struct Page<'a> {
    version: &'static str,
    zone: String,
    projects: Vec<Section<'a>>,
}

#[derive(Serialize)]
struct Section<'a> {
    measures: &'a Measures,
    /// A list, since a template would sort a map.
    duties: &'a [(&'static str, Answers)],
    is_shallow: bool,
    period: Option<String>,
    chart: Option<Chart>,
    usd: String,
    tokens: String,
    costs: Vec<CostBar>,
    revisions: Revisions,
    days: Vec<Day<'a>>,
}

/// One project, as the parts of the page need it.
struct Subject<'a> {
    audit: &'a Audit,
    /// Its place on the page, which keeps the ids of several projects apart.
    number: usize,
    redactor: Redactor,
}

impl Subject<'_> {
    fn tick_id(&self, index: usize) -> String {
        format!("tick-{}-{}", self.number, index + 1)
    }

    fn line(&self, words: &str) -> String {
        text::one_line(&self.redactor.text(words), 200)
    }

    /// From its first event to its last, less the years that an adopted repository had before INTENT.md.
    fn period(&self) -> Option<(DateTime<Utc>, DateTime<Utc>)> {
        let (commits, activity) = (&self.audit.commits, &self.audit.activity);
        let first = commits.iter().position(|commit| commit.changed.contains(&Document::Intent)).unwrap_or(0);
        let times = commits[first..].iter().map(|commit| commit.at).chain(activity.ticks.iter().map(|tick| tick.at));
        let times = times.chain(activity.replies.iter().map(|reply| reply.at));
        times.clone().min().zip(times.max())
    }
}

pub fn render(audits: &[Audit]) -> Result<String> {
    let projects = audits.iter().zip(1..).map(|(audit, number)| section(audit, number)).collect::<Result<_>>()?;
    let zone = Local::now().format("UTC%:z").to_string();
    let mut environment = Environment::new();
    environment.set_undefined_behavior(UndefinedBehavior::SemiStrict);
    environment.set_syntax(minijinja::syntax::SyntaxConfig::builder().trim_blocks(true).lstrip_blocks(true).build()?);
    environment.add_filter("counted", |number: u64, noun: &str| text::count(number, noun));
    for (name, source) in TEMPLATES {
        environment.add_template(name, source)?;
    }
    Ok(environment.get_template("page.html")?.render(Serde(Page {
        version: env!("CARGO_PKG_VERSION"),
        zone,
        projects,
    }))?)
}

fn section(audit: &Audit, number: usize) -> Result<Section<'_>> {
    let subject = Subject { audit, number, redactor: audit::redactor(&audit.project) };
    let period = subject.period();
    let mut spent = Spend::default();
    audit.activity.replies.iter().for_each(|reply| spent += reply.what);
    let moment = |at| local(at, "%-d %b %Y, %H:%M");
    Ok(Section {
        measures: &audit.measures,
        duties: &audit.measures.duties,
        is_shallow: audit.is_shallow,
        period: period.map(|(start, end)| format!("{} to {}", moment(start), moment(end))),
        chart: period.map(|(start, end)| Chart::of(&subject, start, end)),
        usd: dollars(spent.usd),
        tokens: text::rounded(spent.tokens),
        costs: days::costs(&audit.activity.replies),
        revisions: Revisions::of(&subject)?,
        days: days::of(&subject),
    })
}

fn local(at: DateTime<Utc>, format: &str) -> String {
    at.with_timezone(&Local).format(format).to_string()
}

/// All cost on the page is estimated.
fn dollars(usd: f64) -> String {
    format!("~${usd:.2}")
}

/// Those of `items`, which are in order of `time`, from `start` to `end`, with their places in the whole.
fn within<T>(
    items: &[T],
    time: impl Fn(&T) -> DateTime<Utc>,
    start: DateTime<Utc>,
    end: DateTime<Utc>,
) -> impl Iterator<Item = (usize, &T)> {
    let places = items.partition_point(|item| time(item) < start)..items.partition_point(|item| time(item) <= end);
    places.map(|place| (place, &items[place]))
}
