//! `new`, and the text that a new project puts in the agent's context.

use anyhow::{Result, ensure};
use serde_json::json;

use crate::rig::{Project, Rig, Tool};
use crate::table::{self, median_times};
use crate::ticks::{INTENT, QUEUE};

pub fn new(rig: &Rig) -> Result<()> {
    let generate = |tool, round| {
        let (project, time) = rig.generate(tool, &format!("atlas-{round}"))?;
        project.git(&["cat-file", "-e", "HEAD:.claude/settings.json"])?;
        ensure!(project.git(&["status", "--porcelain"])?.is_empty(), "`new` left files uncommitted");
        Ok(time)
    };
    let times = median_times(
        21,
        [&mut |round| generate(Tool::Scaffold, round), &mut |round| generate(Tool::Cleanvibe, round)],
    )?;
    table::faster("`new`", times, Some(4.0));
    Ok(())
}

pub fn context(rig: &Rig) -> Result<()> {
    let (ours, peer) = (rig.project(Tool::Scaffold, "atlas")?, rig.project(Tool::Cleanvibe, "atlas")?);
    let (greeting, _) = ours.hook("SessionStart", json!({"source": "startup"}))?.context_and_time()?;
    let (start, peers) = (ours.read("CLAUDE.md")?.len() + greeting.len(), peer.read("CLAUDE.md")?.len());
    table::at_most("Text in the agent's context at the start", start as f64, Some(peers as f64), Some(3000.0), "bytes");
    table::at_most(
        "Text that a tick's hook adds",
        tick_context_size(&ours)?,
        Some(tick_context_size(&peer)?),
        Some(400.0),
        "bytes",
    );
    Ok(())
}

/// With three open items, a new brief, and work both committed and not.
fn tick_context_size(project: &Project) -> Result<f64> {
    project.write("INTENT.md", INTENT)?;
    project.write("queue.md", QUEUE)?;
    project.commit()?;
    project.write("parse.py", "print('tariffs')\n")?;
    project.commit()?;
    project.write("chart.py", "print('chart')\n")?;
    project.write("data_lake/pricing.md", "Add the prices of 2025.\n")?;
    // A file that may still be arriving is not announced.
    std::thread::sleep(std::time::Duration::from_secs(3));
    let (printed, _) = project.prompt(project.tool.tick())?.context_and_time()?;
    ensure!(printed.contains("1 commits ago"), "unexpected tick context: `{printed}`");
    ensure!(project.tool == Tool::Cleanvibe || printed.contains("pricing.md"), "unexpected tick context: `{printed}`");
    Ok(printed.len() as f64)
}
