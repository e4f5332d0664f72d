//! Templates → a plan → files: making, adopting, upgrading and leaving a project.

pub mod commit;
pub mod create;
pub mod plan;
pub mod template;
mod wiring;

pub use wiring::{prepare, repair_wiring};
