//! What must hold once the loop has stopped. Each check gives its faults, and prints its figures.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::processes::Role;
use crate::support::model::{Model, news};
use crate::support::{DUMMY_KEY, Run, Sandbox, assert_has};
use crate::user::{CLEANS, HOOK_RUNS, LOST_SAVES};
use crate::{SECRET, STORE, Soak};

const MEMORY_LIMIT: u64 = 64 << 20;
/// For the last owner, from the middle of its life to the end.
const GROWTH_LIMIT: u64 = 2 << 20;
const LOCAL_LIMIT: u64 = 2 << 20;
/// For the database with its write-ahead log, and two debug logs of 1 MiB.
const STORE_LIMIT: u64 = 8 << 20;
/// How long our background processes may take to exit after `stop`.
const EXIT_TIMEOUT: Duration = Duration::from_secs(15);
/// USD per token of input and of output, for the pinned client's default model.
const PRICES: [f64; 2] = [4e-6, 20e-6];
/// The tokens of an ordinary reply, and of a request that leaves none in a transcript, such as a compaction.
const REPLY_TOKENS: u64 = 1010;

pub fn all(soak: &mut Soak, model: &Model) -> Vec<String> {
    [outcome(soak, model), work(soak, model), disruptions(soak, model)].concat()
}

fn outcome(soak: &mut Soak, model: &Model) -> Vec<String> {
    let left = processes(soak);
    let project = &soak.project;
    [left, lines(project), spend(soak, model), saves(project), secrets(project), repository(project), bounds(soak)]
        .concat()
}

/// Shows that the checks can fail, by spoiling what has just passed.
pub fn notice_planted_faults(soak: &mut Soak, model: &Model) {
    println!("again, with a fault planted for each check:");
    let project = soak.project.clone();
    let part = files(&project.path("sessions")).find(|path| path.ends_with("001.jsonl")).unwrap();
    let text = project.read(&part);
    let first = |kind: &str| text.lines().find(|line| line.contains(&format!(r#""type":"{kind}""#))).unwrap();
    project.write(&part, text.replace(first("user"), first("attachment")));
    project.git(&["commit", "--no-verify", "-qam", &format!("Spoil the log with {SECRET}")]);
    let reply = json!({"type": "assistant", "message": {"id": "unpaid", "usage": {"input_tokens": 100_000_000}}});
    project.write(project.home().join(".claude/projects/planted.jsonl"), reply.to_string());
    project.write(project.home().join(LOST_SAVES), "1.1\n");
    project.write(Path::new(STORE).join("filler"), vec![0; STORE_LIMIT as usize]);
    project.write(format!(".git/objects/00/{}", "0".repeat(38)), "no object");
    project.write(".scaffold/local/filler", vec![0; LOCAL_LIMIT as usize]);
    soak.owner_memory.push(MEMORY_LIMIT);
    let mut stray = project.command("sleep", &["600"]).spawn().unwrap();
    let faults = outcome(soak, model).join("\n");
    stray.kill().and_then(|()| stray.wait()).unwrap();
    let of_content = ["lost", "doubled", "forgotten", "saves were undone", "a secret", "git fsck", "the remote"];
    let of_resources = ["left running", "local/ reached", "the store", "the owner grew"];
    for fault in of_content.into_iter().chain(of_resources) {
        assert_has(&faults, fault);
    }
}

fn unless(holds: bool, fault: String) -> Vec<String> {
    if holds { Vec::new() } else { vec![fault] }
}

fn files(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let paths = walkdir::WalkDir::new(folder).into_iter().flatten().map(|entry| entry.path().to_owned());
    paths.filter(|path| path.is_file())
}

fn bytes(paths: impl Iterator<Item = PathBuf>) -> u64 {
    paths.flat_map(fs::symlink_metadata).map(|about| about.len()).sum()
}

pub fn local_bytes(project: &Sandbox) -> u64 {
    bytes(files(&project.path(".scaffold/local")))
}

pub fn store_bytes(project: &Sandbox) -> u64 {
    bytes(files(&project.path(STORE)))
}

/// The lines of a file, named from HOME, that may never have been written.
fn recorded(project: &Sandbox, file: impl AsRef<Path>) -> Vec<String> {
    fs::read_to_string(project.home().join(file)).unwrap_or_default().lines().map(Into::into).collect()
}

fn processes(soak: &mut Soak) -> Vec<String> {
    let start = Instant::now();
    while !soak.watch.all().is_empty() && start.elapsed() < EXIT_TIMEOUT {
        std::thread::sleep(Duration::from_millis(100));
    }
    let (left, clients) = (soak.watch.all(), soak.watch.most_clients);
    [
        unless(left.is_empty(), format!("left running: {left:?}")),
        unless(clients == 1, format!("{clients} clients at once")),
    ]
    .concat()
}

/// The lines of all JSONL files in a folder, by their session and their id, or else their text.
fn lines_in(folder: &Path) -> BTreeMap<String, Vec<Value>> {
    let mut lines = BTreeMap::<_, Vec<_>>::new();
    for path in files(folder).filter(|path| path.extension().is_some_and(|extension| extension == "jsonl")) {
        for line in fs::read(path).unwrap().split(|byte| *byte == b'\n').flat_map(serde_json::from_slice::<Value>) {
            let id = line.get("uuid").unwrap_or(&line);
            lines.entry(format!("{} {id}", line["sessionId"])).or_default().push(line);
        }
    }
    lines
}

/// Compares the client's own transcripts with the log in a fresh clone.
fn lines(project: &Sandbox) -> Vec<String> {
    let clone = tempfile::tempdir().unwrap();
    project.git(&["clone", "-q", "--no-local", ".", clone.path().to_str().unwrap()]);
    let (written, logged) =
        (lines_in(&project.home().join(".claude/projects")), lines_in(&clone.path().join("sessions")));
    let is_conversation = |line: &Value| {
        matches!(line["type"].as_str(), Some("user" | "assistant" | "system" | "cost-state"))
            || line["attachment"]["type"] == "hook_additional_context"
    };
    let (mut faults, mut compared) = (Vec::new(), 0);
    for (id, originals) in &written {
        let copies = logged.get(id).map_or(&[][..], Vec::as_slice);
        let is_redacted = || copies[0].to_string().contains("[REDACTED]");
        if copies.len() > originals.len() {
            faults.push(format!("doubled: {id}"));
        } else if is_conversation(&originals[0]) {
            compared += originals.len();
            if copies.len() < originals.len() {
                faults.push(format!("lost: {id}"));
            } else if copies[0]["message"] != originals[0]["message"] && !is_redacted() {
                faults.push(format!("altered: {id}"));
            }
        }
    }
    let sessions: BTreeSet<_> = written.values().filter_map(|lines| lines[0]["sessionId"].as_str()).collect();
    let size: u64 = files(&clone.path().join("sessions")).flat_map(fs::metadata).map(|about| about.len()).sum();
    println!("  {compared} lines of conversation in {} sessions; sessions/ holds {} KiB", sessions.len(), size >> 10);
    [faults, unless(compared > 0, "no transcript was found".into())].concat()
}

/// Compares what `status` reports with the usage of every reply in the client's own transcripts.
fn spend(soak: &Soak, model: &Model) -> Vec<String> {
    let project = &soak.project;
    let written = lines_in(&project.home().join(".claude/projects"));
    let messages = written.values().flatten().filter(|line| line["type"] == "assistant").map(|line| &line["message"]);
    let replies: BTreeMap<_, _> = messages.map(|message| (message["id"].to_string(), &message["usage"])).collect();
    let [input, output] = ["input_tokens", "output_tokens"]
        .map(|kind| replies.values().filter_map(|usage| usage[kind].as_u64()).sum::<u64>());
    let (tokens, usd) = (input + output, input as f64 * PRICES[0] + output as f64 * PRICES[1]);

    let status = project.scaffold(&["status", "--json", "--since", "7d"]).json();
    let (counted, charged) = (status["cost"]["tokens"].as_u64().unwrap(), status["cost"]["usd"].as_f64().unwrap());
    let figures = format!("{counted} tokens and {charged:.4} USD, against {tokens} and {usd:.4} in the transcripts");
    println!("  spend: {figures}");
    // The client's own total also holds the requests that left no reply in a transcript.
    let most = usd + (model.requests().len() as u64 * REPLY_TOKENS) as f64 * PRICES[0];
    let in_journal = project.journal("tick_ran").len();
    [
        unless(counted >= tokens && charged > usd - 0.001, format!("spend was forgotten: {figures}")),
        unless(charged <= most, format!("spend was counted twice: {figures}")),
        unless(in_journal >= soak.ticks(), format!("the journal holds {in_journal} of {} ticks", soak.ticks())),
    ]
    .concat()
}

/// Nothing of ours ran the user's hooks in their work tree, or undid what they saved there.
fn saves(project: &Sandbox) -> Vec<String> {
    let (undone, runs) = (recorded(project, LOST_SAVES), recorded(project, HOOK_RUNS));
    let live = runs.iter().filter(|run| run.ends_with(project.dir.to_str().unwrap())).count();
    [
        unless(undone.is_empty(), format!("the user's saves were undone: {undone:?}")),
        unless(live == 0, format!("pre-commit ran {live} times in the live work tree")),
    ]
    .concat()
}

/// In the debug log, or in any object, reachable or not.
fn secrets(project: &Sandbox) -> Vec<String> {
    let objects = Run::of(&mut project.command("git", &["cat-file", "--batch-all-objects", "--batch"]), b"").stdout;
    let found = [SECRET, DUMMY_KEY].into_iter().filter(|secret| objects.contains(secret));
    let faults = found.map(|secret| format!("a secret is in a git object: {secret}")).collect();
    let debug_log = ["debug.log", "debug.log.1"].map(|name| recorded(project, project.path(STORE).join(name))).concat();
    let leak = debug_log.iter().find(|line| line.contains(SECRET) || line.contains(DUMMY_KEY));
    [
        faults,
        unless(leak.is_none(), format!("a secret is in the debug log: {leak:?}")),
        unless(objects.contains("[REDACTED]"), "no secret came near the log".into()),
    ]
    .concat()
}

fn repository(project: &Sandbox) -> Vec<String> {
    let fsck = Run::of(&mut project.command("git", &["fsck", "--strict", "--no-dangling"]), b"");
    let dirty = project.git(&["status", "--porcelain", "sessions"]);
    let gits_own = files(&project.path(".git")).filter(|path| !path.starts_with(project.path(STORE)));
    let locks: Vec<_> = gits_own.filter(|path| path.extension().is_some_and(|it| it == "lock")).collect();
    let changes = project.git(&["log", "--all", "--raw", "--format="]);
    let gitlink = changes.lines().find(|change| change.starts_with(":000000 160000"));
    let is_pushed = project.at("../remote.git").git(&["rev-parse", "main"]) == project.git(&["rev-parse", "main"]);
    [
        unless(fsck.code == Some(0) && fsck.stdout.is_empty() && fsck.stderr.is_empty(), format!("git fsck: {fsck:?}")),
        unless(dirty.is_empty(), format!("sessions/ is dirty:\n{dirty}")),
        unless(locks.is_empty(), format!("git is left locked: {locks:?}")),
        unless(gitlink.is_none(), format!("a worktree was committed: {gitlink:?}")),
        unless(is_pushed, format!("the remote lacks the last commit: {}", project.alerts())),
    ]
    .concat()
}

fn bounds(soak: &Soak) -> Vec<String> {
    let (peak, life, at_end) = (soak.watch.peak_memory, &soak.owner_memory, local_bytes(&soak.project));
    let (earlier, later) = life.split_at(life.len().div_ceil(2));
    let [earlier, later] = [earlier, later].map(|half| half.iter().copied().max().unwrap_or_default());
    let local = soak.largest_local.max(at_end);
    println!("  memory: at most {} KiB; the last owner {} KiB, then {} KiB", peak >> 10, earlier >> 10, later >> 10);
    println!("  local/: at most {} KiB, and {} KiB at the end", local >> 10, at_end >> 10);
    let (largest_store, store) = (soak.largest_store, store_bytes(&soak.project));
    println!("  the store: at most {} KiB, and {} KiB at the end", largest_store >> 10, store >> 10);
    // For a while it may also hold the checkout of a push, and one that a killed push left behind.
    let checkout = bytes(soak.project.git(&["ls-files"]).lines().map(|name| soak.project.path(name)));
    [
        unless(largest_store < STORE_LIMIT + 2 * checkout, format!("the store reached {largest_store} bytes")),
        unless(store < STORE_LIMIT, format!("the store is left with {store} bytes")),
        unless((1..MEMORY_LIMIT).contains(&peak), format!("a process reached {peak} bytes")),
        unless(later < earlier + GROWTH_LIMIT, format!("the owner grew from {earlier} to {later} bytes")),
        unless(local < LOCAL_LIMIT, format!("local/ reached {local} bytes")),
    ]
    .concat()
}

/// What the user gave has arrived, and what they committed is still there.
fn work(soak: &Soak, model: &Model) -> Vec<String> {
    let tracked = soak.project.git(&["ls-tree", "-r", "--name-only", "HEAD"]);
    let briefs = || (1..=soak.user.briefs).map(|number| format!("brief-{number}.md"));
    let notes = (1..=soak.user.notes).map(|number| format!("note-{number}.txt"));
    let missing = briefs().chain(notes).filter(|name| !tracked.contains(name));
    let told: String = model.requests().iter().map(news).collect();
    let preview = soak.project.scaffold(&["preview"]).ok();
    let unheard = briefs().filter(|name| !told.contains(name) && !preview.contains(name));
    let faults = missing.map(|name| format!("not committed: {name}"));
    faults.chain(unheard.map(|name| format!("never announced: {name}"))).collect()
}

/// A run in which one of these never happened has not shown what it claims.
fn disruptions(soak: &Soak, model: &Model) -> Vec<String> {
    let (project, reflog) = (&soak.project, soak.project.git(&["reflog", "--format=%gs"]));
    let failures = project.journal("tick_failed");
    let kills = |role| soak.kills.get(&role).copied().unwrap_or_default();
    let hook_runs = |stage| recorded(project, HOOK_RUNS).iter().filter(|run| run.starts_with(stage)).count();
    let branches = |pattern| project.git(&["branch", "--list", pattern]).lines().count();
    let counts = [
        ("ticks", soak.ticks()),
        ("ticks that ended well", project.journal("tick_done").len()),
        ("ticks ended by an API error", failures.iter().filter(|it| it.to_string().contains("API")).count()),
        ("requests", model.requests().len()),
        ("compactions", project.journal("compacted").len()),
        ("briefs", soak.user.briefs),
        ("commits by the user", soak.user.notes),
        ("drafts saved by the user", soak.user.drafts),
        ("runs of git clean", recorded(project, CLEANS).len()),
        ("worktrees added with git", branches("side-*")),
        ("worktrees entered by the client", branches("*entered-*")),
        ("runs of the pre-commit hook", hook_runs("pre-commit")),
        ("runs of the pre-push hook", hook_runs("pre-push")),
        ("rebases finished", reflog.matches("rebase (finish)").count()),
        ("rebases aborted", reflog.matches("rebase (abort)").count()),
        ("kills of the client", kills(Role::Client)),
        ("kills of a hook", kills(Role::Hook)),
        ("kills of the owner", kills(Role::Owner)),
        ("kills of the publisher", kills(Role::Publisher)),
    ];
    counts.iter().for_each(|(what, count)| println!("  {count} {what}"));
    counts.iter().filter(|(_, count)| *count == 0).map(|(what, _)| format!("no {what}: run more ticks")).collect()
}
