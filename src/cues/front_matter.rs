//! A lenient parser for the fields at the top of a cue.
//!
//! Strict YAML rejects `command: foo: \d` and turns `"\bgit"` into a backspace, so each field is parsed separately and
//! only block scalars go through YAML.

use yaml_rust2::YamlLoader;

use super::diagnostic::Diagnostic;

pub struct Field {
    pub name: String,
    pub line: usize,
    /// The text after the colon, including continuation lines.
    raw: String,
}

pub struct Parsed<'a> {
    pub fields: Vec<Field>,
    pub body: &'a str,
    pub body_line: usize,
}

pub fn split(source: &str) -> Result<Parsed<'_>, Diagnostic> {
    let is_fence = |line: &str| line.trim().len() >= 3 && line.trim().bytes().all(|byte| byte == b'-');
    let mut lines = (1..).zip(source.split_inclusive('\n')).scan(0, |end, (number, line)| {
        *end += line.len();
        Some((number, line.trim_end(), *end))
    });
    let Some((opening, ..)) = lines.find(|(_, line, _)| !line.is_empty()).filter(|(_, line, _)| is_fence(line)) else {
        return Err(Diagnostic::new(
            1,
            "the front matter is missing",
            "begin with three lines such as `---`, `on: tick`, `---`",
        ));
    };
    let indent = |line: &str| line.chars().take_while(|c| c.is_whitespace()).count();
    let (mut fields, mut margin) = (Vec::<Field>::new(), None);
    for (number, line, end) in lines {
        let content = line.trim_start();
        let is_continuation = margin.is_some_and(|margin| indent(line) > margin);
        if is_fence(line) {
            return Ok(Parsed { fields, body: &source[end..], body_line: number + 1 });
        } else if content.is_empty() || (content.starts_with('#') && !is_continuation) {
            continue;
        } else if let Some(field) = fields.last_mut().filter(|_| is_continuation || list_item(content).is_some()) {
            field.raw.push_str(&format!("\n{}{content}", " ".repeat(indent(line) + 1)));
            continue;
        }
        let Some((name, raw)) = content.split_once(':').filter(|(name, _)| !name.trim().contains(' ')) else {
            let hint = "write each field as `name: value`, and end the fields with a line of `---`";
            return Err(Diagnostic::new(number, "this line is not a field", hint));
        };
        let name = name.trim().trim_matches(['"', '\'']).to_lowercase();
        if fields.iter().any(|field| field.name == name) {
            return Err(Diagnostic::new(number, format!("`{name}` is set twice"), "keep one of them"));
        }
        margin.get_or_insert(indent(line));
        fields.push(Field { name, line: number, raw: strip_comment(raw).trim().into() });
    }
    Err(Diagnostic::new(opening, "the front matter is not closed", "put a line of `---` after the last field"))
}

impl Field {
    pub fn error(&self, message: impl std::fmt::Display, hint: impl Into<String>) -> Diagnostic {
        Diagnostic::new(self.line, format!("`{}`: {message}", self.name), hint)
    }

    pub fn text(&self) -> Result<String, Diagnostic> {
        let is_block =
            self.raw.split_once('\n').is_some_and(|(indicator, _)| matches!(indicator, "|" | "|-" | ">" | ">-"));
        let text = match is_block {
            true => block_scalar(&self.raw).unwrap_or_default(),
            false => scalar(&self.raw.lines().map(str::trim).collect::<Vec<_>>().join(" ")),
        };
        let is_empty = text.trim().is_empty();
        (!is_empty).then(|| text.trim_end_matches('\n').into()).ok_or_else(|| self.empty_error())
    }

    /// One pattern or a list. As a regex, `[git push, rm]` would match nearly anything, so brackets that contain words
    /// are read as a list. `[0-9]` and `[Dd]eploy [ab]` are each one pattern.
    pub fn patterns(&self) -> Result<Vec<String>, Diagnostic> {
        let is_list = |inside: &&str| {
            let start = inside.trim_start().trim_start_matches(['^', '\\']);
            let has_words = unquote(start.trim_end()).is_some()
                || inside.contains(',')
                || start.chars().take(2).all(char::is_alphabetic);
            let first_bracket = unquoted_offsets(inside).find(|at| inside[*at..].starts_with(['[', ']']));
            has_words && first_bracket.is_none_or(|at| inside[at..].starts_with('['))
        };
        match self.bracketed().filter(is_list).map(split_at_commas) {
            Some(items) => self.values(items),
            None => self.bullets().map_or_else(|| Ok(vec![self.text()?]), |items| self.values(items)),
        }
    }

    /// Comma-separated values, with or without brackets, or a bulleted list.
    pub fn list(&self) -> Result<Vec<String>, Diagnostic> {
        self.values(
            self.bullets().unwrap_or_else(|| split_at_commas(self.bracketed().unwrap_or(strip_comment(&self.raw)))),
        )
    }

    fn values(&self, items: Vec<&str>) -> Result<Vec<String>, Diagnostic> {
        let values: Vec<String> = items.into_iter().map(scalar).filter(|value| !value.is_empty()).collect();
        if values.is_empty() { Err(self.empty_error()) } else { Ok(values) }
    }

    fn bracketed(&self) -> Option<&str> {
        strip_comment(&self.raw).trim().strip_prefix('[')?.strip_suffix(']')
    }

    fn bullets(&self) -> Option<Vec<&str>> {
        let lines = self.raw.strip_prefix('\n')?.lines().map(str::trim);
        lines.filter(|line| !line.starts_with('#')).map(list_item).collect()
    }

    fn empty_error(&self) -> Diagnostic {
        self.error("it has no value", "give it one, or remove the line")
    }
}

fn list_item(line: &str) -> Option<&str> {
    line.strip_prefix(['-', '*', '+', '•']).filter(|rest| rest.starts_with([' ', '\t']))
}

fn block_scalar(raw: &str) -> Option<String> {
    YamlLoader::load_from_str(&format!("value: {raw}")).ok()?.first()?["value"].as_str().map(Into::into)
}

fn scalar(raw: &str) -> String {
    let raw = strip_comment(raw).trim();
    unquote(raw).unwrap_or_else(|| raw.into())
}

/// The contents of a fully quoted value. A backslash is kept unless it is doubled or escapes the quote.
fn unquote(raw: &str) -> Option<String> {
    let inside = |open: char, close: char| raw.strip_prefix(open)?.strip_suffix(close);
    if let Some(inside) = inside('\'', '\'').or(inside('‘', '’')) {
        return (!inside.replace("''", "").contains('\'')).then(|| inside.replace("''", "'"));
    }
    let mut characters = inside('"', '"').or(inside('“', '”'))?.chars().peekable();
    let mut text = String::new();
    while let Some(character) = characters.next() {
        match character {
            '"' => return None,
            '\\' => text.push(characters.next_if(|next| matches!(next, '\\' | '"')).unwrap_or('\\')),
            _ => text.push(character),
        }
    }
    Some(text)
}

/// The offsets of the characters that are outside quotes and braces.
fn unquoted_offsets(raw: &str) -> impl Iterator<Item = usize> {
    let (mut closer, mut escaped) = (None, false);
    raw.char_indices().filter_map(move |(at, character)| {
        let was_escaped = std::mem::replace(&mut escaped, character == '\\');
        escaped &= !was_escaped;
        match (closer, character) {
            _ if was_escaped => {}
            (Some(wanted), _) => closer = Some(wanted).filter(|wanted| *wanted != character),
            // The apostrophe in "don't" does not open a quote.
            (None, '"' | '\'') if !raw[..at].ends_with(char::is_alphanumeric) => closer = Some(character),
            (None, '{') => closer = Some('}'),
            (None, _) => return Some(at),
        }
        None
    })
}

/// A comment needs a space on both sides of its `#`, so that `fixes #\d+` is a pattern.
fn strip_comment(raw: &str) -> &str {
    unquoted_offsets(raw).find(|at| raw[*at..].starts_with(" # ")).map_or(raw, |at| &raw[..at])
}

fn split_at_commas(raw: &str) -> Vec<&str> {
    let ends = unquoted_offsets(raw).filter(|at| raw[*at..].starts_with(',')).chain([raw.len()]);
    let items = ends.scan(0, |start, end| Some(&raw[std::mem::replace(start, end + 1)..end]));
    items.filter(|item| !item.trim().is_empty()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn field(input: &str) -> Field {
        split(&format!("---\n{input}\n---\ntext")).unwrap().fields.remove(0)
    }

    #[test]
    fn patterns_are_read_literally() {
        for (input, expected) in [
            (r"command: ^git\s+push\b", &[r"^git\s+push\b"][..]),
            (r#"command: "\bgit\s+push""#, &[r"\bgit\s+push"]),
            (r#"command: "\\bgit \"x\"""#, &[r#"\bgit "x""#]),
            (r"command: 'it''s \d'  # why", &[r"it's \d"]),
            (r"prompt: error: fixes #\d+", &[r"error: fixes #\d+"]),
            ("prompt: [0-9]", &["[0-9]"]),
            ("prompt: [Dd]eploy [ab]", &["[Dd]eploy [ab]"]),
            ("command: ['a]']", &["a]"]),
            ("prompt: '[aeiou]'", &["[aeiou]"]),
            ("command: [git push, rm -[rf]{1,2}]", &["git push", "rm -[rf]{1,2}"]),
            ("command: # the risky ones\n  - ^rm\n  - ^dd", &["^rm", "^dd"]),
            ("prompt: [don't, stop] # why", &["don't", "stop"]),
            ("command: [^terraform]", &["^terraform"]),
            ("prompt: “ship it”", &["ship it"]),
            (r#"Command:['a,b', "\bc"]"#, &["a,b", r"\bc"]),
            ("command:\n  - a{1,2}\n  - '^b'", &["a{1,2}", "^b"]),
            (r#"when: "a" in prompt or "b""#, &[r#""a" in prompt or "b""#]),
            ("when: a and\n  b", &["a and b"]),
            ("run: |\n  a: b\n  # c\n  d", &["a: b\n# c\nd"]),
        ] {
            assert_eq!(field(input).patterns().unwrap(), expected, "{input}");
        }
    }

    #[test]
    fn a_list_needs_no_brackets() {
        for input in
            ["a: *.{x,y}, z", "a: ['*.{x,y}', z] # why", "a:\n- *.{x,y}\n- z", "  a:\n\t\t\t* *.{x,y}\n\t\t\t* z"]
        {
            assert_eq!(field(input).list().unwrap(), ["*.{x,y}", "z"], "{input}");
        }
    }
}
