use minijinja::context;

use super::{fuzz, mutants};
use crate::cues::Cue;

const SAMPLES: &[&str] = &[
    "---\non: tick\nwhen: queue.open > 3\n---\n{{ queue.open }}",
    "---\non: tick\n---\n{% if prompt %}{{ prompt | clip(80) }}{% endif %}",
    "---\non: [after] # why\nfile: \"src/**/*.{rs,py}\"\nevery: 40k tokens\nrun: |\n  a\n---\nx",
    "---\ncommand:\n  - '^git\\s+(push|pull)'\naction: hold\nevery: 30m\n---\nx",
];
#[rustfmt::skip]
const TOKENS: &[&str] = &[
    "(…)", "[…]", "{…}", "{a,…}", "\"…\"", "'…'", "{{ … }}", "{% if now %}…{% endif %}", "{% elif now %}",
    "{% for a in range(99) %}…{% endfor %}", "{# … #}", "not ", "-", "+1", " ~ prompt", " and 1", " if 1 else 1", ".a",
    "[0]", "()", "|list", " is true", "*99", "**99", "99", "e9", "\n---\n", "\n  - ", "\nprompt: ", "\nrun: >\n ", ": ",
    " # ", ",", "*", "?", "|", "{99}", "\\w", "&a ", "*a ",
];

#[test]
fn any_text_is_a_valid_cue_or_an_error_with_a_valid_line_number() {
    fuzz(mutants(SAMPLES, TOKENS), |mutant| {
        let source = mutant.text();
        let facts = || context! { prompt => "a é", now => "09:07", queue => context! { open => 4 } };
        let result = Cue::parse(&source).and_then(|cue| {
            // Round-trip it, as the cache does.
            let cue: Cue = serde_json::from_str(&serde_json::to_string(&cue).unwrap()).unwrap();
            cue.when.map(|when| when.is_true(facts())).transpose()?;
            cue.body.render(facts())
        });
        if let Err(error) = result {
            assert!(
                (1..=source.lines().count().max(1)).contains(&error.line) && !error.message.is_empty(),
                "{error:?}"
            );
        }
    });
}
