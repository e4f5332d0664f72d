//! Turns waiting lines into parts, in a folder of drafts. The project itself is not touched.

use std::collections::BTreeMap;
use std::fs;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result};
use chrono::{DateTime, Utc};

use super::history::{self, Logged};
use super::markdown;
use super::names::{self, PRIVATE, PartName};
use super::redact::Redactor;
use super::repo::{Repo, Tree};
use super::spool::{Batch, Waiting};
use crate::agent::lines::RawLines;
use crate::model::transcript::{Entry, Line};
use crate::store::{Project, SESSIONS};

/// Past this size a part ends at the next prompt; past twice this, at the next step.
/// Each commit stores the open part anew, so it is small; forges also show only small files.
const PART_SIZE: usize = 256 << 10;

pub struct Drafter<'a> {
    pub project: &'a Project,
    pub repo: Option<&'a Repo>,
    /// Stands for the project's folder.
    pub drafts: &'a Path,
    pub private: bool,
    /// The paths of parts that exist or once did. New ones are numbered after them.
    pub taken: Vec<String>,
    /// What the part at a path holds, if lines may be added to it.
    pub reopen: &'a dyn Fn(&str) -> Option<Vec<u8>>,
    pub redactor: Redactor,
    pub now: DateTime<Utc>,
}

#[derive(Default)]
pub struct Drafted {
    /// The JSONL files, each of which has its twin.
    pub parts: Vec<String>,
    /// Streams whose batches were not as they had been written.
    pub damaged: Vec<String>,
}

struct Part {
    name: PartName,
    bytes: Vec<u8>,
}

impl Drafter<'_> {
    pub fn draft(&self, waiting: &Waiting) -> Result<Drafted> {
        let mut sessions: BTreeMap<&str, Vec<(&String, &Vec<Batch>)>> = BTreeMap::new();
        for (stream, batches) in waiting {
            sessions.entry(names::split(stream).0).or_default().push((stream, batches));
        }
        let mut drafted = Drafted::default();
        for (session, streams) in sessions {
            let may_repeat = |batches: &[Batch]| batches.iter().any(|batch| batch.may_repeat);
            let repo = self.repo.filter(|_| streams.iter().any(|(_, batches)| may_repeat(batches)));
            let committed = repo.map_or(Ok(Tree::new()), |repo| history::committed(repo, session))?;
            let private = history::private(self.project, session);
            for (stream, batches) in streams {
                let paths = self.taken.iter().chain(committed.keys()).chain(&private).chain(&drafted.parts);
                let siblings = paths.filter(|path| path.contains(session)).filter_map(PartName::parse);
                let siblings: Vec<_> = siblings.filter(|name| name.session == session).collect();
                let logged = match may_repeat(batches) {
                    true => Logged::load(self.project, repo, &committed, stream)?,
                    false => Logged::default(),
                };
                self.draft_stream(stream, batches, &siblings, logged, &mut drafted)?;
            }
        }
        Ok(drafted)
    }

    fn draft_stream(
        &self,
        stream: &str,
        batches: &[Batch],
        siblings: &[PartName],
        mut logged: Logged,
        drafted: &mut Drafted,
    ) -> Result<()> {
        let mut open: Option<Part> = None;
        for (index, batch) in batches.iter().enumerate() {
            let may_be_repeated = batches[index + 1..].iter().any(|later| later.may_repeat);
            logged.start_over();
            let mut sound = 0;
            if let Some(file) = batch.open(self.project) {
                let mut lines = RawLines::new(file.take(batch.length));
                while let Some(raw) = lines.read()? {
                    let Some((line, bytes)) =
                        raw.bytes.and_then(|bytes| crate::agent::selected().parse_line(bytes)).zip(raw.bytes)
                    else {
                        continue;
                    };
                    sound += raw.length;
                    if batch.may_repeat && logged.repeats(&line, bytes) {
                        continue;
                    }
                    if may_be_repeated {
                        logged.add(&line, bytes);
                    }
                    let part = match &mut open {
                        Some(part) => part,
                        None => open.insert(self.first_part(stream, siblings, &line)?),
                    };
                    if ends_before(part.bytes.len(), &line.entry) {
                        let next = self.after(&part.name);
                        self.write(part, Some(&next.name), drafted)?;
                        *part = next;
                    }
                    part.bytes.extend_from_slice(&self.redactor.again(bytes));
                    part.bytes.push(b'\n');
                }
            }
            if sound != batch.length {
                drafted.damaged.push(stream.into());
            }
        }
        open.map_or(Ok(()), |part| self.write(&part, None, drafted))
    }

    /// The stream's last part if it is still open, or else a new one.
    fn first_part(&self, stream: &str, siblings: &[PartName], first: &Line) -> Result<Part> {
        let Some(last) = siblings.iter().filter(|name| name.stream() == stream).max_by_key(|name| name.number) else {
            let (session, agent) = names::split(stream);
            let new_folder = || names::folder(session, first.at.unwrap_or(self.now));
            let folder = siblings.first().map_or_else(new_folder, |sibling| sibling.folder.clone());
            return Ok(self.after(&PartName {
                folder,
                session: session.into(),
                agent: agent.map(Into::into),
                number: 0,
            }));
        };
        match (self.reopen)(&self.path(last)) {
            Some(bytes) if bytes.ends_with(b"\n") => Ok(Part { name: last.clone(), bytes }),
            _ => Ok(self.after(last)),
        }
    }

    fn after(&self, name: &PartName) -> Part {
        let mut name = name.clone();
        loop {
            name.number = name.number.wrapping_add(1);
            if !self.project.path(self.path(&name)).exists() {
                return Part { name, bytes: Vec::new() };
            }
        }
    }

    fn path(&self, name: &PartName) -> String {
        format!("{}/{}/{}", if self.private { PRIVATE } else { SESSIONS }, name.folder, name.file("jsonl"))
    }

    fn write(&self, part: &Part, next: Option<&PartName>, drafted: &mut Drafted) -> Result<()> {
        let path = self.path(&part.name);
        let page = markdown::render(&part.name, &part.bytes, next, self.project.root());
        put(&self.drafts.join(&path), &part.bytes)?;
        put(&self.drafts.join(names::twin(&path)), page.as_bytes())?;
        drafted.parts.push(path);
        Ok(())
    }
}

fn ends_before(size: usize, entry: &Entry) -> bool {
    match entry {
        Entry::Prompt(_) | Entry::CronFired => size >= PART_SIZE,
        // A result belongs with its call.
        Entry::Results(_) => size >= 3 * PART_SIZE,
        _ => size >= 2 * PART_SIZE,
    }
}

pub fn put(path: &Path, bytes: &[u8]) -> Result<()> {
    let write = || fs::create_dir_all(path.parent().unwrap_or(path)).and_then(|()| fs::write(path, bytes));
    write().with_context(|| format!("cannot write {}", path.display()))
}
