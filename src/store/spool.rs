//! Redacted transcript lines that are waiting to be committed.

use anyhow::Result;

use super::database::Transaction;

/// Some consecutive lines of one transcript.
#[derive(Clone, Debug)]
pub struct Chunk {
    /// Later chunks have higher ids.
    pub id: i64,
    pub stream: String,
    /// One pass over the transcript. Another pass may repeat each line once.
    pub batch: i64,
    /// Its lines may be in the log already.
    pub may_repeat: bool,
    pub length: u64,
}

impl Transaction<'_> {
    pub fn spool(&self, stream: &str, batch: i64, may_repeat: bool, lines: &[u8]) -> Result<()> {
        let statement = "INSERT INTO spool (stream, batch, may_repeat, lines) VALUES (?, ?, ?, ?)";
        Ok(self.0.execute(statement, (stream, batch, may_repeat, lines)).map(drop)?)
    }

    /// Puts lines that may be in the log already before all that wait.
    pub fn spool_first(&self, stream: &str, chunks: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Result<()> {
        let batch = self.chunks()?.iter().map(|chunk| chunk.batch).fold(0, i64::min) - 1;
        chunks.into_iter().try_for_each(|lines| self.spool(stream, batch, true, lines.as_ref()))
    }

    /// Sorted by stream, and then in the order of their lines.
    pub fn chunks(&self) -> Result<Vec<Chunk>> {
        let query = "SELECT id, stream, batch, may_repeat, length(lines) FROM spool ORDER BY stream, batch, id";
        let chunk = |row: &rusqlite::Row| {
            let (id, stream, batch, may_repeat, length): (_, _, _, _, u32) = row.try_into()?;
            Ok(Chunk { id, stream, batch, may_repeat, length: length.into() })
        };
        Ok(self.0.prepare(query)?.query_map([], chunk)?.collect::<Result<_, _>>()?)
    }

    pub fn lines_of(&self, chunk: &Chunk) -> Result<Vec<u8>> {
        Ok(self.0.query_row("SELECT lines FROM spool WHERE id = ?", [chunk.id], |row| row.get(0))?)
    }

    pub fn remove_chunk(&self, chunk: &Chunk) -> Result<()> {
        Ok(self.0.execute("DELETE FROM spool WHERE id = ?", [chunk.id]).map(drop)?)
    }
}
