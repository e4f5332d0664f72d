//! The Markdown files at the top of a project.

use std::borrow::Cow;
use std::io;
use std::path::Path;

use pulldown_cmark::{Event, Parser, Tag, TagEnd};
use serde::{Deserialize, Serialize};

use crate::error::OrLog;
use crate::git::stream::Objects;
use crate::store::{DEVLOG, INTENT, Project, QUEUE, README};
use crate::text;

/// For INTENT.md, the queue, the log and the README.
pub const SIZE_LIMIT: u64 = 8 << 20;

/// The documents whose changes are tracked.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Document {
    Intent,
    Log,
    Queue,
    Readme,
}

impl Document {
    pub const ALL: [Self; 4] = [Self::Intent, Self::Log, Self::Queue, Self::Readme];

    pub fn name(self) -> &'static str {
        [INTENT, DEVLOG, QUEUE, README][self as usize]
    }
}

/// `None` if there is no such file.
pub fn read(project: &Project, name: &str) -> io::Result<Option<String>> {
    match text::read(&project.document(name), SIZE_LIMIT) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

/// Empty if the file is missing or unreadable.
pub fn read_or_empty(project: &Project, name: &str) -> String {
    read(project, name).or_log(&format!("read {name}")).flatten().unwrap_or_default()
}

/// Reads a document as of `commit`. `objects` must read from the project's folder.
pub fn read_at(project: &Project, name: &str, commit: &str, objects: &mut Objects) -> anyhow::Result<Option<String>> {
    let path = project.document(name);
    let object = format!("{commit}:./{}", path.file_name().unwrap_or_default().display());
    Ok(objects.read(object.as_bytes(), SIZE_LIMIT)?.and_then(|object| object.bytes).map(|bytes| text::decode(&bytes)))
}

/// Judges by the file's extension alone.
pub fn is_prose(file: &Path) -> bool {
    file.extension()
        .is_none_or(|extension| ["md", "txt", "rst"].iter().any(|prose| extension.eq_ignore_ascii_case(prose)))
}

/// A digest of the text that ignores whitespace.
pub fn content_digest(source: &str) -> String {
    text::digest(source.split_whitespace().collect::<String>())
}

/// Whether it contains more than headings and comments, which is all that a generated file has.
pub fn is_written(source: &str) -> bool {
    // The start nearly always decides it, which avoids parsing a long log.
    let start = source.get(..4096).filter(|start| !start.contains("<!--")).and_then(|start| start.rsplit_once("\n\n"));
    if start.is_some_and(|(start, _)| is_written(start)) {
        return true;
    }
    let mut in_heading = false;
    Parser::new(&without_comments(source)).any(|event| {
        match event {
            Event::Start(Tag::Heading { .. }) => in_heading = true,
            Event::End(TagEnd::Heading(_)) => in_heading = false,
            Event::Text(_) | Event::Code(_) | Event::Html(_) => return !in_heading,
            _ => {}
        }
        false
    })
}

/// Removes HTML comments and preserves line numbers. An unclosed comment is kept as text.
pub fn without_comments(source: &str) -> Cow<'_, str> {
    if !source.contains("<!--") {
        return source.into();
    }
    let is_code = |event: &Event| matches!(event, Event::Code(_) | Event::Start(Tag::CodeBlock(_)));
    let mut code = Parser::new(source).into_offset_iter().filter(|(event, _)| is_code(event)).peekable();
    let (mut kept, mut done) = (String::new(), 0);
    for (start, _) in source.match_indices("<!--") {
        while code.next_if(|(_, span)| span.end <= start).is_some() {}
        if start < done || code.peek().is_some_and(|(_, span)| span.contains(&start)) {
            continue;
        }
        let Some(length) = source[start..].find("-->") else { break };
        kept.push_str(&source[done..start]);
        done = start + length + "-->".len();
        kept.extend(source[start..done].matches('\n'));
    }
    (kept + &source[done..]).into()
}
