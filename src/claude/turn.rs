//! Runs one headless turn to its end.

use std::io::{BufRead, BufReader, Write};
use std::ops::ControlFlow;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use super::headless::{Event, Outcome, Reader};
use crate::process::{self, Capture, LAUNCH_MARK};

const POLL: Duration = Duration::from_millis(100);
/// Time for the client's SessionEnd hooks, after its result.
const TIME_TO_EXIT: Duration = Duration::from_secs(10);

#[derive(Debug, PartialEq)]
pub enum Ending {
    /// The client gave a result, whether or not it then exited by itself.
    Finished(Outcome),
    /// It printed nothing for too long, and was ended.
    Silent,
    /// The watcher ended it.
    Cancelled,
    /// It exited with no result: its status and last words.
    Died(String),
}

/// What the watcher is shown, at each event and ten times a second.
pub enum Seen<'a> {
    Event(&'a Event),
    Working,
    /// The result is in, and the client waits for the agent's background jobs.
    Lingering,
}

/// Runs a [`command`](super::headless::command). `launch` is a unique mark, by which
/// [`process::end_marked`] finds all that this client started.
pub fn run(
    mut command: Command,
    launch: &str,
    prompt: &str,
    silence_limit: Duration,
    mut watch: impl FnMut(Seen) -> ControlFlow<()>,
) -> Result<Ending> {
    // In a group of its own, so that Ctrl-C reaches only us and we end it in order.
    command.env(LAUNCH_MARK, launch).process_group(0);
    let mut child = (command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn())
        .with_context(|| format!("cannot run {}", command.get_program().display()))?;
    let (mut stdin, prompt) = (child.stdin.take().expect("piped"), prompt.to_owned());
    thread::spawn(move || stdin.write_all(prompt.as_bytes()));
    let stderr = Capture::start(child.stderr.take().expect("piped"));
    let stdout = BufReader::new(child.stdout.take().expect("piped"));
    let (sender, lines) = mpsc::sync_channel(16);
    thread::spawn(move || stdout.split(b'\n').map_while(Result::ok).try_for_each(|line| sender.send(line)));

    let mut reader = Reader::default();
    let (mut outcome, mut background_jobs) = (None, 0);
    let mut last_heard = Instant::now();
    let cut_short = 'watching: loop {
        let has_exited = child.try_wait()?.is_some();
        match lines.recv_timeout(if has_exited { POLL * 5 } else { POLL }) {
            Ok(line) => {
                last_heard = Instant::now();
                for event in reader.events(&line) {
                    match &event {
                        Event::Ended(ended) => outcome = Some(ended.clone()),
                        Event::Began => outcome = None,
                        Event::BackgroundJobs(count) => background_jobs = *count,
                        _ => {}
                    }
                    if watch(Seen::Event(&event)).is_break() {
                        break 'watching Some(Ending::Cancelled);
                    }
                }
            }
            Err(_) if has_exited => break None,
            Err(RecvTimeoutError::Disconnected) => thread::sleep(POLL / 10),
            Err(RecvTimeoutError::Timeout) => {}
        }
        let (seen, patience) = match (&outcome, background_jobs) {
            (None, _) => (Seen::Working, silence_limit),
            (Some(_), 0) => (Seen::Working, TIME_TO_EXIT),
            (Some(_), _) => (Seen::Lingering, silence_limit),
        };
        if watch(seen).is_break() {
            break Some(Ending::Cancelled);
        }
        if last_heard.elapsed() > patience {
            break Some(Ending::Silent);
        }
    };
    drop(lines);
    if cut_short.is_some() || outcome.is_none() {
        match outcome {
            Some(_) => process::end_client(launch),
            None => process::end_marked(LAUNCH_MARK, launch),
        }
        let _ = child.kill();
    }
    let status = child.wait()?;
    Ok(outcome.map(Ending::Finished).or(cut_short).unwrap_or_else(|| {
        let stderr = stderr.finish();
        Ending::Died(format!("{status}. {}", stderr.trim().lines().last().unwrap_or_default()).trim().into())
    }))
}
