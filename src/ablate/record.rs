//! What a probe has run so far. It is kept outside the project, and all its text is redacted.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::PathBuf;

use anyhow::{Context, Result};
use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use crate::error::user_error;
use crate::store::config::FORMAT;
use crate::store::{self};
use crate::{sys, text};

const CURRENT: &str = "record.json";
const EARLIER: &str = "earlier";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Record {
    pub format: u64,
    /// SHA-256 of the probe's text.
    pub hash: String,
    pub started: DateTime<Utc>,
    #[serde(flatten)]
    pub held: Held,
    /// Runs for each arm: as first planned, and now.
    pub planned: u32,
    pub rounds: u32,
    /// What the checks of the sign-in cost.
    pub checks_usd: f64,
    pub runs: Vec<Run>,
}

/// Fixed before the first run, for every arm and every resumption.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Held {
    pub commit: String,
    pub model: Option<String>,
    pub effort: Option<String>,
    pub permission_mode: String,
    pub allow: Vec<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Run {
    pub arm: String,
    pub round: u32,
    pub session: String,
    /// The client's version.
    pub client: String,
    pub usd: f64,
    /// A run with one has no `shown`.
    pub failure: Option<Failed>,
    /// By behaviour.
    pub shown: BTreeMap<String, bool>,
    /// The paths and addresses outside the checkout that its steps named.
    pub outside: Vec<String>,
    pub steps: Vec<String>,
    pub reply: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Failed {
    pub why: String,
    /// No other run could do better now, as with a spent cap, so the probe stops and keeps the place open.
    pub stops: bool,
}

impl Failed {
    pub fn alone(why: impl Into<String>) -> Self {
        Self { why: why.into(), stops: false }
    }

    pub fn stopping(why: impl Into<String>) -> Self {
        Self { why: why.into(), stops: true }
    }
}

impl Record {
    pub fn usd(&self) -> f64 {
        self.checks_usd + self.runs.iter().map(|run| run.usd).sum::<f64>()
    }

    /// The runs, failed ones included, that were made for one place in the plan.
    pub fn at<'a>(&'a self, arm: &'a str, round: u32) -> impl Iterator<Item = &'a Run> {
        self.runs.iter().filter(move |run| run.arm == arm && run.round == round)
    }
}

/// One probe's records, held against other processes.
pub struct Store {
    pub id: String,
    folder: PathBuf,
    _lock: File,
}

impl Store {
    /// `key` tells this probe from all others on the machine.
    pub fn open(name: &str, key: &str) -> Result<Self> {
        let base = store::user_state_dir().context("there is no home folder to keep the results in")?.join("ablate");
        let id = text::digest(format!("{}\n{key}", base.display()))[..12].to_owned();
        let folder = base.join(format!("{name}-{id}"));
        let lock = sys::fs::open_append(&folder.join("lock"))?;
        lock.try_lock()
            .map_err(|_| user_error(format!("the probe {name} is already running"), "wait for it, or end it"))?;
        Ok(Self { id, folder, _lock: lock })
    }

    pub fn file(&self) -> PathBuf {
        self.folder.join(CURRENT)
    }

    /// A damaged record is an error, since starting anew would spend again and forget the hash.
    pub fn load(&self) -> Result<Option<Record>> {
        let read = match fs::read(self.file()) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            read => read.map_err(anyhow::Error::from),
        };
        let record = read.and_then(|bytes| {
            let record: Record = serde_json::from_slice(&bytes)?;
            anyhow::ensure!(record.format == FORMAT, "it has format {}", record.format);
            Ok(record)
        });
        record.map(Some).map_err(|error| {
            user_error(
                format!("cannot read {}: {error}", self.file().display()),
                "begin again with `--restart`, which keeps it",
            )
        })
    }

    pub fn save(&self, record: &Record) -> Result<()> {
        sys::fs::replace(&self.file(), &serde_json::to_vec_pretty(record)?, 0o600)
    }

    /// Moves the record among the earlier attempts.
    pub fn set_aside(&self) -> Result<()> {
        if self.file().exists() {
            fs::create_dir_all(self.folder.join(EARLIER))?;
            fs::rename(self.file(), self.folder.join(EARLIER).join(format!("{}.json", uuid::Uuid::new_v4())))?;
        }
        Ok(())
    }

    pub fn earlier_attempts(&self) -> usize {
        self.folder.join(EARLIER).read_dir().map_or(0, Iterator::count)
    }
}
