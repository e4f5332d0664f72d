//! When each document last changed, and how much work has come since.
//!
//! A commit's past never changes, so the answers at recent HEADs are kept, and a search ends at
//! the first of them that it meets. Only deepening a shallow clone, or moving the project, voids them.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::fs;
use std::path::Path;
use std::rc::Rc;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::Document;
use super::log::{Contents, Entry, Id, Place, Verdict};
use super::reader::Reader;
use crate::error::OrLog;
use crate::git::repository::Repository;
use crate::store::cache;
use crate::text;

const HEADS_KEPT: usize = 32;

/// Where two lines of history meet, the greater one holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Mark {
    /// No commit has held the document.
    Never { commits: u64 },
    /// `commits` are the work commits since.
    Changed { authored: i64, committed: i64, by: Id, commits: u64 },
    /// The clone is too shallow to tell.
    CutOff,
}

impl Mark {
    pub fn commits(self) -> Option<u64> {
        match self {
            Self::Never { commits } | Self::Changed { commits, .. } => Some(commits),
            Self::CutOff => None,
        }
    }

    fn after(mut self, more: u64) -> Self {
        if let Self::Never { commits } | Self::Changed { commits, .. } = &mut self {
            *commits += more;
        }
        self
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct History {
    pub marks: BTreeMap<Document, Mark>,
    pub any_work: bool,
}

#[derive(Default, Serialize, Deserialize)]
struct Cache {
    key: String,
    /// Oldest first.
    heads: Vec<(Id, History)>,
}

impl History {
    /// Has a mark for each of `wanted`. The search goes back only as far as they need.
    pub fn read(repository: &Repository, wanted: &[Document], cache_file: &Path) -> Result<Self> {
        let Some(head) = repository.head()? else {
            let marks = wanted.iter().map(|document| (*document, Mark::Never { commits: 0 })).collect();
            return Ok(Self { marks, any_work: false });
        };
        let head = Id::parse(head.as_bytes())?;
        let cuts = ["shallow", "info/grafts"].map(|name| fs::read_to_string(repository.common_dir.join(name)).ok());
        let key = text::digest(format!("{} {:?} {cuts:?}", env!("CARGO_PKG_VERSION"), repository.prefix));
        let mut cache: Cache = cache::load(cache_file);
        if cache.key != key {
            cache = Cache { key, heads: Vec::new() };
        }

        let mut search = Search::new(repository, Place::project(&repository.prefix), head, &cache.heads);
        // What was wanted once is cheap to keep up, and dear to find again.
        let kept = cache.heads.last().into_iter().flat_map(|(_, history)| history.marks.keys());
        let wanted: BTreeSet<&Document> = wanted.iter().chain(kept).collect();
        let marks =
            wanted.into_iter().map(|document| Ok((*document, search.mark(*document)?))).collect::<Result<_>>()?;
        let history = Self { marks, any_work: search.any_work()? };
        if search.known(head) != Some(&history) {
            cache.heads.retain(|(id, _)| *id != head);
            cache.heads.drain(..cache.heads.len().saturating_sub(HEADS_KEPT - 1));
            cache.heads.push((head, history.clone()));
            // A read-only project still has facts.
            cache::save(cache_file, &cache).or_log("write a cache");
        }
        Ok(history)
    }
}

struct Search<'a> {
    repository: &'a Repository,
    place: Place,
    head: Id,
    heads: &'a [(Id, History)],
    contents: Contents,
    entries: HashMap<Id, Rc<Entry>>,
    log: Option<Reader>,
    /// The ranges yet to be read, last first.
    passes: Vec<Vec<String>>,
    work_since: HashMap<Option<Id>, Option<u64>>,
}

impl<'a> Search<'a> {
    fn new(repository: &'a Repository, place: Place, head: Id, heads: &'a [(Id, History)]) -> Self {
        let mut passes = vec![vec![head.to_string()]];
        // The commits since the last look are nearly always enough.
        passes.extend(
            heads.last().map(|(last, _)| vec!["--ignore-missing".into(), head.to_string(), format!("^{last}")]),
        );
        let contents = Contents::new(repository, &place);
        let (entries, work_since) = Default::default();
        Self { repository, place, head, heads, contents, entries, log: None, passes, work_since }
    }

    fn known(&self, id: Id) -> Option<&'a History> {
        self.heads.iter().find(|(head, _)| *head == id).map(|(_, history)| history)
    }

    /// Reads on until this ancestor of HEAD comes by.
    fn entry(&mut self, id: Id) -> Result<Rc<Entry>> {
        if let Some(entry) = self.entries.get(&id) {
            return Ok(Rc::clone(entry));
        }
        loop {
            match self.log.as_mut().map(Reader::next).transpose()?.flatten().map(Rc::new) {
                Some(entry) => {
                    self.entries.insert(entry.id, Rc::clone(&entry));
                    if entry.id == id {
                        return Ok(entry);
                    }
                }
                None => {
                    let revisions = self.passes.pop().with_context(|| format!("git log does not list {id}"))?;
                    self.log = Some(Reader::start(self.repository, &self.place, revisions)?);
                }
            }
        }
    }

    /// Follows the document's words back to the commit that wrote them.
    fn mark(&mut self, document: Document) -> Result<Mark> {
        // Each find is a mark, and the commit at which it holds.
        let mut finds: Vec<(Mark, Option<Id>)> = Vec::new();
        let (mut pending, mut visited) = (vec![self.head], HashSet::new());
        // With no merge on the way, the work that was passed is all that there is.
        let (mut linear, mut passed) = (true, 0);
        while let Some(id) = pending.pop() {
            if !linear && !visited.insert(id) {
                continue;
            }
            if let Some(mark) = self.known(id).and_then(|history| history.marks.get(&document)) {
                finds.push((*mark, Some(id)));
                continue;
            }
            let entry = self.entry(id)?;
            if self.contents.is_cut_off(&entry)? {
                return Ok(Mark::CutOff);
            }
            let edit = entry.edits.iter().find(|edit| edit.document == document);
            match edit.map(|edit| self.contents.judge(&entry, edit)).transpose()? {
                Some(Verdict::Changed) => {
                    let Entry { authored, committed, .. } = *entry;
                    finds.push((Mark::Changed { authored, committed, by: id, commits: 0 }, Some(id)));
                    continue;
                }
                Some(Verdict::Inherited(parents)) => pending.extend(parents),
                Some(Verdict::Moved(parent, place)) => {
                    finds.push((Search::new(self.repository, place, parent, &[]).mark(document)?, Some(parent)));
                }
                None if entry.parents.is_empty() => finds.push((Mark::Never { commits: 0 }, None)),
                None => pending.push(entry.parents[0]),
            }
            linear &= entry.parents.len() < 2;
            passed += u64::from(entry.is_work);
        }
        let (mark, base) = finds.into_iter().max().context("the search for a change found no commit")?;
        let since = if linear { Some(passed) } else { self.work_since(base)? };
        Ok(since.map_or(Mark::CutOff, |since| mark.after(since)))
    }

    /// The work commits that HEAD has and `base` lacks. `None` if some are cut off.
    fn work_since(&mut self, base: Option<Id>) -> Result<Option<u64>> {
        if let Some(count) = self.work_since.get(&base) {
            return Ok(*count);
        }
        let range = base.map_or(self.head.to_string(), |base| format!("{base}..{}", self.head));
        let mut count = Some(0);
        for id in self.repository.git().run(["--no-replace-objects", "rev-list", &range, "--"])?.lines() {
            let entry = self.entry(Id::parse(id.as_bytes())?)?;
            let is_whole = !self.contents.is_cut_off(&entry)?;
            count = count.filter(|_| is_whole).map(|count| count + u64::from(entry.is_work));
        }
        self.work_since.insert(base, count);
        Ok(count)
    }

    fn any_work(&mut self) -> Result<bool> {
        let (mut pending, mut visited) = (vec![self.head], HashSet::new());
        while let Some(id) = pending.pop() {
            match self.known(id) {
                Some(history) if history.any_work => return Ok(true),
                None if visited.insert(id) => {
                    let entry = self.entry(id)?;
                    if entry.is_work || self.contents.is_cut_off(&entry)? {
                        return Ok(true);
                    }
                    // The rest of a monorepo's history may be long.
                    if !entry.is_ours || !self.contents.founds_folder(&entry)? {
                        pending.extend(&entry.parents);
                    }
                }
                _ => {}
            }
        }
        Ok(false)
    }
}
