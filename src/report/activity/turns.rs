//! Finding the ticks in one transcript, a line at a time.

use std::hash::{DefaultHasher, Hash, Hasher};

use chrono::{DateTime, TimeDelta, Utc};

use super::story::excerpt;
use super::told::OUR_PREFIX;
use super::{Activity, Event, Tick, Told};
use crate::model::TICK;
use crate::model::transcript::{Entry, Line, Reply, ToolResult};
use crate::transcript::Redactor;

const CLEANVIBE_TICK: &str = "[cleanvibe cron]";
const CUE_LIMIT: usize = 200;
/// A staleness line that comes again this soon is a copy, since no schedule is finer than a minute.
const SAME_TICK: TimeDelta = TimeDelta::seconds(50);

pub struct Turns<'a> {
    activity: Activity,
    is_subagent: bool,
    redactor: Option<&'a Redactor>,
    open: Option<Open>,
    /// Records of ticks that have had no reply yet. The client writes late, so one may come before earlier lines.
    records: Vec<(DateTime<Utc>, Told)>,
}

/// The tick under way.
struct Open {
    tick: Event<Tick>,
    /// A prompt that a hook refused is followed by neither context nor a reply.
    has_run: bool,
    has_reply: bool,
}

/// A line's time and identity.
#[derive(Clone, Copy)]
struct Stamp(DateTime<Utc>, u64);

impl Stamp {
    fn on<T>(self, what: T) -> Event<T> {
        Event { at: self.0, id: self.1, what }
    }
}

impl<'a> Turns<'a> {
    pub fn new(is_subagent: bool, redactor: Option<&'a Redactor>) -> Self {
        Self { activity: Activity::default(), is_subagent, redactor, open: None, records: Vec::new() }
    }

    pub fn take(&mut self, line: Line) {
        self.activity.damaged += u64::from(matches!(line.entry, Entry::Omitted(_)));
        let Some(at) = line.at else { return };
        let stamp = Stamp(at, hash((&line.uuid, at)));
        if let Entry::Reply(reply) = &line.entry {
            self.charge(stamp, reply);
        }
        if self.is_subagent || line.in_subagent {
            return;
        }
        match line.entry {
            Entry::Prompt(prompt) if is_tick(&prompt) => self.begin(stamp, &prompt, false),
            Entry::Prompt(_) => self.close(),
            // The fallback timer wakes the session with a notice.
            Entry::Notice { text, is_background_report: true, .. } if text.contains(TICK) => {
                self.begin(stamp, TICK, false);
            }
            Entry::Context(text) => self.context(stamp, &text),
            Entry::Tick(record) => self.records.push((at, Told::of_record(&record))),
            Entry::Reply(reply) => self.reply(at, &reply),
            Entry::Results(results) => results.iter().for_each(|result| self.result(stamp, result)),
            Entry::Compacted { .. } => self.activity.compactions.push(stamp.on(())),
            _ => {}
        }
    }

    pub fn finish(mut self, damaged: u64) -> Activity {
        self.close();
        self.activity.damaged += damaged;
        self.activity
    }

    fn begin(&mut self, stamp: Stamp, prompt: &str, mid_turn: bool) {
        self.close();
        let tick = Tick { mid_turn, story: self.redactor.map(|_| Box::default()), ..Tick::default() };
        self.open = Some(Open { tick: stamp.on(tick), has_run: false, has_reply: false });
        self.narrate(prompt);
    }

    fn close(&mut self) {
        self.activity.ticks.extend(self.open.take().filter(|open| open.has_run).map(|open| open.tick));
    }

    fn context(&mut self, stamp: Stamp, text: &str) {
        let told = Told::of(text);
        let belongs = |open: &Open| match open.tick.what.told.hours {
            None => !open.has_reply,
            hours => hours == told.hours && stamp.0 - open.tick.at < SAME_TICK,
        };
        if text.starts_with(TICK) {
            self.begin(stamp, "", true);
        } else if told.hours.is_some() && !self.open.as_ref().is_some_and(belongs) {
            self.begin(stamp, "", false);
        }
        match &mut self.open {
            Some(open) if !open.has_reply => {
                open.tick.what.told.add(told);
                open.has_run = true;
                self.narrate(text);
            }
            _ => self.cue(stamp, text),
        }
    }

    fn reply(&mut self, at: DateTime<Utc>, reply: &Reply) {
        let Some(open) = &mut self.open else { return };
        if !open.has_reply
            && let Some((_, told)) = self.records.extract_if(.., |(recorded, _)| *recorded <= at).last()
        {
            open.tick.what.told = told;
        }
        (open.has_run, open.has_reply, open.tick.what.failed) = (true, true, reply.failed);
        if let Some((story, redactor)) = open.tick.what.story.as_mut().zip(self.redactor) {
            story.add_reply(at, reply, redactor);
        }
    }

    fn result(&mut self, stamp: Stamp, result: &ToolResult) {
        let Some(first_line) = result.output.lines().next().filter(|_| result.failed) else { return };
        if let Some(story) = self.open.as_mut().and_then(|open| open.tick.what.story.as_mut()) {
            story.add_result(result);
        }
        // A cue that holds or denies a step speaks through that step's error.
        if let Some(start) = first_line.find(OUR_PREFIX) {
            self.cue(stamp, &result.output[start..]);
        }
    }

    fn cue(&mut self, stamp: Stamp, text: &str) {
        let Some((fact, redactor)) = text.strip_prefix(OUR_PREFIX).zip(self.redactor) else { return };
        self.activity.cues.push(stamp.on(excerpt(fact.lines().next().unwrap_or_default(), CUE_LIMIT, redactor)));
        self.narrate(text);
    }

    fn narrate(&mut self, told: &str) {
        let story = self.open.as_mut().and_then(|open| open.tick.what.story.as_mut());
        if let Some((story, redactor)) = story.zip(self.redactor) {
            story.add_told(told, redactor);
        }
    }

    /// Each line of a reply has its usage so far, so the last one holds.
    fn charge(&mut self, stamp: Stamp, reply: &Reply) {
        let Some(spend) = reply.spend.filter(|spend| spend.tokens > 0) else { return };
        let id = if reply.id.is_empty() { stamp.1 } else { hash(&reply.id) };
        self.activity.replies.pop_if(|last| last.id == id);
        self.activity.replies.push(Stamp(stamp.0, id).on(spend));
    }
}

fn is_tick(prompt: &str) -> bool {
    prompt.trim().eq_ignore_ascii_case(TICK) || prompt.trim_start().starts_with(CLEANVIBE_TICK)
}

fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}
