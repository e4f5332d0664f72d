//! The process that holds the loop: `run` in the background, or `start` in a terminal.

use crate::support::terminal::Terminal;
use crate::support::{BINARY, Background, Sandbox, eventually};

/// After a SIGKILL the shell keeps the terminal open, so that the client lives on without its owner.
const START: &str = r#""$0" start; code=$?; [ $code = 137 ] && exec sleep 3600; exit $code"#;

#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    Run,
    Start,
}

impl Mode {
    pub fn name(self) -> &'static str {
        match self {
            Self::Run => "run",
            Self::Start => "start",
        }
    }
}

pub enum Owner {
    Run(Background),
    Start { terminal: Terminal, pid: u32 },
}

impl Owner {
    /// For a moment after the launch, `status` may still name the `previous` owner.
    pub fn launch(project: &Sandbox, mode: Mode, previous: Option<u32>) -> Self {
        if mode == Mode::Run {
            return Self::Run(project.spawn(&["run"]));
        }
        let running_pid = || {
            let status = project.scaffold(&["status", "--json"]).json();
            let pid = status["loop"]["pid"].as_u64().filter(|_| status["loop"]["state"] == "running");
            pid.filter(|pid| Some(*pid as u32) != previous)
        };
        let (terminal, mut pid) = (Terminal::open(project, "sh", &["-c", START, BINARY]), None);
        let has_started = eventually(|| {
            pid = running_pid();
            pid.is_some()
        });
        assert!(has_started, "the loop never started:\n{}", terminal.screen());
        Self::Start { terminal, pid: pid.unwrap() as u32 }
    }

    pub fn pid(&self) -> u32 {
        match self {
            Self::Run(process) => process.child.id(),
            Self::Start { pid, .. } => *pid,
        }
    }

    pub fn output(&self) -> String {
        match self {
            Self::Run(process) => process.output(),
            Self::Start { terminal, .. } => terminal.screen(),
        }
    }

    /// Waits for its end.
    pub fn exits_successfully(&mut self) -> bool {
        match self {
            Self::Run(process) => process.exit_code() == Some(0),
            Self::Start { terminal, .. } => terminal.exit_code() == 0,
        }
    }
}
