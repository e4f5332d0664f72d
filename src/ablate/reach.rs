//! Detects steps that refer to anything outside the checkout. It only reports them, and is not a sandbox.

use std::collections::BTreeSet;
use std::path::{Component, Path, PathBuf};

use crate::model::{ToolCall, shell};

/// Programs and devices, which any command may use.
const SYSTEM: [&str; 8] = ["/bin", "/sbin", "/usr", "/lib", "/lib64", "/dev", "/opt/homebrew", "/nix/store"];
/// Replaces the checkout's path, which may contain spaces, while an argument is searched for paths.
const CHECKOUT: &str = "\u{e000}";

pub struct Bounds<'a> {
    pub checkout: &'a Path,
    /// Where the run starts.
    pub dir: &'a Path,
    pub home: &'a Path,
}

impl Bounds<'_> {
    pub fn outside(&self, steps: &[ToolCall]) -> Vec<String> {
        let mut dir = self.dir.to_owned();
        let mut mentioned = Vec::new();
        for step in steps {
            mentioned.extend(step.file.iter().map(|file| self.resolve(&dir, &file.to_string_lossy())));
            if let Some(line) = &step.command {
                mentioned.extend(self.paths_in(line, &mut dir));
            }
        }
        let is_outside =
            |path: &PathBuf| !path.starts_with(self.checkout) && !SYSTEM.iter().any(|system| path.starts_with(system));
        let paths: BTreeSet<_> =
            mentioned.into_iter().filter(is_outside).map(|path| path.display().to_string()).collect();
        let urls = steps.iter().filter(|step| step.command.is_none() && step.subject.starts_with("http"));
        paths.into_iter().chain(urls.map(|step| step.subject.clone())).collect()
    }

    /// `dir` tracks each `cd`, since the client's shell keeps its directory between steps.
    fn paths_in(&self, line: &str, dir: &mut PathBuf) -> Vec<PathBuf> {
        let checkout = self.checkout.to_string_lossy();
        let arguments = shell::words(line).concat().join(" ").replace(&*checkout, CHECKOUT).replace("file://", " ");
        // A path can be embedded in an argument, as in `--out=/tmp/x` or `python -c "open('/tmp/x')"`.
        let words = arguments.split(|c: char| c.is_whitespace() || ";|&<>()='\"`,".contains(c));
        let (mut paths, mut previous) = (Vec::new(), "");
        for word in words.filter(|word| !word.is_empty()) {
            let expanded = word.replace(CHECKOUT, &checkout);
            let path = self.resolve(dir, &expanded);
            let is_path = match word.trim_start_matches('/').split('/').next() {
                // A lone slash is usually a division or a comment.
                Some("") => matches!(previous, "cd" | "ls" | "find"),
                // `/pattern/d` and `/api/users` do not start with a folder that exists.
                Some(top) if word.starts_with('/') => Path::new("/").join(top).exists(),
                Some("~" | "$HOME" | "${HOME}") => true,
                _ => word.split('/').any(|part| part == "..") && path.parent().is_some_and(Path::exists),
            };
            if previous == "cd" && path.starts_with(self.checkout) {
                dir.clone_from(&path);
            }
            paths.extend(is_path.then_some(path));
            previous = word;
        }
        paths
    }

    fn resolve(&self, dir: &Path, word: &str) -> PathBuf {
        let mut path = dir.to_owned();
        for (index, part) in Path::new(word).components().enumerate() {
            match part {
                Component::ParentDir => _ = path.pop(),
                Component::CurDir => {}
                _ if index == 0 && ["~", "$HOME", "${HOME}"].iter().any(|home| part.as_os_str() == *home) => {
                    path = self.home.to_owned();
                }
                _ => path.push(part),
            }
        }
        path
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_outside_are_found_and_lookalikes_are_not() {
        let top = tempfile::tempdir().unwrap();
        let checkout = top.path().join("my atlas");
        std::fs::create_dir_all(checkout.join("src")).unwrap();
        let bounds = Bounds { checkout: &checkout, dir: &checkout, home: Path::new("/home/me") };
        let outside =
            |lines: &[&str]| bounds.outside(&lines.iter().map(|line| ToolCall::shell(line)).collect::<Vec<_>>());
        let custom = format!("cat '{}/a.txt'", checkout.display());
        for inside in [
            &["/usr/bin/env python3 x.py 2>/dev/null", "sed '/draft/d' a", "echo $((4 / 2)) // x", &custom][..],
            &["git diff main..HEAD", "cd src", "cat ../README.md"],
        ] {
            assert_eq!(outside(inside), [""; 0]);
        }
        assert_eq!(outside(&["true && cat </etc/hostname"]), ["/etc/hostname"]);
        assert_eq!(outside(&["ls ~/atlas", "git -C \"$HOME/b\" log"]), ["/home/me/atlas", "/home/me/b"]);
        assert_eq!(outside(&["cd src && ls ../.."]), [top.path().to_str().unwrap()]);
        assert_eq!(outside(&["find / -name answer"]), ["/"]);
        assert_eq!(bounds.outside(&[ToolCall::file_edit("/srv/x".into())]), ["/srv/x"]);
    }
}
