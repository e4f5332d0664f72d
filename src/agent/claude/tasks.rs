//! Our task in the client's cron file, beside the user's own.

use std::io::ErrorKind;
use std::path::Path;

use anyhow::{Context, Result};
use chrono::{DateTime, Utc};
use serde_json::{Value, json};

use crate::error::user_error;
use crate::model::TICK;

const FILE: &str = ".claude/scheduled_tasks.json";

pub struct Task {
    /// The client fires late by a share of the period that grows with the id, so ours stay small.
    pub id: u16,
    pub cron: String,
    /// The task fires at once if one of its slots lies between this and now.
    pub created: DateTime<Utc>,
}

impl Task {
    fn id(&self) -> String {
        format!("{:08x}", self.id)
    }

    pub fn is_armed(&self, root: &Path) -> bool {
        ours(root).iter().any(|task| task["id"] == self.id())
    }

    /// Puts this task in the place of any other of ours.
    pub fn arm(&self, root: &Path) -> Result<()> {
        let created = self.created.timestamp_millis();
        let task = json!({"id": self.id(), "cron": self.cron, "prompt": TICK, "createdAt": created, "recurring": true});
        replace_ours(root, Some(task))
    }
}

pub fn has_ours(root: &Path) -> bool {
    !ours(root).is_empty()
}

pub fn remove_ours(root: &Path) -> Result<()> {
    if has_ours(root) { replace_ours(root, None) } else { Ok(()) }
}

fn ours(root: &Path) -> Vec<Value> {
    let file = read(root).unwrap_or_default();
    file["tasks"].as_array().into_iter().flatten().filter(|task| task["prompt"] == TICK).cloned().collect()
}

fn read(root: &Path) -> Result<Value> {
    let source = match crate::text::read(&root.join(FILE), 16 << 20) {
        Err(error) if error.kind() == ErrorKind::NotFound => String::new(),
        other => other.with_context(|| format!("cannot read {FILE}"))?,
    };
    if source.trim().is_empty() {
        return Ok(json!({"tasks": []}));
    }
    serde_json::from_str(&source).ok().filter(|file: &Value| file["tasks"].is_array()).ok_or_else(|| {
        user_error(
            format!("{FILE} is not a list of tasks in JSON"),
            "correct it, or delete it if it holds none of yours",
        )
    })
}

fn replace_ours(root: &Path, task: Option<Value>) -> Result<()> {
    let mut file = read(root)?;
    let tasks = file["tasks"].as_array_mut().expect("checked as it was read");
    tasks.retain(|task| task["prompt"] != TICK);
    tasks.extend(task);
    let write = || -> std::io::Result<()> {
        let folder = root.join(".claude");
        std::fs::create_dir_all(&folder)?;
        // Named like the draft that the client writes as it fires a tick. Git ignores both, or they would count as work.
        let whole = tempfile::NamedTempFile::with_prefix_in("scheduled_tasks.json.tmp.", folder)?;
        serde_json::to_writer(&whole, &file)?;
        Ok(whole.persist(root.join(FILE)).map(drop)?)
    };
    write().with_context(|| format!("cannot write {FILE}"))
}
