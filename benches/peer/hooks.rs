//! Tool steps and typed prompts.

use anyhow::{Result, ensure};
use serde_json::json;

use crate::log::Transcript;
use crate::rig::{Call, Project, Rig, TOOLS, Tool};
use crate::table::{self, median_times};

pub fn step(rig: &Rig) -> Result<()> {
    let project = in_session(rig)?;
    unmatched_step(&project, "A tool step that matches nothing", 5.0)
}

pub fn step_among_cues(rig: &Rig) -> Result<()> {
    let project = in_session(rig)?;
    for n in 0..100 {
        let trigger = match n % 4 {
            0 => format!("on: before\ncommand: '^tool{n}\\s+(push|deploy)\\b'\naction: deny"),
            1 => format!("on: after\ncommand: '^make\\s+target{n}\\b'"),
            2 => format!("on: [before, after]\nfile: 'area{n}/**/*.rs'"),
            _ => format!("on: after\nfile: '*.kind{n}'\nwhen: file.lines > 500\nevery: 20 steps"),
        };
        project
            .write(&format!(".scaffold/cues/rule-{n}.md"), &format!("---\n{trigger}\n---\nRule {n} holds here.\n"))?;
    }
    bash(&project, "PostToolUse", "make target97")?.expect_context("Rule 97")?;
    unmatched_step(&project, "The same, among 100 cues", 5.0)
}

fn unmatched_step(project: &Project, case: &str, times: f64) -> Result<()> {
    let step = |event| bash(project, event, "cargo test --quiet && ls src")?.expect_silence();
    let [before, after, shell] = median_times(
        301,
        [&mut |_| step("PreToolUse"), &mut |_| step("PostToolUse"), &mut |_| {
            project.shell("true", "{}".into()).expect_silence()
        }],
    )?;
    // A hook that never reached the binary would be silent too.
    project.write(".scaffold/cues/control.md", "---\non: [before, after]\ncommand: ^ls\n---\nHeard.\n")?;
    for (event, time) in [("PreToolUse", before), ("PostToolUse", after)] {
        bash(project, event, "ls src")?.expect_context("Heard.")?;
        table::within(&format!("{case}: {event}"), "`sh -c true`", [time, shell], times);
    }
    Ok(())
}

fn bash(project: &Project, event: &str, line: &str) -> Result<Call> {
    let mut payload = json!({"tool_name": "Bash", "tool_input": {"command": line}, "tool_use_id": "toolu_1"});
    if event == "PostToolUse" {
        payload["tool_response"] = json!({"stdout": "test parses ... ok\n".repeat(100), "stderr": ""});
    }
    project.hook(event, payload)
}

pub fn prompt(rig: &Rig) -> Result<()> {
    let (ours, peer) = (in_session(rig)?, rig.project(Tool::Cleanvibe, "atlas")?);
    let text = |round| format!("Please look at row {round} of the tariff table again, and tell me what you find.");
    let mut scaffold = |round| {
        let time = ours.prompt(&text(round))?.expect_silence()?;
        ensure!(
            String::from_utf8_lossy(&std::fs::read(ours.root.join(".git/scaffold/root/state.db"))?)
                .contains(&text(round)),
            "the prompt was not kept"
        );
        Ok(time)
    };
    let times = median_times(101, [&mut scaffold, &mut |round| peer.prompt(&text(round))?.expect_silence()])?;
    table::faster("A typed prompt, with the built-in cues", times, Some(8.0));
    Ok(())
}

pub fn prompt_by_meaning(rig: &Rig) -> Result<()> {
    let project = in_session(rig)?;
    project.write(".scaffold/config.toml", &format!("format = 1\n[cues]\nmodel = '{TOOLS}/all-MiniLM-L6-v2'\n"))?;
    project.write(".scaffold/cues/schema.md", "---\nabout: database schema migrations\nevery: 1ms\n---\nHeard.\n")?;
    // It shares no word with the cue, so only the model can match it. Each is new, so none is cached.
    let text = |round| format!("Upgrade table {round} of our Postgres DB to the new SQL layout");
    let [time] = median_times(11, [&mut |round| project.prompt(&text(round))?.expect_context("Heard.")])?;
    table::at_most("A prompt matched by the model", time, None, Some(250.0), "ms");
    Ok(())
}

/// A project with a brief, whose session is a megabyte long.
fn in_session(rig: &Rig) -> Result<Project<'_>> {
    let project = rig.project(Tool::Scaffold, "atlas")?;
    project.write("data_lake/brief.md", "Chart the tariffs of each port.\n")?;
    Transcript::new(&project)?.grow(1_000_000)?;
    project.hook("SessionStart", json!({"source": "startup"}))?.context_and_time()?;
    Ok(project)
}
