//! The generated hooks and shim, when a part is missing.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use crate::support::{BINARY, Sandbox, assert_has};

/// Fires every wired event, expects that none blocks, and returns the messages for the user.
fn messages_of_a_session(project: &Sandbox) -> Vec<String> {
    let settings: Value = serde_json::from_str(&project.read(".claude/settings.json")).unwrap();
    let replies = settings["hooks"].as_object().unwrap().keys().map(|event| project.hook(event, json!({})).json());
    let message = |reply: Value| {
        assert_eq!(reply.as_object().unwrap().len(), 1, "{reply}");
        reply["systemMessage"].as_str().unwrap().into()
    };
    replies.filter(|reply| !reply.is_null()).map(message).collect()
}

fn fresh_clone() -> Sandbox {
    let project = Sandbox::project();
    project.git(&["-c", "core.autocrlf=true", "clone", "-q", ".", "../the clone"]);
    let clone = project.at("../the clone");
    clone.write("queue.md", "- Begin\n");
    clone
}

#[test]
fn without_the_binary_nothing_blocks_and_the_user_is_warned_once() {
    let clone = fresh_clone();
    let messages = messages_of_a_session(&clone);
    assert_eq!(messages.len(), 1, "{messages:?}");
    assert_has(&messages[0], "binary was not found");
    assert_eq!(messages_of_a_session(&clone), [""; 0]);
}

#[test]
fn with_the_shim_missing_or_damaged_nothing_blocks_and_the_user_is_warned_once() {
    let project = Sandbox::project();
    let damages: [&dyn Fn(); 2] = [&|| project.write(".scaffold/hook", "if then ("), &|| {
        fs::remove_file(project.path(".scaffold/hook")).unwrap()
    }];
    for damage in damages {
        damage();
        let messages = messages_of_a_session(&project);
        assert_eq!(messages.len(), 1, "{messages:?}");
        assert_has(&messages[0], "scaffold doctor --fix");
    }
}

#[test]
fn a_clone_finds_the_binary_by_its_variable_or_on_the_path() {
    let mut clone = fresh_clone();
    clone.set("SCAFFOLD_BIN", BINARY);
    assert_has(&clone.tick().context(), "1 open item");

    let mut clone = fresh_clone();
    clone.set("PATH", format!("{}:{}", Path::new(BINARY).parent().unwrap().display(), clone.env["PATH"]));
    assert_has(&clone.tick().context(), "1 open item");
}

#[test]
fn another_program_named_scaffold_cannot_block_the_session() {
    let clone = fresh_clone();
    clone.program("scaffold", "echo 'unknown command' >&2; exit 2");
    assert_eq!(clone.tick().ok(), "");
}
