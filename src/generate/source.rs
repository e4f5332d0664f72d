//! Reads a template's files from the binary, a folder or a git URL. Nothing in them is run.

use std::ffi::OsStr;
use std::path::Path;

use anyhow::{Context, Result};
use include_dir::{Dir, include_dir};
use walkdir::WalkDir;

use super::plan::{File, Files};
use crate::error::{self, user_error};
use crate::git::Git;
use crate::store::{CONFIG, CUES};
use crate::text;

pub static TEMPLATES: Dir = include_dir!("$CARGO_MANIFEST_DIR/templates");
pub const BUILT_IN: [&str; 3] = ["software", "research", "replication"];
/// Only files with this extension are rendered. The rest, including cues, are copied.
pub const RENDERED: &str = ".jinja";
const FILE_LIMIT: usize = 2_000;
const SIZE_LIMIT: u64 = 32 << 20;

/// The path in the project that a template's file becomes.
pub fn target(name: &str) -> &str {
    name.strip_suffix(RENDERED).unwrap_or(name)
}

pub fn embedded(folder: &str) -> Files {
    let mut files = Files::new();
    let mut pending: Vec<&Dir> = TEMPLATES.get_dir(folder).into_iter().collect();
    while let Some(dir) = pending.pop() {
        pending.extend(dir.dirs());
        for file in dir.files() {
            let path = file.path().strip_prefix(folder).unwrap_or(file.path());
            files.insert(path.to_string_lossy().into(), File { bytes: file.contents().into(), executable: false });
        }
    }
    files
}

/// Returns the template's name, without any path or credential, and its files.
pub fn fetch(location: &str) -> Result<(String, Files)> {
    let path = Path::new(location);
    let is_bare_repository = path.join("HEAD").is_file() && path.join("objects").is_dir();
    if path.is_dir() && !is_bare_repository {
        let folder = path.canonicalize()?;
        let name = folder.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let files = read(&name, &folder)?;
        return Ok((name, files));
    }
    if !is_bare_repository && !location.contains(':') {
        return Err(user_error(
            format!("there is no template `{location}`: it is not built in, a folder or a git URL"),
            text::did_you_mean(location, BUILT_IN),
        ));
    }
    let address = location.split(['?', '#']).next().unwrap_or_default().trim_end_matches('/');
    let name = address.rsplit(['/', ':', '@']).next().unwrap_or_default().trim_end_matches(".git").to_owned();
    let clone = tempfile::tempdir()?;
    let options = ["-c", "protocol.ext.allow=never", "-c", "core.autocrlf=false"];
    let args = options.into_iter().chain(["clone", "-q", "--depth=1", "--", location]).map(OsStr::new);
    Git::at(".".as_ref()).run(args.chain([clone.path().as_os_str()])).map_err(|error| match error::hint(&error) {
        Some(_) => error,
        None => {
            user_error(format!("cannot fetch the template {name}: {error}"), "check that `git clone` works on that URL")
        }
    })?;
    let files = read(&name, clone.path())?;
    Ok((name, files))
}

fn read(template: &str, folder: &Path) -> Result<Files> {
    let invalid = |message: String, hint: &str| user_error(format!("template {template}: {message}"), hint);
    let (mut files, mut size) = (Files::new(), 0);
    let is_wanted = |name: &OsStr| !name.eq_ignore_ascii_case(".git") && name != ".DS_Store";
    for entry in WalkDir::new(folder).min_depth(1).into_iter().filter_entry(|entry| is_wanted(entry.file_name())) {
        let entry = entry.with_context(|| format!("cannot read the template {template}"))?;
        if entry.file_type().is_dir() {
            continue;
        }
        let name = entry.path().strip_prefix(folder)?.to_string_lossy().into_owned();
        if !entry.file_type().is_file() {
            return Err(invalid(format!("{name} is a link or a special file"), "replace it with a regular file"));
        }
        if is_reserved(target(&name)) {
            return Err(invalid(format!("a template may not write {}", target(&name)), "remove that file from it"));
        }
        let metadata = entry.path().metadata()?;
        size += metadata.len();
        if files.len() == FILE_LIMIT || size > SIZE_LIMIT {
            let message = format!("it exceeds the limit of {FILE_LIMIT} files and {}", text::size(SIZE_LIMIT));
            return Err(invalid(message, "check that it is the right folder"));
        }
        let bytes = std::fs::read(entry.path()).with_context(|| format!("cannot read {}", entry.path().display()))?;
        files.insert(name, File::new(bytes, &metadata));
    }
    if files.is_empty() {
        return Err(invalid("it contains no files".into(), "check that it is the right folder or repository"));
    }
    Ok(files)
}

/// Whether the path is outside the project, or belongs to git or to us. Some file systems are case-insensitive.
fn is_reserved(path: &str) -> bool {
    let lower = path.to_lowercase();
    let is_ours =
        lower.split('/').next() == Some(".scaffold") && path != CONFIG && !path.starts_with(&format!("{CUES}/"));
    // With a HEAD file, git would treat the folder as a repository and use the `config` next to it.
    is_ours || lower == "head" || lower.split('/').any(|part| matches!(part, "" | "." | ".." | ".git"))
}
