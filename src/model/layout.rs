//! The files of a project, and which of them are work.

use std::path::Path;

pub const INTENT: &str = "INTENT.md";
pub const QUEUE: &str = "queue.md";
pub const DEVLOG: &str = "devlog.md";
pub const README: &str = "README.md";
pub const DATA_LAKE: &str = "data_lake";
pub const SESSIONS: &str = "sessions";
pub const CONFIG: &str = ".scaffold/config.toml";
pub const SHIM: &str = ".scaffold/hook";
pub const CUES: &str = ".scaffold/cues";
/// The committed record of the briefs and the work that the agent has seen.
pub const SEEN: &str = ".scaffold/seen";
/// The same record in format 1. It is still read, but never written.
pub const SEEN_FORMAT_1: &str = ".scaffold/seen.json";
pub const LOCAL: &str = ".scaffold/local";
/// What the program writes for itself.
pub const RECORDS: [&str; 4] = [SESSIONS, SEEN, SEEN_FORMAT_1, LOCAL];

/// What a file is to the loop. Every question about work is answered from this.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileRole {
    Record,
    Brief,
    /// INTENT.md and the devlog, which describe the work. Editing them is not progress.
    Notes,
    Work,
}

impl FileRole {
    /// `path` is relative to the project's root.
    pub fn of(path: &Path) -> Self {
        // Compared as bytes, because this runs for every tracked file.
        let path = path.as_os_str().as_encoded_bytes();
        let is_under =
            |top: &str| path.strip_prefix(top.as_bytes()).is_some_and(|rest| matches!(rest, [] | [b'/', ..]));
        if RECORDS.into_iter().any(is_under) {
            Self::Record
        } else if is_under(DATA_LAKE) {
            Self::Brief
        } else if [INTENT, DEVLOG].iter().any(|name| path.eq_ignore_ascii_case(name.as_bytes())) {
            Self::Notes
        } else {
            Self::Work
        }
    }
}
