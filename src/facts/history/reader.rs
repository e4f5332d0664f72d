//! The entries of a range, for a search that may end at once or run through a long history.
//!
//! Comparing trees is most of git's work, and one `git log` does it on one core. So a search that
//! goes on has `git rev-list` name the commits, and reads them in slices, side by side.

use std::collections::VecDeque;
use std::thread::{self, JoinHandle};

use anyhow::Result;

use super::log::{Entry, Log, Place};
use crate::git::repository::Repository;
use crate::git::stream::Stream;

/// How many commits make a history long.
const LONG: usize = 300;
/// Their ids have to fit on a command line.
const SLICE: usize = 1500;
const MOST_AT_ONCE: usize = 4;

pub struct Reader {
    repository: Repository,
    place: Place,
    revisions: Vec<String>,
    source: Source,
}

enum Source {
    Log { log: Log, read: usize },
    Slices { ids: Stream, pending: VecDeque<JoinHandle<Result<Vec<Entry>>>>, ready: Vec<Entry> },
}

impl Reader {
    pub fn start(repository: &Repository, place: &Place, revisions: Vec<String>) -> Result<Self> {
        let source = Source::Log { log: Log::start(repository, place, &revisions)?, read: 0 };
        Ok(Self { repository: repository.clone(), place: place.clone(), revisions, source })
    }

    /// The newer slices first. An entry may come twice.
    pub fn next(&mut self) -> Result<Option<Entry>> {
        match &mut self.source {
            Source::Log { read: LONG, .. } => {
                let mut command = self.repository.git().command(["--no-replace-objects", "rev-list"]);
                let ids = Stream::start(command.env("GIT_FLUSH", "0").args(&self.revisions).arg("--"))?;
                self.source = Source::Slices { ids, pending: VecDeque::new(), ready: Vec::new() };
                self.next()
            }
            Source::Log { log, read } => {
                *read += 1;
                log.next()
            }
            Source::Slices { ids, pending, ready } => {
                if ready.is_empty() {
                    while pending.len() < MOST_AT_ONCE
                        && let Some(slice) = next_slice(ids)?
                    {
                        let mut log = Log::start(&self.repository, &self.place, &slice)?;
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

/// The arguments that have `git log` show the next commits, and no others.
fn next_slice(ids: &mut Stream) -> Result<Option<Vec<String>>> {
    let (mut slice, mut id) = (vec!["--no-walk=unsorted".to_owned()], Vec::new());
    while slice.len() <= SLICE && ids.field(b'\n', &mut id)? {
        slice.push(String::from_utf8_lossy(&id).into());
    }
    Ok((slice.len() > 1).then_some(slice))
}
