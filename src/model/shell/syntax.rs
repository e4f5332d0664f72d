//! Enough of bash's syntax to find the simple commands, in one pass.
//!
//! Hand-written, since `brush-parser` takes exponential time on brackets, and panics on some lines.

use std::mem::take;

pub const NESTING_LIMIT: usize = 8;
/// A command may follow each of these.
pub const KEYWORDS: [&str; 10] = ["if", "then", "elif", "else", "while", "until", "do", "{", "!", "coproc"];
/// The longest first.
const REDIRECTIONS: [&str; 12] = ["<<<", "<<-", "&>>", "<<", ">>", "&>", ">&", "<&", "<>", ">|", "<", ">"];

#[derive(Default)]
pub struct Word {
    /// Unquoted, with its expansions as they were written.
    pub value: String,
    pub quoted: bool,
}

#[derive(Default)]
pub struct SimpleCommand {
    pub words: Vec<Word>,
    pub redirections: Vec<(&'static str, Word)>,
    /// From here-documents and here-strings.
    pub input: String,
    /// The operators and delimiters of here-documents that have not been read yet.
    heredocs: Vec<(&'static str, Word)>,
}

impl From<Vec<Word>> for SimpleCommand {
    fn from(words: Vec<Word>) -> Self {
        Self { words, ..Self::default() }
    }
}

/// Includes commands in substitutions. Returns `None` if something is unclosed or nested too deeply.
pub fn simple_commands(line: &str) -> Option<Vec<SimpleCommand>> {
    let mut found = Vec::new();
    Reader { rest: line, depth: 0, found: &mut found }.list(false)?;
    Some(found)
}

#[derive(Clone, Copy, PartialEq)]
enum Context {
    Word,
    Quotes,
    Braces,
    Heredoc,
}

/// What a `)` belongs to.
#[derive(PartialEq)]
enum Open {
    Bracket,
    Case,
}

struct Reader<'a, 'f> {
    rest: &'a str,
    depth: usize,
    found: &'f mut Vec<SimpleCommand>,
}

impl Reader<'_, '_> {
    /// Reads commands up to the end, or to the bracket that closes a substitution.
    fn list(&mut self, is_substituted: bool) -> Option<()> {
        let (mut command, mut open, mut pending_heredocs) = (SimpleCommand::default(), Vec::new(), Vec::new());
        loop {
            self.skip_blanks();
            // The 2 of `2>&1`.
            let past_number = self.rest.trim_start_matches(|c: char| c.is_ascii_digit());
            if let Some(operator) = REDIRECTIONS.into_iter().find(|operator| past_number.starts_with(operator)) {
                self.rest = &past_number[operator.len()..];
                let target = self.word()?;
                match operator {
                    "<<" | "<<-" => command.heredocs.push((operator, target)),
                    "<<<" => command.input = target.value,
                    _ => command.redirections.push((operator, target)),
                }
            } else if self.rest.starts_with('#') {
                self.rest = self.rest.trim_start_matches(|c| c != '\n');
            } else if self.rest.starts_with(|c| !ends_word(c)) {
                let word = self.word()?;
                let starts_command = command.words.last().is_none_or(|last| KEYWORDS.contains(&last.value.as_str()));
                open.extend((starts_command && word.value == "case").then_some(Open::Case));
                open.pop_if(|last| starts_command && word.value == "esac" && *last == Open::Case);
                command.words.push(word);
            } else {
                pending_heredocs.extend((!command.heredocs.is_empty()).then_some(self.found.len()));
                self.found.push(take(&mut command));
                match self.next() {
                    None => return (!is_substituted).then_some(()),
                    Some(')') if is_substituted && open.is_empty() => return Some(()),
                    Some(')') => drop(open.pop_if(|last| *last == Open::Bracket)),
                    Some('(') => open.push(Open::Bracket),
                    Some('\n') => pending_heredocs.drain(..).try_for_each(|index| self.heredocs(index))?,
                    Some(_) => {}
                }
            }
        }
    }

    /// Reads the here-documents of the command at `index`.
    fn heredocs(&mut self, index: usize) -> Option<()> {
        for (operator, tag) in take(&mut self.found[index].heredocs) {
            let indent = |c| c == '\t' && operator == "<<-";
            let is_tag = |line: &str| line.trim_start_matches(indent).trim_end_matches('\n') == tag.value;
            let length = self.rest.split_inclusive('\n').take_while(|line| !is_tag(line)).map(str::len).sum();
            let (body, from_tag) = self.rest.split_at(length);
            self.rest = &from_tag[from_tag.split_inclusive('\n').next()?.len()..];
            if !tag.quoted {
                self.nested(body, |inner| inner.text(Context::Heredoc, &mut String::new()))?;
            }
            self.found[index].input = body.into();
        }
        Some(())
    }

    fn word(&mut self) -> Option<Word> {
        self.skip_blanks();
        let (from, mut value) = (self.rest, String::new());
        self.text(Context::Word, &mut value)?;
        Some(Word { value, quoted: from[..from.len() - self.rest.len()].contains(['"', '\'', '\\']) })
    }

    fn text(&mut self, context: Context, value: &mut String) -> Option<()> {
        let has_quotes = matches!(context, Context::Word | Context::Braces);
        while context != Context::Word || !self.rest.starts_with(ends_word) {
            let from = self.rest;
            let Some(character) = self.next() else {
                return matches!(context, Context::Word | Context::Heredoc).then_some(());
            };
            match character {
                '"' if context == Context::Quotes => break,
                '}' if context == Context::Braces => break,
                '"' if has_quotes => self.text(Context::Quotes, value)?,
                '\'' if has_quotes => value.push_str(&self.until('\'', &[])?),
                '\\' if self.eat("\n") => {}
                '\\' if has_quotes || self.rest.starts_with(['\\', '"', '$', '`']) => value.extend(self.next()),
                '$' if has_quotes && self.eat("'") => value.push_str(&self.until('\'', &['\\', '\''])?),
                _ => {
                    if character == '`' {
                        let line = self.until('`', &['\\', '`', '$'])?;
                        self.nested(&line, |inner| inner.list(false))?;
                    } else if character == '$' && self.eat("(") {
                        self.rest = self.nested(self.rest, |inner| inner.list(true))?;
                    } else if character == '$' && self.eat("{") {
                        self.rest = self.nested(self.rest, |inner| inner.text(Context::Braces, &mut String::new()))?;
                    }
                    value.push_str(&from[..from.len() - self.rest.len()]);
                }
            }
        }
        Some(())
    }

    /// Reads `text` one nesting level deeper, and returns the unread rest.
    fn nested<'t>(&mut self, text: &'t str, read: impl FnOnce(&mut Reader) -> Option<()>) -> Option<&'t str> {
        let mut inner = Reader { rest: text, depth: self.depth + 1, found: self.found };
        (inner.depth <= NESTING_LIMIT).then(|| read(&mut inner))??;
        Some(inner.rest)
    }

    /// Reads up to `end`, removing the backslash before any of `escaped`.
    fn until(&mut self, end: char, escaped: &[char]) -> Option<String> {
        let mut text = String::new();
        loop {
            match self.next()? {
                '\\' if self.rest.starts_with(escaped) => text.extend(self.next()),
                character if character == end => return Some(text),
                character => text.push(character),
            }
        }
    }

    fn skip_blanks(&mut self) {
        while self.eat(" ") || self.eat("\t") || self.eat("\\\n") {}
    }

    fn eat(&mut self, start: &str) -> bool {
        self.rest.strip_prefix(start).map(|rest| self.rest = rest).is_some()
    }

    fn next(&mut self) -> Option<char> {
        self.rest.chars().next().inspect(|character| self.rest = &self.rest[character.len_utf8()..])
    }
}

fn ends_word(character: char) -> bool {
    " \t\n;&|()<>".contains(character)
}
