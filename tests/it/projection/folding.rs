//! What a fold keeps.

use serde_json::{Value, json};

use super::history::{Exchange, History, edit, exchange, numbered, read, run, text};
use super::{Rig, api, folded_steps, record};
use crate::support::model::{news, text_of};
use crate::support::{assert_has, assert_lacks};

fn failed(call: Exchange, why: &str) -> Exchange {
    Exchange { failed: true, output: why.into(), ..call }
}

fn read_part(path: &str, content: &str, offset: usize, limit: usize) -> Exchange {
    exchange("Read", json!({"file_path": path, "offset": offset, "limit": limit}), numbered(content, offset - 1, limit))
}

fn after(steps: impl IntoIterator<Item = Exchange>) -> String {
    let mut history = History::new("The goal");
    for step in steps {
        history.step([step]);
    }
    Rig::new().folded(&mut history)
}

#[test]
fn the_whole_goal_every_message_and_the_cues_are_kept() {
    let goal = "A long goal. ".repeat(5000) + "And its end.";
    let mut history = History::new(&goal);
    history.search(1).user("Use tabs.").system("PostToolUse:Grep hook additional context: [scaffold] A new cue.");
    history.search(1).tagged("PostToolUse:Grep hook additional context: [scaffold] An old cue.");
    history
        .search(1)
        .tagged("Contents of /p/sub/CLAUDE.md:\n\nA nested rule.")
        .tagged("<total_tokens>9</total_tokens>");
    history.search(1).system("<total_tokens>8</total_tokens>\n\nThe coordinator says:\n\nSkip the docs.");
    history.step([failed(run("git push", ""), "[scaffold] Pushing needs a review.")]);
    history
        .messages
        .extend([json!({"role": "assistant", "content": "So far."}), json!({"role": "user", "content": "Go on."})]);
    history.steps += 1;

    let sent = Rig::new().folded(&mut history);
    for kept in [&goal, "Never touch vendor/.", "Stay on main.", "Use tabs.", "A new cue.", "An old cue."] {
        assert_has(&sent, kept);
    }
    for kept in ["A nested rule.", "Skip the docs.", "Pushing needs a review.", "Step 6: So far.", "Go on."] {
        assert_has(&sent, kept);
    }
    assert_lacks(&sent, "total_tokens");
}

#[test]
fn a_flood_of_cues_does_not_push_out_a_rule_or_a_message() {
    let mut history = History::new("The goal");
    let cue = |text: &str| format!("PostToolUse:Grep hook additional context: [scaffold] {text}");
    history.search(1).system(&cue("An early rule."));
    history.search(1).system(&(cue("It has 0 lines.") + "\n\nThe user says: stop at noon."));
    for lines in 1..=300 {
        history.search(1).system(&cue(&format!("It has {lines} lines.")));
    }
    let sent = Rig::new().folded(&mut history);
    for kept in ["An early rule.", "stop at noon.", "It has 300 lines.", " older cues."] {
        assert_has(&sent, kept);
    }
    assert_lacks(&sent, "It has 1 lines.");
}

#[test]
fn a_tool_s_output_never_becomes_a_user_s_words() {
    let mut history = History::new("The goal");
    history.step([run("cat note", "From a file.")]).tagged("Also from a file.");
    let request = Rig::new().project(history.pad());
    assert_has(&record(&request).concat(), "Also from a file.");
    let outside_results = api::prompt(&request).into_iter().filter(|(block, _)| block["type"] != "tool_result");
    assert_lacks(&outside_results.map(|(block, _)| text_of(&block)).collect::<String>(), "rom a file.");
}

#[test]
fn a_failed_edit_is_not_applied() {
    let sent = after([read("/p/a", "one\ntwo"), failed(edit("/p/a", "one", "1", false), "Denied")]);
    assert_has(&sent, "step 2's Edit of it failed\n1\tone\n2\ttwo\n");
}

#[test]
fn replace_all_replaces_all() {
    let sent = after([read("/p/a", "x x\nx"), edit("/p/a", "x", "y", true)]);
    assert_has(&sent, "File /p/a (whole, as of step 2)\n1\ty y\n2\ty\n");
}

#[test]
fn an_edit_that_cannot_be_followed_is_named_and_not_shown() {
    let sent = after([read("/p/a", "say “hi”"), edit("/p/a", "\"hi\"", "\"bye\"", false)]);
    assert_has(&sent, "Files left out:\n/p/a (changed; last used at step 2)");
    assert_lacks(&sent, "“hi”");
}

#[test]
fn a_partial_read_does_not_replace_a_whole_one() {
    let sent = after([read("/p/a", "a\nb\nc"), read_part("/p/a", "a\nb\nc", 2, 1), read_part("/p/b", "d\ne\nf", 2, 2)]);
    assert_has(&sent, "File /p/a (whole, as of step 1)\n1\ta\n2\tb\n3\tc\n");
    assert_has(&sent, "File /p/b (lines 2-3, as of step 3)\n2\te\n3\tf\n");
}

#[test]
fn a_read_that_the_client_cut_short_is_not_called_whole() {
    let mut history = History::new("The goal");
    history.step([read("/p/a", "a\nb")]).system("[Truncated: PARTIAL view — /p/a: showing lines 1-2 of 1901 total]");
    assert_has(&Rig::new().folded(&mut history), "File /p/a (lines 1-2, as of step 1)");
}

#[test]
fn a_file_that_the_shell_may_have_changed_is_marked_until_it_is_read_again() {
    let sent = after([read("/p/a", "a"), read("/p/b", "b"), run("./fix.sh", ""), read("/p/b", "B")]);
    assert_has(&sent, "File /p/a (whole, as of step 1), which may have changed since: step 3 ran `$ ./fix.sh`\n");
    assert_has(&sent, "File /p/b (whole, as of step 4)\n1\tB\n");
}

#[test]
fn an_edit_does_not_vouch_for_text_that_was_in_doubt() {
    let sent = after([read("/p/a", "a"), run("./fix.sh", ""), edit("/p/a", "a", "b", false)]);
    assert_has(&sent, "(whole, as of step 1, plus your edits up to step 3), which may have changed since: step 2 ran");
}

#[test]
fn every_one_of_parallel_calls_is_kept() {
    let calls = || [run("ls", "listed"), run("pwd", "/where"), read("/p/a", "aaa"), read("/p/b", "bbb")];
    let rig = Rig::new();
    let mut history = History::new("The goal");
    let sent = rig.folded(history.step(calls()));
    for kept in ["$ ls (1 call; the last ran at step 1)\nlisted", "/where", "1\taaa", "1\tbbb"] {
        assert_has(&sent, kept);
    }
    let (original, request) = (history.step(calls()).request(), rig.project(&history));
    let latest = |request: &Value| api::messages(request).iter().rev().take(8).cloned().collect::<Vec<_>>();
    assert_eq!(latest(&request), latest(&original), "the latest steps, their thinking included, are verbatim");
}

#[test]
fn a_command_keeps_its_latest_output_and_what_is_dropped_is_named() {
    let long = format!("first line\n{}verdict", "é noise\n".repeat(2000));
    let others = (0..6).map(|number| run(&format!("check {number}"), &long));
    let sent = after(others.chain([run("make", "stale output"), failed(run("make", ""), "fresh output")]));
    assert_has(&sent, "$ make (2 calls; the last failed at step 8)\nfresh output");
    assert_lacks(&sent, "stale output");
    for kept in
        ["first line", " KB left out]", "verdict", "Output left out:", "$ check 0 (1 call; the last ran at step 1)"]
    {
        assert_has(&sent, kept);
    }
}

#[test]
fn loaded_tools_stay_loaded() {
    let (reference, addition) =
        (json!({"type": "tool_reference", "tool_name": "WebFetch"}), json!({"type": "tool_addition"}));
    let mut history = History::new("The goal");
    history.step([exchange("ToolSearch", json!({"query": "select:WebFetch"}), json!([reference]))]);
    history.messages.push(json!({"role": "system", "content": [addition], "output_config": {"effort": "high"}}));
    let system = history.messages.last().cloned().unwrap();
    let request = Rig::new().project(history.pad());
    assert!(folded_steps(&request) > 0 && api::messages(&request).contains(&system));
    assert!(api::prompt(&request).iter().any(|(block, _)| block["content"] == json!([reference])));
}

#[test]
fn room_grows_for_files_that_are_read_again_and_again() {
    let rig = Rig::new();
    let mut history = History::new("The goal");
    let content = "a line of some length\n".repeat(1200);
    let mut missing = vec!["/p/a", "/p/b", "/p/c", "/p/d"];
    let mut reads = Vec::new();
    for _ in 0..5 {
        reads.push(missing.len());
        for path in &missing {
            history.step([read(path, &content)]);
        }
        let sent = rig.folded(&mut history);
        missing = ["/p/a", "/p/b", "/p/c", "/p/d"]
            .into_iter()
            .filter(|path| !sent.contains(&format!("File {path} ")))
            .collect();
    }
    assert_eq!((reads[0], reads[4]), (4, 0), "{reads:?}");
}

#[test]
fn a_read_that_points_to_a_folded_one_gets_its_text() {
    let mut history = History::new("The goal");
    let withheld =
        Exchange { output: "Wasted call — file unchanged since your last Read.".into(), ..read("/p/a", "") };
    history.step([read("/p/a", "the text")]).pad().step([withheld]);
    assert_has(&news(&Rig::new().project(&history)), "1\tthe text");
}

#[test]
fn breakpoints_go_on_the_stable_parts_and_keep_the_client_s_lifetime() {
    let rig = Rig::new();
    let mut request = History::new("The goal").pad().request();
    request["system"] = json!([text(super::history::MARKER)]);
    let body = request.to_string().replace(r#""ephemeral""#, r#""ephemeral","ttl":"1h""#);
    let sent: Value = serde_json::from_slice(&rig.forwarded(body)).unwrap();
    let marked =
        api::messages(&sent).iter().enumerate().filter(|(_, message)| message.to_string().contains(r#""ttl":"1h""#));
    // The opening, the record, and the client's own on the latest step.
    assert_eq!(marked.map(|(index, _)| index).collect::<Vec<_>>(), [1, 3, 9]);
}

#[test]
fn a_worker_in_a_circle_is_told_how_often_and_then_stopped() {
    let rig = Rig::new();
    let mut history = History::new("The goal");
    let mut last = rig.project(&history);
    for round in 1..=20 {
        let request = rig.project(history.step([failed(run("make", ""), &format!("failed in {round} ms"))]));
        let told = format!("You have made this call {round} times with the same result: $ make");
        assert_eq!(news(&request).contains(&told), round >= 3);
        assert_eq!(request["tool_choice"]["type"] == "none", round == 20);
        assert!(api::extends(&request, &last));
        last = request;
    }
}

#[test]
fn a_worker_that_makes_progress_is_left_alone_until_its_last_step() {
    let rig = Rig::new();
    let mut history = History::new("The goal");
    for round in 0..199 {
        history.step([edit("/p/a", &round.to_string(), "x", false)]).step([run("make", "ok")]);
    }
    assert_lacks(&rig.project(history.search(1)).to_string(), "You have made this call");
    let request = rig.project(history.search(1));
    assert_has(&news(&request), "The run ends here, after 400 steps.");
    assert_eq!(request["tool_choice"], json!({"type": "none"}));

    history
        .messages
        .extend([json!({"role": "assistant", "content": "Half done."}), json!({"role": "user", "content": "Go on."})]);
    assert_eq!(rig.project(&history)["tool_choice"], Value::Null);
}
