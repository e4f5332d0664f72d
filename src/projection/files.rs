//! What a worker's history proves about each file that it touched.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt::Write;
use std::path::{Component, Path, PathBuf};

use crate::agent::claude::api::BYTES_PER_TOKEN;
use crate::agent::claude::api::tools::{Edit, Lines};

/// Room for the files used last.
const BUDGET: usize = 12_000 * BYTES_PER_TOKEN;
/// Room once it has grown for files that the worker keeps having to read again.
const GROWN_BUDGET: usize = 48_000 * BYTES_PER_TOKEN;
const MISSES_TO_GROW: u32 = 2;
/// A file left alone for more steps than this is not one of those.
const GROWTH_LASTS: usize = 60;
const MOST_PARTS: usize = 8;

#[derive(Default)]
pub struct Files(BTreeMap<PathBuf, File>);

#[derive(Default)]
struct File {
    /// The whole file first, if it is known, then parts that add to it.
    views: Vec<View>,
    used_at: usize,
    written: bool,
    left_out: bool,
    /// How often it was read again soon after a record had left it out.
    misses: u32,
}

struct View {
    lines: Lines,
    /// The last step after which the file is known to have been like this, edits aside.
    step: usize,
    /// The last edit that was applied to text already in doubt.
    edited_at: Option<usize>,
    /// Why the file may no longer be like this.
    doubt: Option<String>,
}

impl Files {
    pub fn read(&mut self, path: &str, lines: Option<Lines>, step: usize) {
        let file = self.read_again(path, step);
        let Some(lines) = lines else { return file.doubt(&format!("step {step} read something else")) };
        let new = View { lines, step, edited_at: None, doubt: None };
        file.views.retain(|old| !new.covers(old));
        for old in file.views.iter_mut().filter(|old| !old.agrees_with(&new)) {
            old.doubt = Some(format!("step {step} read other lines"));
        }
        if !file.views.iter().any(|old| old.doubt.is_none() && old.covers(&new)) {
            file.views.push(new);
        }
        if file.views.len() > MOST_PARTS {
            file.views.remove(usize::from(file.views[0].lines.whole));
        }
    }

    pub fn wanted(&mut self, path: &str, step: usize) {
        self.read_again(path, step);
    }

    pub fn wrote(&mut self, path: &str, text: &str, exact: bool, step: usize) {
        let lines = Lines { first: 1, text: text.into(), whole: true };
        let doubt = (!exact).then(|| format!("step {step} may have saved other text than it gave"));
        self.written(path, step).views = vec![View { lines, step, edited_at: None, doubt }];
    }

    pub fn edited(&mut self, path: &str, edit: &Edit, exact: bool, step: usize) {
        self.written(path, step).views.retain_mut(|view| {
            let after = edit.applied_to(&view.lines.text, view.lines.whole);
            // An edit outside a part may have moved its lines.
            if !exact || after.is_none() || (edit.everywhere && !view.lines.whole) {
                view.doubt.get_or_insert_with(|| format!("the edit of step {step} could not be followed exactly"));
            }
            let Some(after) = after else { return !view.lines.whole };
            view.lines.text = after;
            match view.doubt {
                Some(_) => view.edited_at = Some(step),
                None => view.step = step,
            }
            true
        });
    }

    /// Marks each file whose path passes `touched`.
    pub fn doubt(&mut self, why: &str, touched: impl Fn(&Path) -> bool) {
        self.0.iter_mut().filter(|(path, _)| touched(path)).for_each(|(_, file)| file.doubt(why));
    }

    /// Marks the file at `path`, under any name that it may go by.
    pub fn doubt_file(&mut self, why: &str, path: &str) {
        let path = tidy(path);
        self.doubt(why, |other| may_be_same(&path, other));
    }

    /// Decides which files the record after `step` has room for.
    pub fn choose(&mut self, step: usize) {
        let mut files: Vec<_> = self.0.values_mut().collect();
        files.sort_by_key(|file| Reverse(file.used_at));
        let (mut room, mut growth) = (BUDGET, GROWN_BUDGET - BUDGET);
        for (rank, file) in files.into_iter().enumerate() {
            let size = file.size();
            let is_missed = file.misses >= MISSES_TO_GROW && step - file.used_at <= GROWTH_LASTS;
            let grows = size <= growth && (is_missed || (rank == 0 && size > room));
            let purse = if grows { &mut growth } else { &mut room };
            file.left_out = file.views.is_empty() || size > *purse;
            *purse -= if file.left_out { 0 } else { size };
        }
    }

    /// The chosen files in full, and the names of the rest, each newest first.
    pub fn render(&self) -> (Vec<String>, Vec<String>) {
        let mut files: Vec<_> = self.0.iter().collect();
        files.sort_by_key(|(_, file)| Reverse(file.used_at));
        let (mut shown, mut left_out) = (Vec::new(), Vec::new());
        for (path, file) in files {
            if file.left_out {
                let verb = if file.written { "changed; last used" } else { "read" };
                left_out.push(format!("{} ({verb} at step {})", path.display(), file.used_at));
            } else {
                shown.extend(file.views.iter().map(|view| view.render(path)));
            }
        }
        (shown, left_out)
    }

    fn read_again(&mut self, path: &str, step: usize) -> &mut File {
        let file = self.0.entry(tidy(path)).or_default();
        file.misses = if step - file.used_at > GROWTH_LASTS { 0 } else { file.misses + u32::from(file.left_out) };
        (file.used_at, file.left_out) = (step, false);
        file
    }

    fn written(&mut self, path: &str, step: usize) -> &mut File {
        let path = tidy(path);
        let why = format!("step {step} wrote to {}", path.display());
        self.doubt(&why, |other| other != path && may_be_same(&path, other));
        let file = self.0.entry(path).or_default();
        (file.used_at, file.written) = (step, true);
        file
    }
}

impl File {
    fn doubt(&mut self, why: &str) {
        for view in &mut self.views {
            view.doubt.get_or_insert_with(|| why.into());
        }
    }

    fn size(&self) -> usize {
        const HEADING: usize = 160;
        const LINE_NUMBER: usize = 4;
        self.views.iter().map(|view| HEADING + view.lines.text.len() + LINE_NUMBER * view.count()).sum()
    }
}

impl View {
    fn count(&self) -> usize {
        memchr::memchr_iter(b'\n', self.lines.text.as_bytes()).count() + 1
    }

    fn end(&self) -> usize {
        self.lines.first + self.count()
    }

    fn covers(&self, other: &Self) -> bool {
        self.lines.whole || (!other.lines.whole && self.lines.first <= other.lines.first && other.end() <= self.end())
    }

    fn agrees_with(&self, newer: &Self) -> bool {
        let start = self.lines.first.max(newer.lines.first);
        let [ours, theirs] = [self, newer].map(|view| view.lines.text.split('\n').skip(start - view.lines.first));
        ours.zip(theirs).all(|(ours, theirs)| ours == theirs) && !(self.lines.whole && newer.end() > self.end())
    }

    fn render(&self, path: &Path) -> String {
        let Lines { first, text, whole } = &self.lines;
        let extent = if *whole { "whole".into() } else { format!("lines {first}-{}", self.end() - 1) };
        let edits = self.edited_at.map_or(String::new(), |step| format!(", plus your edits up to step {step}"));
        let mut shown = format!("File {} ({extent}, as of step {}{edits})", path.display(), self.step);
        if let Some(why) = &self.doubt {
            let _ = write!(shown, ", which may have changed since: {why}");
        }
        for (number, line) in (*first..).zip(text.split('\n')) {
            let _ = write!(shown, "\n{number}\t{line}");
        }
        shown
    }
}

/// Less its `.` and `..`, which the client too resolves without looking at the disk.
fn tidy(path: &str) -> PathBuf {
    let mut tidy = PathBuf::new();
    for part in Path::new(path).components() {
        match part {
            Component::CurDir => {}
            Component::ParentDir if tidy.file_name().is_some() => drop(tidy.pop()),
            _ => tidy.push(part),
        }
    }
    tidy
}

/// Whether one path ends in the other, as `src/a.rs`, `/tmp/x/src/a.rs` and `/private/tmp/x/src/A.rs` do.
fn may_be_same(one: &Path, other: &Path) -> bool {
    let [one, other] = [one, other].map(|path| {
        path.components().rev().map_while(|part| match part {
            Component::Normal(name) if name != "~" => Some(name),
            _ => None,
        })
    });
    one.zip(other).all(|(one, other)| one.eq_ignore_ascii_case(other))
}
