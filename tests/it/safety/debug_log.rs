//! `-v`, and the file in which background failures can be found.

use super::add_remote;
use crate::support::{Sandbox, assert_has, assert_lacks};

const DEBUG_LOG: &str = ".git/scaffold/root/debug.log";
/// The body of a token. The whole is put together, so that scanners find none here.
const SECRET: &str = "Zq7Lm2Xw9Rt4Vb6Nc8Kd1Hf3Jg5Ps0YaEuTi";

/// Has the remote refuse a background push, with a token in its message.
fn fail_a_push(project: &Sandbox) {
    let remote = add_remote(project);
    remote.script("hooks/pre-receive", &format!("echo 'token ghp_{SECRET} has expired'; exit 1"));
    project.write("table.txt", "Parsed.\n");
    project.commit("Add the table", 0.0);
    project.settle();
    assert_has(&project.alerts(), "has expired");
}

#[test]
fn verbose_prints_debug_lines_on_stderr_only() {
    let project = Sandbox::project();
    let quiet = project.scaffold(&["status", "--json"]);
    assert_eq!(quiet.stderr, "");
    for arguments in [["-v", "status", "--json"], ["status", "--json", "-v"]] {
        let verbose = project.scaffold(&arguments);
        let stderr = verbose.stderr.clone();
        assert_eq!(verbose.json()["project"], "atlas");
        assert_ne!(stderr, "");
    }
}

#[test]
fn a_background_failure_is_logged_with_its_secrets_redacted() {
    let project = Sandbox::project();
    fail_a_push(&project);
    let log = project.read(DEBUG_LOG);
    assert_has(&log, "token [REDACTED] has expired");
    assert_lacks(&log, SECRET);
}

#[test]
fn the_log_is_rotated_past_one_mebibyte() {
    let project = Sandbox::project();
    project.scaffold(&["pause"]).ok();
    let rotated = format!("{DEBUG_LOG}.1");
    project.write(&rotated, "The oldest line.\n");
    project.write(DEBUG_LOG, "An earlier line.\n".repeat(62_000));
    fail_a_push(&project);
    assert!(project.read(&rotated).starts_with("An earlier line."), "the log was not rotated");
    let log = project.read(DEBUG_LOG);
    assert!(!log.contains("An earlier line."));
    assert_has(&log, "has expired");
}
