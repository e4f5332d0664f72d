//! What a session has cost, estimated from its transcript.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufRead, BufReader, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

/// USD per million input tokens, as the tested client reckons them. The first match counts.
const INPUT_PRICES: [(&str, f64); 6] =
    [("opus-5-6", 4.0), ("opus", 5.0), ("sonnet-5-6", 2.0), ("sonnet", 3.0), ("haiku-5", 0.1), ("haiku", 1.0)];
/// The dearest known, so that a budget errs on the safe side.
const OTHER_INPUT_PRICE: f64 = 8.0;

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Usage {
    pub input_tokens: u64,
    pub output_tokens: u64,
    pub cache_creation_input_tokens: u64,
    pub cache_read_input_tokens: u64,
    cache_creation: Option<CacheWrites>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
struct CacheWrites {
    ephemeral_1h_input_tokens: u64,
}

impl Usage {
    pub fn tokens(&self) -> u64 {
        [self.input_tokens, self.output_tokens, self.cache_creation_input_tokens, self.cache_read_input_tokens]
            .into_iter()
            .fold(0, u64::saturating_add)
    }
}

/// In USD, at list prices.
pub fn estimate(model: &str, usage: &Usage) -> f64 {
    let known = INPUT_PRICES.iter().find(|(name, _)| model.contains(name));
    let kept_an_hour = usage.cache_creation.unwrap_or_default().ephemeral_1h_input_tokens;
    let as_input = usage.input_tokens as f64
        + 5.0 * usage.output_tokens as f64
        + 1.25 * usage.cache_creation_input_tokens as f64
        + 0.75 * kept_an_hour as f64
        + 0.1 * usage.cache_read_input_tokens as f64;
    as_input * known.map_or(OTHER_INPUT_PRICE, |(_, price)| *price) / 1e6
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Spend {
    pub usd: f64,
    pub tokens: u64,
}

impl std::ops::AddAssign for Spend {
    fn add_assign(&mut self, more: Self) {
        self.usd += more.usd;
        self.tokens = self.tokens.saturating_add(more.tokens);
    }
}

/// A session's transcript, and then its subagents'.
pub fn transcripts(main: &Path) -> impl Iterator<Item = PathBuf> {
    let subagents = super::transcript::subagents(main).into_iter().map(|(_, path)| path);
    std::iter::once(main.to_owned()).chain(subagents)
}

/// How far a session's transcripts have been counted, by file name.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Meter(BTreeMap<String, Position>);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Position {
    offset: u64,
    /// A reply spans several lines, each with the usage so far.
    reply: String,
    counted: Spend,
}

#[derive(Deserialize)]
struct Line {
    message: Message,
}

#[derive(Deserialize)]
struct Message {
    id: String,
    model: String,
    usage: Usage,
}

impl Meter {
    /// What was spent since the last reading.
    pub fn read(&mut self, transcript: &Path) -> Spend {
        let mut spend = Spend::default();
        for path in transcripts(transcript) {
            let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
            // A transcript that cannot be read yet is read the next time.
            let _ = self.0.entry(name).or_default().advance(&path, &mut spend);
        }
        spend
    }
}

impl Position {
    fn advance(&mut self, path: &Path, spend: &mut Spend) -> std::io::Result<()> {
        let length = path.metadata()?.len();
        if length <= self.offset {
            self.offset = length;
            return Ok(());
        }
        let mut file = BufReader::new(File::open(path)?);
        file.seek(SeekFrom::Start(self.offset))?;
        let mut line = Vec::new();
        while file.read_until(b'\n', &mut line)? > 0 && line.ends_with(b"\n") {
            self.offset += line.len() as u64;
            let has_usage = memchr::memmem::find(&line, br#""usage""#).is_some();
            if let Some(Line { message }) = has_usage.then(|| serde_json::from_slice(&line).ok()).flatten() {
                if message.id != self.reply {
                    (self.reply, self.counted) = (message.id, Spend::default());
                }
                let more = Spend {
                    usd: (estimate(&message.model, &message.usage) - self.counted.usd).max(0.0),
                    tokens: message.usage.tokens().saturating_sub(self.counted.tokens),
                };
                self.counted += more;
                *spend += more;
            }
            line.clear();
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_reply_split_over_lines_counts_once_and_a_half_line_waits() {
        let line = |id: &str| {
            let message = json!({"id": id, "model": "claude-haiku-4-5", "usage": {"input_tokens": 1_000_000}});
            format!("{}\n", json!({"type": "assistant", "message": message}))
        };
        let file = tempfile::NamedTempFile::new().unwrap();
        let whole = [line("a"), line("a"), line("b")].concat();
        let mut meter = Meter::default();
        for written in [&whole[..whole.len() - 5], &whole] {
            std::fs::write(file.path(), written).unwrap();
            assert_eq!(meter.read(file.path()), Spend { usd: 1.0, tokens: 1_000_000 });
        }
    }
}
