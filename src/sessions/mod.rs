//! The session log.

mod archive;
mod assignments;
mod names;
mod redact;

pub use archive::{Transcript, transcripts};
pub use redact::{holds_secret, redact};
