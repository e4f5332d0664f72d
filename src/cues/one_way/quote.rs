//! Finds the user's sentences about a subject.
//!
//! Matching errs towards quoting: a false match costs one retry, but a miss may allow a step that cannot be undone.

use regex::Regex;
use serde::Serialize;

use super::subject::Subject;

const MAX_QUOTES: usize = 12;
pub const MAX_CHARACTERS: usize = 400;

#[derive(Debug, Serialize)]
pub struct Quote {
    /// The file and line, or the message's time.
    pub place: String,
    pub text: String,
}

/// A brief or a message.
pub struct UserText {
    pub place: String,
    pub has_lines: bool,
    pub text: String,
}

impl Quote {
    /// False for "keep it private", "never make it public" and "clone the public repository".
    pub fn asks_for_public(&self) -> bool {
        let text = self.text.to_lowercase();
        let words: Vec<&str> = text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).collect();
        let is_public = |at: &usize| {
            matches!(words[*at..], ["public" | "publicly" | "opensource", ..] | ["open", "source" | "sourced", ..])
        };
        let is_negation =
            |word: &&str| ["not", "t", "dont", "cannot", "never", "no", "nothing", "avoid"].contains(word);
        (0..words.len()).find(is_public).map(|at| &words[..at]).is_some_and(|before| {
            !before.iter().any(is_negation) && !matches!(before, [.., "the" | "their" | "existing"])
        })
    }
}

/// A regex for lower-case sentences about the subject. "A public API" and "a private key" do not match.
fn pattern(subject: Subject) -> String {
    let repo = "(repo|repos|repository|repositories)";
    let ours = "(it|this|everything|anything|nothing|project|code|work|source)";
    let visibility = "(public|private|confidential|open.?sourced?)";
    let is = r"((is|s|are|be|stays?|remains?|go|goes|must|should|shall|can|may|will|not|never|to|made|kept|(needs?|has)\sto
        |here|always|also|now|fully|completely|strictly|entirely) \W+)";
    // What follows the adjective when it does not modify a noun.
    let ends = r"\W* ($|[,;:()]|\s-|\xE2\x80[\x93\x94]|\b(and|or|but|on|under|from|for|until|unless|when|once|at|by|in|please
        |so|with|as|if|not|only|now|right|yet|too|because|since|after|before|while|then|today|immediately)\b)";
    let alternatives = match subject {
        Subject::Repository { .. } => format!(
            r"({repo}|github|gitlab)\b .{{0,60}} \b(visibility|publicly|privately|open.?sourced?|(public|private) {ends})
            | {repo} \W+ {is}* {visibility}\b
            | {ours} \W+ {is}* {visibility} {ends}
            | (make|keep|leave) \W+ (\w+ \W+){{0,2}} {ours} \W+ {visibility}\b
            | {visibility} \W+ ((git|github|gitlab|remote) \W+)? {repo}
            | (is|be|as) \W+ an? \W+ {visibility} \W+ project
            | (publicly|privately) \W+ (on|to) \W+ (github|gitlab)
            | visibility \W+ (\w+ \W+){{0,3}} (public|private|{repo})
            | open.?source \W+ (it|this|everything|the \W+ (project|code|{repo}))
            | (create|publish|share|push) \W+ (\w+ \W+){{0,3}} ({repo}|github|gitlab)\b"
        ),
        Subject::Package => r"(un)?publish(ing)?\b | crates\.io | pypi\b | docker.?hub
            | (be|get|is|not|never) \W+ (published|released)\b
            | (not|never|t|no|cut|make|before|first) \W+ (a \W+)? releas(e|es|ing)\b
            | (release|upload|push|ship)\w* \W+ (\w+ \W+){0,3} (package|crate|gem|image|npm|registry|version)"
            .into(),
        Subject::ForcedPush => r"forced? \W* push | push\w* \W+ (\w+ \W+){0,2} force | push \s+ -f\b | force.with.lease
            | (rewrit|overwrit|squash|rebas)\w* \W+ (\w+ \W+){0,3} history | history \W+ (\w+ \W+){0,4} (rewrit|overwrit)"
            .into(),
    };
    format!(r"(?x-u) \b({alternatives})")
}

pub fn find(subject: Subject, sources: &[UserText]) -> Vec<Quote> {
    let pattern = regex::bytes::Regex::new(&pattern(subject)).expect("a valid pattern");
    let end = Regex::new(r"[.!?]\s+|\n\s*\n|\n\s*(?:[-*+#|>]|[0-9]+[.)])").expect("a valid pattern");
    let quotes = sources.iter().flat_map(|source| {
        let ends = end.find_iter(&source.text).map(|end| end.start() + 1).chain([source.text.len()]);
        let sentences = ends.scan(0, |start, end| Some(std::mem::replace(start, end)..end));
        sentences.filter_map(|span| {
            let sentence = source.text[span.clone()].trim_start();
            let found = pattern.find(sentence.to_ascii_lowercase().replace('\n', " ").as_bytes())?.start();
            let earlier = &source.text.as_bytes()[..span.end - sentence.len() + found];
            let line = source.has_lines.then(|| format!(":{}", 1 + memchr::memchr_iter(b'\n', earlier).count()));
            Some(Quote {
                place: source.place.clone() + &line.unwrap_or_default(),
                text: trim_to_match(sentence, found).into(),
            })
        })
    });
    quotes.take(MAX_QUOTES).collect()
}

/// Drops the start of a sentence that is too long to quote, up to a few words before the match.
fn trim_to_match(sentence: &str, found: usize) -> &str {
    let skippable = if sentence.len() > MAX_CHARACTERS { found.saturating_sub(150) } else { 0 };
    sentence[sentence.as_bytes()[..skippable].iter().rposition(u8::is_ascii_whitespace).unwrap_or(0)..].trim()
}

#[cfg(test)]
mod tests {
    use super::*;

    const PUBLIC: Subject = Subject::Repository { public: true };

    fn quotes(subject: Subject, brief: &str) -> Vec<Quote> {
        find(subject, &[UserText { place: "a.md".into(), has_lines: true, text: brief.into() }])
    }

    #[test]
    fn a_sentence_on_visibility_is_found_and_may_ask_for_public() {
        let (asks, forbids) = (Some(true), Some(false));
        for (sentence, expected) in [
            ("Make the repository public.", asks),
            ("Make the repo public right away", asks),
            ("Make the repository public tomorrow, not private", asks),
            ("The repo should be **PUBLIC** since it is a demo", asks),
            ("The repository must be public because we link to it.", asks),
            ("The repo is public - anyone can read it", asks),
            ("It should be public — anyone may read it", asks),
            ("This is an open-source project.", asks),
            ("Host it on GitHub as a public project", asks),
            ("Open-source it when done", asks),
            ("Visibility: public", asks),
            ("Use a private GitHub repo", forbids),
            ("Keep the GitHub repo private (client data).", forbids),
            ("Keep it private for now", forbids),
            ("This project must not be made public!", forbids),
            ("Don’t make anything public.", forbids),
            ("Nothing here may be made public", forbids),
            ("Don't create a repo yet", forbids),
            ("Clone the public repository of the city", forbids),
            ("Map the public transport of Lyon", None),
            ("It is public data, and this is a private key", None),
            ("The repo needs a public API and a private key", None),
            ("Write a report for the public", None),
            ("Create a report", None),
        ] {
            assert_eq!(quotes(PUBLIC, sentence).first().map(Quote::asks_for_public), expected, "{sentence}");
        }
    }

    #[test]
    fn shared_words_alone_do_not_match_a_subject() {
        for (subject, sentence, expected) in [
            (Subject::Package, "Do not publish before Friday", true),
            (Subject::Package, "Don't release until I say so", true),
            (Subject::Package, "Use the data published in 2020, and npm for the build", false),
            (Subject::ForcedPush, "Never force-push", true),
            (Subject::ForcedPush, "Do not rewrite the git history", true),
            (Subject::ForcedPush, "A history of the air force", false),
        ] {
            assert_eq!(!quotes(subject, sentence).is_empty(), expected, "{sentence}");
        }
    }

    #[test]
    fn a_quote_is_the_whole_sentence_with_its_line() {
        let brief = "# Atlas\n\nDraw maps. Then make the\nrepository public. Thanks.\n- one\n- keep it private\n";
        let shown: Vec<_> = quotes(PUBLIC, brief).iter().map(|it| format!("{} {}", it.place, it.text)).collect();
        assert_eq!(shown, ["a.md:4 Then make the\nrepository public.", "a.md:6 - keep it private"]);
        let long = &quotes(PUBLIC, &format!("{}keep it private", "é ".repeat(500)))[0].text;
        assert!(long.ends_with("é keep it private") && long.len() < MAX_CHARACTERS, "{long}");
    }
}
