//! Remembers the parts that were committed recently, to commit one again if a reset drops it.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use chrono::{DateTime, TimeDelta, Utc};
use serde::{Deserialize, Serialize};

use super::history::PUBLISHED_REFS;
use super::names::{PartName, markdown_path};
use super::repo::{Head, Repo, Tree};
use crate::git;
use crate::store::{Key, Project};

pub const RECENT_PARTS: Key<RecentParts> = Key::new("log/recent-parts");
/// As long as git keeps a commit that was reset away, by default.
const KEEP: TimeDelta = TimeDelta::days(30);

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RecentParts {
    parts: BTreeMap<String, Part>,
    /// Since when lines have waited for git to be free.
    pub waiting_since: Option<DateTime<Utc>>,
    /// Chunks up to this id may have been committed just before a crash.
    pub last_attempted_chunk: i64,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Part {
    /// The last commit seen to hold it. `None` once the user has deleted or edited it.
    commit: Option<String>,
    jsonl: String,
    markdown: String,
    written: DateTime<Utc>,
}

impl Part {
    fn of(commit: &str, logs: &Tree, path: &str, written: DateTime<Utc>) -> Option<Self> {
        let (jsonl, markdown) = (logs.get(path)?.clone(), logs.get(&markdown_path(path))?.clone());
        Some(Self { commit: Some(commit.into()), jsonl, markdown, written })
    }

    fn is_in(&self, logs: &Tree, path: &str) -> bool {
        logs.get(path) == Some(&self.jsonl) && logs.get(&markdown_path(path)) == Some(&self.markdown)
    }
}

impl RecentParts {
    pub fn paths(&self) -> impl Iterator<Item = String> {
        self.parts.keys().cloned()
    }

    pub fn add(&mut self, commit: &str, logs: &Tree, paths: &[String], now: DateTime<Utc>) {
        self.parts.extend(paths.iter().filter_map(|path| Some((path.clone(), Part::of(commit, logs, path, now)?))));
    }

    /// Whether a part and its Markdown are as we left them, in HEAD and on disk.
    pub fn is_untouched(&self, repo: &Repo, logs: &Tree, path: &str) -> bool {
        self.parts.get(path).is_some_and(|part| {
            part.is_in(logs, path)
                && repo.file_matches(path, &part.jsonl)
                && repo.file_matches(&markdown_path(path), &part.markdown)
        })
    }

    /// Puts back into the spool the parts whose commit no branch holds any more.
    pub fn respool_lost(
        &mut self,
        project: &Project,
        repo: &Repo,
        head: &Head,
        logs: &Tree,
        now: DateTime<Utc>,
    ) -> Result<()> {
        self.parts.retain(|_, part| now - part.written < KEEP);
        let mut missing = BTreeMap::new();
        for (path, part) in &mut self.parts {
            if part.is_in(logs, path) {
                part.commit = head.commit.clone();
            } else if let Some(commit) = &part.commit {
                missing.insert(path.clone(), commit.clone());
            }
        }
        if missing.is_empty() {
            return Ok(());
        }
        let not_ancestors = unreachable(repo, missing.values(), &["HEAD"])?;
        let dropped = unreachable(repo, missing.values(), &PUBLISHED_REFS)?;
        let mut lost: BTreeMap<String, Vec<String>> = BTreeMap::new();
        for (path, commit) in missing {
            let part = self.parts.get_mut(&path).expect("listed above");
            if !not_ancestors.contains(&commit) {
                part.commit = None;
            } else if let Some(name) = PartName::parse(&path).filter(|_| dropped.contains(&commit)) {
                match amended(repo, &commit) {
                    Some(amended) if !part.is_in(&repo.logs(Some(&amended))?, &path) => part.commit = None,
                    _ => lost.entry(name.stream()).or_default().push(path),
                }
            }
        }
        for (stream, mut paths) in lost {
            paths.sort_by_key(|path| PartName::parse(path).map(|name| name.number));
            let contents =
                paths.iter().map(|path| repo.content(path, &self.parts[path].jsonl)).collect::<Result<Vec<_>>>()?;
            project.store().write(|transaction| transaction.spool_first(&stream, contents))?;
            // A reset that was not hard has left the files behind.
            let left = paths.iter().filter(|path| repo.file_matches(path, &self.parts[*path].jsonl));
            repo.restore(&left.flat_map(|path| [path.into(), markdown_path(path).into()]).collect::<Vec<_>>(), &[])?;
            for path in &paths {
                self.parts.remove(path);
            }
            if let Some(commit) = &head.commit {
                self.add(commit, logs, &paths, now);
            }
        }
        Ok(())
    }
}

/// Those of `commits`, and of their ancestors, that `refs` do not reach.
fn unreachable<'a>(repo: &Repo, commits: impl Iterator<Item = &'a String>, refs: &[&str]) -> Result<BTreeSet<String>> {
    let commits: String = commits.map(|commit| format!("{commit}\n")).collect();
    let mut command = repo.git.command(["rev-list", "--ignore-missing", "--stdin", "--not"]);
    let found = git::output_with_input(command.args(refs).arg("--"), commits.as_bytes())?;
    Ok(String::from_utf8_lossy(&found).lines().map(Into::into).collect())
}

/// What `git commit --amend` made of `commit`, if that is what replaced it.
fn amended(repo: &Repo, commit: &str) -> Option<String> {
    let reflog = repo.git.run(["log", "-g", "-500", "--format=%H %gs", "HEAD", "--"]).ok()?;
    let mut last = commit;
    for (before, after) in reflog.lines().rev().zip(reflog.lines().rev().skip(1)) {
        match after.split_once(' ') {
            Some((next, how)) if before.starts_with(last) && how.starts_with("commit (amend)") => last = next,
            _ => {}
        }
    }
    (last != commit).then(|| last.into())
}
