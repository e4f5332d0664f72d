//! Templates → a plan → files: making, adopting, upgrading and leaving a project.

pub mod adopt;
pub mod briefs;
mod cleanvibe;
pub mod commit;
pub mod consent;
pub mod create;
pub mod deploy;
pub mod github;
mod ignores;
pub mod plan;
pub mod recipe;
mod record;
mod source;
pub mod template;
pub mod uninstall;
pub mod upgrade;
mod wiring;

pub use record::{RECORD, VERSION, refuse_newer};
pub use wiring::{prepare, repair_wiring};

use crate::agent::claude::settings::{INSTRUCTIONS, RULES};
use crate::store::{DEVLOG, INTENT, QUEUE, README};

const GITIGNORE: &str = ".gitignore";
/// Generated to be filled in, after which they are the user's work.
const OWN_DOCUMENTS: [&str; 4] = [INTENT, QUEUE, DEVLOG, README];

/// Marks a folder that git would otherwise drop.
fn is_placeholder(path: &str) -> bool {
    path.ends_with("/.gitkeep")
}

/// Whether later versions have a say in a generated file.
fn is_maintained(path: &str) -> bool {
    !is_placeholder(path) && ([INSTRUCTIONS, RULES, GITIGNORE].contains(&path) || path.starts_with(".scaffold/"))
}
