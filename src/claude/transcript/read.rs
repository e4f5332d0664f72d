//! Transcripts as files: found, and read in bounded memory.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use super::{Entry, Line};

/// A longer line is skipped, unread.
pub const LINE_LIMIT: usize = 16 << 20;

/// Splits a stream into lines, holding at most [`LINE_LIMIT`] bytes of one.
pub struct RawLines<R> {
    source: BufReader<R>,
    line: Vec<u8>,
}

pub struct RawLine<'a> {
    /// With no line end. `None` past the limit.
    pub bytes: Option<&'a [u8]>,
    /// What it takes up in the stream.
    pub length: u64,
    /// Whether its line end has been written.
    pub ended: bool,
}

impl<R: Read> RawLines<R> {
    pub fn new(source: R) -> Self {
        Self { source: BufReader::with_capacity(64 << 10, source), line: Vec::new() }
    }

    pub fn read(&mut self) -> io::Result<Option<RawLine<'_>>> {
        self.line.clear();
        let (mut length, mut ended) = (0, false);
        while !ended {
            let chunk = self.source.fill_buf()?;
            if chunk.is_empty() {
                break;
            }
            let end = memchr::memchr(b'\n', chunk);
            let taken = end.map_or(chunk.len(), |end| end + 1);
            (length, ended) = (length + taken, end.is_some());
            if length <= LINE_LIMIT {
                self.line.extend_from_slice(&chunk[..taken]);
            }
            self.source.consume(taken);
        }
        let bytes = (length <= LINE_LIMIT).then(|| self.line.trim_ascii_end());
        Ok((length > 0).then_some(RawLine { bytes, length: length as u64, ended }))
    }
}

/// Streams a transcript. Lines that cannot be read are skipped and counted.
pub struct Reader<R> {
    lines: RawLines<R>,
    pub damaged: u64,
    pub bytes_read: u64,
}

impl Reader<File> {
    pub fn open(path: &Path) -> io::Result<Self> {
        File::open(path).map(Self::new)
    }
}

impl<R: Read> Reader<R> {
    pub fn new(source: R) -> Self {
        Self { lines: RawLines::new(source), damaged: 0, bytes_read: 0 }
    }
}

impl<R: Read> Iterator for Reader<R> {
    type Item = Line;

    fn next(&mut self) -> Option<Line> {
        loop {
            let raw = self.lines.read().inspect_err(|_| self.damaged += 1).ok()??;
            self.bytes_read += raw.length;
            match raw.bytes.and_then(Line::parse) {
                Some(line) => return Some(line),
                None => self.damaged += u64::from(raw.bytes != Some(b"")),
            }
        }
    }
}

/// The last prompt, reply or result, if it is within the last megabyte.
pub fn last_said(transcript: &Path) -> Option<Entry> {
    let length = transcript.metadata().ok().filter(|about| about.is_file())?.len();
    let mut file = File::open(transcript).ok()?;
    file.seek(SeekFrom::Start(length.saturating_sub(1 << 20))).ok()?;
    let entries = Reader::new(file).map(|line| line.entry);
    entries.filter(|entry| matches!(entry, Entry::Prompt(_) | Entry::Reply(_) | Entry::Results(_))).last()
}

/// The transcripts of a session's subagents, each with its name (`agent-<id>`).
pub fn subagents(transcript: &Path) -> Vec<(String, PathBuf)> {
    let files = walkdir::WalkDir::new(transcript.with_extension("").join("subagents")).max_depth(3);
    let named = |file: walkdir::DirEntry| {
        let name = file.file_name().to_str()?.strip_suffix(".jsonl").filter(|name| name.starts_with("agent-"))?;
        Some((name.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_"), file.path().to_owned()))
    };
    files.into_iter().flatten().filter_map(named).collect()
}
