use std::io::{IsTerminal, Write};
use std::process::ExitCode;

use anyhow::Result;
use nix::sys::termios::{self, SetArg};

use super::out::{self, say};
use crate::agent::claude::settings;
use crate::error::user_error;
use crate::model::clock::SystemClock;
use crate::runner::interactive::Exit;
use crate::runner::{self, Supervisor};
use crate::store::Project;
use crate::store::owner::Mode;

/// Undoes the client's screen, mouse, paste and keyboard modes, and shows the cursor.
const RESET_SCREEN: &str =
    "\x1b[?1049l\x1b[?1000l\x1b[?1002l\x1b[?1003l\x1b[?1004l\x1b[?1006l\x1b[?2004l\x1b[<u\x1b[?25h";

#[derive(clap::Args)]
pub struct Args {
    /// Passed on to Claude Code
    #[arg(last = true, value_name = "ARGS")]
    client_args: Vec<String>,
}

pub fn run(args: Args) -> Result<ExitCode> {
    launch(&super::current_project()?, &args.client_args)
}

pub fn launch(project: &Project, client_args: &[String]) -> Result<ExitCode> {
    let (config, client) = runner::preflight(project)?;
    let mut supervisor = Supervisor::begin(project, Mode::Start, &SystemClock)?;
    supervisor.equip()?;
    say!("Starting Claude Code. First tick now, then {}.", config.r#loop.schedule.in_words());
    super::run::print_limits(project, &config);
    if !settings::is_trusted(project.root()) {
        say!("Claude Code will ask whether you trust this folder. Choose yes: its default answer is to exit.");
    }
    match supervisor.interact(&client, client_args, &terminal_restorer())? {
        Exit::Left { had_session: false, status } => {
            let (cause, hint) = if !out::is_interactive() {
                ("it needs a terminal", "use `scaffold run`, which needs none")
            } else if !settings::is_trusted(project.root()) {
                (
                    "the folder was not trusted",
                    "run `scaffold start` there again, and choose yes when it asks about trust",
                )
            } else {
                ("its own words are above", "`scaffold doctor` checks the set-up")
            };
            Err(user_error(format!("Claude Code exited before any session began ({status}): {cause}"), hint))
        }
        Exit::Left { status, .. } if !status.success() => Err(user_error(
            format!("Claude Code ended with {status}"),
            "`scaffold start` begins again where it left off",
        )),
        Exit::Left { .. } | Exit::Stopped => {
            say!("The loop has ended. `scaffold status` shows what happened.");
            Ok(ExitCode::SUCCESS)
        }
    }
}

/// A client that had no time to clear up leaves the terminal in its own modes.
fn terminal_restorer() -> impl Fn() {
    let modes = termios::tcgetattr(std::io::stdin()).ok().filter(|_| std::io::stdout().is_terminal());
    move || {
        // After one that had, a second reset would move the cursor back over its last words.
        if let Some(modes) = modes.as_ref().filter(|modes| termios::tcgetattr(std::io::stdin()).as_ref() != Ok(modes)) {
            let _ = termios::tcsetattr(std::io::stdin(), SetArg::TCSANOW, modes);
            let _ = writeln!(std::io::stdout(), "{RESET_SCREEN}");
        }
    }
}
