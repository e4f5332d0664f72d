//! How often a cue fires, and the budget.

use serde_json::{Value, json};

use super::*;
use crate::support::{assert_has, assert_lacks};

/// The steps, counted from 1, after which a cue fires.
fn firing_steps(project: &Sandbox, steps: usize) -> Vec<usize> {
    (1..=steps).filter(|_| !after(project, "make").is_empty()).collect()
}

#[test]
fn every_counts_steps() {
    let project = Sandbox::project();
    cue(&project, "note", "command: make\nevery: 3 steps", "Note.");
    assert_eq!(firing_steps(&project, 8), [1, 4, 7]);
}

#[test]
fn every_counts_time() {
    let project = Sandbox::project();
    cue(&project, "hourly", "command: make\nevery: 1h", "Hourly.");
    cue(&project, "soon", "command: make\nevery: 1s", "Soon.");
    assert_eq!(after(&project, "make"), "[scaffold] Hourly.\n[scaffold] Soon.");
    std::thread::sleep(std::time::Duration::from_millis(1100));
    assert_eq!(after(&project, "make"), "[scaffold] Soon.");
}

#[test]
fn every_counts_tokens_from_the_transcript() {
    let project = Sandbox::project();
    cue(&project, "note", "command: make\nevery: 40k tokens", "At {{ session.tokens }}.");
    let at = |tokens: u64| {
        let usage = json!({"input_tokens": 1000, "cache_read_input_tokens": tokens - 1000, "output_tokens": 0});
        let reply = json!({"type": "assistant", "message": {"id": "m", "content": [], "usage": usage}});
        project.write("../s1.jsonl", format!("{reply}\n"));
        project.hook("PostToolUse", with(bash("make"), "transcript_path", project.path("../s1.jsonl"))).context()
    };
    assert_eq!([10_000, 49_999, 50_000].map(at), ["[scaffold] At 10000.", "", "[scaffold] At 50000."]);
}

#[test]
fn repeats_back_off_and_keep_only_their_first_paragraph() {
    let project = Sandbox::project();
    cue(&project, "note", "command: make", "The rule.\n\nIts reasons.");
    assert_eq!(after(&project, "make"), "[scaffold] The rule.\n[scaffold] Its reasons.");
    assert_eq!(after(&project, "make"), "[scaffold] The rule.");
    assert_eq!(firing_steps(&project, 14), [2, 6, 14]);
}

#[test]
fn new_text_does_not_back_off() {
    let project = Sandbox::project();
    cue(&project, "note", "command: make", "Step {{ session.steps }}.");
    assert_eq!(firing_steps(&project, 5), [1, 2, 3, 4, 5]);
}

#[test]
fn a_compaction_resets_the_intervals_and_a_resume_does_not() {
    let project = Sandbox::project();
    cue(&project, "note", "command: make\nevery: once", "Note.");
    start(&project, "startup");
    assert_eq!(firing_steps(&project, 2), [1]);
    start(&project, "resume");
    assert_eq!(after(&project, "make"), "");
    start(&project, "compact");
    assert_eq!(firing_steps(&project, 2), [1]);
}

#[test]
fn each_subagent_and_session_has_its_own_intervals() {
    let project = Sandbox::project();
    cue(&project, "note", "command: make\nevery: once", "Note.");
    let by = |field, id| with(bash("make"), field, id);
    let speaks = |payload: &Value| !project.hook("PostToolUse", payload.clone()).context().is_empty();
    for payload in [by("agent_id", "a"), bash("make"), by("agent_id", "b"), by("session_id", "s2")] {
        assert_eq!([speaks(&payload), speaks(&payload)], [true, false], "{payload}");
    }
}

#[test]
fn a_subagent_gets_gates_but_no_loop_cues() {
    let project = with_open_item();
    cue(&project, "gate", "command: ^dropdb\naction: deny", "Never.");
    project.scaffold(&["tell", "Use blue"]).ok();
    let as_subagent = |event, payload| project.hook(event, with(payload, "agent_id", "a"));
    assert_eq!(as_subagent("SubagentStart", json!({})).context(), "");
    assert_eq!(as_subagent("PostToolUse", bash("ls")).context(), "");
    assert_eq!(as_subagent("SessionStart", json!({"source": "compact"})).context(), "");
    assert!(as_subagent("PreToolUse", bash("dropdb x")).refusal().is_some());
    assert_has(&after(&project, "ls"), "Use blue");
}

#[test]
fn a_cue_that_does_not_fit_waits_and_is_not_counted_as_fired() {
    let project = Sandbox::project();
    for name in ["a", "b"] {
        cue(&project, name, "command: make\nevery: once", &name.repeat(5000));
    }
    let fired = || project.journal("cue_fired").iter().map(|fire| fire["name"].clone()).collect::<Vec<_>>();
    assert_eq!(after(&project, "make"), format!("[scaffold] {}", "a".repeat(5000)));
    assert_eq!(fired(), ["a"]);
    assert_eq!(after(&project, "ls"), format!("[scaffold] {}", "b".repeat(5000)));
    assert_eq!(fired(), ["a", "b"]);
    assert_eq!(after(&project, "make"), "");
}

#[test]
fn a_crowded_tick_keeps_its_own_facts_and_stays_under_the_cap() {
    let project = with_open_item();
    for name in ["a", "b"] {
        cue(&project, name, "on: tick", &"Mind the gap.\n".repeat(2000));
    }
    let tick = project.tick().context();
    assert!(tick.starts_with("[scaffold] INTENT.md last changed"), "{tick}");
    assert!(tick.chars().count() <= 9000);
    assert_has(&tick, "its end was cut off");
    assert_lacks(&after(&project, "ls"), "INTENT.md");
}
