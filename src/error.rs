//! Errors that come with a hint, and errors that are logged and survived.

use std::fmt;

#[derive(Debug)]
struct UserError {
    message: String,
    hint: String,
    is_usage: bool,
}

impl fmt::Display for UserError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for UserError {}

/// A failure (exit code 1). `message` names the file and the cause, and `hint` the fix.
pub fn user_error(message: impl Into<String>, hint: impl Into<String>) -> anyhow::Error {
    UserError { message: message.into(), hint: hint.into(), is_usage: false }.into()
}

/// Wrong usage (exit code 2) that the argument parser cannot see.
pub fn usage_error(message: impl Into<String>, hint: impl Into<String>) -> anyhow::Error {
    UserError { message: message.into(), hint: hint.into(), is_usage: true }.into()
}

pub fn hint(error: &anyhow::Error) -> Option<&str> {
    error.downcast_ref::<UserError>().map(|error| error.hint.as_str())
}

pub fn is_usage_error(error: &anyhow::Error) -> bool {
    error.downcast_ref::<UserError>().is_some_and(|error| error.is_usage)
}

/// The cause and the hint on one line, for the journal and the client's screen.
pub fn describe(error: &anyhow::Error) -> String {
    match hint(error) {
        Some(hint) => format!("{error:#} (hint: {hint})"),
        None => format!("{error:#}"),
    }
}

pub trait OrLog<T> {
    /// Survives an error by writing it to the debug log. `action` completes "cannot …".
    fn or_log(self, action: &str) -> Option<T>;
}

impl<T, E: fmt::Display> OrLog<T> for Result<T, E> {
    fn or_log(self, action: &str) -> Option<T> {
        self.inspect_err(|error| log::warn!("cannot {action}: {error:#}")).ok()
    }
}
