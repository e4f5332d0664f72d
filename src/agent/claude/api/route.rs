//! Where the client sends its requests, and how to send them elsewhere.

use std::path::Path;
use std::process::Command;

use anyhow::Result;
use serde_json::{Map, Value, json};

use crate::agent::claude::settings::{self, Settings};
use crate::error::user_error;

const BASE_URL: &str = "ANTHROPIC_BASE_URL";
const DEFAULT_URL: &str = "https://api.anthropic.com";
const OTHER_PROVIDERS: [&str; 3] = ["CLAUDE_CODE_USE_BEDROCK", "CLAUDE_CODE_USE_VERTEX", "CLAUDE_CODE_USE_FOUNDRY"];
const TOOL_SEARCH: &str = "ENABLE_TOOL_SEARCH";
const FLAG: &str = "--settings";

/// The variables that a launch of the client will see. Those in its settings override the environment.
pub struct Route {
    /// The user's own `--settings`.
    flag_settings: Map<String, Value>,
    /// Each source of variables with its name, highest precedence first.
    layers: Vec<(String, Value)>,
}

impl Route {
    /// For a client that is started in `root`, as `launch` if that is known.
    pub fn find(root: &Path, launch: Option<&Command>) -> Result<Self> {
        let args: Vec<_> = launch.into_iter().flat_map(Command::get_args).map(|arg| arg.to_string_lossy()).collect();
        let value_at = |index: usize| match args[index].strip_prefix(FLAG)? {
            "" => args.get(index + 1).map(|value| &**value),
            joined => joined.strip_prefix('='),
        };
        let flag_settings = match (0..args.len()).rev().find_map(value_at) {
            Some(inline) if inline.trim_start().starts_with('{') => Settings::parse(FLAG, inline)?.values,
            Some(file) => Settings::load(root, file)?.values,
            None => Map::new(),
        };
        let inherited =
            std::env::vars_os().flat_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
        let mut layers = vec![(FLAG.to_owned(), flag_settings.get("env").cloned().unwrap_or_default())];
        layers.extend(settings::variables(root));
        layers.push(("the environment".into(), inherited.collect()));
        Ok(Self { flag_settings, layers })
    }

    /// The user's upstream, and where it is set.
    pub fn upstream(&self) -> (String, &str) {
        self.lookup(BASE_URL).unwrap_or((DEFAULT_URL.into(), "the default"))
    }

    /// The user's outbound proxy, and the hosts that bypass it.
    pub fn outbound_proxy(&self) -> Option<(String, String)> {
        let proxy =
            ["https_proxy", "HTTPS_PROXY", "http_proxy", "HTTP_PROXY"].iter().find_map(|name| self.get(name))?;
        Some((proxy, self.get("no_proxy").or_else(|| self.get("NO_PROXY")).unwrap_or_default()))
    }

    /// A file of certificates that the client trusts in addition to the system's.
    pub fn extra_certificates(&self) -> Option<String> {
        self.get("NODE_EXTRA_CA_CERTS")
    }

    /// Fails if the client cannot be redirected to our proxy.
    pub fn check_redirectable(&self) -> Result<()> {
        let is_on = |(value, _): &(String, &str)| !matches!(value.to_lowercase().as_str(), "0" | "false");
        let provider = OTHER_PROVIDERS.iter().find_map(|name| Some((*name, self.lookup(name).filter(is_on)?.1.into())));
        let managed = || settings::managed_variables().into_iter().find(|(_, all)| all[BASE_URL].is_string());
        match provider.or_else(|| Some((BASE_URL, managed()?.0))) {
            None => Ok(()),
            Some((name, source)) => Err(user_error(
                format!("projection cannot proxy Claude Code's requests: {name} is set in {source}"),
                "set `projection = false` under [context] in .scaffold/config.toml",
            )),
        }
    }

    /// The settings that redirect a client to `url`. They include the user's, because the client uses only its last
    /// `--settings`.
    pub fn settings_for(&self, url: &str) -> Value {
        let mut settings = Value::Object(self.flag_settings.clone());
        if !settings["env"].is_object() {
            settings["env"] = json!({});
        }
        let variables = &mut settings["env"];
        variables[BASE_URL] = url.into();
        // Behind any other host the client would load every tool into every request.
        if self.upstream().0.trim_end_matches('/') == DEFAULT_URL && self.get(TOOL_SEARCH).is_none() {
            variables[TOOL_SEARCH] = "true".into();
        }
        if let Some((_, no_proxy)) = self.outbound_proxy().filter(|(_, no_proxy)| no_proxy != "*") {
            let no_proxy = format!("{no_proxy},127.0.0.1");
            for name in ["NO_PROXY", "no_proxy"] {
                variables[name] = no_proxy.trim_start_matches(',').into();
            }
        }
        settings
    }

    /// The shell command that starts a client manually and redirects it to `url`.
    pub fn launch_command(&self, url: &str) -> String {
        format!("claude {FLAG} {}", shlex::try_quote(&self.settings_for(url).to_string()).unwrap_or_default())
    }

    fn get(&self, name: &str) -> Option<String> {
        Some(self.lookup(name)?.0)
    }

    fn lookup(&self, name: &str) -> Option<(String, &str)> {
        let (source, value) = self.layers.iter().find_map(|(source, all)| Some((source, all.get(name)?)))?;
        let value = value.as_str().map_or_else(|| value.to_string(), |text| text.trim().into());
        (!value.is_empty()).then_some((value, source))
    }
}

/// Redirects the client to `url`. `file` contains the result of [`Route::settings_for`].
pub fn redirect(launch: &mut Command, url: &str, file: &Path) {
    launch.env(BASE_URL, url).arg(FLAG).arg(file);
}

#[cfg(test)]
mod tests {
    use super::*;

    fn route(variables: Value) -> Route {
        Route { flag_settings: Map::new(), layers: vec![("a file".into(), variables)] }
    }

    #[test]
    fn tool_search_and_no_proxy_are_preserved_behind_the_proxy() {
        let variables = |explicit| route(explicit).settings_for("http://127.0.0.1:1")["env"].take();
        assert_eq!(variables(json!({}))[TOOL_SEARCH], "true");
        assert_eq!(variables(json!({TOOL_SEARCH: "false"}))[TOOL_SEARCH], Value::Null);
        assert_eq!(variables(json!({BASE_URL: "https://gateway.example"}))[TOOL_SEARCH], Value::Null);
        let behind_proxy = variables(json!({"HTTPS_PROXY": "http://proxy.example", "NO_PROXY": "inside.example"}));
        assert_eq!(behind_proxy["NO_PROXY"], "inside.example,127.0.0.1");
    }

    #[test]
    fn another_provider_is_rejected_by_name() {
        let error = route(json!({"CLAUDE_CODE_USE_BEDROCK": 1})).check_redirectable().unwrap_err();
        assert!(error.to_string().ends_with("CLAUDE_CODE_USE_BEDROCK is set in a file"), "{error}");
        route(json!({"CLAUDE_CODE_USE_BEDROCK": "0"})).check_redirectable().unwrap();
    }
}
