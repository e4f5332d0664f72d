//! What the end of a transcript says: how full the context is, and which calls came together.

use std::fs::File;
use std::io::{BufRead, BufReader, Read, Seek, SeekFrom};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use super::transcript::{Entry, Line};

/// Each window is searched in turn, so the cost does not grow with the transcript.
const WINDOWS: [u64; 3] = [64 << 10, 1 << 20, 8 << 20];
const LAG: Duration = Duration::from_secs(3);

/// The latest word on the size of the context.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reading {
    Reply { tokens: u64 },
    Compaction { before: Option<u64>, after: Option<u64> },
}

impl Reading {
    pub fn latest(transcript: &Path) -> Option<Self> {
        WINDOWS
            .into_iter()
            .find_map(|window| tail(transcript, window)?.rsplit(|byte| *byte == b'\n').find_map(Self::of_line))
    }

    /// The first compaction past `offset`. The client writes it only after its hooks have run.
    pub fn compaction_after(transcript: &Path, offset: u64) -> Option<Self> {
        let mut file = File::open(transcript).ok()?;
        file.seek(SeekFrom::Start(offset)).ok()?;
        let lines = BufReader::new(file.take(WINDOWS[2])).split(b'\n').map_while(Result::ok);
        lines.filter_map(|line| Self::of_line(&line)).find(|reading| matches!(reading, Self::Compaction { .. }))
    }

    pub fn tokens(self) -> Option<u64> {
        match self {
            Self::Reply { tokens } => Some(tokens),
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
            Entry::Reply(reply) => Some(Self::Reply { tokens: reply.usage.filter(|_| !reply.failed)?.tokens() }),
            _ => None,
        }
    }
}

/// Whether one reply made both tool calls. The transcript may lag behind the hooks, so this waits for the later one.
pub fn are_one_batch(transcript: &Path, earlier: &str, later: &str) -> bool {
    let deadline = Instant::now() + LAG;
    loop {
        let tail = tail(transcript, WINDOWS[1]).unwrap_or_default();
        let reply_with = |call: &str| {
            let lines = tail.rsplit(|byte| *byte == b'\n');
            let mut naming = lines.filter(|line| memchr::memmem::find(line, call.as_bytes()).is_some());
            naming.find_map(|line| match Line::parse(line)?.entry {
                Entry::Reply(reply) if reply.calls.iter().any(|made| made.id == call) => Some(reply.id),
                _ => None,
            })
        };
        match reply_with(later) {
            Some(reply) => return reply_with(earlier) == Some(reply),
            None if Instant::now() > deadline => return false,
            None => std::thread::sleep(Duration::from_millis(25)),
        }
    }
}

pub(super) fn tail(transcript: &Path, window: u64) -> Option<Vec<u8>> {
    let file = File::open(transcript).ok()?;
    let length = file.metadata().ok()?.len();
    let mut tail = vec![0; window.min(length) as usize];
    file.read_exact_at(&mut tail, length.saturating_sub(window)).ok()?;
    Some(tail)
}

/// A subagent's hooks are given its parent's transcript.
pub fn subagent_transcript(parent: &Path, agent: &str) -> PathBuf {
    parent.with_extension("").join(format!("subagents/agent-{agent}.jsonl"))
}
