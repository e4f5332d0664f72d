//! The processes that the soak started, known by the throwaway HOME that they all inherit.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use sysinfo::{Pid, Process, ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, System, UpdateKind};

use crate::STORE;
use crate::support::{BINARY, Sandbox};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    Owner,
    Client,
    /// A hook, or a background process that one started.
    Hook,
    /// The owner or a background process, while it commits the log.
    Publisher,
}

impl Role {
    pub const ALL: [Self; 4] = [Self::Owner, Self::Client, Self::Hook, Self::Publisher];
}

pub struct Watch {
    system: System,
    home: OsString,
    scratch: PathBuf,
    /// The most resident memory seen in any one `scaffold` process.
    pub peak_memory: u64,
    pub most_clients: usize,
}

impl Watch {
    pub fn new(project: &Sandbox) -> Self {
        let home = format!("HOME={}", project.home().display()).into();
        let scratch = project.path(STORE).join("scratch");
        Self { system: System::new(), home, scratch, peak_memory: 0, most_clients: 0 }
    }

    fn refresh(&mut self) {
        let wanted = ProcessRefreshKind::nothing().without_tasks().with_memory();
        let wanted = wanted.with_environ(UpdateKind::OnlyIfNotSet).with_cmd(UpdateKind::Always);
        self.system.refresh_processes_specifics(ProcessesToUpdate::All, true, wanted);
    }

    fn ours(&self) -> impl Iterator<Item = &Process> {
        let alive = self.system.processes().values().filter(|process| process.status() != ProcessStatus::Zombie);
        alive.filter(|process| process.environ().contains(&self.home))
    }

    /// Each with its command line.
    pub fn all(&mut self) -> Vec<(u32, OsString)> {
        self.refresh();
        self.ours().map(|process| (process.pid().as_u32(), process.cmd().join(" ".as_ref()))).collect()
    }

    /// The processes in each role.
    pub fn look(&mut self) -> BTreeMap<Role, Vec<u32>> {
        self.refresh();
        // Between fork and exec, a child looks like its parent.
        let parents_role = |process: &Process| role(self.system.process(process.parent()?)?);
        let originals = self.ours().filter(|process| parents_role(process) != role(process));
        let mut cast = BTreeMap::<_, Vec<_>>::new();
        for (role, pid) in originals.filter_map(|process| Some((role(process)?, process.pid().as_u32()))) {
            let is_publishing = self.scratch.join(pid.to_string()).exists();
            cast.entry(if is_publishing { Role::Publisher } else { role }).or_default().push(pid);
        }
        let memory = self.ours().filter(|process| is_scaffold(process)).map(Process::memory);
        self.peak_memory = memory.fold(self.peak_memory, u64::max);
        self.most_clients = self.most_clients.max(cast.get(&Role::Client).map_or(0, Vec::len));
        cast
    }

    pub fn is_alive(&mut self, pid: u32) -> bool {
        let pid = Pid::from_u32(pid);
        self.system.refresh_processes_specifics(ProcessesToUpdate::Some(&[pid]), true, ProcessRefreshKind::nothing());
        self.system.process(pid).is_some_and(|process| process.status() != ProcessStatus::Zombie)
    }

    pub fn memory_of(&self, pid: u32) -> u64 {
        self.system.process(Pid::from_u32(pid)).map_or(0, Process::memory)
    }
}

fn is_scaffold(process: &Process) -> bool {
    process.cmd().first().is_some_and(|program| Path::new(program).file_name() == Path::new(BINARY).file_name())
}

fn role(process: &Process) -> Option<Role> {
    match process.cmd().last()?.to_str()? {
        "run" | "start" if is_scaffold(process) && process.cmd().len() == 2 => Some(Role::Owner),
        "Publish" if is_scaffold(process) => Some(Role::Publisher),
        _ if is_scaffold(process) => Some(Role::Hook),
        _ => process.cmd().iter().any(|word| word == "--permission-mode").then_some(Role::Client),
    }
}
