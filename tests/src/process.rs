//! The processes of the test cluster, as Linux shows them.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

/// A worker or a task.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Process(u32);

impl Process {
    /// By the id that a component has noted.
    pub fn new(id: u32) -> Self {
        Self(id)
    }

    /// Under `scripts/with-storm`, these are only the cluster's and the test's own.
    pub(crate) fn all() -> impl Iterator<Item = Self> {
        let entries = fs::read_dir("/proc").unwrap().flatten();
        entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok().map(Self))
    }

    /// Its id.
    pub fn id(&self) -> u32 {
        self.0
    }

    /// Whether it exists and is no zombie.
    pub fn is_alive(&self) -> bool {
        self.status("State").is_some_and(|state| state != "Z")
    }

    /// A task's worker.
    pub fn parent(&self) -> Self {
        Self(self.status("PPid").unwrap().parse().unwrap())
    }

    /// A worker's tasks.
    pub fn children(&self) -> Vec<Self> {
        let id = self.0.to_string();
        (Self::all().filter(|other| other.status("PPid").as_ref() == Some(&id))).collect()
    }

    /// Sends it a signal, such as `KILL`.
    pub fn signal(&self, name: &str) {
        let kill = Command::new("kill")
            .args(["-s", name, &self.0.to_string()])
            .status();
        assert!(kill.unwrap().success());
    }

    pub(crate) fn folder(&self) -> Option<PathBuf> {
        fs::read_link(format!("/proc/{}/cwd", self.0)).ok()
    }

    pub(crate) fn peak_memory(&self) -> Option<u64> {
        Some(self.status("VmHWM")?.parse::<u64>().ok()? << 10)
    }

    fn status(&self, key: &str) -> Option<String> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.0)).ok()?;
        let mut values = status
            .lines()
            .filter_map(|line| line.strip_prefix(key)?.strip_prefix(':'));
        values.next()?.split_whitespace().next().map(str::to_owned)
    }
}
