//! How full a session's context is, read from the end of its transcript.

use std::fs::File;
use std::io::{BufRead, BufReader, Read, Seek, SeekFrom};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use super::transcript::{Entry, Line};

/// Each window is searched in turn, so the cost does not grow with the transcript.
const WINDOWS: [u64; 3] = [64 << 10, 1 << 20, 8 << 20];

/// The latest word on the size of the context.
#[derive(Clone, Debug, PartialEq)]
pub enum Reading {
    Reply { id: String, tokens: u64 },
    Compaction { before: Option<u64>, after: Option<u64> },
}

impl Reading {
    pub fn latest(transcript: &Path) -> Option<Self> {
        let file = File::open(transcript).ok()?;
        let length = file.metadata().ok()?.len();
        WINDOWS.into_iter().find_map(|window| {
            let mut tail = vec![0; window.min(length) as usize];
            file.read_exact_at(&mut tail, length.saturating_sub(window)).ok()?;
            tail.rsplit(|byte| *byte == b'\n').find_map(Self::of_line)
        })
    }

    /// The first compaction past `offset`. The client writes it only after its hooks have run.
    pub fn compaction_after(transcript: &Path, offset: u64) -> Option<Self> {
        let mut file = File::open(transcript).ok()?;
        file.seek(SeekFrom::Start(offset)).ok()?;
        let lines = BufReader::new(file.take(WINDOWS[2])).split(b'\n').map_while(Result::ok);
        lines.filter_map(|line| Self::of_line(&line)).find(|reading| matches!(reading, Self::Compaction { .. }))
    }

    pub fn tokens(&self) -> Option<u64> {
        match *self {
            Self::Reply { tokens, .. } => Some(tokens),
            Self::Compaction { after, .. } => after,
        }
    }

    fn of_line(line: &[u8]) -> Option<Self> {
        let holds = |mark: &[u8]| memchr::memmem::find(line, mark).is_some();
        Self::of(&(holds(b"\"usage\"") || holds(b"\"compact_boundary\"")).then(|| Line::parse(line))??.entry)
    }

    pub fn of(entry: &Entry) -> Option<Self> {
        match entry {
            Entry::Compacted { tokens_before, tokens_after, .. } => {
                Some(Self::Compaction { before: *tokens_before, after: *tokens_after })
            }
            Entry::Reply(reply) => {
                Some(Self::Reply { tokens: reply.usage.filter(|_| !reply.failed)?.tokens(), id: reply.id.clone() })
            }
            _ => None,
        }
    }
}

/// A subagent's hooks are given its parent's transcript.
pub fn subagent_transcript(parent: &Path, agent: &str) -> PathBuf {
    parent.with_extension("").join(format!("subagents/agent-{agent}.jsonl"))
}
