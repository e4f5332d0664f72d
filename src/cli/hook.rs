use std::ffi::OsString;
use std::io::{IsTerminal, Read, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use super::out::{self, say};
use crate::hook::{self, background, status_line, wake};
use crate::model::clock::SystemClock;
use crate::store::Project;

/// Far above any payload, which may hold a whole file.
const INPUT_LIMIT: u64 = 64 << 20;

#[derive(clap::Args)]
pub struct Args {
    /// The client's event, such as Stop. Its JSON payload comes on standard input
    #[arg(value_name = "EVENT", trailing_var_arg = true, allow_hyphen_values = true)]
    pub words: Vec<OsString>,
}

/// The client reads exit code 2 as "block", so nothing here fails with it.
pub fn run(args: Args, dir: Option<PathBuf>) -> ExitCode {
    let event = args.words.first().map(|word| word.to_string_lossy()).unwrap_or_default();
    let project =
        match Project::find(&dir.or_else(|| crate::agent::selected().hook_project_dir()).unwrap_or(".".into())) {
            Ok(project) => project,
            Err(error) => {
                out::error(&error);
                return ExitCode::SUCCESS;
            }
        };
    let result = match &*event {
        "Publish" => background::publish(&project, &SystemClock),
        "Notify" => background::notify(&project, &SystemClock),
        "StatusLine" => {
            say!("{}", status_line::render(&project, &input(), &SystemClock));
            Ok(())
        }
        "Wake" => match wake::wait(&project, &input(), &SystemClock) {
            // The one exception: from a background hook, 2 wakes the session.
            Ok(true) => {
                let _ = writeln!(std::io::stderr(), "{}", wake::words());
                return ExitCode::from(2);
            }
            other => other.map(drop),
        },
        _ => {
            if let Some(reply) =
                crate::agent::selected().encode_reply(&event, &hook::handle(&project, &event, &input(), &SystemClock))
            {
                let _ = writeln!(std::io::stdout(), "{reply}");
            }
            Ok(())
        }
    };
    if let Err(error) = result {
        hook::record_fault(&project, &event, &error, &SystemClock);
        out::error(&error);
    }
    ExitCode::SUCCESS
}

fn input() -> Vec<u8> {
    let mut bytes = Vec::new();
    if !std::io::stdin().is_terminal() {
        // What cannot be read fails as a payload, which is reported.
        let _ = std::io::stdin().take(INPUT_LIMIT).read_to_end(&mut bytes);
    }
    bytes
}
