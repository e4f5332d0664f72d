//! Briefs: what is new in data_lake/, and what stays out of git. The user's files are only read.

mod guard;
mod list;
mod mention;
mod scan;
mod turn;
mod word;

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::time::SystemTime;

use serde::Serialize;

use super::Facts;
use super::document::is_prose;
use super::seen::{self, Sighting};
use crate::store::Project;
use crate::sys::fs::stamp;
use crate::text;
pub use guard::{GUARDED, guard, release, to_commit};
use list::{Kind, top};
pub(super) use scan::{Scanned, scan};
pub use turn::{MISSES, OWN_WRITES, announced, before_step, note_step, turn_ended};

/// More new files than this in one folder are announced as that folder.
const FILES_NAMED: usize = 5;
/// The same for the files that lie in data_lake/ itself.
const LOOSE_FILES_NAMED: usize = 100;
/// The summary names this many briefs; the rest have their turn later.
const SHOWN: usize = 12;
/// Stands for data_lake/ itself.
const WHOLE_LAKE: &str = "./";

#[derive(Clone, Debug, Default, Serialize)]
pub struct Briefs {
    pub new: Vec<Brief>,
    /// One line, such as `pricing.md (4 KB), scans/ (120 files, 9 MB)`.
    pub summary: String,
    /// Kept out of git.
    pub held_back: Vec<Aside>,
    /// Those that the agent keeps ignoring or cannot read. They cause no tick.
    pub ignored: Vec<Aside>,
    /// Still being copied or downloaded.
    pub arriving: Vec<String>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Brief {
    /// From data_lake/. A folder's ends in `/`.
    pub name: String,
    pub size: u64,
    pub files: usize,
    /// An earlier version was seen.
    pub changed: bool,
    /// Where its text is, if it had to be converted.
    pub text: Option<String>,
    /// Each file's name and digest.
    #[serde(skip)]
    digests: Vec<(String, String)>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Aside {
    pub name: String,
    pub why: String,
}

impl Aside {
    /// It goes by itself, when an editor closes.
    pub fn is_temporary(&self) -> bool {
        self.why.ends_with(scan::TEMPORARY)
    }
}

pub(super) fn compute(facts: &Facts) -> Briefs {
    let files = facts.lake();
    if files.is_empty() {
        return Briefs::default();
    }
    let (record, own) = (seen::briefs(&facts.project), turn::own_writes(&facts.project));
    let (mut new, mut ignored) = (Vec::new(), Vec::new());
    for scanned @ Scanned { file, content, .. } in files.iter().filter(|it| it.file.is_brief() && !it.is_arriving) {
        let was_ignored = record.get(&file.name).filter(|seen| seen.digest == content.digest).map(|seen| seen.ignored);
        if was_ignored == Some(false) || own.get(&file.name) == Some(&stamp(&file.metadata)) {
            continue;
        }
        if let Some(why) = &content.unreadable {
            ignored.push((scanned, why.clone()));
        } else if content.digest.is_empty() {
            // Inside a folder, an empty file is nothing unusual.
            ignored.extend((!file.name.contains('/')).then(|| (scanned, "it is empty".into())));
        } else if was_ignored == Some(true) {
            ignored.push((scanned, format!("it was announced in {} turns, and never opened", turn::CHANCES)));
        } else {
            new.push(scanned);
        }
    }
    let new: Vec<Brief> = grouped(new).into_iter().map(|(name, files)| Brief::of(name, &files, &record)).collect();
    let arriving = grouped(files.iter().filter(|it| it.is_arriving)).into_keys().collect();
    Briefs {
        summary: summary(&new),
        new,
        held_back: asides(guard::held_back(facts, files)),
        ignored: asides(ignored),
        arriving,
    }
}

/// Gives each file its own name, or its folder's where there are many.
fn grouped<'a>(files: impl IntoIterator<Item = &'a Scanned>) -> BTreeMap<String, Vec<&'a Scanned>> {
    let mut folders: BTreeMap<String, Vec<&Scanned>> = BTreeMap::new();
    for scanned in files {
        let name = &scanned.file.name;
        let folder = if name.contains('/') { format!("{}/", top(name)) } else { WHOLE_LAKE.into() };
        folders.entry(folder).or_default().push(scanned);
    }
    let mut groups = BTreeMap::new();
    for (folder, files) in folders {
        if files.len() > if folder == WHOLE_LAKE { LOOSE_FILES_NAMED } else { FILES_NAMED } {
            groups.insert(folder, files);
            continue;
        }
        for scanned @ Scanned { file, .. } in files {
            groups.insert(format!("{}{}", file.name, if file.metadata.is_dir() { "/" } else { "" }), vec![scanned]);
        }
    }
    groups
}

fn asides(files: Vec<(&Scanned, String)>) -> Vec<Aside> {
    let mut by_reason: BTreeMap<String, Vec<&Scanned>> = BTreeMap::new();
    for (scanned, why) in files {
        by_reason.entry(why).or_default().push(scanned);
    }
    let mut asides = Vec::new();
    for (why, files) in by_reason {
        asides.extend(grouped(files).into_iter().map(|(name, files)| match files.len() {
            1 => Aside { name, why: why.clone() },
            count => Aside { name, why: format!("{count} files, each because {why}") },
        }));
    }
    asides.sort_by(|a, b| a.name.cmp(&b.name));
    asides
}

impl Brief {
    fn of(name: String, files: &[&Scanned], record: &BTreeMap<String, Sighting>) -> Self {
        let converted = files.iter().find(|it| it.content.converted).map(|it| match files.len() {
            1 => scan::text_path(&it.file.name),
            _ => scan::text_path(&name).trim_end_matches(".txt").replace("/./", "/"),
        });
        Self {
            size: files.iter().filter(|it| it.file.metadata.is_file()).map(|it| it.file.metadata.len()).sum(),
            files: files.len(),
            changed: files.iter().all(|it| record.get(&it.file.name).is_some_and(|seen| !seen.ignored)),
            text: converted,
            digests: files.iter().map(|it| (it.file.name.clone(), it.content.digest.clone())).collect(),
            name,
        }
    }

    fn describe(&self) -> String {
        let mut notes = Vec::new();
        notes.extend((self.files > 1).then(|| text::count(self.files, "file")));
        notes.push(if self.size > 0 { text::size(self.size) } else { "a folder".into() });
        notes.extend(self.changed.then(|| "changed".into()));
        notes.extend(self.text.as_ref().map(|path| format!("its text is in {path}")));
        // A name may hold anything, and has to stay on its line.
        text::plain(&format!("{} ({})", self.name, notes.join(", "))).replace('\n', "\\n")
    }
}

fn summary(new: &[Brief]) -> String {
    let mut parts: Vec<String> = new.iter().take(SHOWN).map(Brief::describe).collect();
    parts.extend((new.len() > SHOWN).then(|| format!("and {} more", new.len() - SHOWN)));
    parts.join(", ")
}

/// A signature of the briefs, and when one was last written. It reads no file. `None` if there are none.
pub fn glance(project: &Project) -> Option<(String, SystemTime)> {
    let mut files = list::list(project);
    files.retain(list::Listed::is_brief);
    let last_write = files.iter().filter_map(|file| file.metadata.modified().ok()).max()?;
    let stamps: String = files.iter().map(|file| format!("{}\0{}\0", file.name, stamp(&file.metadata))).collect();
    Some((text::digest(stamps), last_write.min(SystemTime::now())))
}

/// The start of each brief that is text or a Word file, prose first, and then those nearest
/// to the top of data_lake/. So a heap of pictures or data crowds out no instructions.
pub fn texts(project: &Project) -> Vec<(String, String)> {
    const FILES: usize = 200;
    const BYTES_EACH: usize = 256 << 10;
    let mut files = list::list(project);
    files.retain(|file| matches!(file.kind, Kind::File | Kind::Link) && file.metadata.is_file());
    files.sort_by_key(|file| (!is_prose(&file.path) && !word::is_word(&file.path), file.name.matches('/').count()));
    let read = |file: list::Listed| {
        let path = project.path(&file.path);
        if word::is_word(&path) {
            return Some((file.name, text::clip(&word::text(&path).ok()?, BYTES_EACH)));
        }
        let mut bytes = Vec::new();
        File::open(path).ok()?.take(BYTES_EACH as u64).read_to_end(&mut bytes).ok()?;
        // A character cut in two would make UTF-8 look like another encoding.
        if let Err(cut) = str::from_utf8(&bytes)
            && cut.error_len().is_none()
        {
            bytes.truncate(cut.valid_up_to());
        }
        Some((file.name, scan::plain_text(&bytes)?))
    };
    files.into_iter().take(FILES).filter_map(read).collect()
}
