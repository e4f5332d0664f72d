//! JSON files that are safe to lose. One that is missing or damaged reads as empty.

use std::path::Path;

use anyhow::Result;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::error::OrLog;
use crate::sys;

pub fn load<T: DeserializeOwned + Default>(path: &Path) -> T {
    let parse = |bytes: Vec<u8>| serde_json::from_slice(&bytes).or_log(&format!("read {}", path.display()));
    std::fs::read(path).ok().and_then(parse).unwrap_or_default()
}

pub fn save<T: Serialize>(path: &Path, value: &T) -> Result<()> {
    sys::fs::replace(path, &serde_json::to_vec(value)?, 0o600)
}

/// Reads, changes and writes back, under a lock.
pub fn update<T: Serialize + DeserializeOwned + Default, R>(
    path: &Path,
    change: impl FnOnce(&mut T) -> R,
) -> Result<R> {
    let _lock = sys::fs::lock(&path.with_extension("lock"))?;
    let mut value = load(path);
    let before = serde_json::to_vec(&value)?;
    let result = change(&mut value);
    if serde_json::to_vec(&value)? != before {
        save(path, &value)?;
    }
    Ok(result)
}
