//! Experiments: is a behaviour the model's or the configuration's, and does a fix work?

mod arms;
mod bench;
mod blocks;
mod fisher;
pub mod probe;
pub mod promote;
mod reach;
pub mod record;
pub mod report;
mod score;
pub mod source;
mod trial;
pub mod verdict;

use anyhow::{Context, Result, ensure};
use chrono::{DateTime, Utc};

use self::arms::Arm;
use self::bench::Bench;
use self::probe::Probe;
use self::record::{Failed, Held, Record, Run, Store};
use self::source::Source;
pub use self::trial::CAP_REACHED;
use self::trial::{INTERRUPTED, Trial};
use crate::agent::claude::isolation::ConfigScope;
use crate::agent::{self};
use crate::error::user_error;
use crate::store::config::{Config, FORMAT};
use crate::text;

const RUNS: u32 = 4;
const MAX_USD: f64 = 10.0;
/// So many failures in a row are an outage, which more runs would only repeat.
const FAILURES_IN_A_ROW: usize = 3;

/// What the command line may change. None of it bears on the scoring.
#[derive(Default)]
pub struct Overrides {
    pub runs: Option<u32>,
    pub max_usd: Option<f64>,
    pub restart: bool,
}

pub enum Progress<'a> {
    Checking,
    Starting { arm: &'a str, round: u32 },
    Step(&'a str),
    Ended(&'a Run),
}

pub trait Watch {
    fn see(&self, progress: Progress);
    fn is_interrupted(&self) -> bool;
}

/// A probe that was checked against its commit. Nothing is spent or recorded before [`Self::run`].
pub struct Experiment {
    pub source: Source,
    pub arms: Vec<Arm>,
    pub record: Record,
    pub max_usd: f64,
    probe: Probe,
    /// The user's settings of today, for the client's command and for redaction.
    config: Config,
    restart: bool,
    earlier_attempts: usize,
    // Declared before the store, so that it is cleared away while the lock is still held.
    bench: Bench,
    store: Store,
}

impl Experiment {
    pub fn open(source: Source, overrides: &Overrides, now: DateTime<Utc>) -> Result<Self> {
        let label = &source.label;
        let probe = Probe::parse(label, &source.text)?;
        score::check_commands(&probe.behaviours).context(label.clone())?;
        let key =
            source.own.as_ref().map(|(file, project)| format!("{}\n{}", file.display(), project.root().display()));
        let store = Store::open(&source.name, &key.unwrap_or_default())?;
        let recorded = if overrides.restart { None } else { store.load()? };
        let hash = text::digest(&source.text);
        if let Some(record) = recorded.as_ref().filter(|record| record.hash != hash) {
            return Err(user_error(
                format!("{label} has changed since its first run: its hash was {:.12}, and is {hash:.12}", record.hash),
                "undo the edit, or begin again with `--restart`; the result will then mention the earlier attempt",
            ));
        }

        let mut bench = Bench::create(&store.id)?;
        let (origin, pinned) = match &source.own {
            Some((_, project)) => {
                (project.clone(), recorded.as_ref().map_or(&probe.commit, |record| &record.held.commit))
            }
            None => (source::build_shipped(&bench.aside("origin"), now)?, &probe.commit),
        };
        let commit = source::resolve(&origin, pinned).context(label.clone())?;
        let config = arms::config_of(&origin)?.unwrap_or_default();
        bench.load(&origin, &commit)?;
        bench.reset()?;
        let at_commit = || format!("{label}, at commit {commit:.12}");
        ensure!(bench.project.root().is_dir(), "{}: the folder {} does not exist yet", at_commit(), origin.name());
        arms::config_of(&bench.project).with_context(at_commit)?;
        let arms = arms::plan(&probe, &bench.project).with_context(at_commit)?;

        let planned = overrides.runs.or(probe.runs).unwrap_or(RUNS);
        let mut record = recorded.unwrap_or_else(|| Record {
            format: FORMAT,
            hash,
            started: now,
            held: Held {
                commit,
                model: probe.model.clone().or(config.agent.model.clone()),
                effort: probe.effort.clone(),
                permission_mode: probe.permission_mode.as_ref().unwrap_or(&config.agent.permission_mode).clone(),
                allow: probe.allow.as_ref().unwrap_or(&config.agent.allow).clone(),
            },
            planned,
            rounds: planned,
            checks_usd: 0.0,
            runs: Vec::new(),
        });
        if overrides.runs.is_some_and(|runs| runs < record.rounds) {
            let what = format!(
                "{label} began with {} for each arm, which cannot be lowered",
                text::count(record.rounds, "run")
            );
            return Err(user_error(what, "leave out `--runs`, or begin again with `--restart`"));
        }
        record.rounds = overrides.runs.unwrap_or(record.rounds);
        // We were killed during this run, so it never said what it cost.
        if let Some(run) = record.runs.last_mut().filter(|run| run.failure.is_some() && run.usd == 0.0) {
            run.usd = trial::metered(&run.session);
        }
        let restart = overrides.restart && store.file().exists();
        let earlier_attempts = store.earlier_attempts() + usize::from(restart);
        let max_usd = overrides.max_usd.or(probe.max_usd).unwrap_or(MAX_USD);
        Ok(Self { source, arms, record, max_usd, probe, config, restart, earlier_attempts, bench, store })
    }

    /// The places with no scored run, in order. Each round starts one arm later, so none is always first.
    pub fn pending(&self) -> Vec<(Arm, u32)> {
        let turns = |round: u32| self.arms.iter().cycle().skip(round as usize - 1).take(self.arms.len());
        let places = (1..=self.record.rounds).flat_map(|round| turns(round).map(move |arm| (arm, round)));
        let is_open = |(arm, round): &(&Arm, u32)| self.record.at(&arm.name, *round).all(|run| run.failure.is_some());
        places.filter(is_open).map(|(arm, round)| (arm.clone(), round)).collect()
    }

    /// Makes the pending runs. It gives the reason if it stopped before their end.
    pub fn run(&mut self, watch: &dyn Watch) -> Result<Option<String>> {
        if self.record.usd() >= self.max_usd {
            return Ok(Some(CAP_REACHED.into()));
        }
        let dir = self.source.own.as_ref().map_or(".".into(), |(_, project)| project.root().to_owned());
        let client = agent::selected().find_client(&self.config.agent.command, &dir.canonicalize()?)?;
        let version = agent::selected().check_version(&client)?;
        let new_session = || uuid::Uuid::new_v4().to_string();

        watch.see(Progress::Checking);
        // A bare arm can sign in in the fewest ways.
        let strictest = self.arms.iter().find(|arm| arm.scope() != ConfigScope::All).unwrap_or(&self.arms[0]);
        let check = Trial::new(self, &client, strictest, watch, &new_session())?.check_sign_in()?;
        self.record.checks_usd += check.session_usd;
        // An alias, or the client's default, may come to mean another model.
        self.record.held.model = check.model.or(self.record.held.model.take());
        if std::mem::take(&mut self.restart) {
            self.store.set_aside()?;
        }
        self.store.save(&self.record)?;

        let mut failures = 0;
        for (arm, round) in self.pending() {
            if watch.is_interrupted() {
                return Ok(Some(INTERRUPTED.into()));
            }
            if self.record.usd() >= self.max_usd {
                return Ok(Some(CAP_REACHED.into()));
            }
            watch.see(Progress::Starting { arm: &arm.name, round });
            let session = new_session();
            let mut run = Run {
                arm: arm.name.clone(),
                round,
                session: session.clone(),
                client: version.clone(),
                ..Run::default()
            };
            let trial = match Trial::new(self, &client, &arm, watch, &session) {
                // Ctrl-C reaches git too.
                Err(_) if watch.is_interrupted() => return Ok(Some(INTERRUPTED.into())),
                trial => trial?,
            };
            // On record before it spends, in case we are killed.
            let mut provisional = self.record.clone();
            provisional.runs.push(Run { failure: Some(Failed::stopping(INTERRUPTED)), ..run.clone() });
            self.store.save(&provisional)?;
            trial.run(&mut run);
            self.record.runs.push(run.clone());
            self.store.save(&self.record)?;
            watch.see(Progress::Ended(&run));

            failures = if run.failure.is_some() { failures + 1 } else { 0 };
            match run.failure {
                Some(Failed { why, stops: true }) => return Ok(Some(why)),
                _ if failures == FAILURES_IN_A_ROW => return Ok(Some(format!("{failures} runs in a row failed"))),
                _ => {}
            }
        }
        Ok(None)
    }

    /// A fresh checkout, as `arm` has it. No arm may read how it is scored.
    fn set_up(&self, arm: &Arm) -> Result<()> {
        self.bench.reset()?;
        let own = self.source.path_in_project().map(|path| format!("**/{}", globset::escape(&path.to_string_lossy())));
        let probes = format!("**/{}/**", source::PROBES);
        self.bench.hide(&Vec::from_iter(own.as_deref().into_iter().chain([probes.as_str()])))?;
        arm.set_up(&self.bench)
    }
}
