//! `status` and `audit` on a month of ticks: `cargo bench --bench reports [-- MONTHS]`.
//!
//! A month has 1,440 ticks, 10,080 work commits and 500 MB of transcripts. `SCAFFOLD_BIN` names
//! another binary to measure. GNU time reports the CPU time and the memory of the largest process, including git.

#[path = "../tests/it/audit/scripted.rs"]
mod scripted;

use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, bail, ensure};

const GIT_CONFIG: &str = "[user]\nname = Test\nemail = test@example.com\n[init]\ndefaultBranch = main\n";
const PAGE_MEMORY_GOAL: f64 = 2.5;

fn main() -> Result<()> {
    let months: f64 = std::env::args().find_map(|arg| arg.parse().ok()).unwrap_or(1.0);
    let binary = std::env::var("SCAFFOLD_BIN").unwrap_or(env!("CARGO_BIN_EXE_scaffold").into());
    let home = tempfile::tempdir()?;
    std::fs::write(home.path().join(".gitconfig"), GIT_CONFIG)?;
    let command = |program: &str, dir: &Path| {
        let mut command = Command::new(program);
        command.current_dir(dir).env_clear().env("HOME", home.path()).stdout(Stdio::piped());
        command.envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
        command
    };
    let created = command(&binary, home.path()).args(["new", "atlas", "--yes", "--no-start"]).output()?;
    ensure!(created.status.success(), "`new` failed: {}", String::from_utf8_lossy(&created.stderr));
    let root = home.path().join("atlas");
    let ticks = (1440.0 * months) as usize;
    let script = scripted::Script { ticks, commits_per_tick: 7, steps_per_tick: 60, bytes_per_step: 5100 };
    script.write(&root, || command("git", &root));
    // Git rereads each file that is no older than its index, until the index is next written.
    std::thread::sleep(std::time::Duration::from_secs(2));
    command("git", &root).arg("status").output()?;
    let files = walkdir::WalkDir::new(root.join("sessions")).into_iter().flatten();
    let bytes: u64 = files.flat_map(|file| file.metadata()).map(|metadata| metadata.len()).sum();
    println!(
        "{} ticks, {} work commits, {} MB",
        script.ticks,
        script.ticks * script.commits_per_tick,
        bytes / 1_000_000
    );

    let measure = |name: &str, args: &[&str], rounds: usize| -> Result<f64> {
        let (mut times, mut peak_memory) = (Vec::new(), 0f64);
        for _ in 0..rounds {
            let started = Instant::now();
            let run = command("time", &root).args(["-f", "%U %S %M", &binary]).args(args).output();
            let (run, elapsed) = (run.context("needs GNU time")?, started.elapsed().as_millis());
            let stderr = String::from_utf8_lossy(&run.stderr);
            ensure!(run.status.success(), "{name} failed: {stderr}");
            let figures: Vec<f64> = stderr.split_whitespace().flat_map(str::parse).collect();
            let [user, system, kilobytes] = figures[..] else { bail!("unexpected output from time: {stderr}") };
            times.push((elapsed, ((user + system) * 1000.0).round() as u128));
            peak_memory = peak_memory.max(kilobytes / 1024.0);
        }
        let first = times[0].0;
        times.sort();
        let (median, cpu) = times[rounds / 2];
        println!(
            "{name:20} first {first:>6} ms   median {median:>6} ms, CPU {cpu:>6} ms   peak {peak_memory:>4.0} MiB"
        );
        Ok(peak_memory)
    };
    measure("status", &["status"], 21)?;
    std::fs::remove_dir_all(root.join(".scaffold/local"))?;
    std::fs::remove_dir_all(root.join(".git/scaffold"))?;
    measure("status, no journal", &["status"], 21)?;
    let audit_memory = measure("audit", &["audit"], 3)?;
    let page_memory = measure("audit --html", &["audit", "--html", "../audit.html"], 3)?;
    println!("the page is {} KB", home.path().join("audit.html").metadata()?.len() / 1000);
    let ratio = page_memory / audit_memory;
    let result = if ratio <= PAGE_MEMORY_GOAL { "met" } else { "missed" };
    println!("audit --html takes {ratio:.1} times the memory of audit; goal {PAGE_MEMORY_GOAL}: {result}");
    Ok(())
}
