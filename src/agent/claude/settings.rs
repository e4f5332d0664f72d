//! The client's settings files: our hooks among the user's, and what else we read there.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::Serialize;
use serde_json::ser::{PrettyFormatter, Serializer};
use serde_json::{Map, Value, json};

use crate::error::user_error;
use crate::git::repository::Repository;
use crate::text;

pub const SHARED: &str = ".claude/settings.json";
pub const LOCAL: &str = ".claude/settings.local.json";
pub const INSTRUCTIONS: &str = "CLAUDE.md";
pub const INNER_INSTRUCTIONS: &str = ".claude/CLAUDE.md";
pub const AGENTS: &str = "AGENTS.md";
/// The client reads no [`AGENTS`] beside a CLAUDE.md, unless it is imported.
pub const IMPORT_AGENTS: &str = "@AGENTS.md\n\n";
/// Loaded like [`INSTRUCTIONS`], so ours can sit beside a CLAUDE.md of the user's.
pub const RULES: &str = ".claude/rules/scaffold.md";

const WIRING: &str = include_str!("../../../hooks/settings.json");
/// Every hook of ours, of any version, names the shim.
const OUR_MARK: &str = ".scaffold/hook\"";
const MANAGED: &str =
    if cfg!(target_os = "macos") { "/Library/Application Support/ClaudeCode" } else { "/etc/claude-code" };
const EXCLUDES: &str = "claudeMdExcludes";
const SIZE_LIMIT: u64 = 4 << 20;

/// One settings file. It is written back in the order and the layout in which it came.
#[derive(Clone, Debug, Default)]
pub struct Settings {
    pub(super) values: Map<String, Value>,
    source: String,
}

impl PartialEq for Settings {
    fn eq(&self, other: &Self) -> bool {
        self.values == other.values
    }
}

impl Settings {
    /// A file that does not exist reads as empty.
    pub fn load(root: &Path, name: &str) -> Result<Self> {
        match text::read(&root.join(name), SIZE_LIMIT) {
            Ok(source) => Self::parse(name, &source),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(Self::default()),
            Err(error) => Err(user_error(format!("cannot read {name}: {error}"), "make it a readable JSON file")),
        }
    }

    pub fn parse(name: &str, source: &str) -> Result<Self> {
        let invalid = |cause: String| {
            user_error(
                format!("{name} is not valid: {cause}"),
                "correct it by hand (JSON allows no comments or trailing commas); Claude Code ignores it until then",
            )
        };
        let values: Map<String, Value> = match source.trim() {
            "" => Map::new(),
            _ => serde_json::from_str(source).map_err(|error| invalid(error.to_string()))?,
        };
        if let Some(hooks) = values.get("hooks") {
            let events = hooks.as_object().ok_or_else(|| invalid("`hooks` must be an object".into()))?;
            let is_sound =
                |groups: &Value| groups.as_array().is_some_and(|all| all.iter().all(|one| one["hooks"].is_array()));
            if let Some((event, _)) = events.iter().find(|(_, groups)| !is_sound(groups)) {
                return Err(invalid(format!("`hooks.{event}` must be a list of objects, each with a `hooks` list")));
            }
        }
        if values.get(EXCLUDES).is_some_and(|excludes| !excludes.is_array()) {
            return Err(invalid(format!("`{EXCLUDES}` must be a list")));
        }
        Ok(Self { values, source: source.into() })
    }

    pub fn is_empty(&self) -> bool {
        self.values.is_empty()
    }

    /// Equal, but for lists of hooks that hold none.
    pub fn acts_like(&self, other: &Self) -> bool {
        let without_hooks = |settings: &Self| {
            let mut rest = settings.values.clone();
            rest.shift_remove("hooks");
            rest
        };
        without_hooks(self) == without_hooks(other) && self.groups().eq(other.groups())
    }

    /// Adds the hooks and the settings of `other` that are not here yet.
    pub fn add_missing(&mut self, other: &Self) {
        for (key, value) in other.values.iter().filter(|(key, _)| *key != "hooks") {
            self.values.entry(key).or_insert(value.clone());
        }
        for (event, group) in other.groups() {
            if !self.groups().any(|held| held == (event, group)) {
                self.add_group(event, group);
            }
        }
    }

    /// A line for each hook and each other setting.
    pub fn describe(&self) -> Vec<String> {
        let hooks = self.groups().flat_map(|(event, group)| {
            group["hooks"].as_array().into_iter().flatten().map(move |hook| match hook.get("args") {
                None if hook["command"].is_string() => format!("on {event}, runs {}", hook["command"]),
                _ => format!("on {event}, runs {hook}"),
            })
        });
        let others = self.values.iter().filter(|(key, _)| *key != "hooks");
        hooks.chain(others.map(|(key, value)| format!("sets {key} = {value}"))).collect()
    }

    pub fn to_text(&self) -> String {
        let indent_of = |line: &'_ str| line[..line.len() - line.trim_start().len()].to_owned();
        let indent = self.source.lines().map(indent_of).find(|indent| !indent.is_empty()).unwrap_or("  ".into());
        let mut bytes = Vec::new();
        let mut serializer = Serializer::with_formatter(&mut bytes, PrettyFormatter::with_indent(indent.as_bytes()));
        self.values.serialize(&mut serializer).expect("JSON values serialize");
        String::from_utf8_lossy(&bytes).into_owned() + "\n"
    }

    /// The events whose hooks of ours are absent, or not those of this version.
    pub fn unwired_events(&self) -> Vec<String> {
        let wiring = wiring();
        let differs = |event: &&String| {
            self.our_groups(event) != wiring.get(*event).and_then(Value::as_array).cloned().unwrap_or_default()
        };
        let retired = self.events().map(|(event, _)| event).filter(|event| !wiring.contains_key(*event));
        wiring.keys().chain(retired).filter(differs).cloned().collect()
    }

    /// Brings our hooks to this version, after the user's own.
    pub fn wire(&mut self) {
        let (wiring, unwired) = (wiring(), self.unwired_events());
        self.remove_hooks_where(|event, command| {
            unwired.iter().any(|name| name == event) && command.contains(OUR_MARK)
        });
        for (event, groups) in wiring.into_iter().filter(|(event, _)| unwired.contains(event)) {
            for group in groups.as_array().into_iter().flatten() {
                self.add_group(&event, group);
            }
        }
    }

    fn add_group(&mut self, event: &str, group: &Value) {
        match &mut self.values.entry("hooks").or_insert(json!({}))[event] {
            Value::Array(groups) => groups.push(group.clone()),
            none => *none = json!([group]),
        }
    }

    pub fn unwire(&mut self) {
        self.remove_hooks_where(|_, command| command.contains(OUR_MARK));
    }

    /// Removes hooks by event and command, along with whatever held nothing else.
    pub fn remove_hooks_where(&mut self, goes: impl Fn(&str, &str) -> bool) {
        /// Whether `list` is still wanted after `keep` has thinned it.
        fn thin(list: &mut Value, keep: impl FnMut(&mut Value) -> bool) -> bool {
            list.as_array_mut().filter(|list| !list.is_empty()).is_none_or(|list| {
                list.retain_mut(keep);
                !list.is_empty()
            })
        }
        let Some(events) = self.values.get_mut("hooks").and_then(Value::as_object_mut).filter(|all| !all.is_empty())
        else {
            return;
        };
        events.retain(|event, groups| {
            thin(groups, |group| thin(&mut group["hooks"], |hook| !goes(event, command(hook))))
        });
        if events.is_empty() {
            self.values.shift_remove("hooks");
        }
    }

    /// Keeps these instruction files out of the client's context, or lets them in again.
    pub fn set_excluded(&mut self, files: &[PathBuf], excluded: bool) {
        let before = self.values.get(EXCLUDES).and_then(Value::as_array).cloned().unwrap_or_default();
        let ours: Vec<Value> = files.iter().map(|file| exclusion(file).into()).collect();
        let mut list = before.clone();
        if excluded {
            list.extend(ours.into_iter().filter(|pattern| !before.contains(pattern)));
        } else {
            list.retain(|pattern| !ours.contains(pattern));
        }
        if list != before && list.is_empty() {
            self.values.shift_remove(EXCLUDES);
        } else if list != before {
            self.values.insert(EXCLUDES.into(), list.into());
        }
    }

    /// Each hook of ours, with its event.
    pub(super) fn our_hooks(&self) -> impl Iterator<Item = (&String, &Value)> {
        let hooks = self
            .groups()
            .flat_map(|(event, group)| group["hooks"].as_array().into_iter().flatten().map(move |hook| (event, hook)));
        hooks.filter(|(_, hook)| command(hook).contains(OUR_MARK))
    }

    fn events(&self) -> impl Iterator<Item = (&String, &Value)> {
        self.values.get("hooks").and_then(Value::as_object).into_iter().flatten()
    }

    fn groups(&self) -> impl Iterator<Item = (&String, &Value)> {
        self.events()
            .flat_map(|(event, groups)| groups.as_array().into_iter().flatten().map(move |group| (event, group)))
    }

    /// The groups of `event`, with only our hooks left in them.
    fn our_groups(&self, event: &str) -> Vec<Value> {
        let groups = self.values.get("hooks").and_then(|hooks| hooks[event].as_array());
        let only_ours = |mut group: Value| {
            let hooks = group["hooks"].as_array_mut()?;
            hooks.retain(|hook| command(hook).contains(OUR_MARK));
            (!hooks.is_empty()).then_some(group)
        };
        groups.into_iter().flatten().cloned().filter_map(only_ours).collect()
    }
}

fn command(hook: &Value) -> &str {
    hook["command"].as_str().unwrap_or_default()
}

fn wiring() -> Map<String, Value> {
    let settings: Value = serde_json::from_str(WIRING).expect("the embedded wiring is JSON");
    settings["hooks"].as_object().cloned().expect("the embedded wiring has hooks")
}

/// The client reads an exclusion as a glob.
fn exclusion(path: &Path) -> String {
    let escape = |c: char| if "*?[]{}()!|".contains(c) { format!("[{c}]").replace("[!]", "?") } else { c.into() };
    let pattern: String = path.to_string_lossy().chars().map(escape).collect();
    if path.is_dir() { pattern + "/**" } else { pattern }
}

/// Whether the client takes commands to run from this file of a project.
pub fn is_settings_file(path: &str) -> bool {
    [SHARED, LOCAL, ".mcp.json"].contains(&path)
}

/// Whether the client may load this file of a project as a skill, a command, a subagent or the like.
pub fn is_extension(path: &str) -> bool {
    path.starts_with(".claude/") || path.contains("/.claude/")
}

/// Whether the user has a status line of their own, at any level.
pub fn has_status_line(root: &Path) -> bool {
    let has =
        |folder: &Path, name| Settings::load(folder, name).is_ok_and(|file| file.values.contains_key("statusLine"));
    has(root, SHARED) || has(root, LOCAL) || user_folder().is_some_and(|folder| has(&folder, "settings.json"))
}

/// The `env` of each settings file, with the file's name, the strongest first.
pub(super) fn variables(root: &Path) -> Vec<(String, Value)> {
    let own = user_folder().map(|folder| folder.join("settings.json"));
    [root.join(LOCAL), root.join(SHARED)].into_iter().chain(own).filter_map(variables_in).collect()
}

/// The same for an administrator's files.
pub(super) fn managed_variables() -> Vec<(String, Value)> {
    managed_files().into_iter().filter_map(variables_in).collect()
}

/// An administrator's files, which beat every flag, the strongest first.
pub(super) fn managed_files() -> Vec<PathBuf> {
    let folder = Path::new(MANAGED);
    let mut files: Vec<_> =
        folder.join("managed-settings.d").read_dir().into_iter().flatten().flatten().map(|file| file.path()).collect();
    files.retain(|file| file.extension() == Some("json".as_ref()));
    files.sort();
    files.into_iter().rev().chain([folder.join("managed-settings.json")]).collect()
}

fn variables_in(file: PathBuf) -> Option<(String, Value)> {
    let name = file.display().to_string();
    Some((name.clone(), Settings::load(Path::new(""), &name).ok()?.values.shift_remove("env")?))
}

/// Whether the user has accepted the client's trust dialog for this folder, or for one above it
/// in the same repository.
pub fn is_trusted(root: &Path) -> bool {
    let file = moved_user_folder().or_else(std::env::home_dir).map(|folder| folder.join(".claude.json"));
    let state: Value =
        file.and_then(|file| serde_json::from_slice(&std::fs::read(file).ok()?).ok()).unwrap_or_default();
    let reach = Repository::find(root).map_or(usize::MAX, |repository| repository.prefix.iter().count() + 1);
    root.ancestors()
        .take(reach)
        .any(|folder| state["projects"][&*folder.to_string_lossy()]["hasTrustDialogAccepted"] == true)
}

/// The instruction files in folders above `root`, which the client would load too.
/// The user's own, in `~/.claude`, are meant for every project and are not among them.
pub fn parent_instructions(root: &Path) -> Vec<PathBuf> {
    let own = user_folder().and_then(|folder| folder.canonicalize().ok());
    let names = [INSTRUCTIONS, "CLAUDE.local.md", INNER_INSTRUCTIONS, ".claude/rules"];
    let is_users_own = |path: &Path| path.parent().and_then(|folder| folder.canonicalize().ok()) == own;
    let candidates = root.ancestors().skip(1).flat_map(|folder| names.map(|name| folder.join(name)));
    candidates.filter(|path| path.exists() && !is_users_own(path)).collect()
}

fn moved_user_folder() -> Option<PathBuf> {
    std::env::var_os("CLAUDE_CONFIG_DIR").filter(|folder| !folder.is_empty()).map(Into::into)
}

pub(super) fn user_folder() -> Option<PathBuf> {
    moved_user_folder().or_else(|| Some(std::env::home_dir()?.join(".claude")))
}
