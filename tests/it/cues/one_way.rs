//! Quoting the user before a command that is hard to undo.

use super::*;
use crate::support::{assert_has, assert_lacks};

const PUBLISH: &str = "gh repo edit --visibility public";

fn with_transcripts() -> Sandbox {
    let project = Sandbox::project();
    project.write("sessions/old.jsonl", "{}\n");
    project.commit("Log", 0.0);
    project
}

#[test]
fn each_kind_of_step_is_held_once_with_relevant_quotes() {
    let project = Sandbox::project();
    project.brief(
        "a.md",
        "# Atlas\r\n\r\nMake the repository public.\r\nNever force-push.\r\nDo not publish before May.\r\n",
    );
    for (command, quote) in [
        ("git init && gh repo create atlas --private", "data_lake/a.md:3: \"Make the repository public.\""),
        ("gh repo edit --visibility private", "data_lake/a.md:3: \"Make the repository public.\""),
        ("git -C . push -f origin main", "data_lake/a.md:4: \"Never force-push.\""),
        ("env CI=1 npm publish", "data_lake/a.md:5: \"Do not publish before May.\""),
    ] {
        let held = before(&project, command).unwrap_or_else(|| panic!("{command} was not held"));
        assert_has(&held, quote);
        assert_eq!(held.matches("data_lake/").count(), 1, "{held}");
        assert_eq!(before(&project, command), None, "{command}");
    }
    for command in ["git push", "gh repo view", "npm publish --dry-run", "echo 'cargo publish'"] {
        assert_eq!(before(&project, command), None, "{command}");
    }
}

#[test]
fn the_users_messages_are_quoted_too() {
    let project = Sandbox::project();
    prompt(&project, "Draw maps. Don't release until I say so.");
    project.scaffold(&["tell", "You may publish to crates.io"]).ok();
    let held = before(&project, "cargo publish").unwrap();
    assert_has(&held, "\"Don't release until I say so.\"");
    assert_has(&held, "\"You may publish to crates.io\"");
}

#[test]
fn nothing_fires_without_a_relevant_quote() {
    let project = Sandbox::project();
    project.brief("a.md", "Map the public transport of Lyon.");
    for command in ["gh repo create --private", "gh repo create --public", "cargo publish", "git push --force"] {
        assert_eq!(before(&project, command), None, "{command}");
    }
}

#[test]
fn making_transcripts_public_unasked_is_always_refused() {
    let project = with_transcripts();
    assert_eq!(before(&project, "gh repo create --private"), None);
    for command in [PUBLISH, PUBLISH, "gh repo create x --public --push", "gh api -X PATCH repos/a/b -F private=false"]
    {
        assert_has(&before(&project, command).unwrap(), "left for the user");
    }
}

#[test]
fn unrelated_text_does_not_allow_publishing_transcripts() {
    let project = with_transcripts();
    project.brief("a.md", "Push your work to GitHub. Never force-push.");
    for command in [PUBLISH, &format!("git push -f && {PUBLISH}")] {
        for _ in 0..2 {
            assert_has(&before(&project, command).unwrap(), "left for the user");
        }
    }
}

#[test]
fn transcripts_that_a_commit_deleted_are_still_in_the_history() {
    let project = with_transcripts();
    project.git(&["rm", "-q", "sessions/old.jsonl"]);
    project.commit("Tidy", 0.0);
    assert_has(&before(&project, PUBLISH).unwrap(), "left for the user");
}

#[test]
fn a_brief_on_visibility_makes_the_refusal_a_hold() {
    let project = with_transcripts();
    project.brief("a.md", "Make the repository public.");
    let held = before(&project, PUBLISH).unwrap();
    assert_has(&held, "data_lake/a.md:1");
    assert_has(&held, "holds session transcripts");
    assert_lacks(&held, "left for the user");
    assert_eq!(before(&project, PUBLISH), None);
}

#[test]
fn a_brief_that_wants_it_private_is_no_weaker_than_silence() {
    let project = with_transcripts();
    project.brief("a.md", "Keep the repository private. Never make it public.");
    for _ in 0..2 {
        assert_has(&before(&project, PUBLISH).unwrap(), "left for the user");
    }
}

#[test]
fn many_data_files_do_not_hide_a_brief() {
    let project = Sandbox::project();
    (0..250).for_each(|number| project.brief(&format!("{number}.csv"), "1,2"));
    project.brief("notes/plan.md", "Make the repository public now.");
    assert_has(&before(&project, "gh repo create --private").unwrap(), "data_lake/notes/plan.md:1");
}
