//! Terminal output. Colour follows the terminal and `NO_COLOR`. Write errors, such as a closed pipe, are ignored.

use std::io::{IsTerminal, Write};
use std::time::Duration;

use anstyle::{AnsiColor, Style};
use anyhow::Result;
use indicatif::ProgressBar;
use serde::Serialize;

use crate::{error, text};

pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const GOOD: Style = AnsiColor::Green.on_default();
pub const WARN: Style = AnsiColor::Yellow.on_default().bold();
pub const BAD: Style = AnsiColor::Red.on_default().bold();

/// Prints a line. Pass untrusted text through [`text::plain`] first.
macro_rules! say {
    ($($arg:tt)*) => {{
        use std::io::Write as _;
        let _ = writeln!(anstream::stdout(), $($arg)*);
    }};
}
pub(super) use say;

pub fn json(value: &impl Serialize) -> Result<()> {
    let _ = writeln!(std::io::stdout(), "{}", serde_json::to_string_pretty(value)?);
    Ok(())
}

/// Formats rows as a table, padding each column to the display width of its widest cell.
pub fn aligned<const N: usize>(rows: &[[String; N]]) -> Vec<String> {
    use dialoguer::console::{Alignment, measure_text_width, pad_str};
    let widest = |column: usize| rows.iter().map(|row| measure_text_width(&row[column])).max().unwrap_or(0);
    let widths: [usize; N] = std::array::from_fn(widest);
    let line = |row: &[String; N]| {
        let cells = row.iter().zip(widths).map(|(cell, width)| pad_str(cell, width, Alignment::Left, None));
        cells.collect::<Vec<_>>().join("  ").trim_end().to_owned()
    };
    rows.iter().map(line).collect()
}

pub fn error(error: &anyhow::Error) {
    let _ = writeln!(anstream::stderr(), "{BAD}error:{BAD:#} {}", text::plain(&format!("{error:#}")));
    if let Some(hint) = error::hint(error) {
        let _ = writeln!(anstream::stderr(), "{BOLD}hint:{BOLD:#} {}", text::plain(hint));
    }
}

pub fn warning(message: &str) {
    let _ = writeln!(anstream::stderr(), "{WARN}warning:{WARN:#} {}", text::plain(message));
}

/// Whether the user can be prompted.
pub fn is_interactive() -> bool {
    std::io::stdin().is_terminal() && std::io::stdout().is_terminal()
}

/// Live progress on standard error. It draws only in a terminal.
pub fn spinner() -> ProgressBar {
    let style = indicatif::ProgressStyle::with_template("{spinner} {elapsed} {wide_msg}").expect("a valid template");
    let spinner = ProgressBar::new_spinner().with_style(style).with_finish(indicatif::ProgressFinish::AndClear);
    spinner.enable_steady_tick(Duration::from_millis(120));
    spinner
}
