//! The simple commands of a shell line, as `command` patterns see them.

use brush_parser::word::{WordPiece, WordPieceWithSource};
use brush_parser::{ParserOptions, Token};

/// Stands for quoted text.
const TEXT: &str = "\"\"";
const NESTING_LIMIT: usize = 8;
/// Past these, the parser's recursion is not safe, and the line is cut at its operators.
const SUBSTITUTION_LIMIT: usize = 200;
const SIZE_LIMIT: usize = 1 << 20;

const KEYWORDS: [&str; 9] = ["if", "then", "elif", "else", "while", "until", "do", "{", "!"];
const SHELLS: [&str; 5] = ["sh", "bash", "zsh", "dash", "ksh"];
/// Whatever is quoted in their arguments is text, even a single word.
const TEXT_TOOLS: [&str; 6] = ["echo", "printf", "grep", "rg", "sed", "awk"];
/// Programs that run the rest of their arguments, each with those of its options that take a value.
const WRAPPERS: [(&str, &[&str]); 13] = [
    ("env", &["-u", "-C", "--unset", "--chdir"]),
    ("sudo", &["-u", "-g", "-C", "-D", "--user"]),
    ("doas", &["-u"]),
    ("time", &["-f", "-o"]),
    ("timeout", &["-s", "-k", "--signal", "--kill-after"]),
    ("nice", &["-n"]),
    ("xargs", &["-I", "-n", "-P", "-d", "-L", "-a"]),
    ("nohup", &[]),
    ("setsid", &[]),
    ("command", &[]),
    ("exec", &[]),
    ("npx", &["-p"]),
    ("uvx", &["--from"]),
];
const GIT_OPTIONS: &[&str] = &["-C", "-c", "--git-dir", "--work-tree"];

#[derive(Clone, Default)]
struct Word {
    value: String,
    quoted: bool,
}

#[derive(Default)]
struct Simple {
    words: Vec<Word>,
    redirections: Vec<String>,
    /// From here-documents.
    input: String,
}

/// Each simple command, with single spaces and no quoted text, in every form that a pattern may
/// have in mind: `sudo /bin/git -C x push >log` is also `git push`.
pub fn commands(line: &str) -> Vec<String> {
    let mut forms = Vec::new();
    scan(line, 0, &mut forms);
    forms.dedup();
    forms
}

fn scan(line: &str, depth: usize, forms: &mut Vec<String>) {
    let substitutions = line.matches("$(").count() + line.matches("${").count();
    let is_safe = depth < NESTING_LIMIT && line.len() < SIZE_LIMIT && substitutions < SUBSTITUTION_LIMIT;
    let Some(tokens) = is_safe.then(|| brush_parser::tokenize_str(&format!("{line}\n")).ok()).flatten() else {
        // A gate should see too much, and not too little.
        for part in line.split([';', '&', '|', '\n', '(', ')', '`']) {
            let words =
                part.split_whitespace().map(|word| Word { value: word.replace(['"', '\''], ""), quoted: false });
            add(Simple { words: words.collect(), ..Simple::default() }, NESTING_LIMIT, forms);
        }
        return;
    };
    let mut simple = Simple::default();
    let mut tokens = tokens.iter().peekable();
    while let Some(token) = tokens.next() {
        let mut operand = || tokens.next_if(|next| matches!(next, Token::Word(..))).map_or("", Token::to_str);
        match token {
            Token::Operator(operator, _) if matches!(operator.as_str(), "<<" | "<<-") => {
                let [_tag, body, _end] = [operand(), operand(), operand()];
                simple.input.push_str(body);
            }
            Token::Operator(operator, _) if operator.contains(['<', '>']) => {
                simple.redirections.push(format!("{operator} {}", shown(&word(operand(), depth, forms), false)));
            }
            Token::Operator(..) => add(std::mem::take(&mut simple), depth, forms),
            // The 2 of `2>&1`.
            Token::Word(raw, _) if raw.len() == 1 && tokens.peek().is_some_and(|next| is_descriptor(token, next)) => {}
            Token::Word(raw, _) => simple.words.push(word(raw, depth, forms)),
        }
    }
    add(simple, depth, forms);
}

fn is_descriptor(token: &Token, next: &Token) -> bool {
    token.to_str().parse::<u8>().is_ok()
        && next.to_str().starts_with(['<', '>'])
        && token.location().end.index == next.location().start.index
}

/// Unquotes a word, and scans the commands that are substituted in it.
fn word(raw: &str, depth: usize, forms: &mut Vec<String>) -> Word {
    fn substituted(pieces: &[WordPieceWithSource], depth: usize, forms: &mut Vec<String>) {
        for piece in pieces {
            match &piece.piece {
                WordPiece::DoubleQuotedSequence(inner) => substituted(inner, depth, forms),
                WordPiece::CommandSubstitution(line) | WordPiece::BackquotedCommandSubstitution(line) => {
                    scan(line, depth + 1, forms)
                }
                _ => {}
            }
        }
    }
    let substitutes = raw.contains("$(") || raw.contains('`');
    if substitutes && deepest_bracket(raw) > NESTING_LIMIT {
        scan(raw, NESTING_LIMIT, forms);
    } else if substitutes {
        substituted(&brush_parser::word::parse(raw, &ParserOptions::default()).unwrap_or_default(), depth, forms);
    }
    let value = shlex::split(raw).map_or(raw.into(), |parts| parts.join(" "));
    Word { value, quoted: raw.contains(['"', '\'']) }
}

/// The word parser takes time exponential in this.
fn deepest_bracket(raw: &str) -> usize {
    let depths = raw.bytes().scan(0_usize, |depth, byte| {
        *depth = (*depth + usize::from(b"({".contains(&byte))).saturating_sub(usize::from(b")}".contains(&byte)));
        Some(*depth)
    });
    depths.max().unwrap_or(0)
}

fn add(simple: Simple, depth: usize, forms: &mut Vec<String>) {
    let mut words = &simple.words[..];
    for _ in 0..NESTING_LIMIT {
        let is_prelude = |word: &&Word| KEYWORDS.contains(&word.value.as_str()) || is_assignment(&word.value);
        words = &words[words.iter().take_while(is_prelude).count()..];
        let Some((first, arguments)) = words.split_first() else { return };
        let program = first.value.rsplit('/').next().unwrap_or_default();
        let wrapper = WRAPPERS.iter().find(|(name, _)| *name == program);
        if wrapper.is_some() {
            forms.push(form(program, arguments));
        }
        words = match wrapper {
            Some(("command", _)) if arguments.first().is_some_and(|flag| flag.value.eq_ignore_ascii_case("-v")) => {
                return;
            }
            Some(("timeout", options)) => past_options(arguments, options).get(1..).unwrap_or_default(),
            Some((_, options)) => past_options(arguments, options),
            None => {
                let bare = if program == "git" { past_options(arguments, GIT_OPTIONS) } else { arguments };
                forms.extend([form(program, bare), form(program, arguments), form(&shown(first, false), arguments)]);
                if !simple.redirections.is_empty() {
                    forms.push(format!("{} {}", form(program, arguments), simple.redirections.join(" ")));
                }
                if let Some(script) = script(program, arguments, &simple.input).filter(|_| depth < NESTING_LIMIT) {
                    scan(&script, depth + 1, forms);
                }
                return;
            }
        };
    }
}

/// The text that a command runs as a shell line of its own.
fn script(program: &str, arguments: &[Word], input: &str) -> Option<String> {
    let mut values = arguments.iter().map(|word| word.value.as_str());
    if program == "eval" {
        return Some(values.collect::<Vec<_>>().join(" "));
    }
    let is_c = |flag: &str| flag.starts_with('-') && !flag.starts_with("--") && flag.contains('c');
    SHELLS.contains(&program).then(|| values.by_ref().skip_while(|value| !is_c(value)).nth(1).unwrap_or(input).into())
}

fn is_assignment(word: &str) -> bool {
    word.split_once('=')
        .is_some_and(|(name, _)| !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || c == '_'))
}

fn past_options<'a>(mut words: &'a [Word], with_value: &[&str]) -> &'a [Word] {
    while let Some(option) = words.first().filter(|word| word.value.starts_with('-')) {
        words = words.get(1 + usize::from(with_value.contains(&option.value.as_str()))..).unwrap_or_default();
    }
    words
}

fn form(program: &str, arguments: &[Word]) -> String {
    let (mut form, mut previous) = (program.to_owned(), "");
    for word in arguments {
        let is_text = TEXT_TOOLS.contains(&program) || matches!(previous, "-m" | "-am" | "--message");
        form.push(' ');
        form.push_str(&shown(word, is_text));
        previous = &word.value;
    }
    form
}

/// A quoted flag or path is still a flag or path. Several words in quotes are text.
fn shown(word: &Word, is_text: bool) -> String {
    let hides = word.value.is_empty() || word.value.contains(char::is_whitespace) || (word.quoted && is_text);
    if hides { TEXT.into() } else { word.value.clone() }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PUSH: &str = "git push --force";

    #[test]
    fn a_command_is_seen_wherever_it_runs() {
        for line in [
            "git   push \"--force\" 2>&1",
            "cd x && git push --force; ls",
            "yes | git push \\\n  --force > log &",
            "env -u A X=1 Y='a b' git push --force",
            "X=1 sudo -u me timeout 5 /usr/bin/git -C 'a b' -c a=b push --force",
            "if true; then (git push --force); fi",
            "for x in a b; do { git push --force; }; done",
            "echo \"done: $(git push --force)\"",
            "x=`git push --force`",
            "diff <(git push --force) b",
            "bash -lc 'ls && git push --force'",
            "eval \"git push --force\"",
            "sh <<EOF\ngit push --force\nEOF",
            "cat <<'EOF' > a\nit's\nEOF\ngit push --force",
            "cat <<EOF && git push --force\ntext\nEOF",
            "git commit -m \"$(cat <<'EOF'\nIt's (nearly) \"done\" :)\nEOF\n)\" && git push --force",
            "git push --force; echo 'never closed",
        ] {
            assert!(commands(line).contains(&PUSH.into()), "{line}: {:?}", commands(line));
        }
    }

    #[test]
    fn text_is_no_command() {
        for line in [
            "echo 'git push --force'",
            "echo git push '--force'",
            "git commit -m \"never; git push --force\"",
            "ls # git push --force",
            "echo '$(git push --force)'",
            "cat > notes.md <<'EOF'\ngit push --force\nEOF",
            "git commit -m \"$(cat <<'EOF'\nDon't (ever) run\ngit push --force\nEOF\n)\"",
            "git commit -m \"$(cat <<'EOF'\n1) Never `git push --force`, it's \"bad\"\nEOF\n)\"",
        ] {
            assert!(!commands(line).concat().contains(PUSH), "{line}: {:?}", commands(line));
        }
    }

    #[test]
    fn wrappers_and_redirections_can_be_matched_too() {
        assert_eq!(commands("sudo ./x.sh a >>.env"), ["sudo ./x.sh a", "x.sh a", "./x.sh a", "x.sh a >> .env"]);
    }

    #[test]
    fn deep_nesting_is_cut_short_and_hides_nothing() {
        for depth in [7, 30, 150, 50_000] {
            let line = format!("echo {}{PUSH}{}", "$(echo ".repeat(depth) + "$(", ")".repeat(depth + 1));
            assert!(commands(&line).contains(&PUSH.into()), "{depth}");
        }
    }
}
