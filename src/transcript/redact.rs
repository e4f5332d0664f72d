//! Removes secrets from text before we write it anywhere.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::{LazyLock, OnceLock};

use aho_corasick::{AhoCorasick, AhoCorasickKind};
use regex::Regex;
use serde_json::{Map, Value};

use super::assignments;
use crate::agent;
use crate::store::config::Config;

const PLACEHOLDER: &str = "[REDACTED]";

/// The literals that start a secret, and its pattern. If the pattern has a group, only that is redacted.
/// Compiling them all is too slow for a hook, so each is compiled when one of its literals is first seen.
const RULES: &[(&[&str], &str)] = &[
    (&["sk-"], r"sk-(?:(?:ant|proj|svcacct|admin|or|lf)-[\w-]{16,}|[A-Za-z0-9]{20,}[\w-]*)"),
    (&["sk_", "rk_", "whsec_"], r"(?:[sr]k_(?:live|test)_|whsec_)[A-Za-z0-9]{12,}|sk_[A-Za-z0-9]{32,}"),
    (&["ghp_", "gho_", "ghu_", "ghs_", "ghr_", "github_pat_"], r"gh[pousr]_[A-Za-z0-9]{20,}|github_pat_\w{20,}"),
    (&["glpat-", "glrt-", "gldt-", "glptt-"], r"gl(?:pat|rt|dt|ptt)-[\w-]{16,}(?:\.[\w-]+)*"),
    (&["AKIA", "ASIA"], r"(?:AKIA|ASIA)[A-Z0-9]{16}\b"),
    (&["AIza", "ya29.", "GOCSPX-"], r"(?:AIza|ya29\.|GOCSPX-)[\w-]{24,}(?:\.[\w-]+)*"),
    (&["xox", "xapp-"], r"(?:xox[a-z]|xapp)-[\w-]{10,}"),
    (&["hooks.slack.com/", "api/webhooks/"], r"(?:hooks\.slack\.com/\w+|api/webhooks/\d+)/([\w/-]{20,})"),
    (&["hf_", "npm_", "gsk_", "r8_", "xai-", "pplx-"], r"(?:hf_|npm_|gsk_|r8_|xai-|pplx-)[A-Za-z0-9]{30,}"),
    (&["pypi-", "tskey-", "hvs.", "sbp_", "ntn_"], r"(?:pypi-Ag|tskey-|hvs\.|sbp_|ntn_)[\w-]{24,}"),
    (&["dop_v1_", "dckr_pat_", "lin_api_", "shpat_"], r"(?:dop_v1_|dckr_pat_|lin_api_|shpat_)[\w-]{24,}"),
    (&["ATATT", "AGE-SECRET-KEY-"], r"(?:ATATT|AGE-SECRET-KEY-)[\w=-]{40,}"),
    (&["SG."], r"SG\.[\w-]{16,}\.[\w-]{16,}"),
    (&["eyJ"], r"eyJ[\w-]{8,}\.[\w-]{2,}\.[\w-]*"),
    (&["Bearer ", "bearer "], r"[Bb]earer +([\w.~+/-]{20,}=*)"),
    (
        &["Authorization", "authorization"],
        r#"(?i)authorization\\?["']?[:=] *\\?["']?(?:basic|bearer|token) +([\w.~+/-]{8,}=*)"#,
    ),
    (&["curl "], r#"curl (?u:[^\n])*?(?:-u|--user) *["']?[\w.@-]+:((?u:[^\s"'$])+)"#),
    (&["--password "], r#"--password +["']?((?u:[^\s"'$<-][^\s"']*))"#),
    (&["--token ", "--api-key ", "--secret "], r#"--(?:token|api-key|secret) +["']?(\w[\w.~+/=-]{15,})"#),
    (&["mysql"], r#"mysql\w* (?:(?u:[^\n|;&])*? )?-p["']?((?u:[^\s"'$])+)"#),
    (&["sshpass "], r#"sshpass +-p *["']?((?u:[^\s"'$])+)"#),
    (&["machine "], r"machine +[\w.-]+[\s\d]+login +(?u:\S)+[\s\d]+password +((?u:\S)+)"),
    (&["Cookie: ", "cookie: "], r#"[Cc]ookie: +([\w.-]+=(?u:[^\r\n"'$]){12,})"#),
    (&["password>", "Password>"], r"[Pp]assword>((?u:[^\s<$\{][^\n<]*))</"),
];
/// Precedes each pattern, so "task-" does not match `sk-`. An escape (`\n`, `%3D`) or a colour code is a boundary too.
const WORD_START: &str = r"(?-u)(?:\b{start-half}|_|\\\w|%\w\w|[\d\[]m)";
/// The password in a URL, which may itself contain an `@`.
const URL_PASSWORD: &str =
    r#"://(?u:[^\s/:"'<>])*:((?u:[^\s/"'<>$\{][^\s/"'<>]*|[\w+]*[A-Za-z+][\w+]*/[\w+/=]*))@[\w\[]"#;
/// A whole block or, if the output was truncated, the base64 lines next to its header or footer.
const PRIVATE_KEY: &str = concat!(
    r"-----BEGIN [A-Z0-9 ]*PRIVATE KEY[A-Z ]*-----(?:(?su:.)*?-----END [A-Z0-9 ]*PRIVATE KEY[A-Z ]*-----",
    r"|(?:(?:[\s\d>→:,-]|\\[nr])*[A-Za-z0-9+/=]{16,})+)",
    r"|(?:[A-Za-z0-9+/=]{40,}(?:[\s\d]|\\[nr])+)+[A-Za-z0-9+/=]*(?:[\s\d]|\\[nr])*",
    r"-----END [A-Z0-9 ]*PRIVATE KEY[A-Z ]*-----",
);

pub fn redact(config: &Config, text: &str) -> String {
    Redactor::new(config).text(text).into_owned()
}

/// One short line. It is redacted before it is truncated, because half of a secret cannot be recognised.
pub fn excerpt(config: &Config, text: &str, width: usize) -> String {
    crate::text::one_line(&redact(config, text), width)
}

pub fn holds_secret(config: &Config, text: &str) -> bool {
    !Redactor::new(config).secrets(text).is_empty()
}

pub struct Redactor {
    user_patterns: Vec<Regex>,
    environment: Vec<String>,
}

impl Redactor {
    pub fn new(config: &Config) -> Self {
        let variables = std::env::vars_os();
        Self::with(config, variables.filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok())))
    }

    fn with(config: &Config, variables: impl Iterator<Item = (String, String)>) -> Self {
        let secret = variables.filter(|(name, value)| assignments::is_secret_variable(name, value));
        Self {
            // They were validated when the config was loaded.
            user_patterns: config.log.redact.iter().flat_map(|pattern| Regex::new(pattern)).collect(),
            environment: secret.map(|(_, value)| value.trim().to_owned()).collect(),
        }
    }

    pub fn text<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let mut secrets = self.secrets(text);
        if secrets.is_empty() {
            return text.into();
        }
        secrets.sort_by_key(|secret| secret.start);
        let (mut redacted, mut done) = (String::with_capacity(text.len()), 0);
        for secret in secrets {
            if secret.start > done || done == 0 {
                redacted.extend([&text[done..secret.start], PLACEHOLDER]);
            }
            done = done.max(secret.end);
        }
        (redacted + &text[done..]).into()
    }

    /// Works on the decoded strings, so escapes hide nothing and the JSON stays valid.
    pub fn line(&self, line: &mut Map<String, Value>) {
        for (key, value) in
            line.iter_mut().filter(|(key, _)| !agent::selected().structural_fields().contains(&key.as_str()))
        {
            self.value(key, value);
        }
    }

    /// Redacts a spooled line again, because the user may have added a pattern since it was spooled.
    pub fn reapply<'a>(&self, json: &'a [u8]) -> Cow<'a, [u8]> {
        let line = (!self.user_patterns.is_empty()).then(|| serde_json::from_slice(json).ok()).flatten();
        let Some(mut line) = line else { return json.into() };
        self.line(&mut line);
        Value::Object(line).to_string().into_bytes().into()
    }

    fn value(&self, key: &str, value: &mut Value) {
        match value {
            Value::String(text) if assignments::is_secret_field(key, text) => *text = PLACEHOLDER.into(),
            Value::String(text) => {
                if let Cow::Owned(redacted) = self.text(text) {
                    *text = redacted;
                }
            }
            Value::Array(items) => items.iter_mut().for_each(|item| self.value(key, item)),
            Value::Object(fields) => {
                fields.iter_mut().for_each(|(key, value)| self.value(key, value));
                if fields.keys().any(|key| !self.secrets(key).is_empty()) {
                    let renamed =
                        std::mem::take(fields).into_iter().map(|(key, value)| (self.text(&key).into(), value));
                    *fields = renamed.collect();
                }
            }
            _ => {}
        }
    }

    fn secrets(&self, text: &str) -> Vec<Range<usize>> {
        let mut found = assignments::secret_values(text);
        find_known_formats(text, &mut found);
        for value in self.environment.iter().filter(|value| text.contains(*value)) {
            found.extend(text.match_indices(value).map(|(start, _)| start..start + value.len()));
        }
        found.extend(self.user_patterns.iter().flat_map(|pattern| pattern.find_iter(text)).map(|hit| hit.range()));
        found.retain(|secret| !secret.is_empty() && !is_in_placeholder(text, secret));
        found
    }
}

fn is_in_placeholder(text: &str, range: &Range<usize>) -> bool {
    (range.end.saturating_sub(PLACEHOLDER.len())..=range.start)
        .any(|at| text.as_bytes()[at..].starts_with(PLACEHOLDER.as_bytes()))
}

fn find_known_formats(text: &str, found: &mut Vec<Range<usize>>) {
    static LITERALS: LazyLock<(AhoCorasick, Vec<usize>)> = LazyLock::new(|| {
        let numbered = RULES.iter().enumerate().flat_map(|(rule, (starts, _))| starts.iter().map(move |s| (s, rule)));
        let (literals, rules): (Vec<&str>, Vec<usize>) = numbered.unzip();
        (AhoCorasick::builder().kind(Some(AhoCorasickKind::ContiguousNFA)).build(literals).expect("small"), rules)
    });
    static COMPILED: [OnceLock<Regex>; RULES.len() + 2] = [const { OnceLock::new() }; RULES.len() + 2];
    const MIN_SECRET_LENGTH: usize = 8;

    if text.len() < MIN_SECRET_LENGTH {
        return;
    }
    let mut apply = |slot: usize, before: &str, pattern: &str| {
        let regex = COMPILED[slot].get_or_init(|| Regex::new(&format!("{before}({pattern})")).expect("valid"));
        found.extend(regex.captures_iter(text).flat_map(|hit| hit.get(2).or(hit.get(1))).map(|secret| secret.range()));
    };
    let mut applied = [false; RULES.len()];
    for hit in LITERALS.0.find_overlapping_iter(text) {
        let rule = LITERALS.1[hit.pattern().as_usize()];
        if !std::mem::replace(&mut applied[rule], true) {
            apply(rule, WORD_START, RULES[rule].1);
        }
    }
    let has_user = |rest: &str| rest.split_whitespace().next().is_some_and(|address| address.contains('@'));
    if text.contains("://") && text.split("://").skip(1).any(has_user) {
        apply(RULES.len(), "(?-u)", URL_PASSWORD);
    }
    if text.contains("PRIVATE KEY") {
        apply(RULES.len() + 1, "", PRIVATE_KEY);
    }
}

#[cfg(test)]
mod tests;
