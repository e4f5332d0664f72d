//! The temporary folder in which every run gets a fresh checkout, at one path.

use std::ffi::OsStr;
use std::fs;
use std::io::Write;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use walkdir::WalkDir;

use crate::agent::claude::isolation;
use crate::git::{self, Git};
use crate::store::Project;
use crate::sys::process::{self, LAUNCH_MARK, LOOP_MARK};
use crate::sys::{self, jobs};

/// Set on all that an experiment starts. Unlike the loop's marks, the hooks' background work keeps it.
const MARK: &str = "SCAFFOLD_BENCH";
const BRANCH: &str = "main";

pub struct Bench {
    id: String,
    top: PathBuf,
    /// The top of the checkout.
    pub checkout: PathBuf,
    /// The project in it, which may be a folder of a larger repository.
    pub project: Project,
    identity: Vec<(&'static str, String)>,
}

impl Bench {
    /// The path follows from `id`, so a resumed probe has the same one. The caller holds its lock.
    pub fn create(id: &str) -> Result<Self> {
        // The model sees this path, so it says nothing of an experiment.
        let top =
            std::env::temp_dir().canonicalize().context("cannot open the temporary folder")?.join(format!("w-{id}"));
        jobs::kill_marked(MARK, id);
        remove(&top)?;
        fs::DirBuilder::new().mode(0o700).create(&top).with_context(|| format!("cannot create {}", top.display()))?;
        let checkout = top.join("work");
        Ok(Self { id: id.into(), project: Project::at(&checkout), checkout, top, identity: Vec::new() })
    }

    /// A place of ours beside the checkout.
    pub fn aside(&self, name: &str) -> PathBuf {
        self.top.join(name)
    }

    /// Copies `commit` and its ancestors, and nothing else, out of the repository that holds `origin`.
    pub fn load(&mut self, origin: &Project, commit: &str) -> Result<()> {
        let git = origin.git();
        let repository = PathBuf::from(git.run(["rev-parse", "--show-toplevel"])?);
        let format = git.run(["rev-parse", "--show-object-format"])?;
        run(&self.top, ["init", "-q", "--bare", "--template=", "-b", BRANCH, "--object-format", &format, "seed"])?;
        let refspec = format!("{commit}:refs/heads/{BRANCH}");
        let fetch = ["-c", "protocol.version=2", "fetch", "-q", "--no-tags", "--update-shallow"].map(OsStr::new);
        run(&self.aside("seed"), fetch.into_iter().chain([repository.as_os_str(), refspec.as_ref()]))?;

        self.checkout = self.aside("work").join(repository.file_name().unwrap_or("project".as_ref()));
        let prefix = git.run(["rev-parse", "--show-prefix"])?;
        self.project = Project::at(&self.checkout.join(prefix).components().collect::<PathBuf>());
        let setting = |key| Some((key, git.run(["config", key]).ok()?));
        self.identity = ["user.name", "user.email"].into_iter().filter_map(setting).collect();
        Ok(())
    }

    /// Ends what the last run left running, and replaces all that it could have written.
    pub fn reset(&self) -> Result<()> {
        self.end_processes();
        remove(&self.aside("work"))?;
        remove(&self.aside("state"))?;
        let clone = ["clone", "-q", "--no-hardlinks", "--template=", "--origin=origin", "seed"].map(OsStr::new);
        run(&self.top, clone.into_iter().chain([self.checkout.as_os_str()]))?;
        run(&self.checkout, ["remote", "remove", "origin"])?;
        for (key, value) in &self.identity {
            run(&self.checkout, ["config", "--", key, value])?;
        }
        Ok(())
    }

    pub fn end_processes(&self) {
        jobs::kill_marked(MARK, &self.id);
    }

    /// Writes a file of the project's such that git reports no change, and so no cue does.
    pub fn put(&self, relative: &str, content: &str) -> Result<()> {
        let path = self.project.path(relative);
        self.check_inside(&path)?;
        let from_top = globset::escape(&path.strip_prefix(&self.checkout)?.to_string_lossy());
        self.hide(&[&from_top])?;
        writeln!(sys::fs::open_append(&self.checkout.join(".git/info/exclude"))?, "/{from_top}")?;
        sys::fs::replace(&path, content.as_bytes(), 0o644)
    }

    /// Removes the files that match, from the checkout's top, such that git reports no change.
    pub fn hide(&self, globs: &[&str]) -> Result<()> {
        let pathspecs = globs.iter().map(|glob| format!(":(glob){glob}"));
        let listed = git::output(Git::at(&self.checkout).command(["ls-files", "-z", "--"]).args(pathspecs))?;
        let files: Vec<_> = git::list::read(&listed).collect();
        for some in files.chunks(200) {
            run(&self.checkout, ["update-index", "--skip-worktree", "--"].map(PathBuf::from).iter().chain(some))?;
        }
        files.iter().try_for_each(|file| remove(&self.checkout.join(file)))
    }

    /// A committed link can lead anywhere, the user's own project included.
    fn check_inside(&self, path: &Path) -> Result<()> {
        let folder = path.ancestors().skip(1).find_map(|folder| folder.canonicalize().ok()).unwrap_or_default();
        ensure!(folder.starts_with(&self.checkout), "a link in that commit leads out to {}", folder.display());
        Ok(())
    }

    /// Makes `command` run in the checkout, knowing nothing of the user's projects or loops.
    pub fn confine(&self, command: &mut Command) -> Result<()> {
        for name in [LOOP_MARK, LAUNCH_MARK, isolation::PROJECT_VARIABLE, "OLDPWD"].into_iter().chain(git::INHERITED) {
            command.env_remove(name);
        }
        command
            .current_dir(self.project.root())
            .env("PWD", self.project.root())
            .env("XDG_STATE_HOME", self.aside("state"))
            .env("SCAFFOLD_BIN", process::own_binary()?)
            .env(MARK, &self.id);
        Ok(())
    }
}

impl Drop for Bench {
    fn drop(&mut self) {
        self.end_processes();
        let _ = remove(&self.top);
    }
}

/// Git, with none of the user's hooks and no downloads.
fn run<S: AsRef<OsStr>>(dir: &Path, args: impl IntoIterator<Item = S>) -> Result<()> {
    let mut command = Git::at(dir).command(["-c", "core.hooksPath=/dev/null", "-c", "maintenance.auto=false"]);
    git::output(command.args(args).env("GIT_LFS_SKIP_SMUDGE", "1")).map(drop)
}

fn remove(path: &Path) -> Result<()> {
    let removed = match path.symlink_metadata() {
        Err(_) => Ok(()),
        Ok(found) if found.is_dir() => fs::remove_dir_all(path).or_else(|_| {
            // Some tools leave folders that cannot be written.
            for entry in WalkDir::new(path).into_iter().flatten().filter(|entry| entry.file_type().is_dir()) {
                let _ = fs::set_permissions(entry.path(), fs::Permissions::from_mode(0o700));
            }
            fs::remove_dir_all(path)
        }),
        Ok(_) => fs::remove_file(path),
    };
    removed.with_context(|| format!("cannot remove {}", path.display()))
}
