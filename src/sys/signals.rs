//! The signals that ask a process to end.

use std::io;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock};

use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

use super::process::shell;
use crate::error::OrLog;

const TERMINATING: [i32; 3] = [SIGINT, SIGTERM, SIGHUP];
static USE_DEFAULT_ACTION: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);

/// `nohup` makes us ignore SIGHUP. A child inherits that, which is how we can detect it.
fn handled() -> impl Iterator<Item = i32> {
    static IS_NOHUP: LazyLock<bool> = LazyLock::new(|| shell("kill -HUP $$").status().is_ok_and(|end| end.success()));
    TERMINATING.into_iter().filter(|signal| *signal != SIGHUP || !*IS_NOHUP)
}

/// From now on, a signal that would end this process only sets `received`.
pub fn catch(received: &Arc<AtomicBool>) -> io::Result<()> {
    USE_DEFAULT_ACTION.store(false, Ordering::SeqCst);
    handled().try_for_each(|signal| signal_hook::flag::register(signal, received.clone()).map(drop))
}

/// Restores the default action. Only removing the handlers would leave the signals ignored.
pub fn release() {
    USE_DEFAULT_ACTION.store(true, Ordering::SeqCst);
    for signal in handled() {
        signal_hook::flag::register_conditional_default(signal, USE_DEFAULT_ACTION.clone()).or_log("reset a signal");
    }
}

/// Any exit but a clean one, or one caused by a signal that users send.
pub fn is_crash(status: ExitStatus) -> bool {
    let signal = status.signal().or(status.code().map(|code| code - 128));
    !status.success() && signal.is_none_or(|signal| !TERMINATING.contains(&signal))
}
