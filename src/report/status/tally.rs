//! A period's counts: from this machine's journal or, where that has none, from `sessions/`.

use chrono::{DateTime, Utc};
use serde::Serialize;

use crate::agent;
use crate::engine::{Session, State};
use crate::facts::session;
use crate::model::Spend;
use crate::report::activity::{self, Activity, Progress};
use crate::store::Project;
use crate::store::journal::{Entry, Event, Journal};
use crate::transcript;

#[derive(Debug, Default, Serialize)]
pub struct Tally {
    pub ticks: Ticks,
    pub cost: Cost,
    pub compactions: Compactions,
    pub projection: Option<Projection>,
    pub damaged_lines: u64,
}

#[derive(Debug, Default, Serialize)]
pub struct Ticks {
    /// The failed ones among them.
    pub ran: usize,
    /// Unknown, like `missed`, where only the transcripts tell.
    pub skipped: Option<usize>,
    pub missed: Option<usize>,
    pub failed: usize,
    /// When the client's cron let a tick pass, and the fallback timer decided it.
    pub cron_silent: Vec<DateTime<Utc>>,
    /// When the last of the missed ones was noticed, and why they were missed.
    #[serde(skip)]
    pub last_miss: Option<(DateTime<Utc>, String)>,
}

#[derive(Debug, Default, Serialize)]
pub struct Cost {
    #[serde(flatten)]
    pub spend: Spend,
    /// Some of it is reckoned from tokens at list prices, and not reported by the client.
    pub estimated: bool,
}

#[derive(Debug, Default, Serialize)]
pub struct Compactions {
    pub count: usize,
    /// Over the whole life of the loop's session.
    pub session: Option<u32>,
    pub band: Option<&'static str>,
}

/// Input tokens, as the proxy estimates them, before and after it rebuilt the requests.
#[derive(Debug, Default, Serialize)]
pub struct Projection {
    pub requests: usize,
    pub projected: usize,
    pub tokens_before: u64,
    pub tokens_after: u64,
}

impl Tally {
    /// Adds to `journal` the failed ticks that only the transcripts show.
    pub fn of(project: &Project, since: DateTime<Utc>, journal: &mut Journal, state: &State) -> Self {
        let mut tally = Self::of_journal(journal);
        let session = state.session().map(|session| session::compactions(project, &session.id));
        (tally.compactions.session, tally.compactions.band) = (session, session.map(session::band));
        // A turn is entered in the journal at its end, which may be hours away.
        if let Some(Session { id, transcript: Some(path), mut meter, mut unrecorded, .. }) =
            state.owner().and(state.session()).cloned()
        {
            unrecorded += agent::meter::read(&mut meter, &agent::locate_transcript(&id, &path));
            tally.cost.add(unrecorded, unrecorded.tokens > 0);
        }

        let is_loops_machine = tally.ticks.ran + tally.ticks.skipped.unwrap_or(0) > 0;
        // A tick typed by hand is in the journal, and its cost is not.
        let lacks_cost = tally.cost.spend == Spend::default() && (tally.ticks.ran > 0 || !is_loops_machine);
        if is_loops_machine && !lacks_cost {
            return tally;
        }
        let activity = recent_activity(project, since);
        tally.damaged_lines += activity.damaged;
        if lacks_cost {
            activity::since(&activity.replies, since).iter().for_each(|reply| tally.cost.add(reply.what, true));
        }
        tally.compactions.count = tally.compactions.count.max(activity::since(&activity.compactions, since).len());
        let ticks = activity::since(&activity.ticks, since);
        if !is_loops_machine && !ticks.is_empty() {
            let failed = ticks.iter().filter(|tick| tick.what.failed);
            let event = Event::TickFailed { reason: "the turn ended in an API error".into() };
            journal.entries.extend(failed.clone().map(|tick| Entry { at: tick.at, event: event.clone() }));
            tally.ticks = Ticks { ran: ticks.len(), failed: failed.count(), ..Ticks::default() };
        }
        tally
    }

    fn of_journal(journal: &Journal) -> Self {
        let mut tally = Self { damaged_lines: journal.damaged as u64, ..Self::default() };
        let (mut skipped, mut missed) = (0, 0);
        for entry in &journal.entries {
            match &entry.event {
                Event::TickRan { .. } => tally.ticks.ran += 1,
                Event::TickSkipped { .. } => skipped += 1,
                Event::TicksMissed { count, reason } => {
                    missed += *count as usize;
                    tally.ticks.last_miss = Some((entry.at, reason.clone()));
                }
                Event::TickFailed { .. } => tally.ticks.failed += 1,
                Event::CronSilent => tally.ticks.cron_silent.push(entry.at),
                Event::Spent { usd, tokens, estimated } => {
                    tally.cost.add(Spend { usd: *usd, tokens: *tokens }, *estimated)
                }
                Event::Compacted { .. } => tally.compactions.count += 1,
                Event::Proxied { projected, tokens_before, tokens_after } => {
                    let sum = tally.projection.get_or_insert_default();
                    sum.requests += 1;
                    sum.projected += usize::from(*projected);
                    sum.tokens_before = sum.tokens_before.saturating_add(*tokens_before);
                    sum.tokens_after = sum.tokens_after.saturating_add(*tokens_after);
                }
                _ => {}
            }
        }
        tally.ticks = Ticks { skipped: Some(skipped), missed: Some(missed), ..tally.ticks };
        tally
    }
}

impl Cost {
    fn add(&mut self, spend: Spend, estimated: bool) {
        self.spend += spend;
        self.estimated |= estimated;
    }
}

fn recent_activity(project: &Project, since: DateTime<Utc>) -> Activity {
    let mut transcripts = transcript::transcripts(project.root());
    transcripts.iter_mut().for_each(|transcript| transcript.drop_before(since));
    transcripts.retain(|transcript| !transcript.parts.is_empty());
    Activity::read(&transcripts, None, &Progress::default())
}
