//! Child processes: run under a time limit, sent to the background, or ended with their children.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::io::{self, Read, Write};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock, Mutex, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::Pid;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use sysinfo::{ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, System, UpdateKind};

/// Set on the client that a loop launches, and so on all that the client starts: the owner's token.
pub const LOOP_MARK: &str = "SCAFFOLD_LOOP";
/// Like [`LOOP_MARK`], for one launch of the client.
pub const LAUNCH_MARK: &str = "SCAFFOLD_LAUNCH";

const OUTPUT_LIMIT: usize = 1 << 20;
const GRACE: Duration = Duration::from_secs(3);

pub struct Finished {
    /// `None` if a signal or the time limit ended it.
    pub code: Option<i32>,
    pub timed_out: bool,
    pub stdout: String,
    pub stderr: String,
}

impl Finished {
    pub fn succeeded(&self) -> bool {
        self.code == Some(0)
    }
}

pub fn shell(line: &str) -> Command {
    let mut command = Command::new("sh");
    command.args(["-c", line]);
    command
}

/// Runs `command` in a process group of its own, which is ended at the limit.
/// The first megabyte of each output is kept.
pub fn run_limited(command: &mut Command, input: &[u8], limit: Duration) -> io::Result<Finished> {
    let mut child =
        command.process_group(0).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
    let group = Pid::from_raw(child.id() as i32);
    let (mut stdin, input) = (child.stdin.take().expect("piped"), input.to_vec());
    thread::spawn(move || stdin.write_all(&input));
    let stdout = Capture::start(child.stdout.take().expect("piped"));
    let stderr = Capture::start(child.stderr.take().expect("piped"));
    let (exited, exit) = mpsc::channel();
    thread::spawn(move || exited.send(child.wait()));

    let status = exit.recv_timeout(limit).ok().transpose()?;
    if status.is_none() {
        // SIGTERM first, on which git removes its lock files.
        let _ = killpg(group, Signal::SIGTERM);
        let _ = exit.recv_timeout(Duration::from_millis(500));
        let _ = killpg(group, Signal::SIGKILL);
    }
    Ok(Finished {
        code: status.and_then(|status| status.code()),
        timed_out: status.is_none(),
        stdout: stdout.finish(),
        stderr: stderr.finish(),
    })
}

/// Drains a pipe on a thread.
pub struct Capture {
    bytes: Arc<Mutex<Vec<u8>>>,
    closed: mpsc::Receiver<()>,
}

impl Capture {
    pub fn start(mut pipe: impl Read + Send + 'static) -> Self {
        let bytes = Arc::new(Mutex::new(Vec::new()));
        let (open, closed) = mpsc::channel::<()>();
        let sink = Arc::clone(&bytes);
        thread::spawn(move || {
            let _open = open;
            let mut chunk = [0; 8192];
            while let Ok(length @ 1..) = pipe.read(&mut chunk) {
                let mut sink = sink.lock().expect("no holder panics");
                if sink.len() < OUTPUT_LIMIT {
                    sink.extend_from_slice(&chunk[..length]);
                }
            }
        });
        Self { bytes, closed }
    }

    /// What came so far. A grandchild may hold the pipe open, so this waits only briefly.
    pub fn finish(self) -> String {
        let _ = self.closed.recv_timeout(Duration::from_millis(500));
        String::from_utf8_lossy(&self.bytes.lock().expect("no holder panics")).into_owned()
    }
}

/// This binary, as a command. It still works after an upgrade has replaced the file.
pub fn own_binary() -> io::Result<std::path::PathBuf> {
    let path = std::env::current_exe()?;
    let replaced = path.to_str().and_then(|path| path.strip_suffix(" (deleted)"));
    Ok(replaced.map_or(path.clone(), Into::into))
}

pub const ENDING_SIGNALS: [i32; 3] = [SIGINT, SIGTERM, SIGHUP];
static SIGNALS_END_US: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);

/// `nohup` has us ignore a hang-up. A child inherits that, and so can tell us.
fn heeded_signals() -> impl Iterator<Item = i32> {
    static IS_NOHUP: LazyLock<bool> = LazyLock::new(|| shell("kill -HUP $$").status().is_ok_and(|end| end.success()));
    ENDING_SIGNALS.into_iter().filter(|signal| *signal != SIGHUP || !*IS_NOHUP)
}

/// From now on, a signal that would end this process only sets `came`.
pub fn catch_signals(came: &Arc<AtomicBool>) -> io::Result<()> {
    SIGNALS_END_US.store(false, Ordering::SeqCst);
    heeded_signals().try_for_each(|signal| signal_hook::flag::register(signal, came.clone()).map(drop))
}

/// Lets them end it again. Merely removing the handlers would leave them ignored.
pub fn release_signals() {
    SIGNALS_END_US.store(true, Ordering::SeqCst);
    for signal in heeded_signals() {
        let _ = signal_hook::flag::register_conditional_default(signal, SIGNALS_END_US.clone());
    }
}

/// Starts work that outlives this process and the loop, and does not wait for it.
pub fn spawn_background(command: &mut Command, input: Stdio) -> io::Result<()> {
    let mut child = command
        .process_group(0)
        .env_remove(LOOP_MARK)
        .env_remove(LAUNCH_MARK)
        .stdin(input)
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()?;
    thread::spawn(move || child.wait());
    Ok(())
}

/// Ends every process whose environment holds `mark=value`, with its descendants. Only what comes
/// before a dot is compared.
///
/// The client puts each command in a session of its own, so no process group covers them, and
/// an orphan has lost its parent. The inherited mark still shows that we started it.
pub fn end_marked(mark: &str, value: &str) {
    end(&format!("{mark}={value}"), None);
}

/// Ends one launch of the client with its descendants. A job that the agent detached goes on,
/// since it is an orphan in another session.
pub fn end_client(launch: &str) {
    let own_session = nix::unistd::getsid(None).ok().map(|id| sysinfo::Pid::from_u32(id.as_raw() as u32));
    end(&format!("{LAUNCH_MARK}={launch}"), own_session);
}

fn end(entry: &str, session: Option<sysinfo::Pid>) {
    let deadline = Instant::now() + GRACE;
    let mut warned = HashSet::new();
    loop {
        let alive = marked(stem(entry.as_ref()), session, &warned);
        let now = Instant::now();
        if alive.is_empty() || now > deadline + GRACE {
            return;
        }
        for pid in alive {
            let id = Pid::from_raw(pid.as_u32() as i32);
            if warned.insert(pid) {
                let _ = kill(id, Signal::SIGTERM);
            } else if now > deadline {
                let _ = kill(id, Signal::SIGKILL);
            }
        }
        thread::sleep(Duration::from_millis(50));
    }
}

fn stem(entry: &OsStr) -> &[u8] {
    entry.as_encoded_bytes().split(|byte| *byte == b'.').next().unwrap_or_default()
}

fn marked(entry: &[u8], session: Option<sysinfo::Pid>, known: &HashSet<sysinfo::Pid>) -> Vec<sysinfo::Pid> {
    let mut system = System::new();
    let wanted =
        ProcessRefreshKind::nothing().without_tasks().with_environ(UpdateKind::Always).with_exe(UpdateKind::Always);
    system.refresh_processes_specifics(ProcessesToUpdate::All, true, wanted);
    let own_binary = own_binary().ok();
    let is_marked = |process: &sysinfo::Process| process.environ().iter().any(|held| stem(held) == entry);
    // Our background work drops the mark, so that the log is saved whatever becomes of the loop.
    let is_spared = |process: &sysinfo::Process| {
        process.pid().as_u32() == std::process::id() || (process.exe() == own_binary.as_deref() && !is_marked(process))
    };
    let belongs = |process: &sysinfo::Process| {
        std::iter::successors(Some(process), |process| system.process(process.parent()?))
            .take(256)
            .take_while(|process| !is_spared(process))
            .any(|process| {
                (is_marked(process) && (session.is_none() || process.session_id() == session))
                    || known.contains(&process.pid())
            })
    };
    system
        .processes()
        .values()
        .filter(|process| process.status() != ProcessStatus::Zombie && belongs(process))
        .map(sysinfo::Process::pid)
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_command_that_hangs_is_cut_off_and_its_output_kept() {
        let mut command = shell("cat; trap '' TERM; sleep 600");
        let finished = run_limited(&mut command, b"so far", Duration::from_secs(2)).unwrap();
        assert!(finished.timed_out);
        assert_eq!(finished.stdout, "so far");
    }
}
