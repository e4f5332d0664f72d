//! Evaluates a cue's `when` and its text with minijinja.

use std::collections::HashSet;
use std::panic::resume_unwind;
use std::sync::OnceLock;
use std::thread;

use minijinja::syntax::SyntaxConfig;
use minijinja::{Environment, Error, ErrorKind, UndefinedBehavior, Value};
use serde::{Deserialize, Serialize};

use super::diagnostic::Diagnostic;
use crate::text;

/// The most instructions that one template may run: enough for a loop over a few thousand items.
const FUEL: u64 = 100_000;
pub const UNKNOWN_CALL_HINT: &str = "use minijinja's filters and tests, as in `prompt | lower is startingwith('fix')`";

/// Code from a cue's file, and the line on which it starts.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Template {
    pub text: String,
    pub line: usize,
}

impl Template {
    pub fn is_true(&self, facts: Value) -> Result<bool, Diagnostic> {
        self.with_stack(|text| Ok(environment().compile_expression_owned(text.to_owned())?.eval(facts)?.is_true()))
    }

    pub fn render(&self, facts: Value) -> Result<String, Diagnostic> {
        self.with_stack(|text| environment().render_str(text, facts))
    }

    /// The variables that it reads as a template, sorted.
    pub fn variables(&self) -> Result<Vec<String>, Diagnostic> {
        self.with_stack(|text| {
            let environment: &Environment<'_> = environment();
            Ok(without_globals(environment.template_from_str(text)?.undeclared_variables(true)))
        })
    }

    /// The variables that it reads as an expression, sorted.
    pub fn expression_variables(&self) -> Result<Vec<String>, Diagnostic> {
        self.with_stack(|text| {
            Ok(without_globals(environment().compile_expression_owned(text.to_owned())?.undeclared_variables(true)))
        })
    }

    /// minijinja recurses once for each term of a chain such as `a + b + …`, so long code gets a larger stack.
    fn with_stack<T: Send>(&self, work: impl FnOnce(&str) -> Result<T, Error> + Send) -> Result<T, Diagnostic> {
        let work = || work(&self.text).map_err(|error| self.error(&error));
        if self.text.len() < 1024 {
            return work();
        }
        thread::scope(|scope| {
            let worker =
                thread::Builder::new().stack_size((2 << 20) + (self.text.len() << 11)).spawn_scoped(scope, work);
            let too_long = |error| Diagnostic::new(self.line, format!("cannot run it: {error}"), "make it shorter");
            worker.map_err(too_long)?.join().unwrap_or_else(|panic| resume_unwind(panic))
        })
    }

    fn error(&self, error: &Error) -> Diagnostic {
        let line = self.line + error.line().map_or(0, |line| line.saturating_sub(1));
        let message = error.detail().map_or(error.kind().to_string(), |detail| format!("{}: {detail}", error.kind()));
        let hint = match error.kind() {
            ErrorKind::OutOfFuel => {
                return Diagnostic::new(line, "the template ran too long", "make its loops shorter");
            }
            ErrorKind::SyntaxError => {
                "`when` is a bare Jinja expression, as in `queue.open > 3 and git.unpushed`, and the text is a Jinja template"
            }
            ErrorKind::UnknownFilter | ErrorKind::UnknownTest | ErrorKind::UnknownMethod => UNKNOWN_CALL_HINT,
            _ => "correct it, and try it with `scaffold cues test`",
        };
        Diagnostic::new(line, message, hint)
    }
}

fn without_globals(names: HashSet<String>) -> Vec<String> {
    let mut names = Vec::from_iter(names);
    names.retain(|name| environment().globals().all(|(global, _)| global != name));
    names.sort();
    names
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
