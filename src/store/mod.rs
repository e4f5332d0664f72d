//! A project on disk: where its files are, and the state that we keep beside them.

pub mod cache;
pub mod config;
pub mod inbox;
pub mod journal;
pub mod owner;
pub mod registry;
pub mod troubles;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::error::user_error;
use crate::git::Git;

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
pub const SEEN: &str = ".scaffold/seen.json";
pub const LOCAL: &str = ".scaffold/local";

#[derive(Clone, Debug)]
pub struct Project {
    root: PathBuf,
}

impl Project {
    /// The project that holds `dir`.
    pub fn find(dir: &Path) -> Result<Self> {
        let dir = dir.canonicalize().with_context(|| format!("cannot open {}", dir.display()))?;
        let holds_project = |folder: &&Path| folder.join(CONFIG).exists() || folder.join(SHIM).exists();
        dir.ancestors().find(holds_project).map(Self::at).ok_or_else(|| {
            user_error(
                format!("{} is not in a project: no {CONFIG} here or above", dir.display()),
                "make one with `scaffold new NAME`, adopt this folder with `scaffold init`, or pass `-C DIR`",
            )
        })
    }

    pub fn at(root: &Path) -> Self {
        Self { root: root.to_owned() }
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn name(&self) -> String {
        self.root.file_name().unwrap_or_default().to_string_lossy().into_owned()
    }

    pub fn git(&self) -> Git {
        Git::at(&self.root)
    }

    pub fn path(&self, relative: impl AsRef<Path>) -> PathBuf {
        self.root.join(relative)
    }

    /// A top-level file such as [`QUEUE`], in whatever letter case it has on disk.
    pub fn document(&self, name: &str) -> PathBuf {
        let exact = self.path(name);
        if exact.exists() {
            return exact;
        }
        let entries = self.root.read_dir().into_iter().flatten().flatten();
        let mut same_name = entries.filter(|entry| entry.file_name().eq_ignore_ascii_case(name));
        same_name.next().map_or(exact, |entry| entry.path())
    }

    /// A path in the folder that git ignores. [`state`] creates the folders as it writes.
    pub fn local(&self, name: impl AsRef<Path>) -> PathBuf {
        self.path(LOCAL).join(name)
    }
}

/// Our folder under an XDG base, such as `~/.config/scaffold`.
fn user_dir(variable: &str, default: &str) -> Option<PathBuf> {
    let base = std::env::var_os(variable).map(PathBuf::from).filter(|base| base.is_absolute());
    Some(base.or_else(|| Some(std::env::home_dir()?.join(default)))?.join("scaffold"))
}

pub fn user_config_dir() -> Option<PathBuf> {
    user_dir("XDG_CONFIG_HOME", ".config")
}

pub fn user_state_dir() -> Option<PathBuf> {
    user_dir("XDG_STATE_HOME", ".local/state")
}

pub fn user_cache_dir() -> Option<PathBuf> {
    user_dir("XDG_CACHE_HOME", ".cache")
}
