//! The results of a probe's runs so far. They are stored outside the project, with all text redacted.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::PathBuf;

use anyhow::{Context, Result};
use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use crate::error::user_error;
use crate::store;
use crate::store::config::FORMAT;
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
    pub conditions: Conditions,
    /// Runs per arm, as first planned. `rounds` is the current number.
    pub planned: u32,
    pub rounds: u32,
    /// The cost of the sign-in checks.
    pub checks_usd: f64,
    pub runs: Vec<Run>,
}

/// Fixed before the first run, and the same for every arm, even after resuming.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Conditions {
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
    /// If this is set, `shown` is empty.
    pub failure: Option<RunError>,
    /// Whether the run showed each behaviour, by name.
    pub shown: BTreeMap<String, bool>,
    /// The paths and URLs outside the checkout that its steps referred to.
    pub outside: Vec<String>,
    pub steps: Vec<String>,
    pub reply: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RunError {
    #[serde(rename = "why")]
    pub reason: String,
    /// Any other run would fail too, as when the cost cap is reached. The probe stops, and the run stays pending.
    #[serde(rename = "stops")]
    pub is_fatal: bool,
}

impl RunError {
    pub fn retryable(reason: impl Into<String>) -> Self {
        Self { reason: reason.into(), is_fatal: false }
    }

    pub fn fatal(reason: impl Into<String>) -> Self {
        Self { reason: reason.into(), is_fatal: true }
    }
}

impl Record {
    pub fn usd(&self) -> f64 {
        self.checks_usd + self.runs.iter().map(|run| run.usd).sum::<f64>()
    }

    /// The runs for one arm and round, including failed ones.
    pub fn at<'a>(&'a self, arm: &'a str, round: u32) -> impl Iterator<Item = &'a Run> {
        self.runs.iter().filter(move |run| run.arm == arm && run.round == round)
    }
}

/// One probe's records, locked against other processes.
pub struct Store {
    pub id: String,
    folder: PathBuf,
    _lock: File,
}

impl Store {
    /// `key` distinguishes this probe from all others on the machine.
    pub fn open(name: &str, key: &str) -> Result<Self> {
        let base = store::user_state_dir().context("there is no home folder to keep the results in")?.join("ablate");
        let id = text::digest(format!("{}\n{key}", base.display()))[..12].to_owned();
        let folder = base.join(format!("{name}-{id}"));
        let lock = sys::fs::open_append(&folder.join("lock"))?;
        lock.try_lock()
            .map_err(|_| user_error(format!("the probe {name} is already running"), "wait for it, or stop it"))?;
        Ok(Self { id, folder, _lock: lock })
    }

    pub fn file(&self) -> PathBuf {
        self.folder.join(CURRENT)
    }

    /// A damaged record is an error, because starting over would spend the money again and lose the hash.
    pub fn load(&self) -> Result<Option<Record>> {
        if !self.file().try_exists()? {
            return Ok(None);
        }
        let read = || {
            let record: Record = serde_json::from_slice(&fs::read(self.file())?)?;
            anyhow::ensure!(record.format == FORMAT, "it has format {}", record.format);
            Ok(record)
        };
        let hint = "start over with `--restart`, which keeps the file";
        read().map(Some).map_err(|error| user_error(format!("cannot read {}: {error}", self.file().display()), hint))
    }

    pub fn save(&self, record: &Record) -> Result<()> {
        sys::fs::replace(&self.file(), &serde_json::to_vec_pretty(record)?, 0o600)
    }

    /// Moves the record to the folder of earlier attempts.
    pub fn archive(&self) -> Result<()> {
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
