//! Regexes and globs that are compiled only if the text contains the literals that they require.
//!
//! Every tool step is a new process, and compiling one regex costs more than the rest of the step.

use globset::GlobBuilder;
use regex::bytes::Regex;
use regex_syntax::hir::{Class, Hir, HirKind};
use serde::{Deserialize, Serialize};

use crate::error::OrLog;

/// A shell removes these, so the prefilter ignores them in both the pattern and the text.
const QUOTING: [char; 3] = ['"', '\'', '\\'];

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Pattern {
    #[serde(rename = "written")]
    pub source: String,
    regex: String,
    /// Any match contains at least one literal from each of these lists.
    #[serde(rename = "needs")]
    required_literals: Vec<Vec<String>>,
}

/// A text, prepared for [`Pattern::may_match`].
pub struct FoldedText(String);

impl FoldedText {
    pub fn new(text: &str) -> Self {
        // The long s is the only letter that matches an ASCII one case-insensitively without lower-casing to it.
        Self(text.to_lowercase().replace('ſ', "s").replace("\\\n", "").replace(QUOTING, ""))
    }
}

impl Pattern {
    pub fn regex(source: &str) -> Result<Self, String> {
        Self::new(source, source.into())
    }

    pub fn case_insensitive(source: &str) -> Result<Self, String> {
        Self::new(source, format!("(?i){source}"))
    }

    /// As in `.gitignore`: a name with no slash matches in any folder, and a folder matches its contents. A leading
    /// slash means the project's root, or the file system's root for a file outside the project.
    pub fn glob(source: &str) -> Result<Self, String> {
        if source.starts_with('!') {
            return Err("`!` is not supported".into());
        }
        let path = source.trim_end_matches('/');
        let glob = match path.strip_prefix("~/").zip(std::env::home_dir()) {
            Some((rest, home)) => format!("{}/{rest}", globset::escape(&home.to_string_lossy())),
            None if path.contains('/') => path.trim_start_matches("./").into(),
            None => format!("**/{path}"),
        };
        let glob = GlobBuilder::new(&glob).literal_separator(true).build().map_err(|error| error.kind().to_string())?;
        let regex = glob.regex().strip_suffix('$').unwrap_or(glob.regex());
        let regex = if path.starts_with('/') { regex.replacen("^/", "^/?", 1) } else { regex.into() };
        Self::new(source, format!("{regex}(?:/|$)"))
    }

    fn new(source: &str, regex: String) -> Result<Self, String> {
        // The last line of a regex error is the message. The others show the pattern.
        let message = |error: String| error.lines().last().unwrap_or_default().trim_start_matches("error: ").to_owned();
        let tree = regex_syntax::ParserBuilder::new().utf8(false).build().parse(&regex);
        let required_literals = required_literals(&tree.map_err(|error| message(error.to_string()))?);
        Regex::new(&regex).map_err(|error| message(error.to_string()))?;
        Ok(Self { source: source.into(), regex, required_literals })
    }

    pub fn may_match(&self, text: &FoldedText) -> bool {
        self.required_literals.iter().all(|literals| literals.iter().any(|literal| text.0.contains(literal)))
    }

    /// Whether every match contains `|` or `&&`, which a simple command never does.
    pub fn spans_commands(&self) -> bool {
        self.required_literals
            .iter()
            .any(|literals| literals.iter().all(|literal| literal.starts_with('|') || literal.starts_with("&&")))
    }

    /// The first of `texts` that it matches.
    pub fn find<'a>(&self, texts: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
        let regex = Regex::new(&self.regex).or_log("compile a cue's pattern")?;
        texts.into_iter().find(|text| regex.is_match(text.as_bytes()))
    }
}

fn required_literals(tree: &Hir) -> Vec<Vec<String>> {
    match tree.kind() {
        HirKind::Capture(group) => required_literals(&group.sub),
        HirKind::Repetition(repeated) if repeated.min > 0 => required_literals(&repeated.sub),
        HirKind::Concat(parts) => required_in_sequence(parts),
        HirKind::Literal(_) | HirKind::Class(_) => required_in_sequence(std::slice::from_ref(tree)),
        HirKind::Alternation(branches) => {
            let rarest = |branch| {
                required_literals(branch).into_iter().max_by_key(|literals| literals.iter().map(String::len).min())
            };
            let literals: Option<Vec<Vec<String>>> = branches.iter().map(rarest).collect();
            literals.map(|literals| literals.concat()).into_iter().collect()
        }
        _ => Vec::new(),
    }
}

fn required_in_sequence(parts: &[Hir]) -> Vec<Vec<String>> {
    let (mut all, mut literal) = (Vec::new(), String::new());
    for part in parts {
        match part.kind() {
            HirKind::Literal(bytes) => literal.push_str(&String::from_utf8_lossy(&bytes.0)),
            HirKind::Class(class) => literal.push(caseless_letter(class).unwrap_or(' ')),
            _ => {
                literal.push(' ');
                all.extend(required_literals(part));
            }
        }
    }
    let literals =
        literal.split(|c: char| !c.is_ascii_graphic() || QUOTING.contains(&c)).filter(|literal| !literal.is_empty());
    all.extend(literals.map(|literal| vec![literal.to_ascii_lowercase()]));
    all
}

fn caseless_letter(class: &Class) -> Option<char> {
    let Class::Unicode(class) = class else { return None };
    let mut members = class.iter().flat_map(|range| range.start()..=range.end());
    let letter = members.next().filter(char::is_ascii_alphabetic)?.to_ascii_lowercase();
    members.all(|other| FoldedText::new(&other.to_string()).0 == letter.to_string()).then_some(letter)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn matches(pattern: &Pattern, text: &str) -> bool {
        pattern.may_match(&FoldedText::new(text)) && pattern.find([text]).is_some()
    }

    #[test]
    fn near_misses_are_rejected_without_compiling() {
        for (pattern, miss) in [
            (Pattern::regex(r"^git\s+(push|rebase)\b"), "git status"),
            (Pattern::case_insensitive("ship|release"), "Shape it"),
            (Pattern::glob("src/**/*.{rs,py}"), "src/main.c"),
        ] {
            assert!(!pattern.unwrap().may_match(&FoldedText::new(miss)), "{miss}");
        }
    }

    #[test]
    fn globs_match_as_in_gitignore() {
        for (glob, path, expected) in [
            ("*.rs", "src/deep/a.rs", true),
            ("src/*.rs", "src/deep/a.rs", false),
            ("./src/**/*.rs", "src/a.rs", true),
            ("secrets/", "app/secrets/key", true),
            ("/secrets/*", "secrets/key", true),
            ("/secrets", "app/secrets/key", false),
            ("/etc/**", "/etc/hosts", true),
            (".env", "app/.envrc", false),
            ("Résumé*", "docs/Résumé 1.md", true),
        ] {
            assert_eq!(matches(&Pattern::glob(glob).unwrap(), path), expected, "{glob} on {path}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn the_prefilter_never_rejects_a_match(
            regex in r"(\(\?i\))?(([aKs é']|\[ak\]|\[Aa\]|\.|\(a\|Ks\|\)|\(sa\|k\)|\\b)[?*+]?\|?){1,4}",
            texts in prop::collection::vec("[aAkKsſ éÉ'\u{212a}]{0,6}", 50),
        ) {
            let pattern = Pattern::regex(&regex).unwrap();
            let ruled_out = texts.iter().map(String::as_str).filter(|text| !pattern.may_match(&FoldedText::new(text)));
            prop_assert_eq!(pattern.find(ruled_out), None);
        }
    }
}
