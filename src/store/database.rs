//! The SQLite database that holds what cannot be recomputed.
//!
//! It is under the git directory, out of reach of `git clean` and checkouts. Its folder is created
//! together with it, so a folder with no database means damage, and never "nothing spent".

use std::borrow::Cow;
use std::fs::{self, File};
use std::marker::PhantomData;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, OnceLock, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result};
use rusqlite::{Connection, ErrorCode, OpenFlags, OptionalExtension, TransactionBehavior};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::error::{self, user_error};
use crate::sys;

const FILE: &str = "state.db";
const VERSION: i64 = 1;
const SCHEMA: &str = "
    PRAGMA auto_vacuum = FULL;
    BEGIN;
    CREATE TABLE documents (key TEXT PRIMARY KEY, value TEXT NOT NULL);
    CREATE TABLE journal (at INTEGER NOT NULL, entry TEXT NOT NULL);
    CREATE INDEX journal_by_time ON journal (at);
    CREATE TABLE spool (id INTEGER PRIMARY KEY AUTOINCREMENT, stream TEXT, batch INTEGER, may_repeat INTEGER, lines BLOB);
    PRAGMA user_version = 1;
    COMMIT;";
/// The default rollback journal is kept, because WAL does not work on network mounts.
const WRITE_SETTINGS: &str = "PRAGMA synchronous = NORMAL; PRAGMA secure_delete = ON;";
const BUSY_TIMEOUT: Duration = Duration::from_secs(20);
const REPAIR_HINT: &str = "run `scaffold doctor --fix`, which keeps the file and rebuilds what it can";

/// Names a JSON document of type `T`. One that was never written reads as its default.
pub struct Key<T>(Cow<'static, str>, PhantomData<fn() -> T>);

impl<T> Key<T> {
    pub const fn new(name: &'static str) -> Self {
        Self(Cow::Borrowed(name), PhantomData)
    }

    /// One of a family of documents, such as one for each session.
    pub fn of(&self, member: &str) -> Self {
        Self(format!("{}/{member}", self.0).into(), PhantomData)
    }
}

#[derive(Debug)]
pub struct Store {
    dir: PathBuf,
    /// With the file's inode, so that a long-lived process notices when the file is replaced.
    connection: Mutex<Option<(Connection, u64)>>,
    /// The message and the hint with which every use fails.
    disabled: OnceLock<(String, String)>,
}

pub struct Transaction<'a>(pub(super) &'a Connection);

/// Whether the error is one that rebuilding the store would fix.
pub fn is_damage(error: &anyhow::Error) -> bool {
    error::hint(error) == Some(REPAIR_HINT)
}

impl Store {
    pub(super) fn at(dir: PathBuf) -> Self {
        Self { dir, connection: Mutex::default(), disabled: OnceLock::new() }
    }

    pub fn dir(&self) -> &Path {
        &self.dir
    }

    /// Not named `*.lock`, since people and scripts delete those from the git directory.
    pub fn lock_path(&self, name: &str) -> PathBuf {
        self.dir.join("locks").join(name)
    }

    /// Opens a lock file, without locking it.
    pub fn open_lock(&self, name: &str) -> Result<File> {
        self.create_if_new()?;
        sys::fs::open_append(&self.lock_path(name))
    }

    /// Makes every later use in this process fail, so that an incomplete store is never taken for the whole state.
    pub fn disable(&self, cause: &anyhow::Error) {
        let hint = error::hint(cause).unwrap_or("fix that, then try again");
        self.disabled.get_or_init(|| (format!("{cause:#}"), hint.into()));
    }

    pub fn get<T: DeserializeOwned + Default>(&self, key: &Key<T>) -> Result<T> {
        self.read(|transaction| transaction.get(key))
    }

    /// Writes nothing, and takes no write lock, unless `change` changes the document.
    pub fn update<T: Serialize + DeserializeOwned + Default + PartialEq + Clone>(
        &self,
        key: &Key<T>,
        change: impl Fn(&mut T),
    ) -> Result<()> {
        let before = self.get(key)?;
        let mut after = before.clone();
        change(&mut after);
        if after == before { Ok(()) } else { self.write(|transaction| transaction.update(key, change)) }
    }

    /// A project that has no store yet reads as empty, and gets none.
    pub fn read<R: Default>(&self, query: impl FnOnce(&Transaction) -> Result<R>) -> Result<R> {
        if self.is_new()? { Ok(R::default()) } else { self.with_connection(|database| query(&Transaction(database))) }
    }

    /// Commits all of `change` or none of it. `change` must use the store only through its argument.
    pub fn write<R>(&self, change: impl FnOnce(&Transaction) -> Result<R>) -> Result<R> {
        self.create_if_new()?;
        self.with_connection(|database| {
            database.execute_batch(WRITE_SETTINGS)?;
            let transaction = database.transaction_with_behavior(TransactionBehavior::Immediate)?;
            let result = change(&Transaction(&transaction))?;
            transaction.commit()?;
            Ok(result)
        })
    }

    /// Reads every page, to find damage that ordinary use has not met yet.
    pub fn verify(&self) -> Result<()> {
        self.read(|Transaction(database)| {
            match database.query_row("PRAGMA quick_check(1)", [], |row| row.get::<_, String>(0))? {
                verdict if verdict == "ok" => Ok(()),
                verdict => Err(self.damage(verdict)),
            }
        })
    }

    /// Replaces the database with one that `fill` has filled. The old file is kept, under a name that ends in `suffix`.
    pub fn replace(&self, suffix: &str, fill: impl FnOnce(&Transaction) -> Result<()>) -> Result<()> {
        let fresh = self.build(fill)?;
        for name in [format!("{FILE}-journal"), FILE.into()].iter().filter(|name| self.dir.join(name).exists()) {
            fs::rename(self.dir.join(name), self.dir.join(format!("{name}.{suffix}")))?;
        }
        Ok(fs::rename(fresh.path().join(FILE), self.dir.join(FILE))?)
    }

    fn is_new(&self) -> Result<bool> {
        if let Some((message, hint)) = self.disabled.get() {
            return Err(user_error(message, hint));
        }
        let was_opened = self.connection.lock().unwrap_or_else(PoisonError::into_inner).is_some();
        Ok(!was_opened && !self.dir.try_exists().map_err(|error| self.damage(error))?)
    }

    fn create_if_new(&self) -> Result<()> {
        if self.is_new()? {
            let renamed = fs::rename(self.build(|_| Ok(()))?.path(), &self.dir);
            // Another process may have created it first.
            if !self.dir.exists() {
                renamed.with_context(|| format!("cannot create {}", self.dir.display()))?;
            }
        }
        Ok(())
    }

    /// A complete database in a temporary folder. Only its owner can read it, since messages wait there verbatim.
    fn build(&self, fill: impl FnOnce(&Transaction) -> Result<()>) -> Result<tempfile::TempDir> {
        let build = || {
            let parent = self.dir.parent().expect("under the git directory");
            fs::create_dir_all(parent)?;
            let folder = tempfile::Builder::new().permissions(sys::fs::permissions(0o700)).tempdir_in(parent)?;
            let database = Connection::open(folder.path().join(FILE))?;
            database.execute_batch(WRITE_SETTINGS)?;
            database.execute_batch(SCHEMA)?;
            fill(&Transaction(&database)).map(|()| folder)
        };
        build().with_context(|| format!("cannot create {}", self.dir.display()))
    }

    fn with_connection<R>(&self, work: impl FnOnce(&mut Connection) -> Result<R>) -> Result<R> {
        let path = self.dir.join(FILE);
        let inode = sys::fs::inode(&path.metadata().map_err(|error| self.damage(error))?);
        let mut held = self.connection.lock().unwrap_or_else(PoisonError::into_inner);
        let result = match &mut *held {
            Some((database, opened)) if *opened == inode => work(database),
            slot => self.open(&path).and_then(|database| work(&mut slot.insert((database, inode)).0)),
        };
        result.map_err(|error| self.explain(error))
    }

    fn open(&self, path: &Path) -> Result<Connection> {
        let database = Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
        database.busy_timeout(BUSY_TIMEOUT)?;
        match database.query_row("PRAGMA user_version", [], |row| row.get(0))? {
            VERSION => Ok(database),
            ..VERSION => Err(self.damage("it is empty")),
            _ => Err(user_error(format!("{} is from a newer scaffold", path.display()), "install that version")),
        }
    }

    fn explain(&self, error: anyhow::Error) -> anyhow::Error {
        let message = format!("cannot use {}: {error}", self.dir.join(FILE).display());
        match error.downcast_ref::<rusqlite::Error>().map(rusqlite::Error::sqlite_error_code) {
            Some(Some(ErrorCode::DatabaseBusy)) => user_error(message, "another process has it locked; try again"),
            Some(Some(ErrorCode::DiskFull | ErrorCode::SystemIoFailure | ErrorCode::ReadOnly)) => {
                user_error(message, "check that the disk has free space and is writable")
            }
            None if !error.is::<serde_json::Error>() => error,
            _ => self.damage(error),
        }
    }

    fn damage(&self, cause: impl std::fmt::Display) -> anyhow::Error {
        user_error(format!("{} is damaged or unreadable: {cause}", self.dir.join(FILE).display()), REPAIR_HINT)
    }
}

impl Transaction<'_> {
    pub fn get<T: DeserializeOwned + Default>(&self, key: &Key<T>) -> Result<T> {
        let query = "SELECT value FROM documents WHERE key = ?";
        let json: Option<String> = self.0.query_row(query, [&key.0], |row| row.get(0)).optional()?;
        Ok(json.map_or(Ok(T::default()), |json| serde_json::from_str(&json))?)
    }

    pub fn put<T: Serialize>(&self, key: &Key<T>, value: &T) -> Result<()> {
        let statement = "INSERT INTO documents VALUES (?1, ?2) ON CONFLICT DO UPDATE SET value = ?2 WHERE value != ?2";
        Ok(self.0.execute(statement, (&key.0, serde_json::to_string(value)?)).map(drop)?)
    }

    pub fn update<T: Serialize + DeserializeOwned + Default, R>(
        &self,
        key: &Key<T>,
        change: impl FnOnce(&mut T) -> R,
    ) -> Result<R> {
        let mut value = self.get(key)?;
        let result = change(&mut value);
        self.put(key, &value).map(|()| result)
    }
}
