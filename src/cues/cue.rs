//! One cue: its fields, and all that can be wrong with them.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::front_matter::{self, Field};
use super::pattern::Pattern;
use super::template::{self, Source};
use crate::store::config::Span;
use crate::text;

const FIELDS: [&str; 9] = ["on", "when", "prompt", "command", "file", "about", "run", "every", "action"];

/// Declares an enum that people write in lower case.
macro_rules! words {
    ($name:ident { $($variant:ident = $word:literal),* $(,)? }) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
        #[serde(rename_all = "lowercase")]
        pub enum $name { $($variant),* }

        impl $name {
            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $word),* }
            }

            fn read(word: &str, field: &Field) -> Result<Self, Flaw> {
                match word.to_lowercase().as_str() {
                    $($word => Ok(Self::$variant),)*
                    other => Err(field.flaw(format!("unknown value `{word}`"), text::did_you_mean(other, [$($word),*]))),
                }
            }
        }
    };
}

words!(Moment {
    Start = "start",
    Tick = "tick",
    Prompt = "prompt",
    Before = "before",
    After = "after",
    Subagent = "subagent",
    Compact = "compact",
    Stop = "stop",
});
words!(Action { Tell = "tell", Hold = "hold", Deny = "deny" });

impl Moment {
    pub fn is_step(self) -> bool {
        matches!(self, Self::Before | Self::After)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Every {
    Once,
    Time(Duration),
    Steps(u64),
    Tokens(u64),
}

impl Every {
    fn parse(written: &str) -> Option<Self> {
        let written = written.to_lowercase().replace([',', '_'], "");
        let count = |unit: &str| {
            let number = written.trim_end_matches('s').strip_suffix(unit)?.trim();
            let scaled = |suffix, scale| Some((number.strip_suffix(suffix)?, scale));
            let (digits, scale) = scaled('k', 1e3).or(scaled('m', 1e6)).unwrap_or((number, 1.0));
            let count = digits.trim().parse::<f64>().ok()? * scale;
            (1.0..1e12).contains(&count).then_some(count as u64)
        };
        let time = || Span::try_from(serde_json::json!(written)).ok().map(|span| Self::Time(span.0));
        let once = (written == "once").then_some(Self::Once);
        once.or(count("step").map(Self::Steps)).or(count("token").map(Self::Tokens)).or_else(time)
    }
}

impl fmt::Display for Every {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Once => f.write_str("once"),
            Self::Time(time) => humantime::format_duration(time).fmt(f),
            Self::Steps(steps) => f.write_str(&text::count(steps, "step")),
            Self::Tokens(tokens) if tokens % 1000 == 0 => write!(f, "{}k tokens", tokens / 1000),
            Self::Tokens(tokens) => f.write_str(&text::count(tokens, "token")),
        }
    }
}

/// What is wrong with a cue, where, and how to mend it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Flaw {
    pub line: usize,
    pub what: String,
    pub hint: String,
}

impl Flaw {
    pub fn new(line: usize, what: impl Into<String>, hint: impl Into<String>) -> Self {
        Self { line, what: what.into(), hint: hint.into() }
    }

    pub fn describe(&self, file: &str) -> String {
        format!("{file}:{}: {} (hint: {})", self.line, self.what, self.hint)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Cue {
    pub on: Vec<Moment>,
    pub when: Option<Source>,
    pub prompt: Vec<Pattern>,
    pub command: Vec<Pattern>,
    pub file: Vec<Pattern>,
    pub about: Option<String>,
    pub run: Option<Source>,
    pub every: Option<Every>,
    pub action: Action,
    pub body: Source,
}

impl Cue {
    /// Checks everything that can be checked with no event at hand.
    pub fn parse(source: &str) -> Result<Self, Flaw> {
        let document = front_matter::split(source)?;
        if let Some(unknown) = document.fields.iter().find(|field| !FIELDS.contains(&field.name.as_str())) {
            let what = format!("unknown field `{}`", unknown.name);
            return Err(Flaw::new(unknown.line, what, text::did_you_mean(&unknown.name, FIELDS)));
        }
        let field = |name: &str| document.fields.iter().find(|field| field.name == name);
        let code = |name| field(name).map(|field| Ok(Source { text: field.text()?, line: field.line })).transpose();
        let patterns = |name, values: fn(&Field) -> _, compile: fn(&str) -> Result<Pattern, String>, hint: &str| {
            let Some(field) = field(name) else { return Ok(Vec::new()) };
            let values: Result<Vec<String>, Flaw> = values(field);
            values?.iter().map(|value| compile(value).map_err(|cause| field.flaw(cause, hint))).collect()
        };
        let regex_hint = "it is a regular expression: put `\\` before a bracket or sign that is meant as itself";
        let mut cue = Self {
            on: field("on").map(moments).transpose()?.unwrap_or_default(),
            when: code("when")?,
            prompt: patterns("prompt", Field::patterns, Pattern::any_case, regex_hint)?,
            command: patterns("command", Field::patterns, Pattern::regex, regex_hint)?,
            file: patterns(
                "file",
                Field::list,
                Pattern::glob,
                "write a glob such as `src/**/*.rs`; `when` can leave files out",
            )?,
            about: field("about").map(Field::text).transpose()?,
            run: code("run")?,
            every: field("every").map(every).transpose()?,
            action: field("action").map_or(Ok(Action::Tell), |field| Action::read(&field.text()?, field))?,
            body: Source { text: document.body.trim_end().into(), line: document.body_line },
        };
        if cue.on.is_empty() {
            cue.on = cue.implied_moments();
        }
        cue.check_together(field)?;
        template::check(&cue)?;
        Ok(cue)
    }

    pub fn is_gate(&self) -> bool {
        self.action != Action::Tell
    }

    fn implied_moments(&self) -> Vec<Moment> {
        let on_step = !self.command.is_empty() || !self.file.is_empty();
        let implied = [
            (Moment::Tick, self.about.is_some()),
            (Moment::Prompt, self.about.is_some() || !self.prompt.is_empty()),
            (if self.is_gate() { Moment::Before } else { Moment::After }, on_step),
        ];
        implied.into_iter().filter_map(|(moment, is_implied)| is_implied.then_some(moment)).collect()
    }

    /// Fields that are each right, and together could never do what was meant.
    fn check_together<'a>(&self, field: impl Fn(&str) -> Option<&'a Field>) -> Result<(), Flaw> {
        use Moment::{After, Before, Prompt, Tick};
        if self.on.is_empty() {
            return Err(Flaw::new(1, "it has no `on`", "name its moments, as in `on: tick`"));
        }
        for (name, moments) in [
            ("prompt", &[Prompt][..]),
            ("about", &[Prompt, Tick]),
            ("command", &[Before, After]),
            ("file", &[Before, After]),
        ] {
            if let Some(field) = field(name).filter(|_| !moments.iter().any(|moment| self.on.contains(moment))) {
                let names: Vec<&str> = moments.iter().map(|moment| moment.name()).collect();
                return Err(field.flaw(
                    "it applies at none of the cue's moments",
                    format!("add `{}` to `on`", names.join("` or `")),
                ));
            }
        }
        if let Some(field) = field("command").filter(|_| self.command.iter().any(Pattern::spans_commands)) {
            let hint = "for the whole line, write `when: '| sh' in step.command`";
            return Err(field.flaw("it sees one simple command at a time, so never `|` or `&&`", hint));
        }
        if let Some(field) = field("action").filter(|_| self.is_gate()) {
            if self.on != [Before] {
                return Err(field.flaw("only a step that has yet to run can be refused", "write `on: before`"));
            }
            if self.command.is_empty() && self.file.is_empty() && self.when.is_none() {
                return Err(field.flaw("it would refuse every step", "add `command`, `file` or `when`"));
            }
        }
        if let Some(field) = field("every").filter(|_| self.action == Action::Deny) {
            return Err(field.flaw("`deny` refuses every time", "remove `every`, or write `action: hold`"));
        }
        if self.body.text.is_empty() {
            return Err(Flaw::new(
                self.body.line - 1,
                "it has no text",
                "write what the agent is told below this line",
            ));
        }
        Ok(())
    }
}

fn moments(field: &Field) -> Result<Vec<Moment>, Flaw> {
    field.list()?.iter().flat_map(|item| item.split_whitespace()).map(|word| Moment::read(word, field)).collect()
}

fn every(field: &Field) -> Result<Every, Flaw> {
    let written = field.text()?;
    let hint = "write `once`, `30m`, `20 steps` or `40k tokens`";
    Every::parse(&written).ok_or_else(|| field.flaw(format!("`{written}` is no distance"), hint))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn distances_are_read_as_people_write_them() {
        for (written, meant) in [
            ("Once", "once"),
            ("30M", "30m"),
            ("2 hours", "2h"),
            ("1 step", "1 step"),
            ("20steps", "20 steps"),
            ("40K Tokens", "40k tokens"),
            ("40,000 tokens", "40k tokens"),
            ("1.5m tokens", "1500k tokens"),
        ] {
            assert_eq!(Every::parse(written).unwrap().to_string(), meant);
        }
        for wrong in ["20", "-3 steps", "nan tokens", "often"] {
            assert_eq!(Every::parse(wrong), None, "{wrong}");
        }
    }

    #[test]
    fn a_chain_as_long_as_a_cue_can_be_overflows_no_stack() {
        let [signs, sum] = ["-", "1+"].map(|link| link.repeat(20_000) + "1");
        let cue = Cue::parse(&format!("---\non: tick\nwhen: {signs}\n---\n{{{{ {sum} }}}}")).unwrap();
        assert_eq!(cue.when.unwrap().holds(().into()), Ok(true));
        assert_eq!(cue.body.render(().into()), Ok("20001".into()));
    }

    #[test]
    fn a_flaw_names_its_line_and_its_mend() {
        for (source, expected) in [
            ("Be brief.", ":1: it has no front matter"),
            ("---\non: tick\nBe brief.", ":3: this line is no field"),
            ("\n---\non: tick\n", ":2: the front matter never ends"),
            ("---\non: tick\ncomand: x\n---\nx", ":3: unknown field `comand` (hint: did you mean `command`?)"),
            ("---\non: [tick, befor]\n---\nx", ":2: `on`: unknown value `befor` (hint: did you mean `before`?)"),
            ("---\non: tick\nOn: stop\n---\nx", ":3: `on` is set twice"),
            ("---\n\ncommand: git (push\n---\nx", ":3: `command`: unclosed group"),
            ("---\nfile: src/{a\n---\nx", ":2: `file`: unclosed alternate group"),
            ("---\ncommand: curl.*\\|\\s*sh\n---\nx", ":2: `command`: it sees one simple command at a time"),
            ("---\nfile: ['*.rs', '!main.rs']\n---\nx", ":2: `file`: `!` leaves nothing out"),
            ("---\ncommand:\n---\nx", ":2: `command`: it has no value"),
            ("---\non: tick\ncommand: x\n---\nx", ":3: `command`: it applies at none"),
            ("---\non: after\ncommand: x\naction: deny\n---\nx", ":4: `action`: only a step that has yet to run"),
            ("---\non: before\naction: deny\n---\nx", ":3: `action`: it would refuse every step"),
            ("---\non: tick\nevery: 20\n---\nx", ":3: `every`: `20` is no distance"),
            ("---\non: tick\n---\n\n", ":3: it has no text"),
            ("---\non: tick\nwhen: queue.open >\n---\nx", ":3: syntax error"),
            (
                "---\non: tick\nwhen: queue.opn\n---\nx",
                ":3: unknown fact `queue.opn` (hint: did you mean `queue.open`?)",
            ),
            (
                "---\non: tick\n---\nx\n{{ intnet.hours }}",
                ":5: unknown fact `intnet.hours` (hint: did you mean `intent.hours`?)",
            ),
            ("---\non: tick\n---\nx\n{% if now %}", ":5: syntax error"),
            ("---\non: tick\n---\n{{ run.output }}", ":4: `run.output` has no command to come from"),
        ] {
            let flaw = Cue::parse(source).unwrap_err().describe("");
            assert!(flaw.starts_with(expected), "{source:?}: {flaw}");
        }
    }
}
