//! A cue's `when` and its body, through minijinja.

use std::collections::HashSet;
use std::panic::resume_unwind;
use std::sync::OnceLock;
use std::thread;

use minijinja::syntax::SyntaxConfig;
use minijinja::{Environment, Error, ErrorKind, UndefinedBehavior, Value};
use serde::{Deserialize, Serialize};

use super::cue::{Cue, Flaw};
use super::fact;
use crate::text;

/// Instructions that one template may run: a loop over some thousands of items.
const FUEL: u64 = 100_000;
const NO_SUCH_CALL: &str = "use minijinja's filters and tests, as in `prompt | lower is startingwith('fix')`";

/// Code from a cue's file, and the line on which it starts.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Source {
    pub text: String,
    pub line: usize,
}

impl Source {
    pub fn holds(&self, facts: Value) -> Result<bool, Flaw> {
        self.with_stack(|text| Ok(environment().compile_expression_owned(text.to_owned())?.eval(facts)?.is_true()))
    }

    pub fn render(&self, facts: Value) -> Result<String, Flaw> {
        self.with_stack(|text| environment().render_str(text, facts))
    }

    /// minijinja recurses once for each link of a chain such as `a + b + …`, so long code gets a stack to match.
    fn with_stack<T: Send>(&self, work: impl FnOnce(&str) -> Result<T, Error> + Send) -> Result<T, Flaw> {
        let work = || work(&self.text).map_err(|error| self.flaw(&error));
        if self.text.len() < 1024 {
            return work();
        }
        thread::scope(|scope| {
            let working =
                thread::Builder::new().stack_size((2 << 20) + (self.text.len() << 11)).spawn_scoped(scope, work);
            let too_long = |error| Flaw::new(self.line, format!("cannot run it: {error}"), "make it shorter");
            working.map_err(too_long)?.join().unwrap_or_else(|panic| resume_unwind(panic))
        })
    }

    fn flaw(&self, error: &Error) -> Flaw {
        let line = self.line + error.line().map_or(0, |line| line.saturating_sub(1));
        let what = error.detail().map_or(error.kind().to_string(), |detail| format!("{}: {detail}", error.kind()));
        match error.kind() {
            ErrorKind::OutOfFuel => {
                Flaw::new(line, "the template ran too long, and was cut off", "make its loops shorter")
            }
            ErrorKind::SyntaxError => {
                let hint = "`when` is a bare Jinja expression, as in `queue.open > 3 and git.unpushed`, and the text a Jinja template";
                Flaw::new(line, what, hint)
            }
            ErrorKind::UnknownFilter | ErrorKind::UnknownTest | ErrorKind::UnknownMethod => {
                Flaw::new(line, what, NO_SUCH_CALL)
            }
            _ => Flaw::new(line, what, "correct it, and try it with `scaffold cues test`"),
        }
    }

    fn check_names(&self, names: HashSet<String>, has_command: bool) -> Result<(), Flaw> {
        let mut names: Vec<String> = names.into_iter().collect();
        names.sort();
        for name in names {
            let line = self.line + self.text.lines().position(|line| line.contains(&name)).unwrap_or(0);
            if !fact::is_fact(&name) && environment().globals().all(|(global, _)| global != name) {
                return Err(Flaw::new(
                    line,
                    format!("unknown fact `{name}`"),
                    text::did_you_mean(&name, fact::names()),
                ));
            }
            if name.starts_with("run.") && !has_command {
                return Err(Flaw::new(line, format!("`{name}` has no command to come from"), "add a `run` field"));
            }
        }
        Ok(())
    }
}

/// Finds bad syntax and unknown facts.
pub fn check(cue: &Cue) -> Result<(), Flaw> {
    if let Some(when) = &cue.when {
        let names = when.with_stack(|text| {
            Ok(environment().compile_expression_owned(text.to_owned())?.undeclared_variables(true))
        })?;
        when.check_names(names, cue.run.is_some())?;
    }
    let names = cue.body.with_stack(|text| {
        let environment: &Environment<'_> = environment();
        Ok(environment.template_from_str(text)?.undeclared_variables(true))
    })?;
    cue.body.check_names(names, cue.run.is_some())
}

/// A filter, test or method that does not exist. It shows only when the code runs, and so only if these `facts` reach it.
pub fn unknown_call(cue: &Cue, facts: &Value) -> Option<Flaw> {
    let of_when = cue.when.as_ref().and_then(|when| when.holds(facts.clone()).err());
    of_when.into_iter().chain(cue.body.render(facts.clone()).err()).find(|flaw| flaw.hint == NO_SUCH_CALL)
}

fn environment() -> &'static Environment<'static> {
    static ENVIRONMENT: OnceLock<Environment> = OnceLock::new();
    ENVIRONMENT.get_or_init(|| {
        let mut environment = Environment::new();
        let syntax = SyntaxConfig::builder().trim_blocks(true).lstrip_blocks(true).build();
        environment.set_syntax(syntax.expect("the default delimiters"));
        environment.set_fuel(Some(FUEL));
        environment.set_recursion_limit(100);
        // Debug information would read every fact, and so run commands, on an error.
        environment.set_debug(false);
        environment.set_undefined_behavior(UndefinedBehavior::SemiStrict);
        environment.set_formatter(|out, state, value| match value.is_none() {
            true => Ok(out.write_str("unknown")?),
            false => minijinja::escape_formatter(out, state, value),
        });
        environment.add_filter("plural", |number: Value, noun: &str| text::count(number, noun));
        environment.add_filter("clip", |line: &str, width: usize| text::one_line(line, width));
        environment
    })
}
