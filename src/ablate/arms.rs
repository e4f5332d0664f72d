//! The arms of a probe, and the changes that each makes to a checkout.

use std::collections::HashSet;

use anyhow::{Context, Result};
use serde::Serialize;
use toml_edit::{Array, DocumentMut};

use super::blocks;
use super::probe::{Candidate, Probe, Suspect};
use super::workspace::Workspace;
use crate::agent::claude::isolation::{self, ConfigScope, INSTRUCTION_FILES};
use crate::agent::claude::settings::{self, INSTRUCTIONS, Settings};
use crate::cues::Cue;
use crate::cues::library::Library;
use crate::error::user_error;
use crate::generate::plan::Plan;
use crate::store::config::Config;
use crate::store::{CONFIG, CUES, Project};
use crate::text;

const FILE_LIMIT: u64 = 4 << 20;

/// What an arm tests. The string is the name of a candidate or a suspect.
#[derive(Clone, Debug, PartialEq)]
pub enum Role {
    Bare,
    Full,
    Fix(String),
    Only(String),
    Without(String),
    Fidelity { cues: bool, compactions: u32 },
}

impl Role {
    pub fn name(&self) -> String {
        match self {
            Self::Bare => "bare".into(),
            Self::Full => "full".into(),
            Self::Fix(name) => format!("full+{name}"),
            Self::Only(name) => format!("bare+{name}"),
            Self::Without(name) => format!("full-{name}"),
            Self::Fidelity { cues, compactions } => format!("{}@{compactions}", series(*cues)),
        }
    }
}

/// The name of one of a fidelity probe's two series of arms.
pub fn series(cues: bool) -> &'static str {
    if cues { "cues" } else { "no-cues" }
}

#[derive(Clone, Debug, Serialize)]
pub struct Arm {
    pub name: String,
    /// A description of how it differs from the others.
    pub about: String,
    #[serde(skip)]
    pub role: Role,
    #[serde(skip)]
    pub changes: Changes,
}

#[derive(Clone, Debug, Default)]
pub struct Changes {
    /// Removes the user's and the commit's configuration.
    bare: bool,
    bare_mode: bool,
    /// A bare arm that still gets a cue.
    keeps_hooks: bool,
    files: Vec<(String, String)>,
    /// Replaces the commit's `cues.off`.
    cues_off: Option<Vec<String>>,
    /// Text for the system prompt, for when the client reads no CLAUDE.md.
    pub system_prompt: Option<String>,
}

impl Arm {
    fn new(role: Role, about: impl Into<String>, changes: Changes) -> Self {
        Self { name: role.name(), about: about.into(), role, changes }
    }

    pub fn scope(&self) -> ConfigScope {
        match self.changes {
            Changes { bare: false, .. } => ConfigScope::All,
            Changes { bare_mode: false, .. } => ConfigScope::Project,
            _ => ConfigScope::Bare,
        }
    }

    /// Applies this arm's changes to a fresh checkout.
    pub fn set_up(&self, workspace: &Workspace) -> Result<()> {
        let (project, changes) = (&workspace.project, &self.changes);
        if let Some(mut config) = load_config(project)? {
            config.r#loop.skip_idle = false;
            config.log.commit = false;
            config.git.push = false;
            config.notify.command = None;
            config.cues.off = changes.cues_off.clone().unwrap_or(config.cues.off);
            workspace.write_hidden(CONFIG, &toml_edit::ser::to_string_pretty(&config)?)?;
        }
        if changes.bare {
            let mut kept = isolation::essential_settings(project.root(), settings::SHARED);
            if changes.keeps_hooks {
                kept.wire();
            }
            workspace.hide(&isolation::CONFIGURATION)?;
            workspace.write_hidden(settings::SHARED, &kept.to_text())?;
        }
        changes.files.iter().try_for_each(|(path, content)| workspace.write_hidden(path, content))
    }
}

/// The arms that `probe` asks for. `project` is a fresh checkout, in which each block must be found.
pub fn plan(probe: &Probe, project: &Project) -> Result<Vec<Arm>> {
    let mut arms = Vec::new();
    if let Some(fidelity) = &probe.fidelity {
        let all_off = Cues::of(project)?.all();
        for (&compactions, cues) in fidelity.compactions.iter().flat_map(|level| [(level, true), (level, false)]) {
            let after = text::count(compactions, "compaction");
            let about = format!("full{}, after {after}", if cues { "" } else { " with every cue off" });
            let changes = Changes { cues_off: (!cues).then(|| all_off.clone()), ..Changes::default() };
            arms.push(Arm::new(Role::Fidelity { cues, compactions }, about, changes));
        }
    } else {
        let bare = Changes { bare: true, bare_mode: probe.bare_mode, ..Changes::default() };
        let about = match probe.bare_mode {
            true => "the client's --bare: no configuration, fewer tools and almost no system prompt",
            false => "no CLAUDE.md, hooks, cues, MCP servers, or custom skills and agents",
        };
        arms.push(Arm::new(Role::Bare, about, bare.clone()));
        arms.push(Arm::new(Role::Full, "your configuration, and the commit's", Changes::default()));
        for candidate in &probe.candidates {
            arms.push(candidate_arm(candidate, project).with_context(|| format!("candidate `{}`", candidate.name))?);
        }
        for suspect in &probe.suspects {
            arms.extend(suspect_arms(suspect, &bare, project)?);
        }
    }

    let mut names = HashSet::new();
    if let Some(arm) = arms.iter().find(|arm| !names.insert(arm.name.to_lowercase())) {
        return Err(user_error(format!("two arms would be named `{}`", arm.name), "remove or rename one"));
    }
    let Some(wanted) = &probe.arms else { return Ok(arms) };
    if let Some(unknown) = wanted.iter().find(|name| !names.contains(&name.to_lowercase())) {
        let known: Vec<_> = arms.iter().map(|arm| arm.name.as_str()).collect();
        return Err(user_error(format!("there is no arm `{unknown}`"), format!("use some of: {}", known.join(", "))));
    }
    arms.retain(|arm| wanted.iter().any(|name| name.to_lowercase() == arm.name.to_lowercase()));
    if arms.is_empty() {
        return Err(user_error("`arms` is empty", "remove the line to run them all"));
    }
    Ok(arms)
}

impl Candidate {
    /// The file that it changes in `project`, and that file's new content.
    pub fn applied_to(&self, project: &Project) -> Result<(String, String)> {
        if let Some(cue) = &self.cue {
            return Ok((format!("{CUES}/{}.md", self.name), cue.trim().to_owned() + "\n"));
        }
        let before = match std::fs::read_to_string(project.path(INSTRUCTIONS)) {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => String::new(),
            read => {
                read.map_err(|error| user_error(format!("cannot read {INSTRUCTIONS}: {error}"), "save it as UTF-8"))?
            }
        };
        Ok((INSTRUCTIONS.into(), blocks::with_rule(&before, self.rule.as_deref().unwrap_or_default())))
    }
}

fn candidate_arm(candidate: &Candidate, project: &Project) -> Result<Arm> {
    let (path, content) = candidate.applied_to(project)?;
    let mut changes = Changes::default();
    let mut about = format!("full, plus a rule at the end of {path}");
    if candidate.cue.is_some() {
        let Cues { on, mut off } = Cues::of(project)?;
        Cue::parse(&content)
            .map_err(|error| user_error(format!("line {} of its cue: {}", error.line, error.message), error.hint))?;
        about = match on.contains(&candidate.name.to_lowercase()) {
            true => format!("full, with the cue `{}` replaced", candidate.name),
            false => format!("full, plus the cue `{}`", candidate.name),
        };
        off.retain(|name| !name.eq_ignore_ascii_case(&candidate.name));
        changes.cues_off = Some(off);
    }
    changes.files.push((path, content));
    Ok(Arm::new(Role::Fix(candidate.name.clone()), about, changes))
}

/// A suspect's two arms, which test whether it is sufficient and whether it is necessary.
fn suspect_arms(suspect: &Suspect, bare: &Changes, project: &Project) -> Result<[Arm; 2]> {
    let (mut only, mut without) = (bare.clone(), Changes::default());
    let (name, block) = if let Some(wanted) = &suspect.cue {
        let cues = Cues::of(project)?;
        let Some(name) = cues.on.iter().find(|name| name.eq_ignore_ascii_case(wanted.trim_end_matches(".md"))) else {
            let hint = text::did_you_mean(wanted, cues.on.iter().map(String::as_str));
            return Err(user_error(format!("no cue named `{wanted}` is on"), hint));
        };
        only.keeps_hooks = true;
        only.cues_off = Some(cues.all().into_iter().filter(|other| other != name).collect());
        without.cues_off = Some(cues.off.iter().chain([name]).cloned().collect());
        (name.clone(), format!("the cue `{name}`"))
    } else {
        let (kind, query, find): (_, _, fn(&str, &str) -> _) = match &suspect.section {
            Some(title) => ("section", title.as_str(), blocks::section),
            None => ("text", suspect.text.as_deref().unwrap_or_default(), blocks::passage),
        };
        let files = INSTRUCTION_FILES.into_iter().filter_map(|file| {
            let markdown = text::read(&project.path(file), FILE_LIMIT).ok()?;
            Some(find(&markdown, query).with_context(|| format!("in {file}")).map(|range| (file, markdown, range)))
        });
        let missing =
            || user_error(format!("there is no {INSTRUCTIONS} to look for the {kind} in"), "pin a commit that has one");
        let (file, mut markdown, range) = files.min_by_key(Result::is_err).ok_or_else(missing)??;
        let block: String = markdown.drain(range).collect();
        match bare.bare_mode {
            true => only.system_prompt = Some(block),
            false => only.files.push((file.into(), block)),
        }
        without.files.push((file.into(), markdown));
        let first_words = query.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).take(4);
        let quoted = text::one_line(query.trim_start_matches('#'), 40);
        (first_words.collect::<Vec<_>>().join("-").to_lowercase(), format!("the {kind} \"{quoted}\" of {file}"))
    };
    Ok([
        Arm::new(Role::Only(name.clone()), format!("bare, plus {block}"), only),
        Arm::new(Role::Without(name), format!("full, minus {block}"), without),
    ])
}

/// `None` in a repository that is not a scaffold project.
pub fn load_config(project: &Project) -> Result<Option<Config>> {
    project.path(CONFIG).exists().then(|| Config::load(project)).transpose()
}

/// Sets `cues.off`, and preserves the rest of the file.
pub fn set_cues_off(plan: &mut Plan, off: &[String]) -> Result<()> {
    let mut config: DocumentMut = plan.text(CONFIG)?.unwrap_or_default().parse()?;
    let as_written = |item: &toml_edit::Item, wanted: &str| {
        let mut keys = item.as_table_like().into_iter().flat_map(|table| table.iter().map(|(key, _)| key));
        keys.find(|key| key.eq_ignore_ascii_case(wanted)).unwrap_or(wanted).to_owned()
    };
    let name = as_written(config.as_item(), "cues");
    let section = config.entry(&name).or_insert(toml_edit::table());
    let key = as_written(section, "off");
    section[key] = toml_edit::value(Array::from_iter(off));
    plan.write_text(CONFIG, &config.to_string())
}

/// The names of a project's cues.
pub struct Cues {
    on: Vec<String>,
    off: Vec<String>,
}

impl Cues {
    pub fn of(project: &Project) -> Result<Self> {
        let is_wired = Settings::load(project.root(), settings::SHARED).is_ok_and(|file| file.our_hooks().count() > 0);
        let config = load_config(project)?.filter(|_| is_wired).ok_or_else(|| {
            user_error("cues need scaffold's hooks, and there are none", "pin a commit from after `scaffold init`")
        })?;
        let on = Library::read(project, &config).entries.into_iter().filter(|entry| !entry.off).map(|entry| entry.name);
        Ok(Self { on: on.collect(), off: config.cues.off })
    }

    pub fn all(&self) -> Vec<String> {
        [self.on.as_slice(), &self.off].concat()
    }
}
