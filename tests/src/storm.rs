//! A case's topology on the cluster of `scripts/with-storm`.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, fs};

use storm_cluster::{ClientConfig, Nimbus, Program, StormSubmitter, TopologyInfo};
use tokio::runtime::{Builder, Runtime};

use crate::run::until;
use crate::{Case, Journal, Process};

/// What Storm knows of a submitted topology. Dropping it kills the topology.
#[derive(Debug)]
pub struct Storm {
    runtime: Runtime,
    nimbus: Nimbus,
    name: &'static str,
    id: String,
    logs: PathBuf,
}

/// One that `scripts/with-storm` names.
pub fn folder(variable: &str) -> PathBuf {
    PathBuf::from(env::var_os(variable).expect("this test runs under scripts/with-storm"))
}

/// Never `ClientConfig::load`, which would prefer the developer's own cluster.
pub fn client_config() -> ClientConfig {
    ClientConfig::from_file(folder("STORM_CONF_DIR").join("storm.yaml")).unwrap()
}

fn runtime() -> Runtime {
    Builder::new_current_thread().enable_all().build().unwrap()
}

impl Storm {
    pub(crate) fn submit(
        case: &Case,
        program: &Program<(String, Journal)>,
        journal: &Journal,
    ) -> Self {
        let mut submitter = StormSubmitter::new(program, client_config());
        if let Some(patch) = case.patch {
            let mut executable = fs::read(env::current_exe().unwrap()).unwrap();
            patch(&mut executable);
            let path = journal.folder().join("patched");
            fs::write(&path, executable).unwrap();
            submitter = submitter.executable(path);
        }
        let args = (case.name.to_owned(), journal.clone());
        let submitted = runtime().block_on(submitter.submit(case.name, &args));
        submitted.unwrap();
        Self::adopt(case.name)
    }

    /// Takes charge of a topology that has been submitted.
    pub fn adopt(name: &'static str) -> Self {
        let (runtime, nimbus) = (runtime(), Nimbus::new(&client_config().merged()).unwrap());
        let id = runtime.block_on(nimbus.info(name)).unwrap().id;
        Self {
            logs: folder("STORM_LOG_DIR").join("workers-artifacts").join(&id),
            runtime,
            nimbus,
            name,
            id,
        }
    }

    /// Storm's statistics and errors, which lag by a second or two.
    pub fn info(&self) -> TopologyInfo {
        self.runtime.block_on(self.nimbus.info(self.name)).unwrap()
    }

    /// The logs of all its workers, one after the other.
    pub fn log(&self) -> String {
        self.read_of_workers("worker.log")
    }

    /// What its event loggers have written.
    pub fn events(&self) -> String {
        self.read_of_workers("events.log")
    }

    fn read_of_workers(&self, file: &str) -> String {
        let ports = fs::read_dir(&self.logs).into_iter().flatten().flatten();
        let logs = ports.filter_map(|port| fs::read(port.path().join(file)).ok());
        String::from_utf8_lossy(&Vec::from_iter(logs).concat()).into_owned()
    }

    /// Waits until Nimbus has an error of `component` that holds `text`.
    #[track_caller]
    pub fn await_error(&self, component: &str, text: &str) {
        until(&format!("`{component}` has reported {text:?}"), || {
            self.errors(component).iter().any(|it| it.contains(text))
        });
    }

    pub(crate) fn errors(&self, component: &str) -> Vec<String> {
        let component = self.info().components.remove(component);
        let errors = component.into_iter().flat_map(|it| it.errors);
        errors.map(|error| error.message).collect()
    }

    /// The Rust processes of its tasks.
    pub fn tasks(&self) -> Vec<Process> {
        let resources = Path::new(&self.id).join("resources");
        let is_ours =
            |process: &Process| process.folder().is_some_and(|at| at.ends_with(&resources));
        Process::all().filter(is_ours).collect()
    }

    /// Checks the peak of each task's resident memory.
    #[track_caller]
    pub fn assert_tasks_use_at_most(&self, bytes: u64) {
        let peaks = Vec::from_iter(self.tasks().iter().filter_map(Process::peak_memory));
        assert!(
            *peaks.iter().max().unwrap() <= bytes,
            "peaks of {peaks:?} bytes"
        );
    }

    #[track_caller]
    pub(crate) fn finish(&self) {
        let mut tasks = BTreeSet::new();
        until("Nimbus has placed the tasks", || {
            let components = self.info().components.into_iter();
            let own = components.filter(|(id, _)| !id.starts_with("__"));
            tasks.extend(own.flat_map(|(_, it)| it.executors).flat_map(|it| it.tasks));
            !tasks.is_empty()
        });
        until("every task has finished", || {
            let log = self.log();
            tasks
                .iter()
                .all(|task| log.contains(&format!("task {task} has finished")))
        });
    }

    pub(crate) fn set_active(&self, active: bool) {
        let changed = match active {
            true => self.runtime.block_on(self.nimbus.activate(self.name)),
            false => self.runtime.block_on(self.nimbus.deactivate(self.name)),
        };
        changed.unwrap();
    }

    pub(crate) fn kill(&self) {
        let tasks = self.tasks();
        let killed = self.nimbus.kill(self.name, Some(Duration::ZERO));
        self.runtime.block_on(killed).unwrap();
        until("its processes have ended", || {
            !tasks.iter().any(Process::is_alive)
        });
    }
}

impl Drop for Storm {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("the workers' logs are under {}", self.logs.display());
        }
        // It may be dead already.
        let _ = (self.runtime).block_on(self.nimbus.kill(self.name, Some(Duration::ZERO)));
    }
}
