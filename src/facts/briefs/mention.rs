//! Whether a tool step, or a line of the agent's notes, speaks of a brief.

use super::{WHOLE_LAKE, scan};
use crate::facts::document;
use crate::model::shell;
use crate::store::{DATA_LAKE, DEVLOG, INTENT, Project, QUEUE};
use crate::text;

/// The files in which the agent may name a brief.
pub fn notes(project: &Project) -> String {
    [INTENT, QUEUE, DEVLOG].map(|name| document::read(project, name).ok().flatten().unwrap_or_default()).join("\n")
}

/// Whether the bare name, such as `README.md`, more likely means the project's own file.
pub fn has_namesake(project: &Project, name: &str) -> bool {
    name != WHOLE_LAKE && project.path(name).exists()
}

/// The digests of the lines that name a brief, by its path or by its last part.
pub fn lines_naming(project: &Project, notes: &str, name: &str) -> Vec<String> {
    let path = format!("{DATA_LAKE}/{name}");
    let last = name.rsplit_once('/').map(|(_, file)| file).filter(|file| !file.is_empty()).unwrap_or(name);
    let unambiguous = [last, name].into_iter().find(|name| !has_namesake(project, name));
    let name = if name == WHOLE_LAKE { DATA_LAKE } else { unambiguous.unwrap_or(&path) };
    let linked = name.replace(' ', "%20");
    notes.lines().filter(|line| names(line, name) || names(line, &linked)).map(text::digest).collect()
}

/// A shell line, followed by each of its unquoted words on a line of its own.
pub fn with_words(line: &str) -> String {
    format!("{line}\n{}", shell::words(line).concat().join("\n"))
}

/// Whether `name` stands in `words`, and not as a piece of a longer name.
pub fn names(words: &str, name: &str) -> bool {
    let is_joined = |c: char| c.is_alphanumeric() || matches!(c, '-' | '_');
    words.match_indices(name).any(|(start, _)| {
        !words[..start].ends_with(is_joined)
            && (name.ends_with('/') || !words[start + name.len()..].starts_with(is_joined))
    })
}

/// Whether a step with these words opens the brief `name`, whose files are those of `digests`.
pub fn opens(words: &str, name: &str, digests: &[(String, String)]) -> bool {
    let matches_glob = |word: &str| {
        let (_, pattern) = word.split_once(&format!("{DATA_LAKE}/")).filter(|(_, rest)| rest.contains(['*', '?']))?;
        let glob = globset::Glob::new(pattern.split(['\'', '"', ')', ' ']).next()?).ok()?.compile_matcher();
        Some(digests.iter().any(|(name, _)| glob.is_match(name)))
    };
    let is_named = match name.strip_suffix('/') {
        _ if name == WHOLE_LAKE => digests.iter().any(|(name, _)| names(words, name)),
        Some(folder) => names(words, &format!("{DATA_LAKE}/{folder}")) || names(words, name),
        None => names(words, name) || names(words, &scan::text_path(name)),
    };
    is_named || words.lines().any(|word| matches_glob(word) == Some(true))
}
