//! Restores a terminal that a killed client left in its own modes.

use std::io::{IsTerminal, Write, stdin, stdout};

use nix::sys::termios::{self, SetArg, Termios};

use crate::error::OrLog;

/// Turns off the alternate screen and the mouse, paste and keyboard modes, and shows the cursor.
const RESET: &str = "\x1b[?1049l\x1b[?1000l\x1b[?1002l\x1b[?1003l\x1b[?1004l\x1b[?1006l\x1b[?2004l\x1b[<u\x1b[?25h";

pub struct SavedModes(Option<Termios>);

impl SavedModes {
    pub fn save() -> Self {
        Self(termios::tcgetattr(stdin()).ok().filter(|_| stdout().is_terminal()))
    }

    pub fn restore(&self) {
        // If the client cleaned up, a second reset would move the cursor back over its last output.
        if let Some(modes) = self.0.as_ref().filter(|modes| termios::tcgetattr(stdin()).as_ref() != Ok(modes)) {
            termios::tcsetattr(stdin(), SetArg::TCSANOW, modes).or_log("restore the terminal's modes");
            writeln!(stdout(), "{RESET}").or_log("reset the screen");
        }
    }
}
