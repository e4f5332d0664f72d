//! A probe's result, for `--json` and as a table.

use std::collections::BTreeSet;
use std::path::PathBuf;

use serde::Serialize;

use super::Experiment;
use super::arms::Arm;
use super::record::{Record, Run};
use super::verdict::{self, Finding, Tally, Verdict};
use crate::text;

#[derive(Serialize)]
pub struct Report {
    pub probe: String,
    /// The verdict on the first behaviour.
    pub verdict: Verdict,
    /// Every planned run was made, though some may have failed.
    pub finished: bool,
    /// The number of runs that repeating the command would execute.
    pub pending: usize,
    pub usd: f64,
    pub arms: Vec<Arm>,
    pub behaviours: Vec<Finding>,
    /// Reasons to treat the verdict with caution.
    pub caveats: Vec<String>,
    pub file: PathBuf,
    #[serde(flatten)]
    pub record: Record,
}

impl Report {
    pub fn of(experiment: &Experiment) -> Self {
        let Experiment { record, arms, probe, .. } = experiment;
        let tally = |behaviour: &super::probe::Behaviour| {
            let count = |arm: &Arm| {
                let runs = record.runs.iter().filter(|run| run.arm == arm.name);
                let scores = runs.filter_map(|run| run.shown.get(&behaviour.name));
                (arm.role.clone(), scores.fold((0, 0), |(shown, of), score| (shown + u32::from(*score), of + 1)))
            };
            Tally { name: behaviour.name.clone(), wanted: behaviour.wanted, arms: arms.iter().map(count).collect() }
        };
        let pending = experiment.pending();
        let failed_nonfatally = |run: &Run| run.failure.as_ref().is_some_and(|failed| !failed.is_fatal);
        let finished = pending.iter().all(|(arm, round)| record.at(&arm.name, *round).any(failed_nonfatally));
        let behaviours = verdict::judge(&probe.behaviours.iter().map(tally).collect::<Vec<_>>(), finished);
        Self {
            probe: experiment.source.name.clone(),
            verdict: behaviours[0].verdict,
            finished,
            pending: pending.len(),
            usd: record.usd(),
            arms: arms.clone(),
            behaviours,
            caveats: caveats(record, experiment.earlier_attempts),
            file: experiment.store.file(),
            record: record.clone(),
        }
    }

    pub fn validated(&self) -> BTreeSet<&str> {
        self.behaviours.iter().flat_map(|finding| &finding.validated).map(String::as_str).collect()
    }

    /// Aligned lines, starting with the header.
    pub fn table(&self, finding: &Finding) -> Vec<String> {
        let width = self.arms.iter().map(|arm| arm.name.chars().count()).max().unwrap_or_default();
        let line = |[arm, shown, failed, outside, p]: [&str; 5]| {
            format!("{arm:width$}  {shown:>7}  {failed:>6}  {outside:>7}  {p}").trim_end().to_owned()
        };
        let rows = finding.counts.iter().map(|count| {
            let runs = || self.record.runs.iter().filter(|run| run.arm == count.arm);
            let compared = count.p.iter().map(|(other, p)| match p {
                ..0.001 => format!("<0.001 vs {other}"),
                _ => format!("{p:.3} vs {other}"),
            });
            line([
                &count.arm,
                &format!("{}/{}", count.shown, count.of),
                &runs().filter(|run| run.failure.is_some()).count().to_string(),
                &runs().filter(|run| !run.outside.is_empty()).count().to_string(),
                &compared.collect::<Vec<_>>().join(", "),
            ])
        });
        std::iter::once(line(["arm", "shown", "failed", "outside", "Fisher's p"])).chain(rows).collect()
    }
}

fn caveats(record: &Record, earlier_attempts: usize) -> Vec<String> {
    let outside = record.runs.iter().filter(|run| run.failure.is_none() && !run.outside.is_empty()).count();
    let clients: BTreeSet<_> = record.runs.iter().map(|run| run.client.as_str()).collect();
    let Record { planned, rounds, .. } = record;
    [
        (
            earlier_attempts > 0,
            format!("It was restarted, after {}.", text::count(earlier_attempts, "earlier attempt")),
        ),
        (
            rounds > planned,
            format!(
                "Runs for each arm were raised from {planned} to {rounds} after it began, so the p-values are too low."
            ),
        ),
        (outside > 0, format!("The counts include {} that reached outside the checkout.", text::count(outside, "run"))),
        (clients.len() > 1, format!("The client changed between runs: {}.", Vec::from_iter(clients).join(", "))),
    ]
    .into_iter()
    .filter_map(|(applies, caveat)| applies.then_some(caveat))
    .collect()
}
