//! Reads and changes a project's store behind its back.

use std::path::PathBuf;

use rusqlite::{Connection, OpenFlags};
use serde_json::{Value, json};

use super::Sandbox;

impl Sandbox {
    /// The folder of the store, which is named `root` unless the project is part of a monorepo.
    pub fn store(&self) -> PathBuf {
        let top = self.dir.ancestors().find(|folder| folder.join(".git").exists()).unwrap_or(&self.dir);
        let linked = std::fs::read_to_string(top.join(".git")).ok();
        let git_dir =
            top.join(linked.as_deref().map_or(".git", |pointer| pointer.trim_start_matches("gitdir: ").trim_end()));
        let digest = <sha2::Sha256 as sha2::Digest>::digest(self.dir.strip_prefix(top).unwrap().to_str().unwrap());
        let name = if top == self.dir {
            "root".into()
        } else {
            digest[..8].iter().map(|byte| format!("{byte:02x}")).collect::<String>()
        };
        git_dir.join("scaffold").join(name)
    }

    pub fn database(&self) -> Option<Connection> {
        let database =
            Connection::open_with_flags(self.store().join("state.db"), OpenFlags::SQLITE_OPEN_READ_WRITE).ok()?;
        database.busy_timeout(std::time::Duration::from_secs(60)).unwrap();
        Some(database)
    }

    fn query(&self, sql: &str) -> Vec<Value> {
        let Some(database) = self.database() else { return Vec::new() };
        let mut statement = database.prepare(sql).unwrap();
        let rows = statement.query_map([], |row| row.get::<_, String>(0)).unwrap();
        rows.flat_map(|row| serde_json::from_str(&row.unwrap())).collect()
    }

    pub fn whole_journal(&self) -> Vec<Value> {
        self.query("SELECT entry FROM journal ORDER BY rowid")
    }

    /// The journal's entries of one kind, such as `tick_ran`.
    pub fn journal(&self, event: &str) -> Vec<Value> {
        self.whole_journal().into_iter().filter(|entry| entry["event"] == event).collect()
    }

    pub fn loop_state(&self) -> Value {
        self.query("SELECT value FROM documents WHERE key = 'loop'").pop().unwrap_or(json!({"alerts": {}}))
    }

    pub fn set_loop_field(&self, name: &str, value: &Value) {
        let sql = "UPDATE documents SET value = json_set(value, '$.' || ?, json(?)) WHERE key = 'loop'";
        assert_eq!(self.database().unwrap().execute(sql, (name, value.to_string())).unwrap(), 1);
    }

    /// The active alerts, as JSON.
    pub fn alerts(&self) -> String {
        self.loop_state()["alerts"].to_string()
    }
}
