//! Errors that come with their mend.

use std::fmt;

#[derive(Debug)]
struct Problem {
    what: String,
    hint: String,
    wrong_usage: bool,
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.what)
    }
}

impl std::error::Error for Problem {}

/// A failure (exit code 1). `what` names the file and the cause, `hint` the mend.
pub fn problem(what: impl Into<String>, hint: impl Into<String>) -> anyhow::Error {
    Problem { what: what.into(), hint: hint.into(), wrong_usage: false }.into()
}

/// Wrong usage (exit code 2) that the argument parser cannot see.
pub fn usage(what: impl Into<String>, hint: impl Into<String>) -> anyhow::Error {
    Problem { what: what.into(), hint: hint.into(), wrong_usage: true }.into()
}

pub fn hint(error: &anyhow::Error) -> Option<&str> {
    error.downcast_ref::<Problem>().map(|problem| problem.hint.as_str())
}

pub fn is_wrong_usage(error: &anyhow::Error) -> bool {
    error.downcast_ref::<Problem>().is_some_and(|problem| problem.wrong_usage)
}

/// The cause and the mend on one line, for the journal and the client's screen.
pub fn describe(error: &anyhow::Error) -> String {
    match hint(error) {
        Some(hint) => format!("{error:#} (hint: {hint})"),
        None => format!("{error:#}"),
    }
}
