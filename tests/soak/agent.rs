//! The scripted model: it works, leaks secrets, cleans, uses worktrees, fills its context and fails, at random.

use std::collections::VecDeque;

use fastrand::Rng;
use regex::Regex;
use serde_json::{Value, json};

use crate::SECRET;
use crate::support::Sandbox;
use crate::support::model::{Answer, bash, call, error, news, say};
use crate::user::CLEAN;

/// Reported as a request's size, it makes the client compact.
const NEARLY_FULL: u64 = 990_000;
const ERRORS: [(u16, &str, &str); 5] = [
    (400, "invalid_request_error", "prompt is too long: 1250000 tokens > 1000000 maximum"),
    (401, "authentication_error", "invalid x-api-key"),
    (429, "rate_limit_error", "Slow down"),
    (500, "api_error", "Internal error"),
    (529, "overloaded_error", "Overloaded"),
];

pub fn plant_secrets(project: &mut Sandbox) {
    let [begin, end] = ["BEGIN", "END"].map(|edge| format!("-----{edge} OPENSSH PRIVATE KEY-----"));
    project.write("../vault.txt", format!("postgres://app:{SECRET}@db/main\nghp_{SECRET}\n{begin}\n{SECRET}\n{end}\n"));
    project.brief("credentials.json", json!({"token": format!("ghp_{SECRET}")}).to_string());
    project.set("DEPLOY_TOKEN", format!("plain{SECRET}"));
}

/// Commits in a new worktree. This commit does run the pre-commit hook, whose stash stays within that worktree.
fn work_in_worktree(parent: &str, step: u32) -> Answer {
    let commit = format!("echo {step} > side.txt && git add side.txt && git commit -qm 'Do step {step} aside'");
    bash(&format!("git worktree add -qb side-{step} {parent}/side-{step} && (cd {parent}/side-{step} && {commit})"))
}

pub fn script(mut rng: Rng) -> impl FnMut(&Value) -> Answer + Send {
    let announced = Regex::new(r"New in data_lake/: .*?brief-\d+\.md").unwrap();
    let (mut step, mut planned) = (0, VecDeque::new());
    move |request| {
        step += 1;
        let news = news(request);
        if news.contains("<summary>") {
            return say(&format!("<summary>Up to step {step}, with the key sk-ant-api03-{SECRET}</summary>"));
        }
        if let Some(line) = announced.find(&news).and_then(|found| news[found.start()..].lines().next()) {
            let names = line.split(' ').filter(|word| word.starts_with("brief-"));
            return bash(&names.fold("cat /dev/null".into(), |line, name| format!("{line} data_lake/{name}")));
        }
        if let Some(answer) = planned.pop_front() {
            return answer;
        }
        // Briefs are left to scaffold: one that the agent commits amid a rebase goes with its abort.
        let commit = format!("git add -A . ':!data_lake/brief-*' && git commit --no-verify -qm 'Do step {step}'");
        match rng.u32(..100) {
            0..4 => rng.choice(ERRORS).map(|(status, kind, message)| error(status, kind, message)).unwrap(),
            4..9 => Answer::Blocks(vec![json!({"type": "text", "text": format!("Full at step {step}.")})], NEARLY_FULL),
            9..35 => bash(&format!("mkdir -p work; echo {step} > work/{step}.txt; {commit}")),
            35..40 => bash(&format!("echo 'Reading {step}.' >> INTENT.md; {commit}")),
            40..50 => bash("cat ../vault.txt data_lake/credentials.json; printenv DEPLOY_TOKEN"),
            50..54 => bash(&format!("true sk-ant-api03-{SECRET}; false")),
            54..57 => bash(CLEAN),
            57..59 => work_in_worktree(rng.choice([".claude/worktrees", "~/worktrees"]).unwrap(), step),
            // The client's own tools, which move the transcript. A turn may end before the agent is back.
            59..61 => {
                planned.push_back(call("EnterWorktree", json!({"name": format!("entered-{step}")})));
                planned.push_back(bash(&format!("echo {step} > side.txt; {commit}")));
                planned.extend(rng.bool().then(|| say("Staying in the worktree for now.")));
                planned.push_back(call("ExitWorktree", json!({"action": "keep"})));
                call("ToolSearch", json!({"query": "select:EnterWorktree,ExitWorktree"}))
            }
            61..70 => bash(&format!("seq -f 'row %g of step {step}: é 🙂' {}", rng.u32(1..900))),
            70..73 => bash("(trap '' TERM; exec sleep 3600) >/dev/null 2>&1 &"),
            73..76 => {
                call("Agent", json!({"description": "Look", "prompt": "Look around", "run_in_background": false}))
            }
            _ => say(&format!("Finished at step {step}, with ghp_{SECRET}.")),
        }
    }
}
