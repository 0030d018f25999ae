//! The example's process.

use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use fastrand::Rng;

pub(crate) fn command(arguments: &[String]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_payments"));
    command.args(arguments).stdin(Stdio::null());
    command
}

/// It is killed with SIGKILL when this is dropped.
pub(crate) struct Running(Child);

impl Running {
    /// `pace` has the options `--interval` and `--rate`.
    pub(crate) fn start(arguments: &[String], tasks: usize, pace: &str) -> Self {
        let more = format!("--tasks {tasks} {pace}");
        Self(command(arguments).args(more.split(' ')).spawn().unwrap())
    }

    /// Waits until `count` has grown.
    pub(crate) fn await_progress(&mut self, mut count: impl FnMut() -> usize) {
        let (before, deadline) = (count(), Instant::now() + Duration::from_secs(180));
        while count() <= before {
            assert_eq!(self.0.try_wait().unwrap(), None, "it has ended");
            assert!(Instant::now() < deadline, "it has stalled at {before}");
            std::thread::sleep(Duration::from_millis(30));
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.0.kill().unwrap();
        self.0.wait().unwrap();
    }
}

/// Every fourth kill comes during the start, and the others after some output.
pub(crate) fn kill_20_times(arguments: &[String], pace: &str, mut count: impl FnMut() -> usize) {
    let mut random = Rng::with_seed(20);
    for kill in 0..20 {
        let mut running = Running::start(arguments, random.usize(1..=3), pace);
        if kill % 4 != 1 {
            running.await_progress(&mut count);
        }
        std::thread::sleep(Duration::from_millis(random.u64(..120)));
    }
}
