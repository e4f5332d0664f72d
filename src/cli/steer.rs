//! `pause`, `resume` and `stop`.

use std::process::ExitCode;

use anyhow::Result;
use chrono::Utc;

use super::out::{self, say};
use crate::model::clock::SystemClock;
use crate::runner::steer;
use crate::store::owner::Owner;
use crate::store::{CONFIG, Project, registry};
use crate::text::plain;
use crate::tick::state::LoopState;

#[derive(clap::Args)]
pub struct Args {
    /// Every project that this machine has made or run
    #[arg(long)]
    all: bool,
}

pub fn pause(args: Args) -> Result<ExitCode> {
    for_each(&args, |project| {
        steer::pause(project)?;
        let is_working = Owner::alive(project).and(LoopState::load(project).turn).is_some();
        let turn = if is_working { " The turn under way goes on; `scaffold stop` ends it now." } else { "" };
        Ok(format!("paused. Ticks are skipped until `scaffold resume`.{turn}"))
    })
}

pub fn resume(args: Args) -> Result<ExitCode> {
    for_each(&args, |project| {
        steer::resume(project, Utc::now())?;
        Ok(match Owner::alive(project) {
            Some(_) => "resumed. A tick comes now.".into(),
            None => "resumed, but no loop is running. Begin one with `scaffold start` or `scaffold run`.".into(),
        })
    })
}

pub fn stop(args: Args) -> Result<ExitCode> {
    for_each(&args, |project| {
        Ok(match steer::stop(project, &SystemClock)? {
            Some(owner) => format!("stopped {}.", owner.describe()),
            None => "no loop is running.".into(),
        })
    })
}

fn for_each(args: &Args, act: impl Fn(&Project) -> Result<String>) -> Result<ExitCode> {
    let projects = if args.all {
        registry::roots().iter().filter(|root| root.join(CONFIG).exists()).map(|root| Project::at(root)).collect()
    } else {
        vec![super::current_project()?]
    };
    if projects.is_empty() {
        say!("This machine has no projects yet.");
    }
    let mut code = ExitCode::SUCCESS;
    for project in projects {
        match act(&project) {
            Ok(words) => say!("{}: {words}", plain(&project.name())),
            Err(error) => {
                out::error(&error);
                code = ExitCode::FAILURE;
            }
        }
    }
    Ok(code)
}
