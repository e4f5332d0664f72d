//! Detects whether a tool step, or a line of the agent's notes, mentions a brief.

use super::list::WHOLE_LAKE;
use super::scan;
use crate::facts::document;
use crate::model::shell;
use crate::store::{DATA_LAKE, DEVLOG, INTENT, Project, QUEUE};
use crate::text;

/// The text of the files in which the agent may mention a brief.
pub fn notes(project: &Project) -> String {
    [INTENT, QUEUE, DEVLOG].map(|name| document::read_or_empty(project, name)).join("\n")
}

/// Whether the bare name, such as `README.md`, more likely means the project's own file.
pub fn exists_in_project(project: &Project, name: &str) -> bool {
    name != WHOLE_LAKE && project.path(name).exists()
}

/// The digests of the lines that mention a brief, by its path or its file name.
pub fn lines_mentioning(project: &Project, notes: &str, name: &str) -> Vec<String> {
    let path = format!("{DATA_LAKE}/{name}");
    let last = name.rsplit_once('/').map(|(_, file)| file).filter(|file| !file.is_empty()).unwrap_or(name);
    let unambiguous = [last, name].into_iter().find(|name| !exists_in_project(project, name));
    let name = if name == WHOLE_LAKE { DATA_LAKE } else { unambiguous.unwrap_or(&path) };
    let linked = name.replace(' ', "%20");
    notes.lines().filter(|line| mentions(line, name) || mentions(line, &linked)).map(text::digest).collect()
}

/// A shell line, followed by each of its unquoted words on a line of its own.
pub fn with_words(line: &str) -> String {
    format!("{line}\n{}", shell::words(line).concat().join("\n"))
}

/// Whether `name` appears in `text`, other than as part of a longer name.
pub fn mentions(text: &str, name: &str) -> bool {
    let is_joined = |c: char| c.is_alphanumeric() || matches!(c, '-' | '_');
    text.match_indices(name).any(|(start, _)| {
        !text[..start].ends_with(is_joined)
            && (name.ends_with('/') || !text[start + name.len()..].starts_with(is_joined))
    })
}

/// Whether a step with this text opens the brief `name`, whose files are listed in `digests`.
pub fn opens(text: &str, name: &str, digests: &[(String, String)]) -> bool {
    let matches_glob = |word: &str| {
        let (_, pattern) = word.split_once(&format!("{DATA_LAKE}/")).filter(|(_, rest)| rest.contains(['*', '?']))?;
        let glob = globset::Glob::new(pattern.split(['\'', '"', ')', ' ']).next()?).ok()?.compile_matcher();
        Some(digests.iter().any(|(name, _)| glob.is_match(name)))
    };
    let is_named = match name.strip_suffix('/') {
        _ if name == WHOLE_LAKE => digests.iter().any(|(name, _)| mentions(text, name)),
        Some(folder) => mentions(text, &format!("{DATA_LAKE}/{folder}")) || mentions(text, name),
        None => mentions(text, name) || mentions(text, &scan::text_path(name)),
    };
    is_named || text.lines().any(|word| matches_glob(word) == Some(true))
}
