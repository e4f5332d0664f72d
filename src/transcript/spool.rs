//! Redacted lines that wait in `local/` for the publisher.
//!
//! The state file says how much of each batch counts, and is replaced only after the batch is
//! written. A crash between the two leaves bytes that the next writer cuts off.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, BufWriter, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result, ensure};
use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use super::redact::Redactor;
use super::{names, watch};
use crate::agent;
use crate::agent::Trimmed;
use crate::agent::lines::{LINE_LIMIT, RawLines};
use crate::store::config::Config;
use crate::store::{Project, cache};
use crate::{sys, text};

const FOLDER: &str = "log/spool";
const STATE: &str = "state.json";
const LOCK: &str = "log/spool.lock";

type Streams = BTreeMap<String, Stream>;
/// A file's length and time.
type Looks = (u64, i64, i64);

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct Stream {
    /// How far the transcript has been read.
    offset: u64,
    /// Shows whether what was read is still there.
    fingerprint: String,
    /// From when it was last read to the end.
    unchanged: Option<Looks>,
    /// Lines before this offset may be in the log already.
    repeats_until: u64,
    batches: Vec<Batch>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Batch {
    file: String,
    pub length: u64,
    pub may_repeat: bool,
    /// Takes no more lines.
    sealed: bool,
}

impl Batch {
    fn new(stream: &str, may_repeat: bool) -> Self {
        let unique = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos();
        Self { file: format!("{stream}+{unique}.jsonl"), length: 0, may_repeat, sealed: false }
    }

    /// `None` if it has gone.
    pub fn open(&self, project: &Project) -> Option<File> {
        Some(self.path(project)).filter(|path| path.is_file()).and_then(|path| File::open(path).ok())
    }

    fn path(&self, project: &Project) -> PathBuf {
        project.local(FOLDER).join(&self.file)
    }
}

/// Each stream's batches, oldest first.
pub type Waiting = BTreeMap<String, Vec<Batch>>;

/// Spools what is new in every watched transcript. One that fails does not stop the others.
///
/// With a limit this never waits: what it leaves, the publisher collects.
pub fn collect(project: &Project, config: &Config, at_most_bytes: Option<u64>) -> Result<()> {
    let lock = sys::fs::open_append(&project.local(LOCK))?;
    match at_most_bytes {
        Some(_) if lock.try_lock().is_err() => return Ok(()),
        Some(_) => {}
        None => lock.lock()?,
    }
    change_locked(project, |streams| {
        let (redactor, mut budget) = (Redactor::new(config), at_most_bytes.unwrap_or(u64::MAX));
        let mut outcome = Ok(());
        for (session, path) in watch::watched(project) {
            let is_known = streams.get(&session).is_some_and(|stream| !stream.fingerprint.is_empty());
            let agents = agent::selected().subagent_transcripts(&path).into_iter();
            let agents = agents.map(|(agent, path)| (names::stream(&session, Some(&agent)), path));
            for (name, path) in agents.chain([(session.clone(), path.clone())]) {
                let Some(looks) = looks(&path) else { continue };
                // Only a subagent that is new in a known session is sure to have nothing in the log.
                let is_new = is_known && !streams.contains_key(&name);
                let stream = streams.entry(name.clone()).or_default();
                if stream.unchanged == Some(looks) {
                    continue;
                }
                if !is_new && stream.fingerprint.is_empty() {
                    stream.rewind(looks.0);
                }
                let mut next = stream.clone();
                let read = next.read(project, &name, &path, &redactor, &mut budget);
                match read.with_context(|| format!("cannot copy {} to the session log", path.display())) {
                    Ok(()) => *stream = Stream { unchanged: (budget > 0).then_some(looks), ..next },
                    Err(error) => outcome = Err(error),
                }
            }
        }
        outcome
    })?
}

fn looks(path: &Path) -> Option<Looks> {
    path.metadata().ok().map(|about| (about.len(), about.mtime(), about.mtime_nsec()))
}

impl Stream {
    fn rewind(&mut self, length: u64) {
        self.repeats_until = self.repeats_until.max(self.offset).max(length);
        (self.offset, self.unchanged) = (0, None);
        self.batches.iter_mut().for_each(|batch| batch.sealed = true);
    }

    fn read(
        &mut self,
        project: &Project,
        name: &str,
        path: &Path,
        redactor: &Redactor,
        budget: &mut u64,
    ) -> Result<()> {
        ensure!(path.is_file(), "it is not a regular file");
        let mut source = File::open(path)?;
        if self.offset > 0 && fingerprint(&source, self.offset).ok().as_ref() != Some(&self.fingerprint) {
            self.rewind(source.metadata()?.len());
        }
        source.seek(SeekFrom::Start(self.offset))?;
        let mut lines = RawLines::new((&source).take(*budget));
        let mut sink = None;
        while let Some(raw) = lines.read()? {
            *budget -= raw.length;
            // With no line end, only a whole object shows that the client has finished the line.
            if !raw.is_complete && raw.bytes.and_then(|bytes| agent::selected().parse_line(bytes)).is_none() {
                break;
            }
            let offset = self.offset;
            self.offset += raw.length;
            let too_long = || omitted(&format!("it is past the limit of {}", text::size(LINE_LIMIT as u64)), offset);
            let mut line = match raw.bytes.map(|bytes| agent::selected().trim_line(bytes)) {
                Some(Trimmed::Kept(line)) => line,
                Some(Trimmed::Bookkeeping) => continue,
                Some(Trimmed::NotAnObject) => omitted("it is no JSON object", offset),
                None => too_long(),
            };
            redactor.line(&mut line);
            let mut json = serde_json::to_vec(&line)?;
            // Mending and redacting can lengthen it.
            if json.len() >= LINE_LIMIT {
                json = serde_json::to_vec(&too_long())?;
            }
            let sink = match &mut sink {
                Some(sink) => sink,
                None => sink.insert(self.open_batch(project, name, offset < self.repeats_until)?),
            };
            sink.write_all(&json)?;
            sink.write_all(b"\n")?;
        }
        if let Some((sink, batch)) = sink.zip(self.batches.last_mut()) {
            batch.length = sink.into_inner().map_err(io::IntoInnerError::into_error)?.metadata()?.len();
        }
        self.fingerprint = fingerprint(&source, self.offset)?;
        Ok(())
    }

    fn open_batch(&mut self, project: &Project, name: &str, may_repeat: bool) -> Result<BufWriter<File>> {
        let is_whole = |batch: &Batch| {
            batch.path(project).metadata().is_ok_and(|about| about.is_file() && about.len() >= batch.length)
        };
        let open = self.batches.pop_if(|batch| !batch.sealed && is_whole(batch));
        let batch = open.unwrap_or_else(|| Batch::new(name, may_repeat));
        let file = sys::fs::open_append(&batch.path(project))?;
        file.set_len(batch.length)?;
        self.batches.push(batch);
        Ok(BufWriter::with_capacity(64 << 10, file))
    }
}

/// A digest of the first and the last bytes before `offset`.
fn fingerprint(file: &File, offset: u64) -> io::Result<String> {
    let span = offset.min(4096);
    let mut bytes = vec![0; 2 * span as usize];
    let (first, last) = bytes.split_at_mut(span as usize);
    file.read_exact_at(first, 0)?;
    file.read_exact_at(last, offset - span)?;
    Ok(text::digest(bytes)[..16].into())
}

fn change<R>(project: &Project, apply: impl FnOnce(&mut Streams) -> R) -> Result<R> {
    let _lock = sys::fs::lock(&project.local(LOCK))?;
    change_locked(project, apply)
}

fn change_locked<R>(project: &Project, apply: impl FnOnce(&mut Streams) -> R) -> Result<R> {
    let path = project.local(FOLDER).join(STATE);
    let before: Streams = cache::load(&path);
    let mut streams = before.clone();
    let mut files: Vec<_> = project.local(FOLDER).read_dir().into_iter().flatten().flatten().collect();
    files.sort_by_key(fs::DirEntry::file_name);
    for entry in files {
        let file = entry.file_name().to_string_lossy().into_owned();
        let name = file.split_once('+').map(|(name, _)| name.to_owned());
        match name.as_ref().map(|name| (name, before.get(name))) {
            // The state was lost. The transcript may be gone too, so this could be the only copy.
            Some((name, None)) => {
                let batch = Batch { file, length: entry.metadata()?.len(), may_repeat: true, sealed: true };
                streams.entry(name.clone()).or_default().batches.push(batch);
            }
            Some((_, Some(stream))) if stream.batches.iter().any(|batch| batch.file == file) => {}
            None if file == STATE => {}
            _ => drop(fs::remove_file(entry.path())),
        }
    }
    let result = apply(&mut streams);
    if streams != before {
        cache::save(&path, &streams)?;
    }
    Ok(result)
}

/// What waits now. Later lines go to new batches, so these can be read without the lock.
pub fn seal(project: &Project) -> Result<Waiting> {
    change(project, |streams| {
        streams.values_mut().flat_map(|stream| &mut stream.batches).for_each(|batch| batch.sealed = true);
        let waiting = streams.iter().filter(|(_, stream)| !stream.batches.is_empty());
        waiting.map(|(name, stream)| (name.clone(), stream.batches.clone())).collect()
    })
}

/// Puts lines that were published once in front of those that wait.
pub fn put_back(project: &Project, name: &str, write: impl FnOnce(&mut File) -> Result<()>) -> Result<()> {
    change(project, |streams| {
        let batch = Batch::new(name, true);
        let mut file = sys::fs::open_append(&batch.path(project))?;
        write(&mut file)?;
        let batch = Batch { length: file.metadata()?.len(), sealed: true, ..batch };
        streams.entry(name.into()).or_default().batches.insert(0, batch);
        Ok(())
    })?
}

/// Comes before publishing, after which a crash would leave these lines in both places.
pub fn doubt(project: &Project, waiting: &Waiting) -> Result<()> {
    change(project, |streams| {
        for (name, stream) in streams {
            let taken = stream.batches.iter_mut().filter(|batch| is_in(waiting, name, batch));
            taken.for_each(|batch| batch.may_repeat = true);
        }
    })
}

/// Drops what has been published. The transcripts of `damaged` streams will be read again.
pub fn release(project: &Project, waiting: &Waiting, damaged: &[String]) -> Result<()> {
    change(project, |streams| {
        for (name, stream) in streams {
            stream.batches.retain(|batch| !is_in(waiting, name, batch));
            if damaged.contains(name) {
                stream.rewind(0);
            }
        }
    })?;
    waiting.values().flatten().for_each(|batch| drop(fs::remove_file(batch.path(project))));
    Ok(())
}

fn is_in(waiting: &Waiting, name: &str, batch: &Batch) -> bool {
    waiting.get(name).is_some_and(|batches| batches.iter().any(|taken| taken.file == batch.file))
}

/// Comes after a whole [`collect`], so that nothing unread is forgotten.
pub fn forget_quiet_sessions(project: &Project, now: DateTime<Utc>) -> Result<()> {
    watch::forget_quiet(project, now);
    let is_watched = |name: &str| watch::is_watched(project, names::split(name).0);
    change(project, |streams| streams.retain(|name, stream| !stream.batches.is_empty() || is_watched(name)))
}

/// Whether another session's transcript has changed since it was read, as after a crash.
pub fn has_unread_besides(project: &Project, session: &str) -> bool {
    let streams: Streams = cache::load(&project.local(FOLDER).join(STATE));
    let mut others = watch::watched(project).into_iter().filter(|(other, _)| other != session);
    others.any(|(other, path)| {
        looks(&path).is_some_and(|looks| streams.get(&other).is_none_or(|stream| stream.unchanged != Some(looks)))
    })
}

pub fn unpublished_bytes(project: &Project) -> u64 {
    let streams: Streams = cache::load(&project.local(FOLDER).join(STATE));
    streams.values().flat_map(|stream| &stream.batches).map(|batch| batch.length).fold(0, u64::saturating_add)
}

fn omitted(reason: &str, offset: u64) -> serde_json::Map<String, serde_json::Value> {
    [
        ("type".into(), crate::model::transcript::OMITTED.into()),
        ("reason".into(), reason.into()),
        ("offset".into(), offset.into()),
    ]
    .into_iter()
    .collect()
}
