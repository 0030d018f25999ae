//! How components tell a test what happened, from whichever process they are in.

use std::fs::{self, OpenOptions};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

/// A folder with one file of JSON lines for each topic. It serves as a component's field.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Journal {
    folder: PathBuf,
    on_storm: bool,
}

impl Journal {
    /// The journal in a folder that exists.
    pub fn new(folder: &Path, on_storm: bool) -> Self {
        let folder = folder.to_owned();
        Self { folder, on_storm }
    }

    /// Whether the topology is for Storm.
    pub fn is_on_storm(&self) -> bool {
        self.on_storm
    }

    /// The folder, which lasts as long as the run.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// Appends a note, in one write, so that it outlives a process that is killed next.
    pub fn note(&self, topic: &str, note: impl Serialize) {
        let line = serde_json::to_string(&note).unwrap() + "\n";
        let path = self.folder.join(topic);
        let file = OpenOptions::new().create(true).append(true).open(path);
        file.unwrap().write_all(line.as_bytes()).unwrap();
    }

    /// The notes on a topic so far, in order.
    pub fn notes<T: DeserializeOwned>(&self, topic: &str) -> Vec<T> {
        let bytes = fs::read(self.folder.join(topic)).unwrap_or_default();
        let lines = bytes.split_inclusive(|&byte| byte == b'\n');
        (lines.filter(|line| line.ends_with(b"\n")))
            .map(|line| serde_json::from_slice(line).unwrap())
            .collect()
    }

    /// How many notes a topic has.
    pub fn count(&self, topic: &str) -> usize {
        self.notes::<serde::de::IgnoredAny>(topic).len()
    }

    /// Lets a component wait until a topic has `count` notes, from others or from the test.
    pub async fn reaches(&self, topic: &str, count: usize) {
        while self.count(topic) < count {
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    }
}
