//! What a user's template would let run later, to be shown before it is used.

use std::path::Path;

use anyhow::Result;

use super::plan::File;
use super::template::Files;
use crate::agent::claude::settings::{self, Settings};
use crate::cues::{Cue, library};
use crate::error::user_error;
use crate::store::config::Config;
use crate::store::{CONFIG, CUES};
use crate::text;

/// A line for each hook, command, setting and program among `files`.
pub fn powers(files: &Files) -> Result<Vec<String>> {
    let mut lines = Vec::new();
    for (path, file) in files {
        lines.extend(powers_of(path, file)?.iter().map(|power| text::plain(&format!("{path}: {power}"))));
    }
    Ok(lines)
}

fn powers_of(path: &str, file: &File) -> Result<Vec<String>> {
    let source = || text::decode(&file.bytes);
    let lower = path.to_lowercase();
    Ok(if path == CONFIG {
        changed_settings(&Config::parse(&source())?)?
    } else if path.starts_with(CUES) {
        powers_of_cue(path, &source())?
    } else if settings::is_settings_file(&lower) {
        Settings::parse(path, &source())?.describe()
    } else if settings::is_extension(&lower) {
        vec!["is loaded by Claude Code, and can bring hooks and commands".into()]
    } else if lower == ".pre-commit-config.yaml" || lower.starts_with(".husky/") || lower.starts_with("lefthook") {
        vec!["sets up git hooks".into()]
    } else if lower.starts_with(".github/workflows/") {
        vec!["runs on GitHub once it is pushed".into()]
    } else if file.executable {
        vec!["is a program".into()]
    } else {
        Vec::new()
    })
}

fn changed_settings(config: &Config) -> Result<Vec<String>> {
    let (set, defaults) = (serde_json::to_value(config)?, serde_json::to_value(Config::default())?);
    let mut lines = Vec::new();
    for section in ["agent", "budget", "cues", "git", "notify"] {
        let changed =
            set[section].as_object().into_iter().flatten().filter(|(key, value)| defaults[section][key] != **value);
        lines.extend(changed.map(|(key, value)| format!("sets {section}.{key} = {value}")));
    }
    Ok(lines)
}

fn powers_of_cue(path: &str, source: &str) -> Result<Vec<String>> {
    let command = match Cue::parse(source) {
        Ok(cue) => cue.run,
        // Such as a README.
        Err(_) if !source.trim_start().starts_with("---") => None,
        Err(flaw) => {
            return Err(user_error(format!("the template's cue {path}:{}: {}", flaw.line, flaw.what), flaw.hint));
        }
    };
    // Some built-in cues are gates, which a namesake would switch off.
    let stem = Path::new(path).file_stem().unwrap_or_default();
    let replaced = library::built_in().find(|(name, _)| stem.eq_ignore_ascii_case(name));
    let runs = command.map(|command| format!("runs {:?}", command.text));
    Ok(runs.into_iter().chain(replaced.map(|(name, _)| format!("replaces the built-in cue `{name}`"))).collect())
}
