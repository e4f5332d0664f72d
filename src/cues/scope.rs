//! What a cue can see of one event. Nothing is computed until a cue reads it.

use std::path::{Component, Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use chrono::{DateTime, Utc};
use minijinja::Value;
use minijinja::value::Object;
use serde::{Deserialize, Serialize};

use super::cue::{Cue, Flaw, Moment};
use super::template::Source;
use super::{Occasion, fact};
use crate::facts::Facts;
use crate::facts::session::Session;
use crate::model::shell;
use crate::store::config::Config;
use crate::sys::process::{self, Finished};
use crate::{text, transcript};

const RUN_LIMIT: Duration = Duration::from_secs(10);
/// For all of one event's commands together, well inside the client's limit on a hook.
const RUNS_LIMIT: Duration = Duration::from_secs(30);
const KEPT_CHARACTERS: usize = 2000;

/// The event itself.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Cause {
    pub moment: Moment,
    pub prompt: Option<String>,
    pub tool: Option<String>,
    pub call: Option<String>,
    pub command: Option<String>,
    /// From the project's root, if it is inside.
    pub file: Option<String>,
    pub writes: bool,
    pub failed: bool,
    pub interrupts: bool,
    pub resumed: bool,
    pub subagent: bool,
}

impl Cause {
    /// What tells one step from another.
    pub fn subject(&self) -> &str {
        [&self.command, &self.file, &self.tool].into_iter().flatten().next().map_or("", String::as_str)
    }

    pub fn to_keep(&self, config: &Config) -> Self {
        let kept =
            |words: &Option<String>| Some(text::clip(&transcript::redact(config, words.as_ref()?), KEPT_CHARACTERS));
        Self { prompt: kept(&self.prompt), command: kept(&self.command), ..self.clone() }
    }
}

#[derive(Clone)]
pub struct Scope {
    pub facts: Arc<Facts>,
    pub session: Arc<Session>,
    pub cause: Arc<Cause>,
    pub now: DateTime<Utc>,
    /// Caches may be written.
    pub is_live: bool,
    /// Until when `run` commands may run, if at all.
    runs_until: Option<Instant>,
    commands: Arc<OnceLock<Vec<String>>>,
}

impl Scope {
    pub fn new(facts: &Arc<Facts>, occasion: &Occasion, started: bool) -> Self {
        let step = occasion.step;
        let root = facts.project.root();
        let cause = Cause {
            moment: occasion.moment,
            prompt: occasion.prompt.map(Into::into),
            tool: step.map(|step| step.tool.clone()),
            call: step.map(|step| step.id.clone()).filter(|id| !id.is_empty()),
            command: step.and_then(|step| step.command.clone()),
            file: step
                .and_then(|step| step.file.as_ref())
                .map(|file| from_root(root, &occasion.cwd.unwrap_or(root).join(file))),
            writes: step.is_some_and(|step| step.writes_file),
            failed: step.is_some_and(|step| step.failed),
            interrupts: occasion.interrupts,
            resumed: started && occasion.moment == Moment::Start,
            subagent: occasion.agent.is_some(),
        };
        Self {
            facts: facts.clone(),
            session: Session::new(&facts.project, occasion.session, occasion.agent, occasion.transcript).into(),
            cause: cause.into(),
            now: facts.now,
            is_live: false,
            runs_until: None,
            commands: Arc::default(),
        }
    }

    pub fn live(self) -> Self {
        Self { is_live: true, ..self.running_commands() }
    }

    pub fn running_commands(self) -> Self {
        Self { runs_until: Some(Instant::now() + RUNS_LIMIT), ..self }
    }

    pub fn with_cause(&self, cause: Cause) -> Self {
        Self { cause: cause.into(), commands: Arc::default(), ..self.clone() }
    }

    pub fn commands(&self) -> &[String] {
        self.commands.get_or_init(|| self.cause.command.as_deref().map(shell::commands).unwrap_or_default())
    }

    /// What `about` is compared with.
    pub fn topic(&self) -> Option<String> {
        match self.cause.moment {
            Moment::Tick => self.facts.queue().first.clone(),
            _ => self.cause.prompt.clone(),
        }
    }

    pub fn view(&self, cue: &Cue) -> Arc<View> {
        Arc::new(View {
            scope: self.clone(),
            command: cue.run.clone(),
            run: OnceLock::new(),
            memo: fact::Memo::default(),
        })
    }
}

fn from_root(root: &Path, file: &Path) -> String {
    let mut tidy = PathBuf::new();
    for part in file.components() {
        match part {
            Component::ParentDir => drop(tidy.pop()),
            other => tidy.push(other),
        }
    }
    let inside = |path: &Path| path.strip_prefix(root).ok().map(Path::to_owned);
    // The client may know the project by a link to it.
    let through_link = || {
        let mut folders = tidy.ancestors().skip(1);
        folders.find_map(|folder| Some(inside(&folder.canonicalize().ok()?)?.join(tidy.strip_prefix(folder).ok()?)))
    };
    inside(&tidy).or_else(through_link).unwrap_or_else(|| tidy.clone()).to_string_lossy().into_owned()
}

/// One cue's view of the event: the scope, and the cue's own command.
pub struct View {
    pub scope: Scope,
    pub memo: fact::Memo,
    command: Option<Source>,
    run: OnceLock<Option<Finished>>,
}

impl View {
    pub fn facts(self: &Arc<Self>) -> Value {
        Value::from_object(Group { view: self.clone(), prefix: String::new() })
    }

    /// The cue's command runs even if no fact of it is read.
    pub fn render(self: &Arc<Self>, body: &Source) -> Result<String, Flaw> {
        self.run();
        body.render(self.facts())
    }

    pub fn run(&self) -> Option<&Finished> {
        let (line, Scope { facts, cause, runs_until, .. }) = (self.command.as_ref()?, &self.scope);
        let run = || {
            let limit = RUN_LIMIT.min((*runs_until)?.saturating_duration_since(Instant::now()));
            // Values travel as variables, so no file's name is ever read as shell.
            let value =
                |value: &Option<String>| text::clip(value.as_deref().unwrap_or_default(), 20_000).replace('\0', "");
            let mut command = process::shell(&format!("exec 2>&1; {}", line.text));
            command.current_dir(facts.project.root());
            command.env("SCAFFOLD_FILE", value(&cause.file)).env("SCAFFOLD_COMMAND", value(&cause.command));
            let unstarted = |error: std::io::Error| Finished {
                code: Some(127),
                timed_out: false,
                stdout: error.to_string(),
                stderr: String::new(),
            };
            Some(process::run_limited(&mut command, b"", limit).unwrap_or_else(unstarted))
        };
        self.run.get_or_init(run).as_ref()
    }

    /// Whether the cue needed its command, and commands are not run.
    pub fn lacks_run(&self) -> bool {
        self.run.get().is_some_and(Option::is_none)
    }

    pub fn run_flaw(&self) -> Option<Flaw> {
        let (finished, line) = (self.run.get()?.as_ref()?, self.command.as_ref()?.line);
        if finished.timed_out {
            let hint = format!(
                "make it end within {} s; one event's commands have {} s in all",
                RUN_LIMIT.as_secs(),
                RUNS_LIMIT.as_secs()
            );
            return Some(Flaw::new(line, "`run` took too long, and was cut off", hint));
        }
        let what = || {
            format!("`run` could not start: {}", transcript::excerpt(&self.scope.facts.config, &finished.stdout, 200))
        };
        matches!(finished.code, Some(126 | 127)).then(|| Flaw::new(line, what(), "check the program's name, and PATH"))
    }
}

/// The facts whose names begin with `prefix`.
struct Group {
    view: Arc<View>,
    prefix: String,
}

impl std::fmt::Debug for Group {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}*", self.prefix)
    }
}

impl Object for Group {
    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        let name = format!("{}{}", self.prefix, key.as_str()?);
        let group = || {
            let prefix = format!("{name}.");
            let exists = fact::names().any(|name| name.starts_with(&prefix));
            exists.then(|| Value::from_object(Self { view: self.view.clone(), prefix }))
        };
        fact::read(&name, &self.view).or_else(group)
    }
}
