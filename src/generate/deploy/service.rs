//! systemd and launchd: one `scaffold run` on this machine, started again if it dies.
//!
//! A timer of `run --once` would copy the schedule, and could not wake for a message or a brief.

use std::env;

use anyhow::Result;
use serde_json::{Value, json};

use super::render::{render, template};
use super::{Deployment, id, word, writable};
use crate::agent::{self};
use crate::error;
use crate::store::config::Config;
use crate::store::{LOCAL, Project};
use crate::sys::process;

/// From the home folder.
const KEY_FILE: &str = ".config/scaffold/env";
/// A service starts with almost no environment. None of these is a secret.
const PASSED_ON: [&str; 7] =
    ["SCAFFOLD_CLAUDE", "CLAUDE_CONFIG_DIR", "TZ", "LANG", "XDG_CONFIG_HOME", "XDG_STATE_HOME", "XDG_CACHE_HOME"];

pub fn systemd(project: &Project, config: &Config) -> Result<Deployment> {
    let (mut deployment, id, file) = service(project, config, template!("systemd.service.jinja"), "service")?;
    deployment.commands = vec![
        format!("install -D -m 644 {file} \"${{XDG_CONFIG_HOME:-$HOME/.config}}/systemd/user/{id}.service\""),
        "systemctl --user daemon-reload".into(),
        format!("systemctl --user enable --now {id}"),
        "loginctl enable-linger".into(),
    ];
    deployment.notes.push(format!("Watch it with `journalctl --user -fu {id}`, or `scaffold status`."));
    Ok(deployment)
}

pub fn launchd(project: &Project, config: &Config) -> Result<Deployment> {
    let (mut deployment, id, file) = service(project, config, template!("launchd.plist.jinja"), "plist")?;
    deployment.commands = vec![
        "mkdir -p ~/Library/LaunchAgents".into(),
        format!("install -m 644 {file} ~/Library/LaunchAgents/"),
        format!("launchctl bootstrap \"gui/$(id -u)\" ~/Library/LaunchAgents/{id}.plist"),
    ];
    deployment.notes.push(format!("Watch it with `tail -f {LOCAL}/run.log`, or `scaffold status`."));
    Ok(deployment)
}

/// Gives the service's name too, and its file as a shell word.
fn service(
    project: &Project,
    config: &Config,
    template: &str,
    extension: &str,
) -> Result<(Deployment, String, String)> {
    let (root, binary) = (writable(project.root())?, writable(process::own_binary()?)?);
    let id = id(project, &root);
    let values = json!({
        "id": id,
        "root": root,
        "is_plain_binary": !binary.contains(['"', '\'', '\\', '$', '*', '?', '[']),
        "binary": binary,
        "environment": environment()?,
        "key_file": KEY_FILE,
        "log": format!("{root}/{LOCAL}/run.log"),
    });
    // It holds this machine's paths, so it goes where git does not look.
    let path = format!("{LOCAL}/deploy/{id}.{extension}");
    let mut deployment = Deployment::new(project.root());
    deployment.write(&path, &render(template, &values)?)?;
    if let Err(error) = agent::selected().find_client(&config.agent.command, project.root()) {
        deployment.notes.push(format!("{}. Then deploy again.", error::describe(&error)));
    }
    deployment.notes.push(format!("It uses your `claude` sign-in, or an ANTHROPIC_API_KEY=... line in ~/{KEY_FILE}."));
    Ok((deployment, id, word(&format!("{root}/{path}"))))
}

fn environment() -> Result<Value> {
    let path = env::var_os("PATH").unwrap_or_default();
    let path = env::join_paths(env::split_paths(&path).filter(|folder| folder.is_absolute()))?;
    let others = PASSED_ON.into_iter().filter_map(|name| Some((name, env::var_os(name)?)));
    let set = [("PATH", path)].into_iter().chain(others).filter(|(_, value)| !value.is_empty());
    set.map(|(name, value)| Ok(json!([name, writable(value)?]))).collect()
}
