//! Regexes and globs that are compiled only if the text holds the words that they need.
//!
//! Every tool step is a new process, and compiling one regex costs more than all the rest of it.

use globset::GlobBuilder;
use regex::bytes::Regex;
use regex_syntax::hir::{Class, Hir, HirKind};
use serde::{Deserialize, Serialize};

/// A shell drops these, so they are left out of both sides of the check.
const QUOTING: [char; 3] = ['"', '\'', '\\'];

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Pattern {
    pub written: String,
    regex: String,
    /// A match holds, for each of these lists, one of its words.
    needs: Vec<Vec<String>>,
}

/// A text, prepared for [`Pattern::may_match`].
pub struct Folded(String);

impl Folded {
    pub fn new(text: &str) -> Self {
        // The long s is the one letter that matches an ASCII one in any case and does not lower to it.
        Self(text.to_lowercase().replace('ſ', "s").replace("\\\n", "").replace(QUOTING, ""))
    }
}

impl Pattern {
    pub fn regex(written: &str) -> Result<Self, String> {
        Self::new(written, written.into())
    }

    pub fn any_case(written: &str) -> Result<Self, String> {
        Self::new(written, format!("(?i){written}"))
    }

    /// As in `.gitignore`: a name with no slash matches in any folder, and a folder covers what it holds.
    /// A leading slash is the project's root, or for a file outside the project the machine's.
    pub fn glob(written: &str) -> Result<Self, String> {
        if written.starts_with('!') {
            return Err("`!` leaves nothing out here".into());
        }
        let path = written.trim_end_matches('/');
        let glob = match path.strip_prefix("~/").zip(std::env::home_dir()) {
            Some((rest, home)) => format!("{}/{rest}", globset::escape(&home.to_string_lossy())),
            None if path.contains('/') => path.trim_start_matches("./").into(),
            None => format!("**/{path}"),
        };
        let glob = GlobBuilder::new(&glob).literal_separator(true).build().map_err(|error| error.kind().to_string())?;
        let regex = glob.regex().strip_suffix('$').unwrap_or(glob.regex());
        let regex = if path.starts_with('/') { regex.replacen("^/", "^/?", 1) } else { regex.into() };
        Self::new(written, format!("{regex}(?:/|$)"))
    }

    fn new(written: &str, regex: String) -> Result<Self, String> {
        // The last line of such an error is its cause; the others draw the pattern.
        let cause = |error: String| error.lines().last().unwrap_or_default().trim_start_matches("error: ").to_owned();
        let tree = regex_syntax::ParserBuilder::new().utf8(false).build().parse(&regex);
        let needs = needs(&tree.map_err(|error| cause(error.to_string()))?);
        Regex::new(&regex).map_err(|error| cause(error.to_string()))?;
        Ok(Self { written: written.into(), regex, needs })
    }

    pub fn may_match(&self, text: &Folded) -> bool {
        self.needs.iter().all(|words| words.iter().any(|word| text.0.contains(word)))
    }

    /// Whether every match holds a pipe or `&&`, which no simple command does.
    pub fn spans_commands(&self) -> bool {
        self.needs.iter().any(|words| words.iter().all(|word| word.starts_with('|') || word.starts_with("&&")))
    }

    /// The first of `texts` that it matches.
    pub fn find<'a>(&self, texts: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
        let regex = Regex::new(&self.regex).ok()?;
        texts.into_iter().find(|text| regex.is_match(text.as_bytes()))
    }
}

fn needs(tree: &Hir) -> Vec<Vec<String>> {
    match tree.kind() {
        HirKind::Capture(group) => needs(&group.sub),
        HirKind::Repetition(repeated) if repeated.min > 0 => needs(&repeated.sub),
        HirKind::Concat(parts) => needs_in_turn(parts),
        HirKind::Literal(_) | HirKind::Class(_) => needs_in_turn(std::slice::from_ref(tree)),
        HirKind::Alternation(branches) => {
            let rarest = |branch| needs(branch).into_iter().max_by_key(|words| words.iter().map(String::len).min());
            let words: Option<Vec<Vec<String>>> = branches.iter().map(rarest).collect();
            words.map(|words| words.concat()).into_iter().collect()
        }
        _ => Vec::new(),
    }
}

fn needs_in_turn(parts: &[Hir]) -> Vec<Vec<String>> {
    let (mut all, mut literal) = (Vec::new(), String::new());
    for part in parts {
        match part.kind() {
            HirKind::Literal(bytes) => literal.push_str(&String::from_utf8_lossy(&bytes.0)),
            HirKind::Class(class) => literal.push(letter_in_any_case(class).unwrap_or(' ')),
            _ => {
                literal.push(' ');
                all.extend(needs(part));
            }
        }
    }
    let words = literal.split(|c: char| !c.is_ascii_graphic() || QUOTING.contains(&c)).filter(|word| !word.is_empty());
    all.extend(words.map(|word| vec![word.to_ascii_lowercase()]));
    all
}

fn letter_in_any_case(class: &Class) -> Option<char> {
    let Class::Unicode(class) = class else { return None };
    let mut members = class.iter().flat_map(|range| range.start()..=range.end());
    let letter = members.next().filter(char::is_ascii_alphabetic)?.to_ascii_lowercase();
    members.all(|other| Folded::new(&other.to_string()).0 == letter.to_string()).then_some(letter)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn matches(pattern: &Pattern, text: &str) -> bool {
        pattern.may_match(&Folded::new(text)) && pattern.find([text]).is_some()
    }

    #[test]
    fn near_misses_are_ruled_out_uncompiled() {
        for (pattern, miss) in [
            (Pattern::regex(r"^git\s+(push|rebase)\b"), "git status"),
            (Pattern::any_case("ship|release"), "Shape it"),
            (Pattern::glob("src/**/*.{rs,py}"), "src/main.c"),
        ] {
            assert!(!pattern.unwrap().may_match(&Folded::new(miss)), "{miss}");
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
        fn the_check_never_rules_out_a_match(
            regex in r"(\(\?i\))?(([aKs é']|\[ak\]|\[Aa\]|\.|\(a\|Ks\|\)|\(sa\|k\)|\\b)[?*+]?\|?){1,4}",
            texts in prop::collection::vec("[aAkKsſ éÉ'\u{212a}]{0,6}", 50),
        ) {
            let pattern = Pattern::regex(&regex).unwrap();
            let ruled_out = texts.iter().map(String::as_str).filter(|text| !pattern.may_match(&Folded::new(text)));
            prop_assert_eq!(pattern.find(ruled_out), None);
        }
    }
}
