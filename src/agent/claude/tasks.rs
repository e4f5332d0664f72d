//! Manages our task in the client's cron file, and preserves the user's tasks.

use std::io::ErrorKind;
use std::path::Path;

use anyhow::{Context, Result};
use chrono::{DateTime, Utc};
use serde_json::{Value, json};

use crate::error::{OrLog, user_error};
use crate::model::TICK;

const FILE: &str = ".claude/scheduled_tasks.json";

pub struct Task {
    /// The client delays a task by a fraction of its period that grows with the id, so our ids are small.
    pub id: u16,
    pub cron: String,
    /// The task fires immediately if one of its slots is between this time and now.
    pub created: DateTime<Utc>,
}

impl Task {
    fn id(&self) -> String {
        format!("{:08x}", self.id)
    }

    pub fn is_armed(&self, root: &Path) -> bool {
        our_tasks(root).iter().any(|task| task["id"] == self.id())
    }

    /// Writes this task, replacing any other task of ours.
    pub fn arm(&self, root: &Path) -> Result<()> {
        let created = self.created.timestamp_millis();
        let task = json!({"id": self.id(), "cron": self.cron, "prompt": TICK, "createdAt": created, "recurring": true});
        replace_ours(root, Some(task))
    }
}

pub fn has_ours(root: &Path) -> bool {
    !our_tasks(root).is_empty()
}

pub fn remove_ours(root: &Path) -> Result<()> {
    if has_ours(root) { replace_ours(root, None) } else { Ok(()) }
}

fn our_tasks(root: &Path) -> Vec<Value> {
    let file = read(root).or_log("read the scheduled tasks").unwrap_or_default();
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
            "fix it, or delete it if it contains no tasks of yours",
        )
    })
}

fn replace_ours(root: &Path, task: Option<Value>) -> Result<()> {
    let mut file = read(root)?;
    let tasks = file["tasks"].as_array_mut().expect("validated by `read`");
    tasks.retain(|task| task["prompt"] != TICK);
    tasks.extend(task);
    let write = || -> std::io::Result<()> {
        let folder = root.join(".claude");
        std::fs::create_dir_all(&folder)?;
        // Named like the client's own temporary file, so that git ignores it and it does not count as work.
        let temporary = tempfile::NamedTempFile::with_prefix_in("scheduled_tasks.json.tmp.", folder)?;
        serde_json::to_writer(&temporary, &file)?;
        Ok(temporary.persist(root.join(FILE)).map(drop)?)
    };
    write().with_context(|| format!("cannot write {FILE}"))
}
