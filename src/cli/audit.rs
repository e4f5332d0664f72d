//! `scaffold audit`

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;
use std::{fs, thread};

use anyhow::Result;
use serde_json::{Value, json};

use super::out::{self, BOLD, DIM, say};
use crate::error::user_error;
use crate::report::audit::{Audit, Measures};
use crate::report::{Progress, page};
use crate::store::Project;
use crate::text::{self, count, size};

#[derive(clap::Args)]
pub struct Args {
    /// Projects, made by scaffold or by cleanvibe
    #[arg(value_name = "DIR", default_value = ".")]
    dirs: Vec<PathBuf>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Print CSV, a row per project
    #[arg(long, conflicts_with = "json")]
    csv: bool,
    /// Also write a self-contained page, with the timeline and each tick
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let mut audits = Vec::new();
    for dir in &args.dirs {
        match with_progress(dir, args.html.is_some()) {
            Ok(audit) => audits.push(audit),
            Err(error) => out::error(&error),
        }
    }
    let measures: Vec<&Measures> = audits.iter().map(|audit| &audit.measures).collect();
    if args.json {
        out::json(&measures)?;
    } else if args.csv {
        let _ = std::io::stdout().write_all(&csv(&measures)?);
    } else if !measures.is_empty() {
        measures.iter().for_each(|measures| print(measures));
        say!("{DIM}Answered: its file was committed within 30 minutes. For push: the next tick was clear.{DIM:#}");
    }
    for audit in audits.iter().filter(|audit| audit.is_shallow) {
        let name = &audit.measures.project;
        out::warning(&format!(
            "{name} is a shallow clone, so older commits are not counted: run `git fetch --unshallow`"
        ));
    }
    if let Some(file) = args.html.filter(|_| !audits.is_empty()) {
        write_page(&file, &audits)?;
        if is_taken_for_work(&file) {
            out::warning("the page is inside a project, where it would wake the loop and be committed: move it out");
        }
        if !args.json && !args.csv {
            say!("Wrote {}. Open it in a browser.", text::plain(&file.display().to_string()));
        }
    }
    Ok(if audits.len() == args.dirs.len() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn with_progress(dir: &Path, for_page: bool) -> Result<Audit> {
    let (progress, spinner) = (Progress::default(), out::spinner());
    let (done, is_done) = mpsc::channel::<()>();
    thread::scope(|scope| {
        let (progress, spinner) = (&progress, &spinner);
        scope.spawn(move || {
            let name = text::one_line(&dir.display().to_string(), 40);
            while is_done.recv_timeout(Duration::from_millis(100)) == Err(RecvTimeoutError::Timeout) {
                spinner.set_message(match progress.read_and_total() {
                    (read, total) if read < total => {
                        format!("{name}: {} of {} of transcripts", size(read), size(total))
                    }
                    _ => format!("{name}: reading the commits"),
                });
            }
        });
        let _ends_the_display = done;
        Audit::of(dir, for_page, progress)
    })
}

fn write_page(file: &Path, audits: &[Audit]) -> Result<()> {
    let spinner = out::spinner().with_message("drawing the page");
    let page = page::render(audits)?;
    drop(spinner);
    let folder = file.parent().map_or(Ok(()), fs::create_dir_all);
    folder.and_then(|()| fs::write(file, page)).map_err(|error| {
        user_error(
            format!("cannot write {}: {error}", file.display()),
            "name a file to write, as in `--html ~/audit.html`",
        )
    })
}

fn is_taken_for_work(file: &Path) -> bool {
    let Ok(file) = file.canonicalize() else { return false };
    let project = file.parent().and_then(|folder| Project::find(folder).ok());
    project.is_some_and(|project| project.git().run(["check-ignore".as_ref(), file.as_os_str()]).is_err())
}

fn print(it: &Measures) {
    say!("{BOLD}{}{BOLD:#}: {}, {}", it.project, count(it.work_commits, "work commit"), count(it.ticks, "tick"));
    let gap = it.max_gap_hours.map_or("unknown, as no commit changed it".into(), |hours| format!("{hours:.1} hours"));
    say!("The longest gap from a change of INTENT.md to later work: {gap}");
    say!("Stale ticks: {}, of which {} answered\n", it.stale_ticks, it.stale_ticks_answered);
    let mut rows = vec![["DUTY", "CUED", "ANSWERED", "MEDIAN WAIT"].map(String::from)];
    for (duty, answers) in &it.duties {
        let answered =
            if answers.fired == 0 { "-".into() } else { format!("{} of {}", answers.answered, answers.fired) };
        let wait = answers.median_minutes.map_or("-".into(), |minutes| format!("{minutes} min"));
        rows.push([(*duty).into(), answers.fired.to_string(), answered, wait]);
    }
    say!("{}\n", out::aligned(&rows).join("\n"));
    if it.damaged_lines > 0 {
        say!("Skipped in sessions/: {}.\n", count(it.damaged_lines, "damaged line"));
    }
}

fn csv(all: &[&Measures]) -> Result<Vec<u8>> {
    let mut writer = csv::Writer::from_writer(Vec::new());
    for (index, measures) in all.iter().enumerate() {
        let cells = cells(&json!(measures), "");
        if index == 0 {
            writer.write_record(cells.iter().map(|(name, _)| name.trim_start_matches("duties_")))?;
        }
        writer.write_record(cells.iter().map(|(_, cell)| cell))?;
    }
    Ok(writer.into_inner()?)
}

/// The JSON's values, each under its path of keys.
fn cells(value: &Value, name: &str) -> Vec<(String, String)> {
    let cell = match value {
        Value::Object(fields) => {
            let inner = |(key, value)| cells(value, format!("{name}_{key}").trim_start_matches('_'));
            return fields.iter().flat_map(inner).collect();
        }
        Value::Null => String::new(),
        // A spreadsheet would run it as a formula.
        Value::String(text) if text.starts_with(['=', '+', '-', '@']) => format!("'{text}"),
        Value::String(text) => text.clone(),
        number => number.to_string(),
    };
    vec![(name.into(), cell)]
}
