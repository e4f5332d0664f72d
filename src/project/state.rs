//! Small JSON files that several processes share. One that is missing or damaged reads as new.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::{Context, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;

pub fn load<T: DeserializeOwned + Default>(path: &Path) -> T {
    fs::read(path).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok()).unwrap_or_default()
}

pub fn save<T: Serialize>(path: &Path, value: &T) -> Result<()> {
    replace(path, &serde_json::to_vec(value)?, 0o600)
}

/// Reads, changes and writes back, while no other process does.
pub fn update<T, R>(path: &Path, change: impl FnOnce(&mut T) -> R) -> Result<R>
where
    T: Serialize + DeserializeOwned + Default,
{
    let _lock = lock(&path.with_extension("lock"))?;
    let mut value = load(path);
    let before = serde_json::to_vec(&value)?;
    let result = change(&mut value);
    let after = serde_json::to_vec(&value)?;
    if after != before {
        replace(path, &after, 0o600)?;
    }
    Ok(result)
}

/// Waits for an exclusive lock, which ends with the file or its process.
pub fn lock(path: &Path) -> Result<File> {
    let file = open_append(path)?;
    file.lock().with_context(|| format!("cannot lock {}", path.display()))?;
    Ok(file)
}

/// Opens a file to add to it, creating it and its folders.
pub fn open_append(path: &Path) -> Result<File> {
    let open = || File::options().read(true).append(true).create(true).open(path);
    open()
        .or_else(|_| {
            clear_way(path)?;
            open()
        })
        .with_context(|| format!("cannot write {}", path.display()))
}

/// Writes a whole file or nothing of it.
pub fn replace(path: &Path, bytes: &[u8], mode: u32) -> Result<()> {
    let write = || -> std::io::Result<()> {
        let folder = path.parent().unwrap_or(Path::new("."));
        fs::create_dir_all(folder)?;
        let permissions = fs::Permissions::from_mode(mode);
        let mut file = tempfile::Builder::new().permissions(permissions).tempfile_in(folder)?;
        file.write_all(bytes)?;
        file.persist(path).or_else(|failed| clear_way(path).and_then(|()| Ok(failed.file.persist(path)?)))?;
        Ok(())
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}

fn clear_way(path: &Path) -> std::io::Result<()> {
    // Only an empty folder goes: anything in one is not ours.
    let _ = fs::remove_dir(path);
    path.parent().map_or(Ok(()), fs::create_dir_all)
}
