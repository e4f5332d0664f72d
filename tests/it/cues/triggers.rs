//! Moments, triggers and actions, and whose cue wins.

use serde_json::json;

use super::*;
use crate::support::{assert_has, assert_lacks};

#[test]
fn a_command_is_seen_anywhere_in_a_line_but_not_in_quoted_text() {
    let project = Sandbox::project();
    cue(&project, "infra", "command: ^terraform apply\naction: deny", "Not here.");
    for line in [
        "terraform apply",
        "cd infra && terraform apply",
        "yes | terraform apply",
        "env X=1 terraform apply",
        "bash -c 'terraform apply'",
    ] {
        assert_eq!(before(&project, line).as_deref(), Some("[scaffold] Not here."), "{line}");
    }
    for line in ["terraform plan", "echo 'x && terraform apply'", "git commit -m \"terraform apply\""] {
        assert_eq!(before(&project, line), None, "{line}");
    }
}

#[test]
fn a_hold_refuses_once_and_a_deny_always() {
    let project = Sandbox::project();
    cue(&project, "migrate", "command: ^migrate\naction: hold", "There is no backup.");
    cue(&project, "drop", "command: ^dropdb\naction: deny", "Never.");
    assert_has(&before(&project, "migrate").unwrap(), "There is no backup.\n[scaffold] This step was held once");
    assert_eq!(before(&project, "migrate"), None);
    for _ in 0..3 {
        assert_eq!(before(&project, "migrate; dropdb x").as_deref(), Some("[scaffold] Never."));
    }
}

#[test]
fn a_file_is_matched_from_the_root_in_any_working_directory() {
    let project = Sandbox::project();
    let fields = "on: [after]\nfile: \"src/**/*.rs\"\nwhen: file.lines > 500\nevery: 40k tokens";
    cue(&project, "long", fields, "{{ file.path }} now has {{ file.lines }} lines.");
    let edited = |file: &str, lines: usize| {
        project.write(file, "x\n".repeat(lines));
        project.hook("PostToolUse", with(edit(&project, file), "cwd", project.path("data_lake"))).context()
    };
    assert_eq!(edited("src/short.rs", 500), "");
    assert_eq!(edited("docs/long.rs", 501), "");
    assert_eq!(edited("src/a b/long.rs", 501), "[scaffold] src/a b/long.rs now has 501 lines.");
}

#[test]
fn prompts_match_case_insensitively_and_ticks_are_not_prompts() {
    let project = with_open_item();
    cue(&project, "ship", "prompt: ship|tick", "Releases go out on Mondays.");
    assert_has(&prompt(&project, "SHIP it"), "Mondays");
    assert_lacks(&prompt(&project, "draw it"), "Mondays");
    assert_lacks(&project.tick().context(), "Mondays");
}

#[test]
fn a_message_from_tell_is_a_prompt_at_a_tick_and_at_a_step() {
    let project = with_open_item();
    cue(&project, "ship", "prompt: ship", "Releases go out on Mondays.");
    project.scaffold(&["tell", "ship the maps"]).ok();
    assert_has(&project.tick().context(), "Mondays");
    project.scaffold(&["tell", "ship the charts"]).ok();
    assert_has(&after(&project, "ls"), "Mondays");
}

#[test]
fn a_failed_step_is_a_step() {
    let project = Sandbox::project();
    cue(&project, "failed", "command: ^make\nwhen: step.failed", "`{{ step.command }}` failed.");
    assert_eq!(after(&project, "make all"), "");
    assert_eq!(project.hook("PostToolUseFailure", bash("make all")).context(), "[scaffold] `make all` failed.");
}

#[test]
fn a_run_gives_its_status_and_output_and_gets_the_file_as_data() {
    let project = Sandbox::project();
    let fields = "file: '*.py'\nrun: echo \"bad $SCAFFOLD_FILE\" >&2; exit 3\nwhen: not run.ok";
    cue(&project, "check", fields, "Status {{ run.status }}: {{ run.output }}");
    let said = project.hook("PostToolUse", edit(&project, "$(touch ran).py")).context();
    assert_eq!(said, "[scaffold] Status 3: bad $(touch ran).py");
    assert!(!project.path("ran").exists());
}

#[test]
fn a_stop_cue_keeps_the_turn_going_once() {
    let project = Sandbox::project();
    cue(&project, "last", "on: stop", "One more thing.");
    assert_eq!(project.hook("Stop", json!({})).refusal().as_deref(), Some("[scaffold] One more thing."));
    assert_eq!(project.hook("Stop", json!({"stop_hook_active": true})).refusal(), None);
    project.settle();
}

#[test]
fn the_projects_cue_wins_then_the_users_then_ours() {
    let project = with_open_item();
    let output = || project.scaffold(&["cues", "test", "--on", "tick"]).ok();
    assert_has(&output(), "queue.md has 1 open item");
    project.write(project.home().join(".config/scaffold/cues/queue.md"), "---\non: tick\n---\nThe user's.\n");
    assert_has(&output(), "The user's.");
    cue(&project, "Queue", "on: tick", "The project's.");
    let tick = project.tick().context();
    assert_has(&tick, "The project's.");
    assert_lacks(&tick, "The user's.");
    assert_lacks(&tick, "queue.md has");
}

#[test]
fn a_built_in_can_be_turned_off() {
    let project = with_open_item();
    project.configure("cues.off", "['time']");
    let tick = project.tick().context();
    assert_has(&tick, "INTENT.md last changed");
    assert_lacks(&tick, "It is ");
}

#[test]
fn cues_of_one_file_name_in_two_folders_both_work() {
    let project = Sandbox::project();
    cue(&project, "git/push", "command: ^git push\naction: deny", "No git.");
    project.write("../elsewhere/push.md", "---\ncommand: ^helm push\naction: deny\n---\nNo helm.\n");
    std::os::unix::fs::symlink(project.path("../elsewhere"), project.path(".scaffold/cues/linked")).unwrap();
    assert_has(&before(&project, "git push").unwrap(), "No git.");
    assert_has(&before(&project, "helm push").unwrap(), "No helm.");
}

#[test]
fn a_readme_is_a_cue_only_if_it_has_front_matter() {
    let project = with_open_item();
    project.write(".scaffold/cues/README.md", "Our cues live here.\n");
    project.scaffold(&["cues", "lint"]).ok();
    cue(&project, "README", "on: tick", "Mine.");
    assert_has(&project.tick().context(), "Mine.");
}

#[test]
fn an_edit_to_a_cue_applies_from_the_next_event() {
    let project = Sandbox::project();
    for word in ["one", "two"] {
        cue(&project, "gate", "command: ^ls\naction: deny", word);
        // The second of these reads the cache.
        for _ in 0..2 {
            assert_eq!(before(&project, "ls"), Some(format!("[scaffold] {word}")));
            std::thread::sleep(std::time::Duration::from_millis(30));
        }
    }
    std::fs::remove_file(project.path(".scaffold/cues/gate.md")).unwrap();
    assert_eq!(before(&project, "ls"), None);
}

#[test]
fn text_from_the_users_files_is_never_a_template() {
    let project = with_open_item();
    project.write("queue.md", "- Render {{ 6 * 7 }} {% endif %}\n");
    assert_has(&project.tick().context(), "The first: \"Render {{ 6 * 7 }} {% endif %}\"");
}

#[test]
fn a_step_that_matches_no_cue_starts_no_process() {
    let project = with_open_item();
    for program in ["git", "sh"] {
        project.program(program, "touch \"$HOME/started\"");
    }
    cue(&project, "check", "on: [before, after]\ncommand: ^make\nrun: make lint\nwhen: git.uncommitted", "Dirty.");
    assert_eq!((before(&project, "ls -l"), after(&project, "ls -l")), (None, String::new()));
    assert!(!project.home().join("started").exists());
    after(&project, "make");
    assert!(project.home().join("started").exists());
}
