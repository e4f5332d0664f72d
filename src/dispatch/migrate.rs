//! Imports the state that format 1 kept in `.scaffold/local/`, and exports the part that workflows carry between runs.
//!
//! All files are imported in one transaction, which also records their digests. So a file that is
//! still there afterwards, because we were killed or because it is carried, is never imported twice.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use chrono::DateTime;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::dispatcher::Dispatcher;
use crate::engine::Input;
use crate::engine::format1::Released;
use crate::error::{OrLog, user_error};
use crate::facts::{briefs, seen, session};
use crate::model::Owner;
use crate::model::clock::Clock;
use crate::store::config::LAST_GOOD;
use crate::store::{Key, ORIGINALS, Project, Transaction, cache};
use crate::transcript::sources::NOTES;
use crate::transcript::{LANDING, RECENT_PARTS};
use crate::{sys, text};

const DIGESTS: Key<BTreeMap<String, String>> = Key::new("imported-files");
/// A workflow from `scaffold deploy github` saves and restores these, so they are never removed.
const CARRIED: [&str; 4] = ["loop.json", "notify.json", "troubles.json", "briefs/misses.json"];
#[rustfmt::skip]
const MOVED: [&str; 11] = [
    "journal.1.jsonl", "journal.jsonl", "inbox.json", "owner.json", "seen.json", "config.json", "originals.json",
    "briefs/own.json", "briefs/guarded.json", "log/ledger.json", "log/landing.json",
];
const SPOOL: &str = "log/spool";

/// Opens a project whose store is about to be used. If the import fails, so does each use of the store.
pub fn open(root: &Path, clock: &dyn Clock) -> Project {
    let project = Project::at(root);
    if let Err(error) = import(&project, clock) {
        project.store().disable(&error);
    }
    project
}

/// The owner of a loop that a format 1 binary is still running.
pub fn old_owner(project: &Project) -> Option<Owner> {
    sys::fs::is_locked(&project.local("owner.lock")).then(|| cache::load(&project.local("owner.json")))?
}

/// Asks that loop to stop in the way that it understands, and returns whether it did so in time.
pub fn stop_old_loop(project: &Project, owner: &Owner, timeout: Duration) -> Result<bool> {
    cache::update(&project.local("loop.json"), |state: &mut serde_json::Map<_, _>| {
        state.insert("stopping".into(), owner.token.clone().into())
    })?;
    Ok(sys::poll_until(timeout, || !sys::fs::is_locked(&project.local("owner.lock"))))
}

fn import(project: &Project, clock: &dyn Clock) -> Result<()> {
    if let Some(owner) = old_owner(project) {
        let message = format!("scaffold was upgraded, and {} is still running the old version", owner.describe());
        return Err(user_error(
            message,
            "restart the loop: run `scaffold stop`, then `scaffold start` or `scaffold run`",
        ));
    }
    let mut found = find_files(project)?;
    if found.is_empty() {
        return Ok(());
    }
    let is_new =
        |(name, bytes): &&(String, Vec<u8>), known: &BTreeMap<_, _>| known.get(name) != Some(&text::digest(bytes));
    let known = project.store().get(&DIGESTS)?;
    if found.iter().any(|file| is_new(&file, &known)) {
        let dispatcher = Dispatcher::new(project, clock);
        project.store().write(|transaction| {
            // Read again under the lock, since an export may have replaced the files meanwhile.
            found = find_files(project)?;
            let (known, mut released) = (transaction.get(&DIGESTS)?, Released::default());
            for (name, bytes) in found.iter().filter(|file| is_new(file, &known)) {
                import_file(&dispatcher, transaction, &mut released, name, bytes)?;
                transaction.update(&DIGESTS, |digests| digests.insert(name.clone(), text::digest(bytes)))?;
            }
            dispatcher.apply_in(transaction, Input::Imported(released.into())).map(drop)
        })?;
    }
    let mut moved = found.iter().filter(|(name, _)| !CARRIED.contains(&name.as_str()));
    moved.try_for_each(|(name, _)| sys::fs::remove(&project.local(name))).or_log("remove the imported files");
    Ok(())
}

/// Each with its name in `local/`.
fn find_files(project: &Project) -> Result<Vec<(String, Vec<u8>)>> {
    let inside = |folder: &'static str| {
        let mut names: Vec<_> = sys::fs::entries(&project.local(folder))
            .map(|it| format!("{folder}/{}", it.file_name().display()))
            .collect();
        names.sort();
        names
    };
    let mut names: Vec<String> = CARRIED.iter().chain(&MOVED).map(|name| name.to_string()).collect();
    // Each batch is put before the others, so the oldest is imported last.
    names.extend(inside(NOTES).into_iter().filter(|name| !name.contains('.')).chain(inside(SPOOL).into_iter().rev()));
    if project.local("journal.jsonl").exists() {
        names.extend(inside(session::FOLDER).into_iter().filter(|name| name.ends_with(".compactions")));
    }
    let read = |name: String| match fs::read(project.local(&name)) {
        Ok(bytes) => Some(Ok((name, bytes))),
        Err(error) if error.kind() == std::io::ErrorKind::NotFound || !project.local(&name).is_file() => None,
        Err(error) => Some(Err(error).context(format!("cannot read {}", project.local(name).display()))),
    };
    names.into_iter().filter_map(read).collect()
}

fn import_file(
    dispatcher: &Dispatcher,
    transaction: &Transaction,
    released: &mut Released,
    name: &str,
    bytes: &[u8],
) -> Result<()> {
    // Format 1 read a damaged file as empty too.
    fn parse<T: DeserializeOwned>(bytes: &[u8]) -> Option<T> {
        serde_json::from_slice(bytes).or_log("read a file of format 1")
    }
    fn copy<T: DeserializeOwned + Serialize>(transaction: &Transaction, key: &Key<T>, bytes: &[u8]) -> Result<()> {
        parse(bytes).map_or(Ok(()), |value| transaction.put(key, &value))
    }
    let (folder, file) = name.rsplit_once('/').unwrap_or(("", name));
    match (folder, file) {
        (NOTES, session) => {
            transaction.watch_transcript(session, sys::fs::path_from_bytes(bytes).into(), dispatcher.clock.now())?
        }
        (SPOOL, _) => file.split_once('+').map_or(Ok(()), |(stream, _)| transaction.spool_first(stream, [bytes]))?,
        (session::FOLDER, _) => {
            copy(transaction, &session::COMPACTIONS.of(file.trim_end_matches(".compactions")), bytes)?
        }
        (_, "loop.json") => released.r#loop = parse(bytes),
        (_, "notify.json") => released.notify = parse(bytes),
        (_, "troubles.json") => released.alerts = parse(bytes),
        (_, "owner.json") => released.owner = parse(bytes),
        (_, "inbox.json") => {
            released.inbox = parse(bytes);
            let mut latest = released.inbox.iter().flat_map(|inbox| inbox.latest.clone());
            latest.try_for_each(|message| transaction.remember_message(message))?;
        }
        (_, "seen.json") => transaction.update(&seen::LOCAL_RECORD, |record| {
            record.import(&dispatcher.project, &parse(bytes).unwrap_or_default())
        })?,
        (_, "config.json") => copy(transaction, &LAST_GOOD, bytes)?,
        (_, "originals.json") => copy(transaction, &ORIGINALS, bytes)?,
        (_, "own.json") => copy(transaction, &briefs::OWN_WRITES, bytes)?,
        (_, "misses.json") => copy(transaction, &briefs::MISSES, bytes)?,
        (_, "guarded.json") => copy(transaction, &briefs::GUARDED, bytes)?,
        (_, "ledger.json") => copy(transaction, &RECENT_PARTS, bytes)?,
        (_, "landing.json") => copy(transaction, &LANDING, bytes)?,
        _journal => {
            let mut at = DateTime::UNIX_EPOCH;
            for line in String::from_utf8_lossy(bytes).lines() {
                // Each line begins with its time. A torn one is kept, and is counted as damaged when it is read.
                at = line.split('"').nth(3).and_then(|time| time.parse().ok()).unwrap_or(at);
                transaction.record_json(at, line)?;
            }
        }
    }
    Ok(())
}

/// For a rebuilt store, which must not take the outdated files of an earlier run for new ones.
pub fn mark_carried_as_imported(project: &Project, transaction: &Transaction) -> Result<()> {
    let digest = |name: &str| Some((name.to_owned(), text::digest(fs::read(project.local(name)).ok()?)));
    transaction.put(&DIGESTS, &CARRIED.into_iter().filter_map(digest).collect())
}

/// Writes the files that a workflow carries to its next run.
pub fn export(dispatcher: &Dispatcher) -> Result<()> {
    let project = &dispatcher.project;
    let (r#loop, notify, alerts) = dispatcher.state()?.export(dispatcher.context().today());
    let misses = project.store().get(&briefs::MISSES)?;
    let contents = [
        serde_json::to_vec(&r#loop)?,
        serde_json::to_vec(&notify)?,
        serde_json::to_vec(&alerts)?,
        serde_json::to_vec(&misses)?,
    ];
    // Inside the transaction, so that no other process takes the new files for a workflow's.
    project.store().write(|transaction| {
        CARRIED.into_iter().zip(contents).try_for_each(|(name, bytes)| {
            transaction.update(&DIGESTS, |digests| digests.insert(name.into(), text::digest(&bytes)))?;
            sys::fs::replace(&project.local(name), &bytes, 0o600)
        })
    })
}
