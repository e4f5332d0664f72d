//! Lists of paths, in the form of git's `-z`.

use std::path::{Path, PathBuf};

use crate::sys::fs::{path_bytes, path_from_bytes};

pub fn read(list: &[u8]) -> impl Iterator<Item = PathBuf> {
    list.split(|byte| *byte == 0).filter(|path| !path.is_empty()).map(|path| path_from_bytes(path).into())
}

pub fn write<P: AsRef<Path>>(paths: impl IntoIterator<Item = P>) -> Vec<u8> {
    paths.into_iter().flat_map(|path| [path_bytes(path.as_ref()), b"\0"].concat()).collect()
}
