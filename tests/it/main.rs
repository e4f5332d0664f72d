//! The integration tests: one binary, with a module per feature.

mod cues;
mod hooks;
mod notify;
mod run;
mod start;
mod support;
