//! Reads the commits of a range, for a search that may end at once or cover a long history.
//!
//! Comparing trees is most of git's work, and one `git log` does it on one core. A long search therefore lists the
//! commits with `git rev-list` and reads them in parallel slices.

use std::collections::VecDeque;
use std::thread::{self, JoinHandle};

use anyhow::Result;

use super::log::{Location, Log, LogEntry};
use crate::git::repository::Repository;
use crate::git::stream::Stream;

/// The number of commits after which reading becomes parallel.
const PARALLEL_THRESHOLD: usize = 300;
/// A slice's ids have to fit on a command line.
const SLICE_SIZE: usize = 1500;
const MAX_PARALLEL: usize = 4;

pub struct Reader {
    repository: Repository,
    location: Location,
    revisions: Vec<String>,
    mode: Mode,
}

enum Mode {
    Log { log: Log, read: usize },
    Slices { ids: Stream, pending: VecDeque<JoinHandle<Result<Vec<LogEntry>>>>, ready: Vec<LogEntry> },
}

impl Reader {
    pub fn start(repository: &Repository, location: &Location, revisions: Vec<String>) -> Result<Self> {
        let mode = Mode::Log { log: Log::start(repository, location, &revisions)?, read: 0 };
        Ok(Self { repository: repository.clone(), location: location.clone(), revisions, mode })
    }

    /// Returns newer slices first. An entry may be returned twice.
    pub fn next(&mut self) -> Result<Option<LogEntry>> {
        match &mut self.mode {
            Mode::Log { read: PARALLEL_THRESHOLD, .. } => {
                let mut command = self.repository.git().command(["--no-replace-objects", "rev-list"]);
                let ids = Stream::start(command.env("GIT_FLUSH", "0").args(&self.revisions).arg("--"))?;
                self.mode = Mode::Slices { ids, pending: VecDeque::new(), ready: Vec::new() };
                self.next()
            }
            Mode::Log { log, read } => {
                *read += 1;
                log.next()
            }
            Mode::Slices { ids, pending, ready } => {
                if ready.is_empty() {
                    while pending.len() < MAX_PARALLEL
                        && let Some(slice) = next_slice(ids)?
                    {
                        let mut log = Log::start(&self.repository, &self.location, &slice)?;
                        pending
                            .push_back(thread::spawn(move || std::iter::from_fn(|| log.next().transpose()).collect()));
                    }
                    let Some(slice) = pending.pop_front() else { return Ok(None) };
                    *ready = slice.join().expect("reading does not panic")?;
                }
                Ok(ready.pop())
            }
        }
    }
}

/// The arguments that make `git log` show exactly the next slice of commits.
fn next_slice(ids: &mut Stream) -> Result<Option<Vec<String>>> {
    let (mut slice, mut id) = (vec!["--no-walk=unsorted".to_owned()], Vec::new());
    while slice.len() <= SLICE_SIZE && ids.field(b'\n', &mut id)? {
        slice.push(String::from_utf8_lossy(&id).into());
    }
    Ok((slice.len() > 1).then_some(slice))
}
