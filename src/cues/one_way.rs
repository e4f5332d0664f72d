//! Commands that are hard to undo, and what the user has said about them.

use chrono::Local;
use regex::Regex;
use serde::Serialize;

use crate::facts::{Facts, briefs};
use crate::project::inbox::Inbox;
use crate::project::{DATA_LAKE, SESSIONS};
use crate::{sessions, text};

const QUOTES: usize = 12;
const QUOTE_CHARACTERS: usize = 400;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Subject {
    Repository { public: bool },
    Package,
    ForcedPush,
}

#[derive(Debug, Serialize)]
pub struct Quote {
    /// The file and line, or the message's time.
    place: String,
    text: String,
}

impl Quote {
    fn names_a_visibility(&self) -> bool {
        let words = self.text.to_lowercase().replace(['-', '\n'], " ");
        ["public", "private", "confidential", "visibility", "open source", "opensource"]
            .iter()
            .any(|word| words.contains(word))
    }
}

#[derive(Debug, Default)]
pub struct OneWay {
    /// What the commands do, in words.
    pub subject: Option<String>,
    pub quotes: Vec<Quote>,
    /// It makes public a repository with transcripts in it.
    pub exposes_transcripts: bool,
}

impl OneWay {
    pub fn of(commands: &[String], facts: &Facts) -> Self {
        let mut subjects: Vec<Subject> = commands.iter().filter_map(|command| Subject::of(command)).collect();
        subjects.dedup();
        if subjects.is_empty() {
            return Self::default();
        }
        let (mut one_way, mut names, sources) = (Self::default(), Vec::new(), sources(facts));
        for subject in subjects {
            let quotes = subject.quotes(&sources);
            if subject == (Subject::Repository { public: true }) && holds_transcripts(facts) {
                // "Push it to GitHub" says nothing of who may read it, and nor do words on another command of the line.
                if !quotes.iter().any(Quote::names_a_visibility) {
                    return Self {
                        subject: Some(subject.name().into()),
                        quotes: Vec::new(),
                        exposes_transcripts: true,
                    };
                }
                one_way.exposes_transcripts = true;
            }
            if !quotes.is_empty() && !names.contains(&subject.name()) {
                names.push(subject.name());
                one_way.quotes.extend(quotes.into_iter().map(|Quote { place, text }| Quote {
                    place,
                    text: text::one_line(&sessions::redact(&facts.config, &text), QUOTE_CHARACTERS),
                }));
            }
        }
        Self { subject: Some(names.join(" and ")), ..one_way }
    }
}

/// A place, whether its lines are numbered, and its text. The newest message comes first, since it overrules the rest.
fn sources(facts: &Facts) -> Vec<(String, bool, String)> {
    let inbox = Inbox::load(&facts.project);
    let mut messages: Vec<_> = inbox.latest.into_iter().chain(inbox.in_flight).chain(inbox.waiting).collect();
    messages.sort_by_key(|message| std::cmp::Reverse(message.at));
    messages.dedup();
    let messages = messages.into_iter().map(|message| {
        (format!("Message of {}", message.at.with_timezone(&Local).format("%F %H:%M")), false, message.text)
    });
    let briefs =
        briefs::texts(&facts.project).into_iter().map(|(name, text)| (format!("{DATA_LAKE}/{name}"), true, text));
    messages.chain(briefs).collect()
}

/// In any commit: one that deletes them does not take them out of the history.
fn holds_transcripts(facts: &Facts) -> bool {
    let paths = [format!("{SESSIONS}/*.jsonl"), format!("{SESSIONS}/*.jsonl.*")];
    let found = facts.project.git().run(["rev-list", "-1", "--all", "--full-history", "--", &paths[0], &paths[1]]);
    found.is_ok_and(|commit| !commit.is_empty())
}

impl Subject {
    fn of(command: &str) -> Option<Self> {
        let words: Vec<&str> = command.split([' ', '=']).collect();
        let has = |word: &str| words.contains(&word);
        let sets = |name: &str, value: &str| {
            words.windows(2).any(|pair| pair[0] == name && pair[1].eq_ignore_ascii_case(value))
        };
        let public = has("--public")
            || sets("--visibility", "public")
            || sets("visibility", "public")
            || sets("private", "false");
        let is_forcing = |word: &&str| {
            let is_short = word.starts_with('-') && !word.starts_with("--");
            matches!(*word, "--force" | "--force-with-lease" | "--mirror")
                || word.starts_with('+')
                || (is_short && word.contains('f'))
        };
        match words[..] {
            _ if has("--dry-run") || has("--help") => None,
            ["gh" | "glab", "repo", "create" | "new", ..] => Some(Self::Repository { public }),
            ["gh" | "glab", "repo", "edit" | "update", ..] if has("--visibility") => Some(Self::Repository { public }),
            ["gh" | "glab", "api", ..] if has("visibility") || has("private") => Some(Self::Repository { public }),
            ["hub", "create", ..] => Some(Self::Repository { public: !has("-p") && !has("--private") }),
            ["git", "push", ..] if !has("-n") && words.iter().any(is_forcing) => Some(Self::ForcedPush),
            [
                "npm" | "pnpm" | "yarn" | "bun" | "deno" | "jsr" | "cargo" | "poetry" | "uv" | "flit" | "hatch" | "pdm"
                | "maturin",
                ..,
            ] if has("publish") && !has("install") && !has("add") && !has("test") => Some(Self::Package),
            ["gh" | "glab", "release", "create", ..]
            | ["gem" | "docker" | "podman" | "nuget", "push", ..]
            | ["dotnet", "nuget", "push", ..]
            | ["twine", "upload", ..]
            | [_, "-m" | "run", "twine", "upload", ..] => Some(Self::Package),
            ["mvn", ..] if has("deploy") => Some(Self::Package),
            _ => None,
        }
    }

    fn name(self) -> &'static str {
        match self {
            Self::Repository { .. } => "a repository's visibility",
            Self::Package => "publishing",
            Self::ForcedPush => "forced pushes",
        }
    }

    /// Matches a sentence on the subject, in lower case. "A public API" and "a private key" are not on it.
    fn pattern(self) -> &'static str {
        match self {
            Self::Repository { .. } => {
                r"(?x-u) \b(
                    (repo|repos|repository|repositories|github|gitlab)\b .{0,60} \b(visibility|publicly|privately|open.?sourced?
                        | (public|private) \W* ($|[,;:)]|\b(and|or|but|repo\w*|on|under|from|for|until|unless|when|once|at|by|please|so|with|as|if|not|only)\b))
                  | (public|private|open.?source) \W+ ((git|github|gitlab|remote) \W+)? (repo|repos|repository|repositories)
                  | (publicly|privately) \W+ (on|to) \W+ (github|gitlab)
                  | visibility \W+ (\w+ \W+){0,3} (public|private|repo|repository)
                  | (it|this|everything|project|code|work|source) \W+ ((is|be|stays?|remains?|go|goes|must|should|can|may|will|not|never|to|needs?|has|made|kept) \W+)*
                        (public|private|confidential|open.?source) \W* ($|[,;:)]|\b(and|but|on|under|from|for|until|unless|when|once|at|please)\b)
                  | open.?source \W+ (it|this|everything|the \W+ (project|code))
                  | (create|publish|share|push) \W+ (\w+ \W+){0,3} (repo|repository|github|gitlab)
                )"
            }
            Self::Package => {
                r"(?x-u) \b(
                    (un)?publish(ing)?\b | crates\.io | pypi\b | docker.?hub
                  | (be|get|is|not|never) \W+ (published|released)\b
                  | (not|never|t|no|cut|make|before|first) \W+ (a \W+)? releas(e|es|ing)\b
                  | (release|upload|push|ship)\w* \W+ (\w+ \W+){0,3} (package|crate|gem|image|npm|registry|version)
                )"
            }
            Self::ForcedPush => {
                r"(?x-u) \b(
                    forced? \W* push | push\w* \W+ (\w+ \W+){0,2} force | push \s+ -f\b | force.with.lease
                  | (rewrit|overwrit|squash|rebas)\w* \W+ (\w+ \W+){0,3} history | history \W+ (\w+ \W+){0,4} (rewrit|overwrit)
                )"
            }
        }
    }

    fn quotes(self, sources: &[(String, bool, String)]) -> Vec<Quote> {
        let pattern = regex::bytes::Regex::new(self.pattern()).expect("a valid pattern");
        let end = Regex::new(r"[.!?]\s+|\n\s*\n|\n\s*(?:[-*+#|>]|[0-9]+[.)])").expect("a valid pattern");
        let mut quotes = Vec::new();
        for (place, is_numbered, source) in sources {
            let (mut start, mut line) = (0, 1);
            let ends = end.find_iter(source).map(|end| end.start() + 1).chain([source.len()]);
            for end in ends {
                let sentence = &source[std::mem::replace(&mut start, end)..end];
                let first_line = line + sentence[..sentence.len() - sentence.trim_start().len()].matches('\n').count();
                line += sentence.matches('\n').count();
                let Some(found) = pattern
                    .find(sentence.trim_start().to_ascii_lowercase().replace('\n', " ").as_bytes())
                    .map(|found| found.start())
                else {
                    continue;
                };
                // Of a sentence too long to quote, the words around the match.
                let sentence = sentence.trim();
                let is_long = sentence.len() > QUOTE_CHARACTERS;
                let from = if is_long {
                    sentence.as_bytes()[..found.saturating_sub(150)]
                        .iter()
                        .rposition(u8::is_ascii_whitespace)
                        .map_or(0, |space| space + 1)
                } else {
                    0
                };
                let number = first_line + sentence.as_bytes()[..found].iter().filter(|byte| **byte == b'\n').count();
                let place = if *is_numbered { format!("{place}:{number}") } else { place.clone() };
                quotes.push(Quote { place, text: sentence[from..].into() });
                if quotes.len() == QUOTES {
                    return quotes;
                }
            }
        }
        quotes
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PRIVATE: Subject = Subject::Repository { public: false };
    const PUBLIC: Subject = Subject::Repository { public: true };

    fn quotes(subject: Subject, brief: &str) -> Vec<String> {
        let quotes = subject.quotes(&[("a.md".into(), true, brief.into())]);
        quotes.iter().map(|quote| format!("{} {}", quote.place, quote.text)).collect()
    }

    #[test]
    fn commands_that_are_hard_to_undo_are_known() {
        for (command, expected) in [
            ("gh repo create atlas --private --source=.", Some(PRIVATE)),
            ("gh repo edit --visibility=public", Some(PUBLIC)),
            ("gh api -X PATCH repos/a/b -F private=false", Some(PUBLIC)),
            ("gh repo edit --description x", None),
            ("git push -uf origin main", Some(Subject::ForcedPush)),
            ("git push origin +main", Some(Subject::ForcedPush)),
            ("git push --force-with-lease=main", Some(Subject::ForcedPush)),
            ("git push --follow-tags origin fix", None),
            ("cargo +stable publish", Some(Subject::Package)),
            ("python3 -m twine upload dist/*", Some(Subject::Package)),
            ("npm publish --dry-run", None),
        ] {
            assert_eq!(Subject::of(command), expected, "{command}");
        }
    }

    #[test]
    fn sentences_on_the_subject_are_told_from_others_with_its_words() {
        for (subject, sentence, expected) in [
            (PUBLIC, "Make the repository public.", true),
            (PUBLIC, "The repo should be **PUBLIC**", true),
            (PUBLIC, "Use a private GitHub repo", true),
            (PUBLIC, "Keep it private for now", true),
            (PUBLIC, "This project must not be made public!", true),
            (PUBLIC, "Open-source it when done", true),
            (PUBLIC, "Visibility: public", true),
            (PUBLIC, "Don't create a repo yet", true),
            (PUBLIC, "Map the public transport of Lyon", false),
            (PUBLIC, "The repo needs a public API and a private key", false),
            (PUBLIC, "Write a report for the public", false),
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
        assert_eq!(quotes(PUBLIC, brief), ["a.md:4 Then make the\nrepository public.", "a.md:6 - keep it private"]);
    }
}
