//! What a tick says with no cue of the user's.

use super::*;
use crate::support::{assert_has, assert_lacks};

fn work(project: &Sandbox, commits: usize) {
    for number in 0..commits {
        project.write("map.txt", uuid::Uuid::new_v4().to_string());
        project.commit(&format!("Draw {number}"), 0.0);
    }
}

#[test]
fn a_quiet_tick_is_the_staleness_line_and_the_queue() {
    let project = with_open_item();
    let lines = "[scaffold] INTENT.md last changed 0.0 hours and 0 commits ago.\n\
                 [scaffold] queue.md has 1 open item. The first: \"Parse the tariff table\".";
    let first = project.tick().context();
    assert!(first.starts_with(&format!("{lines}\n[scaffold] It is ")), "{first}");
    assert_eq!(first.lines().count(), 3);
    assert_eq!(project.tick().context(), lines);
}

#[test]
fn new_briefs_are_named() {
    let project = with_open_item();
    project.brief("pricing.md", "x".repeat(4096));
    assert_has(&project.tick().context(), "\n[scaffold] New in data_lake/: pricing.md (4 KB).\n");
}

#[test]
fn the_queue_says_what_is_blocked_and_waiting() {
    let project = with_open_item();
    project.write("queue.md", "- Pay BLOCKED: a card\n- Train WAITING until 2099-01-01 10:00\n");
    assert_has(&project.tick().context(), "[scaffold] queue.md has no open items, 1 blocked, 1 waiting.\n");
}

#[test]
fn uncommitted_work_is_counted() {
    let project = with_open_item();
    project.write("a.txt", "a");
    project.write("b.txt", "b");
    assert_has(&project.tick().context(), "[scaffold] Work is uncommitted in 2 files.");
}

#[test]
fn the_log_and_the_readme_are_named_after_real_work_until_they_are_written() {
    let project = with_open_item();
    work(&project, 1);
    let tick = project.tick().context();
    assert_has(&tick, "[scaffold] devlog.md last changed 1 commit ago.");
    assert_lacks(&tick, "README");

    work(&project, 2);
    assert_has(&project.tick().context(), "[scaffold] README.md is still unwritten after ");

    project.write("README.md", "# atlas\n\nMaps of every tariff. Open map.txt.\n");
    project.write("devlog.md", "Drew three maps.\n");
    project.commit("Write it up", 0.0);
    let tick = project.tick().context();
    assert_lacks(&tick, "README");
    assert_lacks(&tick, "devlog");
}
