//! The `scaffold` command. `docs/architecture.md` maps the modules.

mod ablate;
mod claude;
mod cli;
mod cues;
mod facts;
#[cfg(test)]
mod fuzz;
mod generate;
mod git;
mod hook;
mod problem;
mod process;
mod project;
mod projection;
mod report;
mod schedule;
mod sessions;
mod supervise;
mod text;
mod tick;

pub use cli::main;
