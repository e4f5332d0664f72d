//! Times interleaved runs, and prints the rows of the Markdown table.

use std::time::Duration;

use anyhow::Result;

/// Runs one round, checks the result, and returns the time of the measured part.
pub type Candidate<'a> = &'a mut dyn FnMut(usize) -> Result<Duration>;

/// Each candidate's median, in milliseconds. Runs are interleaved, so that the machine's load affects
/// all equally. Round 0 warms the system's caches, and is discarded.
pub fn median_times<const N: usize>(rounds: usize, mut candidates: [Candidate; N]) -> Result<[f64; N]> {
    let mut times = [const { Vec::new() }; N];
    for round in 0..=rounds {
        for (candidate, times) in candidates.iter_mut().zip(&mut times) {
            times.push(candidate(round)?);
        }
    }
    Ok(times.map(|times| median(&times[1..]).as_secs_f64() * 1000.0))
}

pub fn median<T: Ord + Copy>(values: &[T]) -> T {
    let mut values = values.to_vec();
    values.sort();
    values[values.len() / 2]
}

pub fn header() {
    println!("| Case | scaffold | Beside | Ratio | Goal | |\n|---|--:|--:|--:|---|---|");
}

/// A goal's description, and whether it is met.
pub type Goal = Option<(String, bool)>;

pub fn row(case: &str, ours: &str, baseline: &str, ratio: &str, goal: Goal) {
    let (goal, verdict) = goal.map_or((String::new(), ""), |(goal, met)| (goal, if met { "met" } else { "missed" }));
    println!("| {case} | {ours} | {baseline} | {ratio} | {goal} | {verdict} |");
}

/// Compares with the peer, with the goal of being `times` as fast.
pub fn faster(case: &str, [ours, peer]: [f64; 2], times: Option<f64>) {
    let ratio =
        if ours <= peer { format!("{:.1}× faster", peer / ours) } else { format!("{:.1}× slower", ours / peer) };
    let describe = |times: f64| if times > 1.0 { format!("{times}× faster") } else { "no slower".into() };
    let goal = times.map(|times| (describe(times), ours * times <= peer));
    row(case, &ms(ours), &format!("cleanvibe {}", ms(peer)), &ratio, goal);
}

/// Compares with a baseline, with the goal of taking at most `times` as long.
pub fn within(case: &str, baseline: &str, [ours, base]: [f64; 2], times: f64) {
    let goal = Some((format!("at most {times}×"), ours <= base * times));
    row(case, &ms(ours), &format!("{baseline} {}", ms(base)), &format!("{:.1}×", ours / base), goal);
}

pub fn at_most(case: &str, ours: f64, peer: Option<f64>, limit: Option<f64>, unit: &str) {
    let baseline = peer.map_or(String::new(), |peer| format!("cleanvibe {peer:.0} {unit}"));
    let goal = limit.map(|limit| (format!("at most {limit} {unit}"), ours <= limit));
    row(case, &format!("{ours:.0} {unit}"), &baseline, "", goal);
}

fn ms(time: f64) -> String {
    let decimals = usize::from(time < 100.0) + usize::from(time < 10.0);
    format!("{time:.decimals$} ms")
}
