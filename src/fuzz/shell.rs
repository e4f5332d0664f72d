use std::process::Command;

use proptest::collection::vec;
use proptest::sample::select;

use super::{fuzz, mutants};
use crate::model::shell::commands;

const SAMPLES: &[&str] = &[
    "X=1 sudo git -C 'a b' push 2>&1 | tee \"$(date)\" && echo `ls`",
    "git commit -m \"$(cat <<'EOF'\nIt's (done)\nEOF\n)\"",
    "sh <<-EOF\n\techo ${a:-$(b)} $((1 << 2))\nEOF",
    "$(a)",
];
#[rustfmt::skip]
const TOKENS: &[&str] = &[
    "$(…)", "$((…))", "${a:-…}", "${a[…]}", "$[…]", "a[…]", "(…)", "{ …; }", "@(…)", "`…`", "\"…\"", "'…'", "$'…'", "\"$(…)\"",
    "$(", "${", ")", "}", "')'", "'", "\"", "`", "<<", "<<E ", "<<'' ", "\nE\n", "<<<", ">", "&", ";", "|", "#", "~", "9", "$",
    "eval ", "sh -c ", "env ", "\\\n",
];

#[test]
fn any_line_parses_without_panicking() {
    fuzz(mutants(SAMPLES, TOKENS), |mutant| drop(commands(&mutant.text())));
}

/// Ways to run a command. It replaces `…` verbatim, `«»` in quotes, and `‹›` escaped for backticks.
#[rustfmt::skip]
const WRAPPERS: &[&str] = &[
    ": a && …", "false || …", ": | …", ": 'it'\\''s' \"a;b\" # it's\n…", "…\n: \\\n b", "( … )", "{ …\n}", "! { …\n}",
    "time { …\n}", "if …\nthen :; fi", "for a in b; do …\ndone", "case a in a) …\n;; esac", "f() { …\n}; f",
    "function g { …\n}; g", ": $( …\n)", ": \"a $( …\n) b\"", "a=$( …\n)", ": \"it's $( …\n)\"", ": ${u:-$( …\n)}",
    ": \"${u:-$( …\n)}\"", ": $(( $( …\n) + 1 ))", ": `‹›`", ": \"a `‹›`\"", "cat <( …\n)", ": >a$( …\n)",
    ": <<E\nit's\nE\n…", ": <<F\nit's $( …\n)\nF\n:", ": $((1 << 2)); …", "((1 << 2)); …", ": $'a\\'b'; …",
    "bash -c «»", "bash -o pipefail -ec «»", "eval «»", "bash <<< «»", "bash <<'G'\n…\nG\n:", "A=1 B+='a b' bash -c «»",
    "env -u A B=1 nice -n 1 bash -c «»", "2>&1 command bash -c «»", "( trap «» EXIT )",
];

#[test]
fn every_command_that_bash_runs_is_detected() {
    const COMMAND: &str = "mkdir ran";
    fuzz(vec(select(WRAPPERS), 0..4), |wrappers| {
        let line = wrappers.iter().fold(COMMAND.to_owned(), |inner, wrapper| {
            let quoted = format!("'{}'", inner.replace('\'', r"'\''"));
            let escaped = inner.replace('\\', r"\\").replace('`', r"\`");
            wrapper.replace('…', &inner).replace("«»", &quoted).replace("‹›", &escaped)
        });
        let folder = tempfile::tempdir().unwrap();
        let mut bash = Command::new("bash");
        bash.args(["--norc", "-c", &line])
            .env_clear()
            .env("PATH", "/usr/bin:/bin")
            .current_dir(&folder)
            .output()
            .unwrap();
        let has_run = folder.path().join("ran").exists();
        assert!(has_run || wrappers.len() > 1, "bash does not run {line}");
        let seen = commands(&line);
        assert!(!has_run || seen.iter().any(|form| form == COMMAND), "{line}\n{seen:?}");
    });
}
