//! Our lines in the user's .gitignore. Git matches patterns as bytes, so the user's lines are never decoded.

use std::collections::BTreeMap;

use anyhow::Result;

use super::GITIGNORE;
use super::plan::{File, Plan};
use crate::error::user_error;

/// The entries that the loop depends on.
pub const BASE: &str = include_str!("../../templates/base/.gitignore.jinja");

/// The text to append so that `text` contains all of `lines`. Empty if only comments are missing.
pub fn missing_from(text: &str, lines: &str) -> String {
    let missing: Vec<&str> =
        lines.lines().filter(|line| !text.lines().any(|existing| existing.trim_end() == *line)).collect();
    if missing.iter().all(|line| line.is_empty() || line.starts_with('#')) {
        return String::new();
    }
    let gap = match text.chars().last() {
        None => "",
        Some('\n') => "\n",
        Some(_) => "\n\n",
    };
    format!("{gap}{}\n", missing.join("\n"))
}

/// Adds the missing `lines`, and records them in `generated`.
pub fn add(plan: &mut Plan, generated: &mut BTreeMap<String, String>, lines: &str) -> Result<()> {
    let mut file = plan.file(GITIGNORE)?.unwrap_or(File::text(""));
    if file.bytes.contains(&0) {
        return Err(user_error(format!("git cannot read {GITIGNORE}, which seems to be UTF-16"), "save it as UTF-8"));
    }
    let text = String::from_utf8_lossy(&file.bytes);
    let missing = missing_from(&text, lines);
    if missing.is_empty() {
        return Ok(());
    }
    let added = generated.entry(GITIGNORE.into()).or_default();
    added.push_str(&missing_from(added, missing.trim_start()));
    let is_crlf = text.contains('\n') && text.matches('\n').count() == text.matches("\r\n").count();
    file.bytes.extend(missing.replace('\n', if is_crlf { "\r\n" } else { "\n" }).bytes());
    plan.write_file(GITIGNORE, file)
}

/// Removes the matching lines. If the rest still matches `original`, that is restored byte for byte.
pub fn remove(plan: &mut Plan, should_remove: impl Fn(&str) -> bool, original: Option<File>) -> Result<()> {
    let Some(file) = plan.file(GITIGNORE)? else { return Ok(()) };
    let lines = file.bytes.split_inclusive(|byte| *byte == b'\n');
    let mut lines: Vec<_> =
        lines.filter(|line| !str::from_utf8(line.trim_ascii_end()).is_ok_and(&should_remove)).collect();
    while lines.pop_if(|line| line.trim_ascii().is_empty()).is_some() {}
    let bytes = lines.concat();
    match original.filter(|original| original.bytes.trim_ascii_end() == bytes.trim_ascii_end()) {
        Some(original) => plan.write_file(GITIGNORE, original),
        None if bytes.is_empty() => plan.remove(GITIGNORE),
        None => plan.write_file(GITIGNORE, File { bytes, ..file }),
    }
}
