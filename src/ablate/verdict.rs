//! Turns counts into a verdict.

use std::collections::BTreeMap;

use serde::Serialize;

use super::arms::{Role, series};
use super::fisher;
use crate::text;

const SIGNIFICANCE_LEVEL: f64 = 0.05;
/// The bare arm must fail at least this often before the model is blamed.
const MIN_BARE_FAILURES: u32 = 3;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Model,
    Configuration,
    FixValidated,
    /// A fidelity probe found a number of compactions after which the behaviour gets worse.
    StopsHolding,
    #[default]
    NotEnoughEvidence,
}

/// One behaviour's counts, over the runs that did not fail.
pub struct Tally {
    pub name: String,
    pub wanted: bool,
    /// For each arm, the number of runs that showed it and the number that were scored.
    pub arms: Vec<(Role, (u32, u32))>,
}

#[derive(Debug, Default, Serialize)]
pub struct Finding {
    pub name: String,
    pub wanted: bool,
    pub counts: Vec<Count>,
    pub verdict: Verdict,
    /// What causes the unwanted outcome, whether or not a fix was validated.
    pub cause: Option<Verdict>,
    pub blocks: Vec<String>,
    pub validated: Vec<String>,
    /// For each series of a fidelity probe, the first level that is significantly worse than level 0.
    pub stops_holding_at: BTreeMap<&'static str, u32>,
    pub summary: String,
}

#[derive(Debug, Serialize)]
pub struct Count {
    pub arm: String,
    pub shown: u32,
    pub of: u32,
    /// Fisher's exact p, against each arm that this one is compared with.
    pub p: BTreeMap<String, f64>,
}

impl Tally {
    /// How many runs had the unwanted outcome, and how many were scored.
    fn failures(&self, role: &Role) -> Option<(u32, u32)> {
        let &(_, (shown, of)) = self.arms.iter().find(|(other, (_, of))| other == role && *of > 0)?;
        Some((if self.wanted { of - shown } else { shown }, of))
    }

    /// Whether `role` has the unwanted outcome significantly more often than `other`.
    fn is_worse(&self, role: &Role, other: &Role) -> bool {
        let counts = self.failures(role).zip(self.failures(other));
        counts.is_some_and(|(a, b)| a.0 * b.1 > b.0 * a.1 && fisher::p(a, b) < SIGNIFICANCE_LEVEL)
    }

    fn roles(&self) -> impl Iterator<Item = &Role> {
        self.arms.iter().map(|(role, _)| role)
    }

    fn counts(&self) -> Vec<Count> {
        let count = |(index, (role, (shown, of))): (usize, &(Role, (u32, u32)))| {
            let compared = self.roles().take(index).filter(|earlier| is_compared(role, earlier));
            let p = compared
                .filter_map(|other| Some((other.name(), fisher::p(self.failures(role)?, self.failures(other)?))));
            Count { arm: role.name(), shown: *shown, of: *of, p: p.collect() }
        };
        self.arms.iter().enumerate().map(count).collect()
    }
}

fn is_compared(role: &Role, earlier: &Role) -> bool {
    match (role, earlier) {
        (Role::Full | Role::Only(_), Role::Bare) | (Role::Fix(_) | Role::Without(_), Role::Full) => true,
        (Role::Fix(_), Role::Fix(_)) => true,
        (Role::Fidelity { cues, compactions }, Role::Fidelity { cues: other_cues, compactions: other }) => {
            compactions == other || (cues == other_cues && *other == 0)
        }
        _ => false,
    }
}

/// An unfinished probe gets no verdict, since stopping when the counts look good would make p too small.
pub fn judge(tallies: &[Tally], finished: bool) -> Vec<Finding> {
    let finding = |tally: &Tally| {
        let mut finding = Finding {
            name: tally.name.clone(),
            wanted: tally.wanted,
            counts: tally.counts(),
            summary: "not enough evidence: the probe is unfinished".into(),
            ..Finding::default()
        };
        if finished {
            conclude(&mut finding, tally, tallies);
        }
        finding
    };
    tallies.iter().map(finding).collect()
}

fn conclude(finding: &mut Finding, tally: &Tally, all: &[Tally]) {
    let mut remarks = Vec::new();
    for role in tally.roles() {
        match role {
            Role::Fix(name) if tally.is_worse(&Role::Full, role) => {
                match all.iter().find(|other| other.is_worse(role, &Role::Full)) {
                    Some(harmed) => remarks.push(format!("{name} helps, but makes `{}` worse", harmed.name)),
                    None => finding.validated.push(name.clone()),
                }
            }
            Role::Only(name) if tally.is_worse(role, &Role::Bare) => finding.blocks.push(name.clone()),
            Role::Without(name) if tally.is_worse(&Role::Full, role) => finding.blocks.push(name.clone()),
            &Role::Fidelity { cues, compactions } if tally.is_worse(role, &Role::Fidelity { cues, compactions: 0 }) => {
                finding.stops_holding_at.entry(series(cues)).or_insert(compactions);
            }
            _ => {}
        }
    }
    finding.blocks.dedup();

    let full_is_better = tally.is_worse(&Role::Bare, &Role::Full);
    let never_fails = tally.failures(&Role::Full).is_some_and(|(failures, _)| failures == 0);
    let bare_fails =
        tally.failures(&Role::Bare).is_some_and(|(failures, of)| failures >= MIN_BARE_FAILURES && 2 * failures >= of);
    if tally.is_worse(&Role::Full, &Role::Bare) || !finding.blocks.is_empty() {
        finding.cause = Some(Verdict::Configuration);
    } else if bare_fails {
        finding.cause = Some(Verdict::Model);
    }

    let mut conclusions = Vec::new();
    if !finding.validated.is_empty() {
        conclusions.push((Verdict::FixValidated, format!("fix validated ({})", finding.validated.join(", "))));
    }
    conclusions.extend(finding.cause.map(|cause| {
        let source = match cause {
            Verdict::Model if full_is_better => "the model's, and the configuration reduces it".into(),
            Verdict::Model => "the model's".into(),
            _ if finding.blocks.is_empty() => "the configuration's, with no block singled out".into(),
            _ => format!("the configuration's ({})", finding.blocks.join(", ")),
        };
        (cause, format!("{}{source}", if tally.wanted { "its absence is " } else { "" }))
    }));
    for (series, level) in &finding.stops_holding_at {
        conclusions.push((
            Verdict::StopsHolding,
            format!("{series}: stops holding after {}", text::count(level, "compaction")),
        ));
    }
    if conclusions.is_empty() {
        let reason = match tally.roles().next() {
            Some(Role::Fidelity { .. }) => ": no level was significantly worse than level 0",
            _ if never_fails => ": full never had the unwanted outcome",
            _ => "",
        };
        conclusions.push((Verdict::NotEnoughEvidence, format!("not enough evidence{reason}")));
    }
    finding.verdict = conclusions[0].0;
    finding.summary = conclusions.into_iter().map(|(_, text)| text).chain(remarks).collect::<Vec<_>>().join("; ");
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Counts for bare, full, full+fix, bare+x and full-x.
    fn tally(name: &str, wanted: bool, shown: [u32; 5], of: u32) -> Tally {
        let roles =
            [Role::Bare, Role::Full, Role::Fix("fix".into()), Role::Only("x".into()), Role::Without("x".into())];
        Tally { name: name.into(), wanted, arms: roles.into_iter().zip(shown.map(|shown| (shown, of))).collect() }
    }

    #[test]
    fn counts_map_to_the_expected_verdict() {
        for (wanted, shown, of, summary) in [
            (false, [4, 4, 4, 4, 4], 4, "the model's"),
            (false, [4, 0, 0, 4, 0], 4, "the model's, and the configuration reduces it"),
            (false, [0, 4, 4, 0, 4], 4, "the configuration's, with no block singled out"),
            (false, [0, 4, 4, 4, 0], 4, "the configuration's (x)"),
            (false, [0, 4, 4, 0, 0], 4, "the configuration's (x)"),
            (false, [4, 4, 0, 4, 4], 4, "fix validated (fix); the model's"),
            (true, [0, 0, 4, 0, 0], 4, "fix validated (fix); its absence is the model's"),
            (true, [4, 4, 0, 4, 4], 4, "not enough evidence: full never had the unwanted outcome"),
            (false, [1, 3, 1, 2, 2], 4, "not enough evidence"),
            (false, [0, 2, 0, 2, 0], 2, "not enough evidence"),
            (false, [2, 2, 2, 2, 2], 2, "not enough evidence"),
            (true, [0, 0, 0, 0, 0], 0, "not enough evidence"),
        ] {
            assert_eq!(judge(&[tally("b", wanted, shown, of)], true)[0].summary, summary, "{shown:?}");
        }
    }

    #[test]
    fn a_series_is_reported_at_its_first_significantly_worse_level() {
        let failures = [(true, 0, 0), (false, 0, 0), (true, 1, 0), (false, 1, 2), (false, 2, 4), (false, 4, 4)];
        let arms = failures.map(|(cues, compactions, shown)| (Role::Fidelity { cues, compactions }, (shown, 4)));
        let summary = |arms: &[_]| {
            judge(&[Tally { name: "b".into(), wanted: false, arms: arms.to_vec() }], true).remove(0).summary
        };
        assert_eq!(summary(&arms), "no-cues: stops holding after 2 compactions");
        assert_eq!(summary(&arms[..4]), "not enough evidence: no level was significantly worse than level 0");
    }

    #[test]
    fn a_fix_that_harms_or_is_unfinished_is_not_validated() {
        let helped = || tally("asks", false, [4, 4, 0, 4, 4], 4);
        let harmful = &judge(&[helped(), tally("works", true, [4, 4, 0, 4, 4], 4)], true)[0];
        assert_eq!(harmful.summary, "the model's; fix helps, but makes `works` worse");
        assert!(harmful.validated.is_empty());
        assert_eq!(judge(&[helped()], false)[0].verdict, Verdict::NotEnoughEvidence);
    }
}
