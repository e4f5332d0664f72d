//! Idleness: the agent gets one tick for each new state of the work.

use std::fs;

use super::*;
use crate::support::assert_has;

/// A tick that runs, and in which the agent does nothing.
#[track_caller]
fn idle_tick(project: &Sandbox) {
    assert_eq!(project.tick().refusal(), None);
    end_turn(project);
}

fn idle() -> Sandbox {
    let project = written();
    work(&project, "a");
    idle_tick(&project);
    assert_eq!(preview(&project)["reason"], "idle: nothing is open, and nothing has changed");
    project
}

#[test]
fn a_new_project_waits_for_a_brief() {
    let project = Sandbox::project();
    assert_has(&project.tick().refusal().unwrap(), "waiting for a brief");
    project.brief(".DS_Store", "junk");
    assert!(!would_run(&project));
    project.brief("plan.md", "A plan.");
    assert!(would_run(&project));
}

#[test]
fn an_emptied_queue_gets_one_more_tick() {
    let project = idle();
    project.write("queue.md", "- Parse it\n");
    assert_has(&project.tick().context(), "1 open item");
    project.write("queue.md", "# Queue\n");
    work(&project, "parser.py");
    end_turn(&project);

    assert_has(&project.tick().context(), "queue.md has no open items.");
    end_turn(&project);
    assert!(!would_run(&project));
}

#[test]
fn the_users_notes_count_as_a_change_but_the_agents_do_not() {
    let project = written();
    project.tick().ok();
    project.write("INTENT.md", "The agent's reading.");
    project.write("devlog.md", "Looked.");
    project.commit("Take notes", 0.0);
    end_turn(&project);
    assert!(!would_run(&project));
    assert_eq!(project.journal("tick_done")[0]["progress"], false);

    project.write("INTENT.md", "The user's correction.");
    assert!(would_run(&project));
}

#[test]
fn an_edit_is_a_change_but_committing_it_is_not() {
    let project = idle();
    for text in ["b", "c"] {
        project.write("a", text);
        project.write("new", text);
        idle_tick(&project);
        assert!(!would_run(&project));
    }
    std::os::unix::fs::symlink("a", project.path("link")).unwrap();
    idle_tick(&project);
    fs::remove_file(project.path("README.md")).unwrap();
    idle_tick(&project);

    project.git(&["add", "-A"]);
    assert!(!would_run(&project));
    project.commit("Keep it", 0.0);
    assert!(!would_run(&project));
    project.git(&["reset", "-q", "--hard", "HEAD~"]);
    assert!(would_run(&project));
}

#[test]
fn a_failed_turn_does_not_mark_the_work_as_seen() {
    let project = idle();
    work(&project, "b");
    project.tick().ok();
    fail_turn(&project);
    assert!(would_run(&project));
}

#[test]
fn blocked_and_waiting_items_cause_no_tick() {
    let project = idle();
    project.write("queue.md", "- Deploy. BLOCKED: a key\n- Train, WAITING until 2999-01-01 10:00\n");
    idle_tick(&project);
    assert_eq!(preview(&project)["reason"], "idle: 1 blocked item for you");
}

#[test]
fn a_fresh_clone_of_an_idle_project_is_idle() {
    assert!(!would_run(&clone(&idle(), "fresh", &[])));
}

#[test]
fn damaged_state_is_rebuilt() {
    let project = idle();
    project.brief("plan.md", "A plan.");
    project.brief("credentials.json", "{}");
    project.write("uncommitted", "work");
    let facts = || ["INTENT.md", "New in", "Work", "devlog.md"].map(|start| line(&project, start));
    let expected = facts();
    project.tick().ok();

    let state = || {
        let files = walkdir::WalkDir::new(project.path(".scaffold/local")).into_iter().flatten();
        files.map(|file| file.into_path()).filter(|path| path.extension().is_some_and(|ending| ending == "json"))
    };
    for damage in [&b""[..], b"{\"key\":\"", b"\xff\0\xfe", b"[[1], null]", b"{}"] {
        assert!(state().count() >= 5);
        state().for_each(|path| fs::write(path, damage).unwrap());
        assert_has(&project.tick().context(), &expected[1]);
        assert_eq!(facts(), expected);
    }
    for path in state().collect::<Vec<_>>() {
        fs::remove_file(&path).unwrap();
        fs::create_dir(path).unwrap();
    }
    assert_has(&project.tick().context(), &expected[1]);
    assert_eq!(facts(), expected);
}
