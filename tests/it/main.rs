//! The integration tests: one binary, with a module per feature.

mod audit;
mod ablate;
mod cues;
mod hooks;
mod log;
mod notify;
mod run;
mod start;
mod status;
mod support;
