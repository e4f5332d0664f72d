//! The proxy that keeps a worker's context bounded. `docs/projection.md` describes it.

mod circles;
mod estimate;
mod files;
mod fold;
mod record;
mod server;
mod upstream;
pub mod worker;

use std::process::Command;

use anyhow::Result;

use crate::agent::claude::api::route::{self, Route};
use crate::store::config::Config;
use crate::store::{Project, cache};
pub use estimate::{Estimate, estimate};
pub use server::Server;

/// A request is projected if this is a line of its system prompt.
const MARKER: &str = "[scaffold projection worker]";
/// A file, since the user's own settings may hold secrets, and a command line is public.
const CLIENT_SETTINGS: &str = "proxy-settings.json";

/// The proxy of a loop. It outlives each launch of the client, as do the jobs that the agent
/// starts, which inherit its address.
#[derive(Default)]
pub struct Managed(Option<Server>);

impl Managed {
    /// Fails if projection is on, and cannot work here.
    pub fn check(project: &Project, config: &Config) -> Result<()> {
        if config.context.projection { Route::find(project.root(), None)?.check_divertible() } else { Ok(()) }
    }

    /// Puts the proxy between this launch of the client and the upstream that it would have used,
    /// or takes the worker away if projection is off. Call it once the command has all its arguments.
    pub fn apply(&mut self, project: &Project, config: &Config, launch: &mut Command) -> Result<()> {
        if !config.context.projection {
            return worker::remove(project);
        }
        let route = Route::find(project.root(), Some(launch))?;
        route.check_divertible()?;
        let url = match &self.0 {
            Some(server) => server.follow(&route).map(|()| server.url())?,
            None => self.0.insert(Server::start(0, &route, None, Some(project.clone()))?).url(),
        };
        let file = project.local(CLIENT_SETTINGS);
        cache::save(&file, &route.settings_for(&url))?;
        route::divert(launch, &url, &file);
        worker::install(project)
    }
}

/// So that texts which differ only in counts and times compare equal.
fn without_numbers(text: &str) -> Vec<u8> {
    text.bytes().filter(|byte| !byte.is_ascii_digit()).collect()
}
