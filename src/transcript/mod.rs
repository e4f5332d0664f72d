//! The session log: transcript → [`spool`] → [`parts`] → [`commit`].
//!
//! A line leaves the spool only once git holds it. After anything unusual (a crash, lost state, a
//! replaced transcript, a reset) lines are spooled again, in a batch marked as one that may repeat,
//! and the publisher leaves out those that [`history`] already has. So no fault needs a cure of its own.

mod archive;
mod assignments;
mod commit;
mod history;
mod ledger;
mod markdown;
mod names;
mod parts;
mod publish;
mod push;
mod redact;
mod repo;
mod spool;
mod watch;

pub use archive::{Transcript, transcripts};
#[cfg(test)]
pub use markdown::render;
pub use names::PartName;
pub use publish::{Also, NOT_COMMITTED, publish, publish_in_background, wait_for_publisher};
pub use push::push_now;
pub use redact::{Redactor, excerpt, holds_secret, redact};
pub use repo::why_git_is_busy;
pub use spool::{collect, has_unread_besides, unpublished_bytes};
pub use watch::{expect_reply, watch};
