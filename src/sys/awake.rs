//! Keeps the machine from sleeping while a loop runs.

use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;

/// Each holds off sleep while `cat` reads our pipe, so it ends even if we are killed.
const INHIBITORS: [&[&str]; 2] = [
    &["caffeinate", "-i", "cat"],
    &["systemd-inhibit", "--what=idle:sleep", "--who=scaffold", "--why=A loop is running", "cat"],
];

pub struct Guard(Child);

pub fn keep_awake() -> Option<Guard> {
    INHIBITORS.iter().find_map(|words| {
        let mut command = Command::new(words[0]);
        command.args(&words[1..]).process_group(0).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        command.spawn().ok().map(Guard)
    })
}

impl Drop for Guard {
    fn drop(&mut self) {
        let _ = killpg(Pid::from_raw(self.0.id() as i32), Signal::SIGKILL);
        let _ = self.0.wait();
    }
}
