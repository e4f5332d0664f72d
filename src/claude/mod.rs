//! All that we know of the Claude Code client.

pub mod api;
pub mod checkup;
pub mod client;
pub mod context;
pub mod cost;
pub mod headless;
pub mod isolation;
pub mod limit;
pub mod payload;
pub mod presence;
pub mod settings;
pub mod subagent;
pub mod tasks;
pub mod transcript;
pub mod turn;
