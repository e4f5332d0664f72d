//! Someone at work in the same folder, who takes no notice of the loop.

use std::process::{Child, Stdio};

use fastrand::Rng;

use crate::SECRET;
use crate::support::Sandbox;

/// A command that meets another's lock is typed again.
const COMMIT: &str = r#"
for _ in $(seq 100); do
    echo "$1" > "note-$1.txt" && git add "note-$1.txt" && git commit -qm "Add note $1"
    git cat-file -e "HEAD:note-$1.txt" && exit
    sleep 0.1
done
exit 1"#;
/// Each may be refused, as when the agent has staged something. None is left half done.
const REBASES: [&str; 3] = [
    "git rebase -q --force-rebase HEAD~4",
    "git rebase -q --force-rebase --exec 'sleep 0.3' HEAD~3",
    "git rebase -q --force-rebase --exec 'sleep 0.3; false' HEAD~3",
];
const OR_ABORT: &str = r#"
for _ in $(seq 100); do
    [ -d .git/rebase-merge ] || exit 0
    git rebase --abort || sleep 0.1
done
exit 1"#;

pub struct Person {
    project: Sandbox,
    rng: Rng,
    busy: Option<Child>,
    pub notes: usize,
    pub briefs: usize,
}

impl Person {
    pub fn new(project: &Sandbox, rng: Rng) -> Self {
        Self { project: project.clone(), rng, busy: None, notes: 0, briefs: 0 }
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
    pub fn carry_on(&mut self) {
        if self.busy.as_mut().is_some_and(|child| child.try_wait().unwrap().is_none()) {
            return;
        }
        self.finish();
        let work = if self.rng.bool() {
            self.notes += 1;
            COMMIT.into()
        } else {
            format!("{}{OR_ABORT}", self.rng.choice(REBASES).unwrap())
        };
        let script = format!("exec >>../person.log 2>&1; sleep {:.2}\n{work}", self.rng.f64() * 4.0);
        let mut command = self.project.command("sh", &["-c", &script, "person", &self.notes.to_string()]);
        self.busy = Some(command.stdin(Stdio::null()).spawn().unwrap());
    }

    pub fn finish(&mut self) {
        let is_done = self.busy.take().is_none_or(|mut child| child.wait().unwrap().success());
        assert!(is_done, "the person is stuck: see {}", self.project.path("../person.log").display());
    }
}
