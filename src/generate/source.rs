//! Reading a user's template from a folder or a git URL. Nothing in it is run.

use std::ffi::OsStr;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::{Context, Result};
use walkdir::WalkDir;

use super::plan::File;
use super::template::{BUILT_IN, Files, target};
use crate::error::{self, user_error};
use crate::git::Git;
use crate::store::{CONFIG, CUES};
use crate::text;

const FILE_LIMIT: usize = 2_000;
const SIZE_LIMIT: u64 = 32 << 20;

/// The template's name, which holds no path and no credential, and its files.
pub fn fetch(place: &str) -> Result<(String, Files)> {
    let path = Path::new(place);
    let is_bare_repository = path.join("HEAD").is_file() && path.join("objects").is_dir();
    if path.is_dir() && !is_bare_repository {
        let folder = path.canonicalize()?;
        let name = folder.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let files = read(&name, &folder)?;
        return Ok((name, files));
    }
    if !is_bare_repository && !place.contains(':') {
        return Err(user_error(
            format!("there is no template `{place}`: it is not built in, a folder or a git URL"),
            text::did_you_mean(place, BUILT_IN),
        ));
    }
    let address = place.split(['?', '#']).next().unwrap_or_default().trim_end_matches('/');
    let name = address.rsplit(['/', ':', '@']).next().unwrap_or_default().trim_end_matches(".git").to_owned();
    let clone = tempfile::tempdir()?;
    let options = ["-c", "protocol.ext.allow=never", "-c", "core.hooksPath=/dev/null", "-c", "core.autocrlf=false"];
    let args = options.into_iter().chain(["clone", "-q", "--depth=1", "--", place]).map(OsStr::new);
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
    let refuse = |what: String, hint: &str| user_error(format!("template {template}: {what}"), hint);
    let (mut files, mut size) = (Files::new(), 0);
    let is_wanted = |name: &OsStr| !name.eq_ignore_ascii_case(".git") && name != ".DS_Store";
    for entry in WalkDir::new(folder).min_depth(1).into_iter().filter_entry(|entry| is_wanted(entry.file_name())) {
        let entry = entry.with_context(|| format!("cannot read the template {template}"))?;
        if entry.file_type().is_dir() {
            continue;
        }
        let name = entry.path().strip_prefix(folder)?.to_string_lossy().into_owned();
        if !entry.file_type().is_file() {
            return Err(refuse(format!("{name} is a link or a special file"), "put a plain file in its place"));
        }
        if is_reserved(target(&name)) {
            return Err(refuse(format!("a template may not write {}", target(&name)), "remove that file from it"));
        }
        let metadata = entry.path().metadata()?;
        size += metadata.len();
        if files.len() == FILE_LIMIT || size > SIZE_LIMIT {
            let what = format!("it is past the limit of {FILE_LIMIT} files and {}", text::size(SIZE_LIMIT));
            return Err(refuse(what, "check that it is the right folder"));
        }
        let bytes = std::fs::read(entry.path()).with_context(|| format!("cannot read {}", entry.path().display()))?;
        files.insert(name, File { bytes, executable: metadata.permissions().mode() & 0o100 != 0 });
    }
    if files.is_empty() {
        return Err(refuse("it holds no files".into(), "check that it is the right folder or repository"));
    }
    Ok(files)
}

/// Paths that leave the project, or that belong to git or to us. Some disks ignore letter case.
fn is_reserved(path: &str) -> bool {
    let lower = path.to_lowercase();
    let is_ours =
        lower.split('/').next() == Some(".scaffold") && path != CONFIG && !path.starts_with(&format!("{CUES}/"));
    // With a HEAD, git would take the folder for a repository and obey the `config` beside it.
    is_ours || lower == "head" || lower.split('/').any(|part| matches!(part, "" | "." | ".." | ".git"))
}
