//! How many commits no remote has.

use std::fs;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::error::OrLog;
use crate::git::repository::Repository;
use crate::store::{Project, cache};
use crate::sys::fs::stamp;
use crate::text;

#[derive(Default, PartialEq, Serialize, Deserialize)]
struct Unpushed {
    remotes: String,
    head: String,
    count: u64,
}

/// Updates the cached count incrementally, as long as no remote branch has moved.
pub(super) fn count(project: &Project, repository: &Repository) -> Result<u64> {
    let settings = fs::read(repository.common_dir.join("config")).unwrap_or_default();
    let has_remote = memchr::memmem::find(&settings, b"[remote ").is_some();
    let Some(head) = has_remote.then(|| repository.head()).transpose()?.flatten() else { return Ok(0) };
    let paths = ["refs/remotes", "packed-refs", "reftable", "shallow"].map(|name| repository.common_dir.join(name));
    let files = paths.iter().flat_map(walkdir::WalkDir::new).flatten();
    let remotes =
        text::digest(files.flat_map(|file| file.path().metadata()).map(|file| stamp(&file)).collect::<String>());

    let file = project.local("unpushed.json");
    let last: Unpushed = cache::load(&file);
    let count =
        |range: &str| repository.git().run(["rev-list", "--count", "--left-right", range, "--not", "--remotes", "--"]);
    let parse_counts = |counts: String| {
        let (lost, gained) = counts.split_once('\t')?;
        lost.parse::<u64>().ok().zip(gained.parse::<u64>().ok())
    };
    if last.remotes == remotes && last.head == head {
        return Ok(last.count);
    }
    let delta =
        (last.remotes == remotes).then(|| count(&format!("{}...{head}", last.head)).ok().and_then(parse_counts));
    let count = match delta.flatten() {
        Some((lost, gained)) => (last.count + gained).saturating_sub(lost),
        None => parse_counts(count(&head)?).map_or(0, |(_, all)| all),
    };
    cache::save(&file, &Unpushed { remotes, head, count }).or_log("write a cache");
    Ok(count)
}
