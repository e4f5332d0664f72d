//! The time that the proxy adds to a marked request of 1 MB: `cargo bench --bench proxy`.
//!
//! `SCAFFOLD_BIN` names another binary to measure. With `-- --request`, it only prints the request.

#[path = "../tests/it/projection/history.rs"]
mod history;

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

const ROUNDS: usize = 200;

fn main() -> Result<()> {
    let (mut worker, mut body) = (history::History::new("The goal"), String::new());
    for step in history::long_session() {
        body = worker.step([step]).request().to_string();
        if body.len() >= 1 << 20 {
            break;
        }
    }
    if std::env::args().any(|arg| arg == "--request") {
        print!("{body}");
        return Ok(());
    }

    let upstream = tiny_http::Server::http("127.0.0.1:0").map_err(anyhow::Error::from_boxed)?;
    let direct = format!("http://{}", upstream.server_addr());
    std::thread::spawn(move || {
        for mut request in upstream.incoming_requests() {
            let size = std::io::copy(request.as_reader(), &mut std::io::sink()).unwrap_or(0);
            let _ = request.respond(tiny_http::Response::from_string(size.to_string()));
        }
    });
    let project = tempfile::tempdir()?;
    std::fs::create_dir(project.path().join(".scaffold"))?;
    std::fs::write(project.path().join(".scaffold/config.toml"), "")?;
    let mut proxy = Command::new(std::env::var("SCAFFOLD_BIN").unwrap_or(env!("CARGO_BIN_EXE_scaffold").into()))
        .args(["proxy", "--json", "--upstream", &direct])
        .current_dir(&project)
        .env_clear()
        .env("HOME", project.path())
        .stdout(Stdio::piped())
        .spawn()?;
    let started = BufReader::new(proxy.stdout.take().context("piped")?).lines().next().context("no proxy")??;
    let proxied = serde_json::from_str::<Value>(&started)?["url"].as_str().context("no address")?.to_owned();
    println!("{} bytes, {} steps, {ROUNDS} rounds", body.len(), worker.steps);
    let outcome = measure(&direct, &proxied, body.into());
    proxy.kill()?;
    proxy.wait()?;
    outcome
}

/// Alternates between the two, so that the machine's load affects both equally.
fn measure(direct: &str, proxied: &str, body: bytes::Bytes) -> Result<()> {
    let http = reqwest::blocking::Client::builder().no_proxy().build()?;
    let mut times = [Vec::new(), Vec::new()];
    for _ in 0..ROUNDS {
        for (url, times) in [direct, proxied].into_iter().zip(&mut times) {
            let start = Instant::now();
            let arrived: usize = http.post(format!("{url}/v1/messages")).body(body.clone()).send()?.text()?.parse()?;
            times.push(start.elapsed().as_secs_f64() * 1000.0);
            ensure!((arrived < body.len()) == (url == proxied), "the request was not projected");
        }
    }
    for (name, mut times) in ["direct", "proxied"].into_iter().zip(times) {
        times.sort_by(f64::total_cmp);
        println!("{name:<8} median {:.1} ms, fastest {:.1} ms", times[ROUNDS / 2], times[0]);
    }
    Ok(())
}
