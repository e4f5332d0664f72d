//! The integration tests: one binary, with a module per feature.

mod cues;
mod audit;
mod ablate;
mod hooks;
mod notify;
mod run;
mod start;
mod status;
mod support;
