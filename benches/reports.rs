//! `status` and `audit` on a month of ticks: `cargo bench --bench reports [-- MONTHS]`.
//!
//! A month has 1,440 ticks, 10,080 work commits and 500 MB of transcripts. `SCAFFOLD_BIN` names
//! another binary to measure. The peak memory is GNU time's: that of the largest process, git included.

#[path = "../tests/it/audit/scripted.rs"]
mod scripted;

use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, ensure};

const GIT_CONFIG: &str = "[user]\nname = Test\nemail = test@example.com\n[init]\ndefaultBranch = main\n";

fn main() -> Result<()> {
    let months: usize = std::env::args().find_map(|arg| arg.parse().ok()).unwrap_or(1);
    let binary = std::env::var("SCAFFOLD_BIN").unwrap_or(env!("CARGO_BIN_EXE_scaffold").into());
    let home = tempfile::tempdir()?;
    std::fs::write(home.path().join(".gitconfig"), GIT_CONFIG)?;
    let command = |program: &str, dir: &Path| {
        let mut command = Command::new(program);
        command.current_dir(dir).env_clear().env("HOME", home.path()).stdout(Stdio::piped());
        command.envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
        command
    };
    let made = command(&binary, home.path()).args(["new", "atlas", "--yes", "--no-start"]).output()?;
    ensure!(made.status.success(), "`new` failed: {}", String::from_utf8_lossy(&made.stderr));
    let root = home.path().join("atlas");
    let script = scripted::Script { ticks: 1440 * months, commits_a_tick: 7, steps_a_tick: 60, bytes_a_step: 5100 };
    script.write(&root, || command("git", &root));
    // Git rereads each file that is no older than its index, until the index is next written.
    std::thread::sleep(std::time::Duration::from_secs(2));
    command("git", &root).arg("status").output()?;
    let files = walkdir::WalkDir::new(root.join("sessions")).into_iter().flatten();
    let bytes: u64 = files.flat_map(|file| file.metadata()).map(|about| about.len()).sum();
    println!("{} ticks, {} work commits, {} MB", script.ticks, script.ticks * script.commits_a_tick, bytes / 1_000_000);

    let measure = |name: &str, args: &[&str], rounds: usize| -> Result<()> {
        let (mut times, mut peak) = (Vec::new(), 0);
        for _ in 0..rounds {
            let started = Instant::now();
            let run =
                command("time", &root).args(["-f", "%M", &binary]).args(args).output().context("needs GNU time")?;
            times.push(started.elapsed());
            let said = String::from_utf8_lossy(&run.stderr);
            ensure!(run.status.success(), "{name} failed: {said}");
            peak = said.trim().parse::<u64>()?.max(peak);
        }
        times.sort();
        let (median, best) = (times[rounds / 2].as_millis(), times[0].as_millis());
        println!("{name:20} median {median:>6} ms   best {best:>6} ms   peak {:>4} MiB", peak / 1024);
        Ok(())
    };
    measure("status", &["status"], 21)?;
    std::fs::remove_dir_all(root.join(".scaffold/local"))?;
    measure("status, no journal", &["status"], 21)?;
    measure("audit", &["audit"], 5)?;
    measure("audit --html", &["audit", "--html", "../audit.html"], 5)?;
    println!("the page is {} KB", home.path().join("audit.html").metadata()?.len() / 1000);
    Ok(())
}
