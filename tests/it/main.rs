//! The integration tests: one binary, with a module per feature.

mod ablate;
mod architecture;
mod audit;
mod briefs;
mod contract;
mod cues;
mod deploy;
mod doctor;
mod facts;
mod hooks;
mod init;
mod install;
mod log;
mod manual;
mod migration;
mod new;
mod notify;
mod projection;
mod run;
mod safety;
mod start;
mod status;
mod support;
mod templates;
mod upgrade;
