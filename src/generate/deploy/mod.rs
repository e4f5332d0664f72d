//! Files that hand a project's loop to a scheduler, and the commands that install them.

mod job;
mod render;
mod service;
mod source;

use std::ffi::OsStr;

use anyhow::Result;

use super::plan::Plan;
use crate::error::user_error;
use crate::store::Project;
use crate::text;

pub use job::{github, kubernetes};
pub use service::{launchd, systemd};

/// Opens a file's last line, which holds a digest of the rest, so that we know it from an edited one.
const STAMP: &str = "Written by `scaffold deploy`, which replaces it unless you edit it: ";

pub struct Deployment {
    pub plan: Plan,
    /// From the plan's root. One that is up to date is not among the plan's changes.
    pub files: Vec<String>,
    /// Shell lines that install it.
    pub commands: Vec<String>,
    pub notes: Vec<String>,
}

impl Deployment {
    fn new(root: &std::path::Path) -> Self {
        Self { plan: Plan::new(root), files: Vec::new(), commands: Vec::new(), notes: Vec::new() }
    }

    fn write(&mut self, path: &str, body: &str) -> Result<()> {
        self.files.push(path.into());
        self.plan.write_text(path, &stamped(path, body))
    }

    /// Writes all the files or none, less those that the user has edited, which it gives.
    pub fn apply(&mut self) -> Result<Vec<String>> {
        let mut edited = Vec::new();
        self.plan.changes.retain(|path, change| {
            let path = path.to_string_lossy();
            let is_ours = change.before.as_ref().is_none_or(|file| is_unedited(&path, &text::decode(&file.bytes)));
            edited.extend((!is_ours).then(|| path.into_owned()));
            is_ours
        });
        self.plan.apply_alone().map(|()| edited)
    }
}

fn is_unedited(path: &str, text: &str) -> bool {
    let text = text.trim_end();
    text.rfind('\n').is_some_and(|end| stamped(path, &text[..=end]).trim_end() == text)
}

fn stamped(path: &str, body: &str) -> String {
    let (open, close) = if path.ends_with(".plist") { ("<!--", " -->") } else { ("#", "") };
    format!("{body}{open} {STAMP}{}{close}\n", &text::digest(body)[..12])
}

/// A name that every scheduler takes. `place` tells apart two projects whose folders have one name.
fn id(project: &Project, place: &str) -> String {
    let name = project.name().to_ascii_lowercase();
    let words: Vec<&str> = name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect();
    // A CronJob's name has room for 52 characters.
    let stem: String = ["scaffold"].into_iter().chain(words).collect::<Vec<_>>().join("-").chars().take(45).collect();
    format!("{}-{}", stem.trim_end_matches('-'), &text::digest(place)[..6])
}

/// A value as text that units, property lists and YAML can all hold.
fn writable(value: impl AsRef<OsStr>) -> Result<String> {
    let value = value.as_ref();
    let is_unfit = |c: char| c.is_control() || matches!(c, '\u{2028}' | '\u{2029}' | '\u{fffe}' | '\u{ffff}');
    value.to_str().filter(|text| !text.contains(is_unfit)).map(Into::into).ok_or_else(|| {
        user_error(
            format!("{value:?} holds a line break, a control character or bytes that are not UTF-8"),
            "rename it, since a scheduler's files cannot hold these",
        )
    })
}

/// One word of a shell line.
fn word(text: &str) -> String {
    shlex::try_quote(text).map_or_else(|_| text.into(), Into::into)
}
