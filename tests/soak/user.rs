//! Someone at work in the same folder, who takes no notice of the loop.

use std::process::{Child, Stdio};

use fastrand::Rng;
use serde_json::json;

use crate::SECRET;
use crate::support::{Run, Sandbox, tool};

/// In HOME, as are the next two: a line for each save that was undone.
pub const LOST_SAVES: &str = "lost-saves";
/// A line for each `git clean`, by the user or the agent.
pub const CLEANS: &str = "cleans";
/// A line for each run of the pre-commit framework's hook: its stage and its working directory.
pub const HOOK_RUNS: &str = "hook-runs";
/// Briefs are spared, since one that is not committed yet would be deleted like any other file.
pub const CLEAN: &str = "git clean -qfdx -e /data_lake; echo >> ~/cleans";

/// Commits in the main checkout skip the hook, so only scaffold could make it stash the user's saves.
/// A command that meets another's lock is typed again.
const COMMIT: &str = r#"
for _ in $(seq 100); do
    echo "$1" > "note-$1.txt" && git add "note-$1.txt" && git commit --no-verify -qm "Add note $1"
    git cat-file -e "HEAD:note-$1.txt" && exit
    sleep 0.1
done
exit 1"#;
/// Keeps a tracked file dirty for a few seconds, and checks before each save that the last one is still there.
const SAVES: &str = r#"
for save in $(seq 12); do
    echo "Save $1.$save" > draft.txt
    sleep 0.25
    [ "$(cat draft.txt)" = "Save $1.$save" ] || echo "$1.$save" >> ~/lost-saves
done
for _ in $(seq 100); do
    git commit --no-verify -qm "Revise the draft" draft.txt
    git diff --quiet HEAD -- draft.txt && exit
    sleep 0.1
done
exit 1"#;
/// Each may be refused, as when the agent has staged something. None is left half done.
const REBASES: [&str; 3] = [
    "git rebase -q --force-rebase HEAD~4",
    "git rebase -q --force-rebase --exec 'sleep 0.3' HEAD~3",
    "git rebase -q --force-rebase --exec 'sleep 0.3; false' HEAD~3",
];
/// The rewritten branch is then forced on the remote, so that scaffold's pushes go on being accepted.
const OR_ABORT: &str = r#"
for _ in $(seq 100); do
    if [ -d .git/rebase-merge ]; then git rebase --abort; else git push -qf --no-verify origin main && exit; fi
    sleep 0.1
done
exit 1"#;

/// Adds a remote, and the real pre-commit framework with a slow hook for commits and for pushes.
pub fn set_up_repository(project: &Sandbox) {
    let stages = ["pre-commit", "pre-push"];
    let hooks = stages.map(|stage| {
        let entry = format!("sh -c 'echo {stage} \"$(pwd -P)\" >> ~/hook-runs; sleep 2'");
        json!({"id": stage, "name": stage, "entry": entry, "language": "system", "stages": [stage],
            "always_run": true, "pass_filenames": false})
    });
    project.write(".pre-commit-config.yaml", json!({"repos": [{"repo": "local", "hooks": hooks}]}).to_string());
    project.write("draft.txt", "Nothing yet.\n");
    project.commit("Configure pre-commit", 0.0);
    // The first rebases would otherwise take the settings back for a moment.
    for _ in 0..4 {
        project.git(&["commit", "-q", "--allow-empty", "-m", "Get ready"]);
    }
    project.at("../remote.git").git(&["init", "-q", "--bare"]);
    project.git(&["remote", "add", "origin", project.at("../remote.git").dir.to_str().unwrap()]);
    project.git(&["push", "-qu", "origin", "main"]);
    for stage in stages {
        let install = ["-m", "pre_commit", "install", "--hook-type", stage];
        Run::of(&mut project.command(tool("cache/pre-commit/bin/python"), &install), b"").ok();
    }
}

pub struct User {
    project: Sandbox,
    rng: Rng,
    busy: Option<Child>,
    pub notes: usize,
    pub briefs: usize,
    pub drafts: usize,
}

impl User {
    pub fn new(project: &Sandbox, rng: Rng) -> Self {
        Self { project: project.clone(), rng, busy: None, notes: 0, briefs: 0, drafts: 0 }
    }

    pub fn ask_for_tick(&mut self) {
        if self.rng.u32(..8) == 0 {
            self.briefs += 1;
            self.project.brief(&format!("brief-{}.md", self.briefs), format!("Map region {}.\n", self.briefs));
        }
        if self.rng.u32(..10) == 0 {
            self.project.scaffold(&["tell", &format!("Use the key sk-ant-api03-{SECRET}")]).ok();
        }
        self.project.scaffold(&["resume"]).ok();
    }

    /// Starts on the next thing, after a pause, once the last is done.
    pub fn advance(&mut self) {
        if self.busy.as_mut().is_some_and(|child| child.try_wait().unwrap().is_none()) {
            return;
        }
        self.finish();
        let (work, number) = match self.rng.u32(..10) {
            0..3 => {
                self.notes += 1;
                (COMMIT.into(), self.notes)
            }
            3..6 => {
                self.drafts += 1;
                (SAVES.into(), self.drafts)
            }
            6 => (CLEAN.into(), 0),
            _ => (format!("{}{OR_ABORT}", self.rng.choice(REBASES).unwrap()), 0),
        };
        let script = format!("exec >>../user.log 2>&1; sleep {:.2}\n{work}", self.rng.f64() * 4.0);
        let mut command = self.project.command("sh", &["-c", &script, "user", &number.to_string()]);
        self.busy = Some(command.stdin(Stdio::null()).spawn().unwrap());
    }

    pub fn finish(&mut self) {
        let is_done = self.busy.take().is_none_or(|mut child| child.wait().unwrap().success());
        assert!(is_done, "the user is stuck: see {}", self.project.path("../user.log").display());
    }
}
