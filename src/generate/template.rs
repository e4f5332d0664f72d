//! Templates: a folder of files laid over the shared base.

use std::collections::BTreeMap;

use anyhow::Result;
use include_dir::{Dir, include_dir};
use minijinja::syntax::SyntaxConfig;
use minijinja::{AutoEscape, Environment, UndefinedBehavior};
use serde_json::{Map, Value};

use super::plan::File;
use crate::problem::problem;

static TEMPLATES: Dir = include_dir!("$CARGO_MANIFEST_DIR/templates");
pub const DEFAULT: &str = "software";
const MANIFEST: &str = "template.toml";
/// Only files with this ending are rendered. The rest, cues among them, are copied.
const RENDERED: &str = ".jinja";
/// Ends a template that loops without end.
const FUEL: u64 = 1_000_000;

/// By path from the project's root.
pub type Files = BTreeMap<String, File>;
pub type Answers = Map<String, Value>;

pub struct Template {
    pub name: String,
    files: Files,
}

impl Template {
    pub fn built_in(name: &str) -> Option<Self> {
        let mut files = embedded(name);
        files.remove(MANIFEST)?;
        Some(Self { name: name.into(), files })
    }

    pub fn render(&self, answers: &Answers) -> Result<Files> {
        let base = embedded("base");
        let mut environment = Environment::new();
        environment.set_syntax(SyntaxConfig::builder().trim_blocks(true).keep_trailing_newline(true).build()?);
        environment.set_undefined_behavior(UndefinedBehavior::SemiStrict);
        environment.set_auto_escape_callback(|_| AutoEscape::None);
        environment.set_fuel(Some(FUEL));
        environment
            .set_loader(|name| Ok(TEMPLATES.get_file(name).and_then(|file| file.contents_utf8()).map(String::from)));

        let mut sources = BTreeMap::new();
        for (name, file) in base.iter().chain(&self.files) {
            sources.insert(name.strip_suffix(RENDERED).unwrap_or(name), (name, file));
        }
        let render = |(path, (name, file)): (&str, (&String, &File))| {
            if path == name {
                return Ok((path.into(), file.clone()));
            }
            let context = minijinja::value::Serde(answers);
            let text =
                environment.render_named_str(name, &crate::text::decode(&file.bytes), context).map_err(|error| {
                    problem(format!("template {}: {error}", self.name), "correct that file of the template")
                })?;
            Ok((path.into(), File { bytes: text.into(), executable: file.executable }))
        };
        sources.into_iter().map(render).collect()
    }
}

fn embedded(folder: &str) -> Files {
    let mut files = Files::new();
    let mut pending: Vec<&Dir> = TEMPLATES.get_dir(folder).into_iter().collect();
    while let Some(dir) = pending.pop() {
        pending.extend(dir.dirs());
        for file in dir.files() {
            let path = file.path().strip_prefix(folder).unwrap_or(file.path());
            files.insert(path.to_string_lossy().into(), File { bytes: file.contents().into(), executable: false });
        }
    }
    files
}
