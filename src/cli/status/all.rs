//! `scaffold status --all`

use anstyle::Style;
use anyhow::Result;
use chrono::{DateTime, Utc};
use dialoguer::console::truncate_str;
use serde_json::json;

use crate::cli::out::{self, BOLD, DIM, WARN, say};
use crate::model::clock::{Clock, SystemClock, time_of_day};
use crate::report::status::{self, State, Status};
use crate::store::{Project, registry};
use crate::text;

pub fn print(since: DateTime<Utc>, as_json: bool, columns: usize, clock: &SystemClock) -> Result<()> {
    let (all, missing) = registry::projects();
    let all = status::all(&all.into_iter().map(crate::cli::open).collect::<Vec<_>>(), since, clock);
    if as_json {
        let missing = missing.iter().map(
            |root| json!({"project": Project::at(root).name(), "path": root.display().to_string(), "missing": true}),
        );
        return out::json(&all.iter().map(|status| json!(status)).chain(missing).collect::<Vec<_>>());
    }
    if all.is_empty() {
        say!("There are no projects on this machine. Create one with `scaffold new NAME`.");
    } else {
        let mut rows = vec![["PROJECT", "LOOP", "TICKS", "COMMITS", "OPEN", "COST", "NEEDS YOU"].map(String::from)];
        rows.extend(all.iter().map(|status| row(status, &all, clock.now())));
        let styles = all.iter().map(|status| if status.needs_you.is_empty() { Style::new() } else { WARN });
        for (line, style) in out::aligned(&rows).iter().zip([BOLD].into_iter().chain(styles)) {
            say!("{style}{}{style:#}", truncate_str(line, columns, "…"));
        }
    }
    for root in missing {
        say!("{DIM}Moved or deleted: {}{DIM:#}", short_path(&root.display().to_string()));
    }
    Ok(())
}

fn row(status: &Status, all: &[Status], now: DateTime<Utc>) -> [String; 7] {
    let has_duplicate_name = all.iter().any(|other| other.project == status.project && other.path != status.path);
    let state = match (status.r#loop.state, status.r#loop.next_tick) {
        (State::Died, _) => "died".into(),
        _ if status.r#loop.paused => "paused".into(),
        (State::Stopped, _) => "stopped".into(),
        _ if status.r#loop.is_mid_tick => "working".into(),
        (State::Running, Some(next)) => format!("next {}", time_of_day(next, now)),
        (State::Running, None) => "ending".into(),
    };
    let needs = status.needs_you.first().map(|first| format!("{}: {}", status.needs_you.len(), first.text));
    [
        if has_duplicate_name { short_path(&status.path) } else { text::clip(&status.project, 40) },
        state,
        status.totals.ticks.ran.to_string(),
        status.finished.commits.len().to_string(),
        status.next.open.len().to_string(),
        super::dollars(&status.totals.cost),
        needs.unwrap_or("-".into()),
    ]
}

fn short_path(path: &str) -> String {
    let in_home =
        std::env::home_dir().and_then(|home| Some(std::path::Path::new(path).strip_prefix(home).ok()?.to_owned()));
    text::one_line(&in_home.map_or(path.into(), |rest| format!("~/{}", rest.display())), 500)
}
