use std::cell::RefCell;
use std::fs::File;
use std::process::{Command, ExitCode, Stdio};
use std::time::Duration;

use anyhow::Result;
use chrono::{DateTime, Local, Utc};

use super::out::{self, BAD, DIM, GOOD, WARN, say};
use super::when;
use crate::error::user_error;
use crate::model::clock::{Clock, SystemClock, time_of_day};
use crate::runner::headless::{Plan, Report, Tick};
use crate::runner::{self, Supervisor};
use crate::store::config::Config;
use crate::store::owner::{Mode, Owner};
use crate::store::{self, Project};
use crate::sys::{self, process};
use crate::text::{count, one_line};
use crate::tick::state::LoopState;

const LOG: &str = "run.log";
/// Set on the process that `--detach` leaves running.
const DETACHED: &str = "SCAFFOLD_DETACHED";

#[derive(clap::Args)]
pub struct Args {
    /// Do one tick and exit: 0 if it was done or skipped, 1 if it failed
    #[arg(long)]
    once: bool,
    /// Stop at this time, such as 07:00, 8h or "2027-01-04 07:00"
    #[arg(long, value_name = "TIME", value_parser = when::future)]
    until: Option<DateTime<Utc>>,
    /// Go on in the background, and free the terminal
    #[arg(long, conflicts_with = "once")]
    detach: bool,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let project = super::current_project()?;
    let (config, client) = runner::preflight(&project)?;
    if args.detach {
        return detach(&project, &config, args.until);
    }
    if std::env::var(DETACHED).is_ok_and(|parent| parent == nix::unistd::getppid().to_string()) {
        nix::unistd::setsid()?;
    }
    let mut supervisor = Supervisor::begin(&project, Mode::Run, &SystemClock)?;
    supervisor.equip()?;
    if !args.once {
        say!("Running {}. {}", project.name(), plan_in_words(&config, args.until));
    }
    print_limits(&project, &config);

    let spinner = RefCell::new(None);
    let last = supervisor.run(&client, Plan { once: args.once, until: args.until }, &|report| match report {
        Report::Doing(words) => {
            spinner.borrow_mut().get_or_insert_with(out::spinner).set_message(one_line(&words, 200))
        }
        Report::Trouble(what) => out::warning(&what),
        Report::Tick(tick) => {
            spinner.take();
            print_tick(&tick);
        }
    })?;
    if !args.once {
        say!("The loop has ended. `scaffold status` shows what happened.");
    }
    let has_failed = args.once && !matches!(last, Some(Tick::Done { .. } | Tick::Skipped(_)));
    Ok(ExitCode::from(u8::from(has_failed)))
}

fn plan_in_words(config: &Config, until: Option<DateTime<Utc>>) -> String {
    let until = until.map(|at| format!(", until {}", time_of_day(at, Utc::now()))).unwrap_or_default();
    format!("First tick now, then {}{until}.", config.r#loop.schedule.in_words())
}

pub fn print_limits(project: &Project, config: &Config) {
    let (state, budget) = (LoopState::load(project), &config.budget);
    let per_tick = budget.usd_per_tick.map_or("no limit a tick".into(), |usd| format!("{usd} USD a tick"));
    say!(
        "{DIM}Limits: {} USD a day ({:.2} spent today), {per_tick}, {} of silence. Permission mode: {}.{DIM:#}",
        budget.usd_per_day,
        state.spent_on(SystemClock.today()),
        String::from(budget.tick_timeout),
        one_line(&config.agent.permission_mode, 40),
    );
    if state.paused {
        out::warning("the loop is paused, and skips its ticks until `scaffold resume`");
    }
}

fn print_tick(tick: &Tick) {
    let (style, word, rest) = match tick {
        Tick::Done { progress, steps, spend, last_words } => {
            let change = if *progress { "" } else { ", no change" };
            (
                GOOD,
                "done",
                format!("{}, {:.2} USD{change}: {}", count(steps, "step"), spend.usd, one_line(last_words, 100)),
            )
        }
        Tick::Skipped(reason) => (DIM, "skipped", reason.clone()),
        Tick::Failed(reason) => (BAD, "failed", one_line(reason, 500)),
        Tick::CutOff => (WARN, "cut off", "its briefs and messages wait for the next tick".into()),
    };
    say!("{}  {style}{word:7}{style:#}  {rest}", Local::now().format("%a %H:%M"));
}

fn detach(project: &Project, config: &Config, until: Option<DateTime<Utc>>) -> Result<ExitCode> {
    // Checked here too, so that a running loop's log is not emptied.
    if let Some(owner) = Owner::alive(project) {
        return Err(owner.in_the_way(project));
    }
    let path = project.local(LOG);
    let log: File = sys::fs::open_append(&path)?;
    log.set_len(0)?;
    let mut command = Command::new(process::own_binary()?);
    command.arg("run").args(until.map(|at| format!("--until={}", at.to_rfc3339())));
    command.env(DETACHED, std::process::id().to_string());
    let mut child = command.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log).spawn()?;
    while Owner::alive(project).is_none_or(|owner| owner.pid != child.id()) {
        if child.try_wait()?.is_some() {
            let said = std::fs::read_to_string(&path).unwrap_or_default();
            return Err(user_error(format!("the loop ended at once: {}", said.trim()), "try it without --detach"));
        }
        std::thread::sleep(Duration::from_millis(20));
    }
    say!("Running {} in the background (pid {}). {}", project.name(), child.id(), plan_in_words(config, until));
    print_limits(project, config);
    say!("Its lines go to {}/{LOG}. `scaffold stop` ends it.", store::LOCAL);
    Ok(ExitCode::SUCCESS)
}
