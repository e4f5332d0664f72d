//! An agent's installed program, and how to launch it.

use std::path::{Path, PathBuf};
use std::process::Command;

#[derive(Clone, Debug)]
pub struct Client {
    pub program: PathBuf,
    pub args: Vec<String>,
}

#[derive(Clone, Copy, Debug)]
pub struct LaunchOptions<'a> {
    pub dir: &'a Path,
    pub model: Option<&'a str>,
    pub permission_mode: Option<&'a str>,
    pub allow: &'a [String],
    pub max_usd: Option<f64>,
}

#[derive(Clone, Copy, Debug)]
pub enum SessionChoice<'a> {
    /// Named by a UUID of ours.
    Fresh(&'a str),
    Resume(&'a str),
}

impl<'a> LaunchOptions<'a> {
    pub fn in_dir(dir: &'a Path) -> Self {
        Self { dir, model: None, permission_mode: None, allow: &[], max_usd: None }
    }
}

impl Client {
    /// The program that `variable` names, or else `configured`, which may include arguments.
    /// The error is the name that was not found.
    pub(super) fn find(variable: &str, configured: &str, dir: &Path) -> Result<Self, String> {
        let locate = |name: &str| which::which_in(name, std::env::var_os("PATH"), dir).ok();
        let (name, args) = match std::env::var(variable) {
            Ok(path) if !path.is_empty() => (path, Vec::new()),
            _ => match shlex::split(configured).as_deref() {
                Some([name, args @ ..]) if locate(configured).is_none() => (name.clone(), args.to_vec()),
                _ => (configured.to_owned(), Vec::new()),
            },
        };
        Ok(Self { program: locate(&name).ok_or(name)?, args })
    }

    pub(super) fn command(&self) -> Command {
        let mut command = Command::new(&self.program);
        command.args(&self.args);
        command
    }
}
