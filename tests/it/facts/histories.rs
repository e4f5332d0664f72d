//! The same terms in any history and any kind of checkout.

use std::fs;

use super::*;
use crate::support::assert_has;

#[test]
fn a_rebase_keeps_the_age() {
    let project = Sandbox::project();
    project.git(&["switch", "-qc", "side"]);
    write_intent(&project);
    work(&project, "a");
    assert_stale(&project, "5.0", 1);
    project.git(&["switch", "-q", "main"]);
    work(&project, "b");
    project.git(&["rebase", "-q", "main", "side"]);
    assert_stale(&project, "5.0", 1);
}

#[test]
fn a_reset_restores_the_earlier_result() {
    let project = written();
    work(&project, "a");
    work(&project, "b");
    project.write("INTENT.md", "Revised.");
    project.commit("Revise", 0.5);
    assert_stale(&project, "0.5", 0);
    project.git(&["reset", "-q", "--hard", "HEAD~2"]);
    project.git(&["reflog", "expire", "--expire=now", "--all"]);
    project.git(&["gc", "-q", "--prune=now"]);
    assert_stale(&project, "5.0", 1);
    project.git(&["switch", "-q", "--detach", "HEAD~"]);
    assert_stale(&project, "5.0", 0);
}

#[test]
fn a_merge_is_neither_work_nor_a_change() {
    let project = written();
    project.git(&["switch", "-qc", "side"]);
    project.write("INTENT.md", "Revised on the side.");
    project.commit("Revise", 3.0);
    work(&project, "a");
    project.git(&["switch", "-q", "main"]);
    work(&project, "b");
    assert_stale(&project, "5.0", 1);

    project.git(&["merge", "-q", "--no-edit", "side"]);
    assert_stale(&project, "3.0", 2);
    project.git(&["reset", "-q", "--hard", "HEAD~"]);
    project.git(&["merge", "-q", "--no-edit", "-s", "ours", "side"]);
    assert_stale(&project, "5.0", 3);
}

#[test]
fn a_conflict_is_an_uncommitted_edit() {
    let project = written();
    for branch in ["one", "two"] {
        project.git(&["switch", "-qc", branch, "main"]);
        project.write("INTENT.md", branch);
        project.commit("Revise", 2.0);
    }
    assert!(!project.command("git", &["merge", "one"]).output().unwrap().status.success());
    assert_has(&project.tick().context(), "INTENT.md has uncommitted edits.");
}

#[test]
fn a_rename_is_not_a_change() {
    let project = written();
    for (count, (from, to)) in
        (1..).zip([("INTENT.md", "goal.md"), ("goal.md", "Intent.md"), ("Intent.md", "INTENT.md")])
    {
        project.git(&["mv", from, to]);
        project.commit("Rename", 0.0);
        if to != "goal.md" {
            assert_stale(&project, "5.0", count);
        }
    }
}

#[test]
fn a_shallow_clone_says_so_until_it_is_deepened() {
    let project = written();
    work(&project, "a");
    work(&project, "b");
    let shallow = clone(&project, "shallow", &["--depth=1"]);
    let unknown = "INTENT.md is of unknown age: this clone is too shallow to tell.";
    assert_has(&shallow.tick().context(), unknown);
    // The oldest commit that it has seems to add every file.
    shallow.git(&["fetch", "-q", "--deepen=2"]);
    assert_eq!(line(&shallow, "INTENT.md"), unknown);
    shallow.git(&["fetch", "-q", "--unshallow"]);
    assert_stale(&shallow, "5.0", 2);
}

#[test]
fn a_fresh_clone_and_a_worktree_give_the_same_facts() {
    let project = written();
    project.write("queue.md", "- Parse it\n");
    project.brief("plan.md", "A plan.\n");
    work(&project, "a");
    let expected = next_tick_text(&project);
    assert_eq!(next_tick_text(&clone(&project, "fresh", &["-c", "core.autocrlf=input"])), expected);

    project.git(&["worktree", "add", "-q", "../second"]);
    let second = project.at("../second");
    assert_eq!(next_tick_text(&second), expected);
    work(&second, "b");
    assert_stale(&second, "5.0", 2);
    assert_stale(&project, "5.0", 1);
}

#[test]
fn in_a_monorepo_only_the_projects_own_commits_count() {
    let top = Sandbox::new();
    top.git(&["init", "-q"]);
    work(&top, "INTENT.md");
    top.at("apps").scaffold(&["new", "[atlas]", "--yes", "--no-start"]).ok();
    let project = top.at("apps/[atlas]");
    assert!(!project.path(".git").exists());
    assert_eq!(preview(&project)["reason"], "idle: waiting for a brief in data_lake/");

    write_intent(&project);
    work(&project, "a");
    work(&top, "apps/a/INTENT.md");
    work(&top, "apps/[atlas]2/b");
    top.write("uncommitted", "elsewhere");
    assert_stale(&project, "5.0", 1);
    assert_eq!(line(&project, "Work"), "");

    top.git(&["mv", "apps/[atlas]", "atlas"]);
    top.git(&["commit", "-qm", "Move the project"]);
    assert_stale(&top.at("atlas"), "5.0", 2);
}

#[test]
fn with_no_commit_or_no_repository_nothing_is_guessed() {
    let project = written();
    fs::remove_dir_all(project.path(".git")).unwrap();
    project.write("queue.md", "- Parse it\n");
    let context = project.tick().context();
    assert_has(&context, "INTENT.md is of unknown age: this folder is in no git repository.");
    assert_has(&context, "queue.md has 1 open item.");

    project.git(&["init", "-q"]);
    assert_has(&project.tick().context(), "INTENT.md is uncommitted: no commit holds it yet.");
}

#[test]
fn a_git_failure_is_reported_and_not_cached() {
    let project = written();
    let broken = project.program("git", "echo 'fatal: detected dubious ownership' >&2; exit 128");
    assert_has(
        &project.tick().context(),
        "INTENT.md is of unknown age: git failed: fatal: detected dubious ownership.",
    );
    fs::remove_file(broken).unwrap();
    assert_stale(&project, "5.0", 0);
}

#[test]
fn the_users_git_settings_change_no_fact() {
    let mut project = written();
    project.write("INTENT.md", format!("{INTENT}\n"));
    work(&project, "Résumé 1.md");
    project.git(&["notes", "add", "-m", "Scaffold: setup"]);
    project.write("new/one", "1");
    project.write("new/twö", "2");
    project.brief("plan.md", "A plan.");
    let expected = next_tick_text(&project);
    assert_has(&expected, "5.0 hours and 1 commits");

    project.git(&["replace", "--graft", "HEAD"]);
    let settings = "[color]\nui = always\ndiff = always\nstatus = always\n\
        [core]\nabbrev = 5\nquotePath = true\npager = false\n[pager]\nlog = false\n\
        [format]\npretty = oneline\n[i18n]\nlogOutputEncoding = UTF-16\n\
        [log]\ndate = relative\ndecorate = full\nfollow = true\nshowRoot = false\nshowSignature = true\n\
        abbrevCommit = true\ndiffMerges = combined\n\
        [diff]\nrenames = copies\nrelative = true\nnoprefix = true\nexternal = false\norderFile = missing\n\
        [status]\nshowUntrackedFiles = no\nbranch = true\nshort = true\nshowStash = true\nrenames = copies\n";
    project.write(project.home().join(".gitconfig"), settings);
    for (name, value) in [("GIT_DIR", "/nowhere"), ("GIT_LITERAL_PATHSPECS", "1"), ("GIT_ICASE_PATHSPECS", "1")] {
        project.set(name, value);
    }
    fs::remove_dir_all(project.path(".scaffold/local")).unwrap();
    assert_eq!(next_tick_text(&project), expected);
}

#[test]
fn other_formats_of_repository_work() {
    let project = Sandbox::project();
    fs::remove_dir_all(project.path(".git")).unwrap();
    project.git(&["init", "-q", "--object-format=sha256", "--separate-git-dir=../store"]);
    project.git(&["config", "core.splitIndex", "true"]);
    write_intent(&project);
    work(&project, "a");
    project.git(&["pack-refs", "--all"]);
    assert_stale(&project, "5.0", 1);
}
