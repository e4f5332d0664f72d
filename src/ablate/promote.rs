//! Applying a validated candidate to the user's project.

use std::path::Path;

use anyhow::Result;
use toml_edit::{Array, DocumentMut};

use super::probe::Candidate;
use super::report::Report;
use super::{Experiment, arms, blocks};
use crate::error::{usage_error, user_error};
use crate::generate::commit::{self, InterruptGuard};
use crate::generate::plan::{File, Plan, Rollback};
use crate::store::{CONFIG, Project};
use crate::text;

pub struct Promoted {
    pub candidate: String,
    pub file: String,
    /// `None` if the project had it already.
    pub commit: Option<String>,
}

pub fn promote(experiment: &Experiment, chosen: Option<&str>) -> Result<Promoted> {
    let Some((_, project)) = &experiment.source.own else {
        let what =
            format!("{} runs in a project of its own, so it validates nothing for yours", experiment.source.name);
        return Err(user_error(what, "try its cue in a probe of yours: `scaffold ablate new NAME`"));
    };
    let report = Report::of(experiment);
    let candidate = choose(&experiment.probe.candidates, &report, chosen)?;
    let (file, content) = candidate.applied_to(project)?;
    let mut promoted = Promoted { candidate: candidate.name.clone(), file: file.clone(), commit: None };

    let mut off = arms::config_of(project)?.unwrap_or_default().cues.off;
    let is_off =
        off.extract_if(.., |name| candidate.cue.is_some() && name.eq_ignore_ascii_case(&candidate.name)).count() > 0;
    let mut plan = Plan::new(project.root());
    let before = plan.text(&file)?.unwrap_or_default();
    if !candidate.rule.as_ref().map_or(before == content, |rule| blocks::passage(&before, rule).is_ok()) {
        plan.write_file(&file, File::text(&content))?;
    }
    if is_off {
        set_cues_off(&mut plan, &off)?;
    }
    let mut paths = plan.paths();
    if paths.is_empty() {
        return Ok(promoted);
    }

    check_ready(project, &plan)?;
    let _interrupt = InterruptGuard::defer()?;
    let mut rollback = Rollback::default();
    plan.apply(&mut rollback)?;
    // The probe goes in with the commit that cites it, unless git ignores it or it holds a secret.
    let source = &experiment.source;
    let is_ignored =
        |path: &&Path| project.git().run([Path::new("check-ignore"), "-q".as_ref(), "--".as_ref(), path]).is_ok();
    let is_safe = !crate::transcript::holds_secret(&experiment.config, &source.text);
    paths.extend(source.path_in_project().filter(|path| is_safe && !is_ignored(path)).map(Path::to_owned));
    commit::commit(project.root(), &paths, &message(experiment, &report, candidate), &mut rollback)?;
    rollback.keep();
    promoted.commit = Some(project.git().run(["rev-parse", "--short", "HEAD"])?);
    Ok(promoted)
}

fn choose<'a>(candidates: &'a [Candidate], report: &Report, chosen: Option<&str>) -> Result<&'a Candidate> {
    let validated = report.validated();
    let names = || candidates.iter().map(|candidate| candidate.name.as_str());
    if let Some(unknown) = chosen.filter(|chosen| !names().any(|name| name == *chosen)) {
        return Err(user_error(
            format!("{} has no candidate `{unknown}`", report.probe),
            text::did_you_mean(unknown, names()),
        ));
    }
    let mut fitting = candidates.iter().filter(|candidate| {
        validated.contains(candidate.name.as_str()) && chosen.is_none_or(|chosen| chosen == candidate.name)
    });
    match (fitting.next(), fitting.next()) {
        (Some(candidate), None) => Ok(candidate),
        (Some(_), Some(_)) => Err(usage_error(
            "several candidates are validated",
            format!("name one of: {}", Vec::from_iter(validated).join(", ")),
        )),
        (None, _) => Err(user_error(
            format!(
                "{} has not validated {}",
                report.probe,
                chosen.map_or("any candidate".into(), |name| format!("`{name}`"))
            ),
            "run the probe to its end; a candidate must beat `full` at p < 0.05, and worsen nothing",
        )),
    }
}

/// The commit must hold the candidate alone, and land on a branch.
fn check_ready(project: &Project, plan: &Plan) -> Result<()> {
    project.git().run(["symbolic-ref", "-q", "HEAD"]).map_err(|_| {
        user_error("git is on no branch, so nothing was changed", "finish the rebase or switch to a branch")
    })?;
    match commit::uncommitted(project.root(), &plan.paths())?.first() {
        Some(file) => Err(user_error(
            format!("{} has uncommitted changes, or git ignores it", file.display()),
            "commit it, then promote again; or copy the candidate into it yourself",
        )),
        None => Ok(()),
    }
}

fn message(experiment: &Experiment, report: &Report, candidate: &Candidate) -> String {
    let kind = if candidate.cue.is_some() { "cue" } else { "rule" };
    let mut paragraphs = vec![format!("Add the {kind} {}, validated by the probe {}", candidate.name, report.probe)];
    for finding in &report.behaviours {
        paragraphs.push(format!(
            "{}: {}\n\n    {}",
            finding.name,
            finding.summary,
            report.table(finding).join("\n    ")
        ));
    }
    paragraphs.extend(report.caveats.clone());
    let file = experiment.source.path_in_project().map_or(report.probe.clone(), |path| path.display().to_string());
    let (hash, held) = (&report.record.hash, &report.record.held);
    let model = held.model.as_deref().unwrap_or("the default model");
    paragraphs.push(format!("The probe is {file}, with SHA-256\n{hash}.\nIt ran at {} on {model}.", held.commit));
    paragraphs.join("\n\n")
}

/// Sets `cues.off`, and keeps the rest of the file as it is.
pub fn set_cues_off(plan: &mut Plan, off: &[String]) -> Result<()> {
    let mut config: DocumentMut = plan.text(CONFIG)?.unwrap_or_default().parse()?;
    let as_written = |item: &toml_edit::Item, wanted: &str| {
        let mut keys = item.as_table_like().into_iter().flat_map(|table| table.iter().map(|(key, _)| key));
        keys.find(|key| key.eq_ignore_ascii_case(wanted)).unwrap_or(wanted).to_owned()
    };
    let name = as_written(config.as_item(), "cues");
    let section = config.entry(&name).or_insert(toml_edit::table());
    let key = as_written(section, "off");
    section[key] = toml_edit::value(Array::from_iter(off));
    plan.write_text(CONFIG, &config.to_string())
}
