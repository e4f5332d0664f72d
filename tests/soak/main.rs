//! `scaffold run` for many ticks, with the real client, while things go wrong. See `docs/soak.md`.

mod agent;
mod checks;
mod person;
mod processes;
#[allow(dead_code, reason = "the integration tests use the rest")]
#[path = "../it/support/mod.rs"]
mod support;

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use fastrand::Rng;
use serde_json::Value;

use person::Person;
use processes::{Role, Watch};
use support::model::Model;
use support::{Background, Sandbox, looping};

/// The body of every planted secret.
const SECRET: &str = "Zq7Lm2Xw9Rt4Vb6Nc8Kd1Hf3Jg5Ps0YaEuTi";
const POLL: Duration = Duration::from_millis(40);
const STALL: Duration = Duration::from_secs(180);

struct Soak {
    owner: Background,
    person: Person,
    watch: Watch,
    project: Sandbox,
    rng: Rng,
    kills: BTreeMap<Role, usize>,
    /// In how many polls each role has been seen. Kills are spread over its usual share of a tick.
    polls: BTreeMap<Role, usize>,
    /// Who is to be killed next, and at which of its polls.
    victim: Option<(Role, usize)>,
    /// The living owner's memory after each round.
    owner_memory: Vec<u64>,
    largest_local: u64,
}

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().unwrap_or_else(|_| panic!("{name} must be a number")))
}

fn main() {
    let (seed, ticks) = (setting("SOAK_SEED", 1), setting("SOAK_TICKS", 200) as usize);
    let (mut rng, start) = (Rng::with_seed(seed), Instant::now());
    let model = Model::scripted(agent::script(rng.fork()));
    let mut soak = Soak::begin(&model, rng);
    println!("seed {seed}, {ticks} ticks, in {}, which is kept on a failure", soak.project.dir.display());

    while soak.ticks() < ticks {
        // The last owner lives for half the run, so that a leak has time to show.
        soak.choose_victim(if soak.ticks() < ticks / 2 { &Role::ALL } else { &[Role::Client, Role::Hook] });
        soak.round();
        if soak.ticks().is_multiple_of(10) {
            println!("{} ticks after {} s", soak.ticks(), start.elapsed().as_secs());
        }
    }
    soak.person.finish();
    soak.project.scaffold(&["stop"]).ok();
    assert_eq!(soak.owner.exit_code(), Some(0), "{}", soak.owner.output());

    let faults = checks::all(&mut soak, &model);
    assert!(faults.is_empty(), "\n{}", faults.join("\n"));
    checks::notice_planted_faults(&mut soak);
    println!("passed in {} s", start.elapsed().as_secs());
}

impl Soak {
    fn begin(model: &Model, mut rng: Rng) -> Self {
        let mut project = looping::working(model);
        project.configure("budget.usd_per_day", "100000.0");
        project.configure("context.rotate_after", "3");
        project.commit("Allow a long night", 0.0);
        agent::plant_secrets(&mut project);
        Self {
            owner: project.spawn(&["run"]),
            person: Person::new(&project, rng.fork()),
            watch: Watch::new(&project),
            project,
            rng,
            kills: BTreeMap::new(),
            polls: BTreeMap::new(),
            victim: None,
            owner_memory: Vec::new(),
            largest_local: 0,
        }
    }

    fn ticks(&self) -> usize {
        self.project.journal("tick_ran").len()
    }

    fn is_between_ticks(&self) -> bool {
        let state = std::fs::read(self.project.path(".scaffold/local/loop.json")).unwrap_or_default();
        serde_json::from_slice::<Value>(&state).is_ok_and(|state| state["wanted"].is_null() && state["turn"].is_null())
    }

    fn choose_victim(&mut self, roles: &[Role]) {
        self.victim.take_if(|(role, _)| !roles.contains(role));
        if self.victim.is_none() && self.rng.u32(..10) < 6 {
            let role = *self.rng.choice(roles).unwrap();
            let so_far = self.polls.get(&role).copied().unwrap_or_default();
            self.victim = Some((role, so_far + self.rng.usize(..=so_far / self.ticks().max(1))));
        }
    }

    /// Asks for a tick, and watches it to its end.
    fn round(&mut self) {
        let (before, start) = (self.ticks(), Instant::now());
        self.person.ask_for_tick();
        while self.ticks() == before || !self.is_between_ticks() {
            std::thread::sleep(POLL);
            self.person.carry_on();
            assert!(self.owner.child.try_wait().unwrap().is_none(), "the owner ended:\n{}", self.owner.output());
            assert!(start.elapsed() < STALL, "tick {} stalled:\n{}", before + 1, self.owner.output());
            for (role, pid) in self.watch.look() {
                let polls = self.polls.entry(role).or_default();
                *polls += 1;
                if self.victim.take_if(|(victim, at)| *victim == role && *at < *polls).is_some() {
                    self.kill(role, pid);
                }
            }
        }
        self.owner_memory.push(self.watch.memory_of(self.owner.child.id()));
        self.largest_local = self.largest_local.max(checks::local_bytes(&self.project));
    }

    fn kill(&mut self, role: Role, pid: u32) {
        support::signal(pid, "SIGKILL");
        *self.kills.entry(role).or_default() += 1;
        if pid == self.owner.child.id() {
            self.owner.exit_code();
            // Meanwhile its client goes on alone.
            std::thread::sleep(Duration::from_millis(self.rng.u64(..1000)));
            self.owner = self.project.spawn(&["run"]);
            self.owner_memory.clear();
        }
    }
}

impl Drop for Soak {
    fn drop(&mut self) {
        self.watch.all().into_iter().for_each(|(pid, _)| support::signal(pid, "SIGKILL"));
        if std::thread::panicking() {
            // Keeps the folder.
            std::mem::forget(self.project.clone());
        }
    }
}
