//! `git.push`: the current branch to its namesake, never forced and never asking for anything.

use std::time::Duration;

use anyhow::Result;

use super::repo::{Head, Repo};
use crate::error::user_error;
use crate::git;
use crate::store::Project;
use crate::sys::process;

const TIME_LIMIT: Duration = Duration::from_secs(120);

/// One push, with no turn before it.
pub fn push_now(project: &Project) -> Result<()> {
    let repo = Repo::open(project)?;
    push(&repo, &repo.quiet().map_err(anyhow::Error::msg)?)
}

pub fn push(repo: &Repo, head: &Head) -> Result<()> {
    let Some(commit) = &head.commit else { return Ok(()) };
    let branch = head.branch.trim_start_matches("refs/heads/");
    let setting = |name: &str| repo.git.run(["config", name]).ok();
    let upstream = setting(&format!("branch.{branch}.remote"));
    let chosen = setting(&format!("branch.{branch}.pushRemote")).or_else(|| setting("remote.pushDefault"));
    let remote = chosen.or(upstream.clone()).filter(|remote| remote != ".").map_or_else(|| only_remote(repo), Ok)?;
    if repo.resolve(&format!("refs/remotes/{remote}/{branch}")).as_ref() == Some(commit) {
        return Ok(());
    }

    // A spelt-out refspec overrides a configured one, which may force.
    let mut command = repo.git.command(["-c", &format!("remote.{remote}.mirror=false"), "push", "--quiet"]);
    command.args(upstream.is_none().then_some("--set-upstream"));
    command.args(["--", &remote, &format!("{0}:{0}", head.branch)]);
    // Each of these would otherwise open a dialog, or the terminal, to ask for a password.
    command.envs([("GIT_ASKPASS", "false"), ("GCM_INTERACTIVE", "never")]);
    command.envs([("SSH_ASKPASS", "false"), ("SSH_ASKPASS_REQUIRE", "force")]);
    let finished = process::run_limited(&mut command, b"", TIME_LIMIT).map_err(git::not_started)?;
    if finished.succeeded() {
        return Ok(());
    }
    let is_cause = |line: &&str| !line.starts_with("hint:") && !line.ends_with("from 'false'");
    let cause = match finished.timed_out {
        true => format!("no answer in {} seconds", TIME_LIMIT.as_secs()),
        false => finished.stderr.lines().filter(is_cause).collect::<Vec<_>>().join(" "),
    };
    let hint = match cause.contains("[rejected]") {
        true => "the remote has commits that this branch lacks: merge them with `git pull --no-rebase`",
        false => "check that `git push` works here without asking for anything",
    };
    Err(user_error(format!("cannot push {branch} to {remote}: {cause}"), hint))
}

fn only_remote(repo: &Repo) -> Result<String> {
    let remotes = repo.git.run(["remote"])?;
    match remotes.lines().collect::<Vec<_>>()[..] {
        [only] => Ok(only.into()),
        ref several if several.contains(&"origin") => Ok("origin".into()),
        _ => Err(user_error(
            "`git.push` is on, but the branch has no remote",
            "add one with `git remote add origin URL`, or set `git.push = false`",
        )),
    }
}
