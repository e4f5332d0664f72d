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
const WORDS: &[&str] = &[
    "$(…)", "$((…))", "${a:-…}", "${a[…]}", "$[…]", "a[…]", "(…)", "{ …; }", "@(…)", "`…`", "\"…\"", "'…'", "$'…'", "\"$(…)\"",
    "$(", "${", ")", "}", "')'", "'", "\"", "`", "<<", "<<E ", "<<'' ", "\nE\n", "<<<", ">", "&", ";", "|", "#", "~", "9", "$",
    "eval ", "sh -c ", "env ", "\\\n",
];

#[test]
fn any_line_is_read() {
    fuzz(mutants(SAMPLES, WORDS), |mutant| drop(commands(&mutant.text())));
}

/// Ways to run a command. It stands at `…` as it is, at `«»` in quotes, and at `‹›` escaped for backticks.
#[rustfmt::skip]
const WAYS: &[&str] = &[
    ": a && …", "false || …", ": | …", ": 'it'\\''s' \"a;b\" # it's\n…", "…\n: \\\n b", "( … )", "{ …\n}", "! { …\n}",
    "time { …\n}", "if …\nthen :; fi", "for a in b; do …\ndone", "case a in a) …\n;; esac", "f() { …\n}; f",
    "function g { …\n}; g", ": $( …\n)", ": \"a $( …\n) b\"", "a=$( …\n)", ": \"it's $( …\n)\"", ": ${u:-$( …\n)}",
    ": \"${u:-$( …\n)}\"", ": $(( $( …\n) + 1 ))", ": `‹›`", ": \"a `‹›`\"", "cat <( …\n)", ": >a$( …\n)",
    ": <<E\nit's\nE\n…", ": <<F\nit's $( …\n)\nF\n:", ": $((1 << 2)); …", "((1 << 2)); …", ": $'a\\'b'; …",
    "bash -c «»", "bash -o pipefail -ec «»", "eval «»", "bash <<< «»", "bash <<'G'\n…\nG\n:", "A=1 B+='a b' bash -c «»",
    "env -u A B=1 nice -n 1 bash -c «»", "2>&1 command bash -c «»", "( trap «» EXIT )",
];

#[test]
fn what_bash_runs_is_seen() {
    const COMMAND: &str = "mkdir ran";
    fuzz(vec(select(WAYS), 0..4), |ways| {
        let line = ways.iter().fold(COMMAND.to_owned(), |inner, way| {
            let quoted = format!("'{}'", inner.replace('\'', r"'\''"));
            let escaped = inner.replace('\\', r"\\").replace('`', r"\`");
            way.replace('…', &inner).replace("«»", &quoted).replace("‹›", &escaped)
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
        assert!(has_run || ways.len() > 1, "bash does not run {line}");
        let seen = commands(&line);
        assert!(!has_run || seen.iter().any(|form| form == COMMAND), "{line}\n{seen:?}");
    });
}
