//! Reading people's text, and small pieces of wording.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{Encoding, UTF_8};
use sha2::{Digest, Sha256};

/// Text in any common encoding, without its BOM and with `\n` line ends.
pub fn decode(bytes: &[u8]) -> String {
    let encoding = match Encoding::for_bom(bytes) {
        Some((encoding, _)) => encoding,
        None if str::from_utf8(bytes).is_ok() => UTF_8,
        None => {
            let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
            detector.feed(bytes, true);
            detector.guess(None, Utf8Detection::Allow)
        }
    };
    encoding.decode(bytes).0.replace("\r\n", "\n").replace('\r', "\n")
}

/// Reads and decodes a file. One past `limit` bytes fails with `FileTooLarge`, unread.
pub fn read(path: &Path, limit: u64) -> io::Result<String> {
    let metadata = path.metadata()?;
    if !metadata.is_file() {
        return Err(io::Error::other("not a regular file"));
    }
    if metadata.len() > limit {
        let cause = format!("it is {}, past the limit of {}", size(metadata.len()), size(limit));
        return Err(io::Error::new(io::ErrorKind::FileTooLarge, cause));
    }
    let mut bytes = Vec::new();
    File::open(path)?.take(limit).read_to_end(&mut bytes)?;
    Ok(decode(&bytes))
}

/// Text that cannot steer a terminal: control and direction characters become `\u{fffd}`.
pub fn plain(text: &str) -> String {
    let steers = |c: char| {
        (c.is_control() && c != '\n' && c != '\t') || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    text.replace(steers, "\u{fffd}")
}

/// One plain line of at most `width` characters.
pub fn one_line(text: &str, width: usize) -> String {
    let mut line = String::new();
    for word in text.split_whitespace().take(width + 1) {
        if !line.is_empty() {
            line.push(' ');
        }
        line.push_str(word);
    }
    plain(&clip(&line, width))
}

/// At most `width` characters, the last an ellipsis if any were cut.
pub fn clip(text: &str, width: usize) -> String {
    match text.chars().nth(width) {
        Some(_) => text.chars().take(width.saturating_sub(1)).chain(['…']).collect(),
        None => text.to_owned(),
    }
}

/// "1 tick", "2 ticks".
pub fn count<N: std::fmt::Display>(number: N, noun: &str) -> String {
    let number = number.to_string();
    let ending = if number == "1" { "" } else { "s" };
    format!("{number} {noun}{ending}")
}

/// "950", "12k", "3.4M".
pub fn rounded(number: u64) -> String {
    match number {
        0..10_000 => number.to_string(),
        10_000..999_500 => format!("{}k", (number + 500) / 1000),
        999_500..999_950_000 => format!("{:.1}M", number as f64 / 1e6),
        _ => format!("{:.1}B", number as f64 / 1e9),
    }
}

pub fn size(bytes: u64) -> String {
    match bytes {
        0..1024 => count(bytes, "byte"),
        1024..0x10_0000 => format!("{} KB", (bytes + 512) >> 10),
        _ => format!("{} MB", (bytes + 0x8_0000) >> 20),
    }
}

/// A hint for an unknown name: the nearest known one, or else all of them.
pub fn did_you_mean<'a>(unknown: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let known: Vec<&str> = known.into_iter().collect();
    let nearest =
        known.iter().map(|name| (strsim::jaro_winkler(unknown, name), name)).max_by(|a, b| a.0.total_cmp(&b.0));
    match nearest {
        Some((likeness, name)) if likeness > 0.75 => format!("did you mean `{name}`?"),
        _ => format!("use one of: {}", known.join(", ")),
    }
}

/// SHA-256, in hex.
pub fn digest(bytes: impl AsRef<[u8]>) -> String {
    Sha256::digest(bytes).iter().map(|byte| format!("{byte:02x}")).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ordinary_files_read_like_clean_ones() {
        let clean = "Le résumé est prêt à être envoyé.\nDeuxième ligne\n";
        let windows = clean.replace('\n', "\r\n");
        let utf16: Vec<u8> = format!("\u{feff}{windows}").encode_utf16().flat_map(u16::to_le_bytes).collect();
        assert_eq!(decode(&utf16), clean);
        assert_eq!(decode(format!("\u{feff}{windows}").as_bytes()), clean);
        assert_eq!(decode(&encoding_rs::WINDOWS_1252.encode(clean).0), clean);
    }

    #[test]
    fn a_line_holds_no_escape_and_keeps_to_its_width() {
        assert_eq!(one_line("a\n  b\u{1b}[2J", 20), "a b\u{fffd}[2J");
        assert_eq!(one_line("éééé éééé", 5), "éééé…");
    }
}
