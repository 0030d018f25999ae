//! A case's topology while it runs, on either runtime.

use std::ops::Deref;
use std::time::{Duration, Instant};

use storm_cluster::Program;
use storm_core::TopologyHandle;
use tempfile::TempDir;
use tokio::runtime::Runtime;

use crate::{Case, Journal, Storm};

/// Long enough for a machine that is busy with other things.
const PATIENCE: Duration = Duration::from_secs(180);

/// A running topology, which is stopped when this is dropped. It derefs to its [`Journal`].
#[derive(Debug)]
pub struct Run {
    place: Place,
    journal: Journal,
    _folder: TempDir,
}

#[derive(Debug)]
enum Place {
    Embedded(TopologyHandle, Runtime),
    Storm(Box<Storm>),
}

/// Polls until `condition` holds, and panics if that takes too long.
#[track_caller]
pub fn until(goal: &str, mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + PATIENCE;
    while !condition() {
        assert!(Instant::now() < deadline, "gave up waiting until {goal}");
        std::thread::sleep(Duration::from_millis(200));
    }
}

impl Run {
    pub(crate) fn embedded(case: &Case) -> Self {
        let folder = TempDir::new().unwrap();
        let journal = Journal::new(folder.path(), false);
        let runtime = Runtime::new().unwrap();
        let topology = (case.topology)(&journal).unwrap();
        let handle = runtime.block_on(topology.start()).unwrap();
        Self {
            place: Place::Embedded(handle, runtime),
            journal,
            _folder: folder,
        }
    }

    pub(crate) fn on_storm(case: &Case, program: &Program<(String, Journal)>) -> Self {
        let folder = TempDir::new().unwrap();
        let journal = Journal::new(folder.path(), true);
        Self {
            place: Place::Storm(Box::new(Storm::submit(case, program, &journal))),
            journal,
            _folder: folder,
        }
    }

    /// For checks that only Storm can answer. `None` in an embedded run.
    pub fn storm(&self) -> Option<&Storm> {
        match &self.place {
            Place::Embedded(..) => None,
            Place::Storm(storm) => Some(storm),
        }
    }

    /// Waits until `condition` holds. `goal` completes "gave up waiting until".
    #[track_caller]
    pub fn until(&self, goal: &str, condition: impl FnMut() -> bool) {
        until(goal, condition);
    }

    /// The latest errors that `component` has reported.
    pub fn errors(&self, component: &str) -> Vec<String> {
        match &self.place {
            Place::Embedded(handle, _) => (handle.errors().into_iter())
                .filter(|error| error.component == component)
                .map(|error| error.message)
                .collect(),
            Place::Storm(storm) => storm.errors(component),
        }
    }

    /// Waits until `component` has reported an error that holds `text`.
    #[track_caller]
    pub fn await_error(&self, component: &str, text: &str) {
        until(&format!("`{component}` has reported {text:?}"), || {
            self.errors(component).iter().any(|it| it.contains(text))
        });
    }

    /// Waits until every task of a finite topology has cleaned up.
    #[track_caller]
    pub fn finish(&self) {
        match &self.place {
            Place::Embedded(handle, runtime) => {
                let ended =
                    runtime.block_on(async { tokio::time::timeout(PATIENCE, handle.wait()).await });
                ended.expect("the topology ends").unwrap();
            }
            Place::Storm(storm) => storm.finish(),
        }
    }

    /// Activates or deactivates the spouts. It takes effect a little later.
    pub fn set_active(&self, active: bool) {
        match &self.place {
            Place::Embedded(handle, _) if active => handle.activate(),
            Place::Embedded(handle, _) => handle.deactivate(),
            Place::Storm(storm) => storm.set_active(active),
        }
    }

    /// Stops the topology without draining it, and waits until nothing of it runs.
    pub fn kill(&self) {
        match &self.place {
            Place::Embedded(handle, runtime) => {
                runtime.block_on(handle.shutdown(Duration::ZERO)).unwrap();
            }
            Place::Storm(storm) => storm.kill(),
        }
    }
}

impl Deref for Run {
    type Target = Journal;

    fn deref(&self) -> &Journal {
        &self.journal
    }
}
