//! The templates in `templates/deploy/`, with a filter for each format's quoting.

use anyhow::Result;
use serde_json::Value;

/// The text of a file in `templates/deploy/`.
macro_rules! template {
    ($name:literal) => {
        include_str!(concat!("../../../templates/deploy/", $name))
    };
}
pub(super) use template;

pub fn render(template: &str, values: &Value) -> Result<String> {
    let mut environment = crate::generate::template::environment()?;
    environment.add_filter("unit_text", unit_text);
    environment.add_filter("unit_word", unit_word);
    environment.add_filter("unit_argument", |text: &str| unit_word(text).replace('$', "$$"));
    environment.add_filter("xml", |text: &str| quick_xml::escape::escape(text).into_owned());
    environment.add_filter("yaml", |text: &str| Value::from(text).to_string());
    environment.add_filter("actions", |text: &str| text.replace("${{", "${{ '${{' }}"));
    environment.add_filter("kubelet", |text: &str| text.replace('$', "$$"));
    environment.add_filter("block", block);
    Ok(environment.render_str(template, minijinja::value::Serde(values))?)
}

fn unit_text(text: &str) -> String {
    text.replace('%', "%%")
}

fn unit_word(text: &str) -> String {
    format!("\"{}\"", unit_text(text).replace('\\', "\\\\").replace('"', "\\\""))
}

/// Indents a script as the body of a YAML block. Its first line is only for the linter, and is dropped.
fn block(script: &str, depth: usize) -> String {
    let indent = |line: &str| if line.is_empty() { String::new() } else { " ".repeat(depth) + line };
    script.lines().skip(1).map(indent).collect::<Vec<_>>().join("\n")
}
