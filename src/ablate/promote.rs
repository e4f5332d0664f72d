//! Applies a validated candidate to the user's project.

use anyhow::Result;

use super::probe::Candidate;
use super::report::Report;
use super::{Experiment, arms, blocks};
use crate::error::{usage_error, user_error};
use crate::generate::commit::{self, InterruptGuard};
use crate::generate::plan::{File, Plan, Rollback};
use crate::store::Project;
use crate::text;

pub struct Promoted {
    pub candidate: String,
    pub file: String,
    /// `None` if the project already had it.
    pub commit: Option<String>,
}

pub fn promote(experiment: &Experiment, chosen: Option<&str>) -> Result<Promoted> {
    let Some((_, project)) = &experiment.source.custom else {
        let message =
            format!("{} runs in a project of its own, so it validates nothing for yours", experiment.source.name);
        return Err(user_error(message, "try its cue in a probe of yours: `scaffold ablate new NAME`"));
    };
    let report = Report::of(experiment);
    let candidate = choose(&experiment.probe.candidates, &report, chosen)?;
    let (file, content) = candidate.applied_to(project)?;
    let mut promoted = Promoted { candidate: candidate.name.clone(), file: file.clone(), commit: None };

    let mut off = arms::load_config(project)?.unwrap_or_default().cues.off;
    let is_off =
        off.extract_if(.., |name| candidate.cue.is_some() && name.eq_ignore_ascii_case(&candidate.name)).count() > 0;
    let mut plan = Plan::new(project.root());
    let before = plan.text(&file)?.unwrap_or_default();
    if !candidate.rule.as_ref().map_or(before == content, |rule| blocks::passage(&before, rule).is_ok()) {
        plan.write_file(&file, File::text(&content))?;
    }
    if is_off {
        arms::set_cues_off(&mut plan, &off)?;
    }
    let mut paths = plan.paths();
    if paths.is_empty() {
        return Ok(promoted);
    }

    check_ready(project, &plan)?;
    let _interrupt = InterruptGuard::defer()?;
    let mut rollback = Rollback::default();
    plan.apply(&mut rollback)?;
    // The probe is committed too, unless git ignores it or it contains a secret.
    let source = &experiment.source;

    let is_safe = !crate::transcript::holds_secret(&experiment.config, &source.text);
    paths.extend(
        source.path_in_project().filter(|path| is_safe && !commit::is_ignored(project.root(), path)).map(Into::into),
    );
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
    let mut matching = candidates.iter().filter(|candidate| {
        validated.contains(candidate.name.as_str()) && chosen.is_none_or(|chosen| chosen == candidate.name)
    });
    match (matching.next(), matching.next()) {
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
            "finish the probe; a candidate must beat `full` at p < 0.05, and make nothing worse",
        )),
    }
}

/// The commit must contain only the candidate, and must be on a branch.
fn check_ready(project: &Project, plan: &Plan) -> Result<()> {
    project.git().run(["symbolic-ref", "-q", "HEAD"]).map_err(|_| {
        user_error("HEAD is detached, so nothing was changed", "finish the rebase or switch to a branch")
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
    let (hash, conditions) = (&report.record.hash, &report.record.conditions);
    let model = conditions.model.as_deref().unwrap_or("the default model");
    paragraphs.push(format!("The probe is {file}, with SHA-256\n{hash}.\nIt ran at {} on {model}.", conditions.commit));
    paragraphs.join("\n\n")
}
