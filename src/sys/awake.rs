//! Keeps the machine from sleeping while a loop runs.

use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;

use crate::error::OrLog;

/// Each prevents sleep while `cat` reads our pipe, so it exits even if we are killed.
const INHIBITORS: [&[&str]; 2] = [
    &["caffeinate", "-i", "cat"],
    &["systemd-inhibit", "--what=idle:sleep", "--who=scaffold", "--why=A loop is running", "cat"],
];

pub struct Guard(Child);

pub fn keep_awake() -> Option<Guard> {
    INHIBITORS.iter().find_map(|argv| {
        let mut command = Command::new(argv[0]);
        command.args(&argv[1..]).process_group(0).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        command.spawn().ok().map(Guard)
    })
}

impl Drop for Guard {
    fn drop(&mut self) {
        // This is expected to fail if the inhibitor has already exited.
        let _ = killpg(Pid::from_raw(self.0.id() as i32), Signal::SIGKILL);
        self.0.wait().or_log("wait for the sleep inhibitor");
    }
}
