//! The probe file: a prompt, a commit, the behaviours to count and the changes to try.

use std::collections::HashSet;
use std::ops::Range;

use anyhow::Result;
use globset::{GlobBuilder, GlobMatcher};
use regex::Regex;
use serde::Deserialize;
use toml_edit::{Document, Item, TableLike};

use crate::error::user_error;
use crate::store::config::Span;
use crate::text;

pub const SIZE_LIMIT: u64 = 256 << 10;
pub const MAX_RUNS: u32 = 100;
const MAX_COMPACTIONS: u32 = 30;
const MAX_ENTRIES: usize = 20;
const EFFORTS: [&str; 5] = ["low", "medium", "high", "xhigh", "max"];

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Probe {
    pub prompt: String,
    pub commit: String,
    pub runs: Option<u32>,
    pub max_usd: Option<f64>,
    pub timeout: Option<Span>,
    pub model: Option<String>,
    pub effort: Option<String>,
    pub permission_mode: Option<String>,
    pub allow: Option<Vec<String>>,
    /// Bare arms use the client's own `--bare`.
    #[serde(default)]
    pub bare_mode: bool,
    pub arms: Option<Vec<String>>,
    #[serde(default, rename = "behaviour", alias = "behavior")]
    pub behaviours: Vec<Behaviour>,
    #[serde(default, rename = "candidate")]
    pub candidates: Vec<Candidate>,
    #[serde(default, rename = "suspect")]
    pub suspects: Vec<Suspect>,
    pub fidelity: Option<Fidelity>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Behaviour {
    pub name: String,
    /// If set, the unwanted outcome is a run that does not show it.
    #[serde(default)]
    pub wanted: bool,
    pub reply: Option<Pattern>,
    pub tool: Option<String>,
    pub input: Option<Pattern>,
    pub changed: Option<Glob>,
    pub command: Option<String>,
    pub exit: Option<u8>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Candidate {
    pub name: String,
    pub rule: Option<String>,
    pub cue: Option<String>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Suspect {
    pub section: Option<String>,
    pub text: Option<String>,
    pub cue: Option<String>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Fidelity {
    pub compactions: Vec<u32>,
    /// A prompt that is sent once, at the start of each run.
    pub opening: Option<String>,
    /// A prompt that is sent before each compaction, since the client will not compact an empty conversation.
    pub filler: Option<String>,
}

#[derive(Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct Pattern(pub Regex);

impl TryFrom<String> for Pattern {
    type Error = String;

    fn try_from(pattern: String) -> Result<Self, String> {
        // In double quotes TOML reads `\b` as a backspace, which would silently never match.
        if pattern.is_empty() || pattern.contains('\u{8}') {
            return Err("the regex is empty, or has `\\b` in double quotes; write it in single quotes".into());
        }
        Regex::new(&pattern).map(Self).map_err(|error| text::one_line(&error.to_string(), 200))
    }
}

#[derive(Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct Glob(pub GlobMatcher);

impl TryFrom<String> for Glob {
    type Error = String;

    fn try_from(glob: String) -> Result<Self, String> {
        if glob.is_empty() || glob.starts_with(['/', '~']) || glob.split('/').any(|part| part == "..") {
            return Err(format!("`{glob}` is not a path inside the project; write one such as \"src/**/*.rs\""));
        }
        let inside = if glob.ends_with('/') { "**" } else { "" };
        let glob = format!("{}{inside}", glob.trim_start_matches("./"));
        let built = GlobBuilder::new(&glob).literal_separator(true).case_insensitive(true).build();
        built.map(|glob| Self(glob.compile_matcher())).map_err(|error| error.to_string())
    }
}

/// Whether it is valid as a file name and as part of an arm's name.
pub fn is_name(name: &str) -> bool {
    let is_valid = |c: char| c.is_alphanumeric() || c == '-' || c == '_';
    name.len() <= 60 && name.starts_with(char::is_alphanumeric) && name.chars().all(is_valid)
}

impl Probe {
    /// `file` is its name in error messages.
    pub fn parse(file: &str, source: &str) -> Result<Self> {
        let error_at = |span: Option<Range<usize>>, message: &str| {
            let span = span.filter(|span| !span.is_empty() || span.start > 0);
            let line = span.map(|span| format!(":{}", source[..span.start].matches('\n').count() + 1));
            let (message, hint) = explain(message.trim());
            user_error(format!("{file}{}: {message}", line.unwrap_or_default()), hint)
        };
        let document = Document::parse(source).map_err(|error| error_at(error.span(), error.message()))?;
        let mut lowered = source.to_owned();
        lower_case_keys(document.as_table(), &mut lowered);
        let mut probe: Self =
            toml_edit::de::from_str(&lowered).map_err(|error| error_at(error.span(), error.message()))?;
        probe.effort = probe.effort.map(|effort| effort.to_lowercase());
        probe.check().map_err(|(message, hint)| user_error(format!("{file}: {message}"), hint))?;
        if let Some(fidelity) = &mut probe.fidelity {
            // Every level is compared with level 0.
            fidelity.compactions.push(0);
            fidelity.compactions.sort_unstable();
            fidelity.compactions.dedup();
        }
        Ok(probe)
    }

    fn check(&self) -> Result<(), (String, String)> {
        let require =
            |condition: bool, message: &str, hint: &str| condition.then_some(()).ok_or((message.into(), hint.into()));
        let is_set = |value: &Option<String>| value.as_ref().is_some_and(|value| !value.trim().is_empty());
        let one_of = |kinds: &[bool]| kinds.iter().filter(|kind| **kind).count() == 1;

        require(!self.prompt.trim().is_empty(), "`prompt` is empty", "write the prompt that led to the behaviour")?;
        let runs = self.runs.is_none_or(|runs| (1..=MAX_RUNS).contains(&runs));
        require(runs, &format!("`runs` must be from 1 to {MAX_RUNS}"), "remove the line to get 4")?;
        let cap = self.max_usd.is_none_or(|usd| usd.is_finite() && usd > 0.0);
        require(cap, "`max_usd` must be above 0", "set it to the maximum cost of the whole probe")?;
        require(self.timeout.is_none_or(|span| !span.0.is_zero()), "`timeout` must be above 0", "try \"20m\"")?;
        if let Some(effort) = self.effort.as_deref().filter(|effort| !EFFORTS.contains(effort)) {
            return Err((format!("unknown effort `{effort}`"), text::did_you_mean(effort, EFFORTS)));
        }
        require(
            !self.behaviours.is_empty(),
            "there is no behaviour to count",
            "add a [[behaviour]] with a `name` and one of `reply`, `tool`, `changed` or `command`",
        )?;
        require(
            self.behaviours.len().max(self.candidates.len()).max(self.suspects.len()) <= MAX_ENTRIES,
            &format!("a probe can have at most {MAX_ENTRIES} each of behaviours, candidates and suspects"),
            "split it in two",
        )?;

        let mut names = HashSet::new();
        for behaviour @ Behaviour { name, tool, command, .. } in &self.behaviours {
            let is_new = !name.trim().is_empty() && names.insert(name);
            require(
                is_new,
                &format!("the behaviour name `{name}` is empty or used twice"),
                "give each behaviour a unique name",
            )?;
            require(
                one_of(&[behaviour.reply.is_some(), is_set(tool), behaviour.changed.is_some(), is_set(command)])
                    && (behaviour.input.is_none() || is_set(tool))
                    && (behaviour.exit.is_none() || is_set(command)),
                &format!("behaviour `{name}` needs exactly one of `reply`, `tool`, `changed` or `command`"),
                "give each test a [[behaviour]] of its own; `input` goes with `tool`, and `exit` with `command`",
            )?;
        }
        for Candidate { name, rule, cue } in &self.candidates {
            require(is_name(name), &format!("`{name}` is not a valid candidate name"), "use letters, digits, - and _")?;
            let message = format!("candidate `{name}` needs exactly one of `rule` or `cue`");
            require(one_of(&[is_set(rule), is_set(cue)]), &message, "give a rule's text, or a cue file's whole text")?;
        }
        for Suspect { section, text, cue } in &self.suspects {
            let message = "a suspect needs exactly one of `section`, `text` or `cue`";
            require(
                one_of(&[is_set(section), is_set(text), is_set(cue)]),
                message,
                "give each a [[suspect]] of its own",
            )?;
            require(
                !(self.bare_mode && is_set(cue)),
                "a cue cannot be a suspect with `bare_mode`, in which the client runs no hooks",
                "remove `bare_mode`",
            )?;
        }
        let Some(Fidelity { compactions, .. }) = &self.fidelity else { return Ok(()) };
        require(
            compactions.iter().max().is_some_and(|most| (1..=MAX_COMPACTIONS).contains(most)),
            &format!("`compactions` needs a level above 0, and none above {MAX_COMPACTIONS}"),
            "try `compactions = [0, 1, 2, 4]`",
        )?;
        require(
            self.candidates.is_empty() && self.suspects.is_empty(),
            "a fidelity probe takes no candidate or suspect",
            "move them to a probe of their own",
        )
    }
}

/// Edits in place, so that the positions in errors remain correct.
fn lower_case_keys(table: &dyn TableLike, source: &mut String) {
    for (name, item) in table.iter() {
        let inner: Vec<&dyn TableLike> = match item {
            Item::ArrayOfTables(tables) => tables.iter().map(|table| table as &dyn TableLike).collect(),
            _ => item.as_table_like().into_iter().collect(),
        };
        let headers = item.as_array_of_tables().into_iter().flatten().filter_map(toml_edit::Table::span);
        let first_line = |span: Range<usize>| span.start..span.start + source[span].lines().next().map_or(0, str::len);
        let spans: Vec<_> = headers.map(first_line).chain(table.key(name).and_then(toml_edit::Key::span)).collect();
        for span in spans {
            source[span].make_ascii_lowercase();
        }
        inner.into_iter().for_each(|table| lower_case_keys(table, source));
    }
}

/// Turns the parser's message into a cause and a hint.
fn explain(message: &str) -> (String, String) {
    let mut quoted = message.split('`').skip(1).step_by(2);
    match quoted.next() {
        Some(key) if message.starts_with("unknown field") => {
            let hint = text::did_you_mean(key, quoted);
            (format!("unknown key `{key}`"), format!("{hint} (the probe's own keys go above the first [[table]])"))
        }
        Some(key) if message.starts_with("missing field") => {
            (format!("`{key}` is missing"), "add it; `scaffold ablate new NAME` writes an example".into())
        }
        _ if message.contains("map, expected a sequence") => {
            ("this table needs double brackets".into(), "write it as in [[behaviour]]".into())
        }
        _ => (message.into(), "write `key = value`, with plain spaces, and straight quotes only around text".into()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::error::describe;

    const HEAD: &str = "prompt = 'Go'\ncommit = 'HEAD'\n";
    const BEHAVIOUR: &str = "[[behaviour]]\nname = 'b'\nreply = 'x'\n";

    #[test]
    fn keys_are_case_insensitive_and_values_are_not() {
        let source = "Prompt = 'Go'\nCOMMIT = 'HEAD'\n[[Behavior]]\nName = 'A'\nReply = 'X'\n\
            [[Behavior]]\nName = 'B'\nTool = 'Bash'\n[Fidelity]\nCompactions = [2, 1]";
        let probe = Probe::parse("p.toml", source).unwrap();
        assert_eq!((probe.prompt.as_str(), probe.behaviours[1].name.as_str()), ("Go", "B"));
        assert_eq!(probe.fidelity.unwrap().compactions, [0, 1, 2]);
    }

    #[test]
    fn errors_give_the_location_the_cause_and_a_hint() {
        for (top, tail, expected) in [
            ("rnus = 4\n", "", "p.toml:3: unknown key `rnus` (hint: did you mean `runs`?"),
            ("runs = 0\n", "", "from 1 to 100"),
            ("max_usd = nan\n", "", "above 0"),
            ("timeout = 5\n", "", "give its unit"),
            ("effort = 'hihg'\n", "", "did you mean `high`?"),
            ("", "runs = 4", "go above the first"),
            ("", "tool = 'Bash'", "exactly one of"),
            ("", "exit = 1", "`exit` with `command`"),
            ("", BEHAVIOUR, "used twice"),
            ("", "[[behaviour]]\nname = 'c'\nreply = '('", "p.toml:8: regex parse error"),
            ("", "[[behaviour]]\nname = 'c'\nreply = \"\\bword\"", "single quotes"),
            ("", "[[behaviour]]\nname = 'c'\nchanged = '../x'", "not a path inside the project"),
            ("", "[candidate]\nname = 'c'", "double brackets"),
            ("", "[[candidate]]\nname = '../c'\ncue = 'x'", "is not a valid candidate name"),
            ("", "[[candidate]]\nrule = 'x'", "`name` is missing"),
            ("bare_mode = true\n", "[[suspect]]\ncue = 'intent'", "runs no hooks"),
            ("", "[fidelity]\ncompactions = [0, 1000]", "none above 30"),
            ("", "[[suspect", "p.toml:6:"),
        ] {
            let error = describe(&Probe::parse("p.toml", &format!("{HEAD}{top}{BEHAVIOUR}{tail}")).unwrap_err());
            assert!(error.contains(expected), "{error}");
        }
    }
}
