//! Finds secrets by the name that they are assigned to: `DB_PASSWORD=…`, `"apiKey": "…"`, `token: …`.
//!
//! Transcripts are mostly source code, so the hard part is distinguishing a literal from an expression.

use std::ops::Range;

const NAME_LIMIT: usize = 80;
const VALUE_LIMIT: usize = 8192;

#[derive(Clone, Copy, PartialEq)]
enum SecretKind {
    /// Chosen by a human, so it may be an ordinary word.
    Password,
    /// Machine-generated.
    Token,
}

fn secret_kind(name: &str) -> Option<SecretKind> {
    const PASSWORDS: [&str; 7] = ["password", "passwd", "passphrase", "_pass", "_pwd", "_pw", "secret"];
    const TOKENS: [&str; 8] = ["token", "credential", "credentials", "_auth", "_pat", "_dsn", "key_base", "secret_id"];
    const KEYS: [&str; 11] = [
        "api",
        "access",
        "secret",
        "private",
        "account",
        "auth",
        "license",
        "master",
        "signing",
        "encryption",
        "client",
    ];
    let ends = |name: &[u8], end: &str| {
        name.len().checked_sub(end.len()).is_some_and(|at| name[at..].eq_ignore_ascii_case(end.as_bytes()))
    };
    let bytes = name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '_').as_bytes();
    if PASSWORDS.iter().any(|end| ends(bytes, end)) || name == "Pwd" {
        return Some(SecretKind::Password);
    }
    let is_key = ends(bytes, "key") && {
        let before = &bytes[..bytes.len() - 3];
        let before = before.strip_suffix(b"_").or(before.strip_suffix(b"-")).unwrap_or(before);
        let is_public = ["public", "primary", "foreign", "cache", "sort"].iter().any(|end| ends(before, end));
        KEYS.iter().any(|end| ends(before, end)) || (bytes.ends_with(b"_KEY") && !is_public)
    };
    (is_key || TOKENS.iter().any(|end| ends(bytes, end))).then_some(SecretKind::Token)
}

/// Whether the value is a reference, a path, a keyword or a type instead of the secret itself.
fn is_placeholder(value: &str) -> bool {
    const KEYWORDS: [&str; 16] = [
        "true",
        "false",
        "null",
        "none",
        "undefined",
        "string",
        "required",
        "optional",
        "password",
        "secret",
        "include",
        "inherit",
        "same-origin",
        "boolean",
        "unknown",
        "secretstr",
    ];
    let is_variable = value.strip_prefix('$').is_some_and(|name| {
        name.starts_with(['{', '(']) || name.bytes().all(|byte| byte.is_ascii_alphabetic() || byte == b'_')
    });
    let path_prefixes = ["/home/", "/Users/", "/root/", "/etc/", "/run/", "/var/", "/tmp/", "./", "../", "~/"];
    is_variable
        || value.starts_with(['<', '{', '['])
        || path_prefixes.iter().any(|start| value.starts_with(start))
        || value.bytes().all(|byte| matches!(byte, b'*' | b'.' | b'x' | b'X'))
        || KEYWORDS.iter().any(|word| value.eq_ignore_ascii_case(word))
}

/// For a value that is known to be a literal, such as a JSON string.
pub fn is_secret_field(name: &str, value: &str) -> bool {
    let is_plausible = match secret_kind(name) {
        Some(SecretKind::Password) => value.len() >= 4,
        Some(SecretKind::Token) => value.len() >= 8 && !value.contains(' '),
        None => false,
    };
    is_plausible && !is_placeholder(value)
}

/// For an environment variable. Its value is redacted everywhere, so a short one would also match ordinary words.
pub fn is_secret_variable(name: &str, value: &str) -> bool {
    let words = || name.split('_').map(str::to_ascii_uppercase);
    let mentions_secret = words().any(|word| matches!(&*word, "SECRET" | "PASSWORD" | "TOKEN" | "APIKEY"));
    let is_metadata = words().next_back().is_some_and(|word| {
        matches!(&*word, "FILE" | "PATH" | "DIR" | "URL" | "NAME" | "TYPE" | "TTL" | "LIMIT" | "ENDPOINT")
    });
    (secret_kind(name).is_some() || (mentions_secret && !is_metadata))
        && value.trim().len() >= 8
        && !is_placeholder(value)
}

/// The ranges of the values in assignments that look secret.
pub fn secret_values(text: &str) -> Vec<Range<usize>> {
    let mut found: Vec<Range<usize>> = Vec::new();
    for operator in memchr::memchr2_iter(b'=', b':', text.as_bytes()) {
        if found.last().is_none_or(|last| last.end <= operator) {
            found.extend(value_after(text, operator));
        }
    }
    found
}

fn value_after(text: &str, operator: usize) -> Option<Range<usize>> {
    let before = text[..operator].trim_end_matches([' ', '\t']).trim_end_matches(['"', '\'', '\\', ']', '*', '`']);
    let name = last_name(before);
    let after = &text[operator + 1..];
    if name == "value" {
        return secret_literal(listed_name(&before[..before.len() - name.len()])?, text, after, Syntax::default());
    }
    secret_kind(name)?;
    // No spaces around `=`, as in a shell, a `.env` file or a query string.
    let is_unspaced =
        text.as_bytes()[operator] == b'=' && before.len() == operator && !after.starts_with([' ', '\t', '>']);
    let in_query = before[..before.len() - name.len()].ends_with(['?', '&']);
    let after = match (text.as_bytes()[operator], after.bytes().next()?) {
        (b':', b'=') | (b'=', b'>') => &after[1..],
        (b':', b':') | (b'=', b'=') => return None,
        (b':', _) => after.strip_prefix("** ").or_else(|| after_type(after)).unwrap_or(after),
        _ => after,
    };
    secret_literal(name, text, after, Syntax { is_unspaced, in_query })
}

/// The name before `value:`, in lists such as `- name: DB_PASSWORD` / `value: …`.
fn listed_name(before: &str) -> Option<&str> {
    let line = before.trim_end_matches(|c: char| !c.is_ascii_alphabetic());
    let name = last_name(line);
    let key = line[..line.len() - name.len()].trim_end_matches([' ', '"', '\'', '\\']).strip_suffix(':')?;
    key.trim_end_matches(['"', '\\']).ends_with("name").then_some(name)
}

fn last_name(text: &str) -> &str {
    let in_name = |byte: &u8| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-');
    &text[text.len() - text.bytes().rev().take(NAME_LIMIT).take_while(in_name).count()..]
}

/// What follows the `=` of `api_key: str = "…"`.
fn after_type(after: &str) -> Option<&str> {
    let in_type = |byte: &u8| byte.is_ascii_alphabetic() || b" &'[]<>|?".contains(byte);
    let rest = after[after.bytes().take(NAME_LIMIT).take_while(in_type).count()..].strip_prefix("= ")?;
    rest.starts_with(['"', '\'']).then_some(rest)
}

/// How an assignment is written, which indicates whether an unquoted word in it is a literal.
#[derive(Default)]
struct Syntax {
    is_unspaced: bool,
    in_query: bool,
}

/// The literal at the start of `after`, which is a suffix of `text`, if `name` makes it a secret.
fn secret_literal(
    name: &str,
    text: &str,
    after: &str,
    Syntax { is_unspaced, in_query }: Syntax,
) -> Option<Range<usize>> {
    let kind = secret_kind(name)?;
    let rest = after.trim_start_matches([' ', '\t']);
    let start = text.len() - rest.len();
    let rest = &rest[..(VALUE_LIMIT..rest.len()).find(|end| rest.is_char_boundary(*end)).unwrap_or(rest.len())];

    if let Some(quote) = ["\"", "'", "`", "\\\""].into_iter().find(|quote| rest.starts_with(quote)) {
        let inner = &rest[quote.len()..];
        let closes =
            |(at, c): &(usize, char)| *c == '\n' || (inner[*at..].starts_with(quote) && !inner[..*at].ends_with('\\'));
        let value = &inner[..inner.char_indices().find(closes).map_or(inner.len(), |(at, _)| at)];
        // In `input("Password: ") + x`, that quote closes a string.
        let is_literal = !value.starts_with([')', ',', ' ', ';']) && is_secret_field(name, value);
        return is_literal.then(|| start + quote.len()..start + quote.len() + value.len());
    }

    let ends = |c: char| c.is_whitespace() || matches!(c, '"' | '\'' | '`' | '\\') || (in_query && c == '&');
    let word = &rest[..rest.find(ends).unwrap_or(rest.len())];
    let value = word.trim_end_matches([',', ';', ')', '}', '.']);
    let has_digit = value.bytes().any(|byte| byte.is_ascii_digit());
    let is_variable = is_unspaced && !name.bytes().any(|byte| byte.is_ascii_lowercase());
    let is_plain_word = kind == SecretKind::Password
        && !value.contains(['.', '_', ':'])
        && value.len() >= 6
        && value == word
        && (is_unspaced || matches!(rest[word.len()..].bytes().next(), None | Some(b'\n' | b'\r')));
    let is_long = value.len() >= 20 && !value.contains(['.', '_', ':']);
    let is_code = !is_variable && (value.contains(['(', '[', '<']) || value.starts_with(['&', '*']));
    let is_literal = (has_digit || is_variable || in_query || is_plain_word || is_long) && !is_code;
    (is_literal && is_secret_field(name, value)).then(|| start..start + value.len())
}
