//! Taking turns, and the rows of the Markdown table.

use std::time::Duration;

use anyhow::Result;

/// Does one round's work, checks it, and gives the time of the part that counts.
pub type Contender<'a> = &'a mut dyn FnMut(usize) -> Result<Duration>;

/// Each contender's median, in milliseconds. They take turns, so that the machine's load falls on
/// all alike. Round 0 fills the system's caches, and is left out.
pub fn race<const N: usize>(rounds: usize, mut contenders: [Contender; N]) -> Result<[f64; N]> {
    let mut times = [const { Vec::new() }; N];
    for round in 0..=rounds {
        for (contender, times) in contenders.iter_mut().zip(&mut times) {
            times.push(contender(round)?);
        }
    }
    Ok(times.map(|times| median(&times[1..]).as_secs_f64() * 1000.0))
}

pub fn median<T: Ord + Copy>(values: &[T]) -> T {
    let mut values = values.to_vec();
    values.sort();
    values[values.len() / 2]
}

pub fn head() {
    println!("| Case | scaffold | Beside | Ratio | Goal | |\n|---|--:|--:|--:|---|---|");
}

/// A goal's words, and whether it is met.
pub type Goal = Option<(String, bool)>;

pub fn row(case: &str, ours: &str, beside: &str, ratio: &str, goal: Goal) {
    let (goal, verdict) = goal.map_or((String::new(), ""), |(goal, met)| (goal, if met { "met" } else { "missed" }));
    println!("| {case} | {ours} | {beside} | {ratio} | {goal} | {verdict} |");
}

/// Beside the peer, with the goal of being `times` as fast.
pub fn faster(case: &str, [ours, peer]: [f64; 2], times: Option<f64>) {
    let ratio =
        if ours <= peer { format!("{:.1}× faster", peer / ours) } else { format!("{:.1}× slower", ours / peer) };
    let words = |times: f64| if times > 1.0 { format!("{times}× faster") } else { "no slower".into() };
    let goal = times.map(|times| (words(times), ours * times <= peer));
    row(case, &ms(ours), &format!("cleanvibe {}", ms(peer)), &ratio, goal);
}

/// Beside a baseline, with the goal of taking at most `times` as long.
pub fn within(case: &str, baseline: &str, [ours, base]: [f64; 2], times: f64) {
    let goal = Some((format!("at most {times}×"), ours <= base * times));
    row(case, &ms(ours), &format!("{baseline} {}", ms(base)), &format!("{:.1}×", ours / base), goal);
}

pub fn at_most(case: &str, ours: f64, peer: Option<f64>, limit: Option<f64>, unit: &str) {
    let beside = peer.map_or(String::new(), |peer| format!("cleanvibe {peer:.0} {unit}"));
    let goal = limit.map(|limit| (format!("at most {limit} {unit}"), ours <= limit));
    row(case, &format!("{ours:.0} {unit}"), &beside, "", goal);
}

fn ms(time: f64) -> String {
    let decimals = usize::from(time < 100.0) + usize::from(time < 10.0);
    format!("{time:.decimals$} ms")
}
