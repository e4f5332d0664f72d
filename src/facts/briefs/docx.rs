//! Extracts the text of a Word file, which the client cannot read itself.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use quick_xml::Reader;
use quick_xml::escape::{resolve_predefined_entity, unescape};
use quick_xml::events::{BytesStart, Event};
use zip::ZipArchive;

use crate::text;

const UNPACKED_LIMIT: u64 = 32 << 20;
const NOTES: [(&str, &str); 3] =
    [("word/footnotes.xml", "Footnotes"), ("word/endnotes.xml", "Endnotes"), ("word/comments.xml", "Comments")];

/// Includes the old `.doc` format, so that the user is told that it cannot be read.
pub fn is_word(path: &Path) -> bool {
    path.extension()
        .is_some_and(|extension| ["docx", "docm", "dotx", "doc"].iter().any(|it| extension.eq_ignore_ascii_case(it)))
}

/// Headings, list entries and table rows are marked as in Markdown.
pub fn text(path: &Path) -> Result<String> {
    let mut archive = ZipArchive::new(File::open(path)?).context("it is damaged, locked or in the old format")?;
    let mut text = paragraphs(&unpack(archive.by_name("word/document.xml")?)?)?;
    for (part, title) in NOTES {
        let Ok(part) = archive.by_name(part) else { continue };
        let notes = paragraphs(&unpack(part)?)?;
        if !notes.trim().is_empty() {
            text += &format!("\n## {title}\n{}\n", notes.trim());
        }
    }
    if let Ok(part) = archive.by_name("word/_rels/document.xml.rels") {
        let links = links(&unpack(part)?)?;
        text.extend((!links.is_empty()).then(|| format!("\n## Links\n{links}")));
    }
    Ok(text)
}

/// The links' targets, since the document's text has only their labels.
fn links(relationships: &str) -> Result<String> {
    let (mut reader, mut links) = (Reader::from_str(relationships), String::new());
    loop {
        match reader.read_event()? {
            Event::Start(tag) | Event::Empty(tag) if tag.attributes_raw().contains("/hyperlink") => {
                if let Some(target) = tag.try_get_attribute("Target")? {
                    links += &format!("- {}\n", unescape(&target.value)?);
                }
            }
            Event::Eof => return Ok(links),
            _ => {}
        }
    }
}

fn unpack(part: impl Read) -> Result<String> {
    let mut bytes = Vec::new();
    part.take(UNPACKED_LIMIT + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() as u64 <= UNPACKED_LIMIT, "it unpacks to more than {}", text::size(UNPACKED_LIMIT));
    Ok(text::decode(&bytes))
}

fn paragraphs(xml: &str) -> Result<String> {
    let mut reader = Reader::from_str(xml);
    reader.config_mut().expand_empty_elements = true;
    let (mut text, mut in_text, mut cells) = (String::new(), false, 0_u32);
    loop {
        match reader.read_event()? {
            Event::Start(tag) => match tag.local_name().as_ref() {
                "t" => in_text = true,
                "tab" => text.push('\t'),
                "br" | "cr" => text.push('\n'),
                "noBreakHyphen" => text.push('-'),
                "numPr" => text.push_str("- "),
                "pStyle" => text.extend(heading_level(&tag).map(|level| "#".repeat(level) + " ")),
                "tc" => {
                    cells += 1;
                    text.push_str("| ");
                }
                // Tab stops, a second copy of a drawing, and what tracked changes have replaced.
                "tabs" | "Fallback" | "moveFrom" | "pPrChange" => _ = reader.read_to_end(tag.name())?,
                _ => {}
            },
            Event::End(tag) => match tag.local_name().as_ref() {
                "t" => in_text = false,
                "p" => text.push(if cells > 0 { ' ' } else { '\n' }),
                "tc" => cells = cells.saturating_sub(1),
                "tr" => text.push_str("|\n"),
                _ => {}
            },
            Event::Text(piece) if in_text => text.push_str(&piece),
            Event::GeneralRef(name) if in_text => match name.resolve_char_ref()? {
                Some(character) => text.push(character),
                None => text.extend(resolve_predefined_entity(&name)),
            },
            Event::Eof => return Ok(text),
            _ => {}
        }
    }
}

fn heading_level(style: &BytesStart) -> Option<usize> {
    let (_, rest) = style.attributes_raw().split_once("Heading")?;
    rest.chars().next()?.to_digit(7).map(|level| level as usize)
}
