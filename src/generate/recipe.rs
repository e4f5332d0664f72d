//! The user's choices for a project: the template, the answers to its questions, and settings.

use anyhow::{Context, Result};
use toml_edit::DocumentMut;

use super::plan::{Files, Plan};
use super::template::{Answers, Template};
use crate::store::CONFIG;
use crate::store::config::Config;

pub struct Recipe {
    pub template: Template,
    pub answers: Answers,
    pub files: Files,
    settings: Vec<(&'static str, &'static str, toml_edit::Value)>,
}

impl Recipe {
    pub fn new(template: Template, answers: Answers) -> Result<Self> {
        Ok(Self { files: template.render(&answers)?, template, answers, settings: Vec::new() })
    }

    pub fn set(&mut self, section: &'static str, key: &'static str, value: impl Into<toml_edit::Value>) {
        self.settings.push((section, key, value.into()));
    }

    /// Writes each chosen setting in place of its commented-out default.
    pub(super) fn configure(&self, plan: &mut Plan) -> Result<()> {
        let mut source = plan.text(CONFIG)?.context("the template has no config")?;
        Config::parse(&source)?;
        for (section, key, value) in &self.settings {
            let uncommented = source.replacen(&format!("\n# {key} = "), &format!("\n{key} = "), 1);
            let usable = if Config::parse(&uncommented).is_ok() { &uncommented } else { &source };
            let mut document: DocumentMut = usable.parse()?;
            document.entry(section).or_insert(toml_edit::table())[key] = toml_edit::value(value.clone());
            source = document.to_string();
        }
        plan.write_text(CONFIG, &source)
    }
}
