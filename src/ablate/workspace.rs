//! The temporary folder in which every run gets a fresh checkout, always at the same path.

use std::ffi::OsStr;
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use walkdir::WalkDir;

use crate::agent::claude::isolation;
use crate::error::OrLog;
use crate::git::repository::Repository;
use crate::git::{self, Git};
use crate::store::Project;
use crate::sys::process::{self, LAUNCH_MARK, LOOP_MARK};
use crate::sys::{self, jobs};

/// Set on every process that an experiment starts. Unlike the loop's variables, it is inherited by the hooks'
/// background work.
const MARKER_VARIABLE: &str = "SCAFFOLD_BENCH";
const BRANCH: &str = "main";

pub struct Workspace {
    id: String,
    top: PathBuf,
    /// The top of the checkout.
    pub checkout: PathBuf,
    /// The project in it, which may be a folder of a larger repository.
    pub project: Project,
    identity: Vec<(&'static str, String)>,
}

impl Workspace {
    /// The path is derived from `id`, so a resumed probe gets the same one. The caller holds the probe's lock.
    pub fn create(id: &str) -> Result<Self> {
        // The model sees this path, so it must not reveal that this is an experiment.
        let top =
            std::env::temp_dir().canonicalize().context("cannot open the temporary folder")?.join(format!("w-{id}"));
        jobs::kill_marked(MARKER_VARIABLE, id);
        remove(&top)?;
        sys::fs::create_private_dir(&top)?;
        let checkout = top.join("work");
        Ok(Self { id: id.into(), project: Project::at(&checkout), checkout, top, identity: Vec::new() })
    }

    /// A path in the workspace, outside the checkout.
    pub fn path(&self, name: &str) -> PathBuf {
        self.top.join(name)
    }

    /// Copies `commit` and its ancestors, and nothing else, out of the repository that contains `origin`.
    pub fn load(&mut self, origin: &Project, commit: &str) -> Result<()> {
        let git = origin.git();
        let Repository { top: repository, prefix, .. } =
            Repository::find(origin.root()).context("the project is not in a git repository")?;
        let format = git.run(["rev-parse", "--show-object-format"])?;
        run(&self.top, ["init", "-q", "--bare", "--template=", "-b", BRANCH, "--object-format", &format, "seed"])?;
        let refspec = format!("{commit}:refs/heads/{BRANCH}");
        let fetch = ["-c", "protocol.version=2", "fetch", "-q", "--no-tags", "--update-shallow"].map(OsStr::new);
        run(&self.path("seed"), fetch.into_iter().chain([repository.as_os_str(), refspec.as_ref()]))?;

        self.checkout = self.path("work").join(repository.file_name().unwrap_or("project".as_ref()));
        self.project = Project::at(&self.checkout.join(prefix).components().collect::<PathBuf>());
        let setting = |key| Some((key, git.run(["config", key]).ok()?));
        self.identity = ["user.name", "user.email"].into_iter().filter_map(setting).collect();
        Ok(())
    }

    /// Kills any process left by the last run, and replaces everything that it could have written.
    pub fn reset(&self) -> Result<()> {
        self.kill_processes();
        remove(&self.path("work"))?;
        remove(&self.path("state"))?;
        let clone = ["clone", "-q", "--no-hardlinks", "--template=", "--origin=origin", "seed"].map(OsStr::new);
        run(&self.top, clone.into_iter().chain([self.checkout.as_os_str()]))?;
        run(&self.checkout, ["remote", "remove", "origin"])?;
        for (key, value) in &self.identity {
            run(&self.checkout, ["config", "--", key, value])?;
        }
        Ok(())
    }

    pub fn kill_processes(&self) {
        jobs::kill_marked(MARKER_VARIABLE, &self.id);
    }

    /// Writes a project file without git reporting a change, so that no cue reports one either.
    pub fn write_hidden(&self, relative: &str, content: &str) -> Result<()> {
        let path = self.project.path(relative);
        self.check_inside(&path)?;
        let from_top = globset::escape(&path.strip_prefix(&self.checkout)?.to_string_lossy());
        self.hide(&[&from_top])?;
        writeln!(sys::fs::open_append(&self.checkout.join(".git/info/exclude"))?, "/{from_top}")?;
        sys::fs::replace(&path, content.as_bytes(), 0o644)
    }

    /// Removes the matching files without git reporting a change. Globs are relative to the top of the checkout.
    pub fn hide(&self, globs: &[&str]) -> Result<()> {
        let pathspecs = globs.iter().map(|glob| format!(":(glob){glob}"));
        let listed = git::output(Git::at(&self.checkout).command(["ls-files", "-z", "--"]).args(pathspecs))?;
        let files: Vec<_> = git::list::read(&listed).collect();
        for chunk in files.chunks(200) {
            run(&self.checkout, ["update-index", "--skip-worktree", "--"].map(PathBuf::from).iter().chain(chunk))?;
        }
        files.iter().try_for_each(|file| remove(&self.checkout.join(file)))
    }

    /// A committed symlink can point anywhere, including into the user's own project.
    fn check_inside(&self, path: &Path) -> Result<()> {
        let folder = path.ancestors().skip(1).find_map(|folder| folder.canonicalize().ok()).unwrap_or_default();
        ensure!(folder.starts_with(&self.checkout), "a link in that commit leads out to {}", folder.display());
        Ok(())
    }

    /// Makes `command` run in the checkout, with no reference to the user's projects or loops.
    pub fn isolate(&self, command: &mut Command) -> Result<()> {
        for name in [LOOP_MARK, LAUNCH_MARK, isolation::PROJECT_VARIABLE, "OLDPWD"].into_iter().chain(git::INHERITED) {
            command.env_remove(name);
        }
        command
            .current_dir(self.project.root())
            .env("PWD", self.project.root())
            .env("XDG_STATE_HOME", self.path("state"))
            .env("SCAFFOLD_BIN", process::own_binary()?)
            .env(MARKER_VARIABLE, &self.id);
        Ok(())
    }
}

impl Drop for Workspace {
    fn drop(&mut self) {
        self.kill_processes();
        remove(&self.top).or_log("remove the experiment's workspace");
    }
}

/// Runs git without background maintenance or LFS downloads.
fn run<S: AsRef<OsStr>>(dir: &Path, args: impl IntoIterator<Item = S>) -> Result<()> {
    let mut command = Git::at(dir).command(["-c", "maintenance.auto=false"]);
    git::output(command.args(args).env("GIT_LFS_SKIP_SMUDGE", "1")).map(drop)
}

fn remove(path: &Path) -> Result<()> {
    sys::fs::remove(path).or_else(|_| {
        // Some tools leave read-only folders behind.
        let entries = WalkDir::new(path).follow_root_links(false).into_iter().flatten();
        for folder in entries.filter(|entry| entry.file_type().is_dir()) {
            fs::set_permissions(folder.path(), sys::fs::permissions(0o700)).or_log("make a folder writable");
        }
        sys::fs::remove(path)
    })
}
